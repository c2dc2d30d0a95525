package managed

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/codec"
)

// A group is stored as one record for its head, one for its topology and one for
// each member. Each holds all of its part, so the last record of every key gives
// the group, whatever compaction has removed and in whichever order they lie.
const (
	headPart byte = iota
	topologyPart
	memberPart
)

// formatVersion starts every value.
const formatVersion = 1

// Record is one part of a group. A nil Value deletes it.
type Record struct {
	// Key tells the part from others of the same group.
	Key   []byte
	Value []byte
}

// Changes names the parts of a group that differ from what was last stored.
type Changes struct {
	head, topology bool
	members        []string
}

func (c *Changes) addMember(id string) {
	if at, found := slices.BinarySearch(c.members, id); !found {
		c.members = slices.Insert(c.members, at, id)
	}
}

// Unsaved returns the records that bring the stored group up to date. They must
// be written all or none, and in the order of the calls. If they are not
// written, the caller passes the changes to NotSaved.
func (g *Group) Unsaved() ([]Record, Changes) {
	changes := g.unsaved
	g.unsaved = Changes{}
	var records []Record
	if changes.head {
		records = append(records, Record{[]byte{headPart}, g.encode()})
	}
	if changes.topology {
		records = append(records, Record{[]byte{topologyPart}, g.topology.encode()})
	}
	for _, id := range changes.members {
		record := Record{Key: memberKey(id)}
		if m := g.memberByID(id); m != nil {
			record.Value = m.encode()
			m.storedBytes = len(record.Key) + len(record.Value)
		}
		records = append(records, record)
	}
	return records, changes
}

// NotSaved has the next call of Unsaved include these changes again.
func (g *Group) NotSaved(changes Changes) {
	g.unsaved.head = g.unsaved.head || changes.head
	g.unsaved.topology = g.unsaved.topology || changes.topology
	for _, id := range changes.members {
		g.unsaved.addMember(id)
	}
}

// Tombstones returns the records that delete an empty group.
func (g *Group) Tombstones() []Record {
	g.assertEmpty()
	var records []Record
	for _, id := range g.unsaved.members {
		records = append(records, Record{Key: memberKey(id)})
	}
	if g.topology != nil {
		records = append(records, Record{Key: []byte{topologyPart}})
	}
	return append(records, Record{Key: []byte{headPart}})
}

func memberKey(id string) []byte { return append([]byte{memberPart}, id...) }

// Stored is what the records so far say of one group.
type Stored struct {
	head     *head
	topology *topology
	members  map[string]*member
}

// Empty reports whether every part has been deleted.
func (s *Stored) Empty() bool { return s.head == nil && s.topology == nil && len(s.members) == 0 }

// Replay takes the group's next record, and keeps none of its bytes.
func (s *Stored) Replay(record Record) error {
	if len(record.Key) == 0 || record.Key[0] > memberPart {
		return errors.New("the key names no part of a group")
	}
	part, id := record.Key[0], string(record.Key[1:])
	if record.Value == nil {
		s.forget(part, id)
		return nil
	}
	r := &codec.Reader{Buf: record.Value}
	if version := r.Uint(); version != formatVersion {
		return fmt.Errorf("format version %d, and this build reads %d", version, formatVersion)
	}
	switch part {
	case headPart:
		s.head = readHead(r)
	case topologyPart:
		s.topology = readTopology(r)
	case memberPart:
		if s.members == nil {
			s.members = map[string]*member{}
		}
		s.members[id] = readMember(r, id)
		s.members[id].storedBytes = len(record.Key) + len(record.Value)
	}
	if r.More() {
		r.Fail()
	}
	return r.Err()
}

func (s *Stored) forget(part byte, id string) {
	switch part {
	case headPart:
		s.head = nil
	case topologyPart:
		s.topology = nil
	case memberPart:
		delete(s.members, id)
	}
	if len(s.members) == 0 {
		s.members = nil
	}
}

// Restore returns the stored group. Each member's timeouts start now.
func (s *Stored) Restore(cfg Config, now time.Duration) *Group {
	assert.That(s.head != nil, "a stored group has a head")
	assert.That((s.head.protocol == Streams) == (s.topology != nil), "exactly the Streams groups have a topology")
	g := &Group{head: *s.head, cfg: cfg, topology: s.topology, holders: map[unit][]*member{}}
	for _, id := range slices.Sorted(maps.Keys(s.members)) {
		m := *s.members[id]
		m.sessionEnd, m.revokeBy = now+cfg.SessionTimeout, now+m.rebalanceTimeout
		g.members = append(g.members, &m)
		g.hold(&m)
		if len(m.revoking) > 0 {
			g.probe(probeRestoredRevoking)
		}
	}
	if g.topology != nil {
		g.layout = g.topology.layOut(cfg.Topics)
	}
	return g
}

func newValue() *codec.Writer {
	w := &codec.Writer{}
	w.Uint(formatVersion)
	return w
}

func (h head) encode() []byte {
	w := newValue()
	w.Byte(byte(h.protocol))
	w.Int(int64(h.epoch))
	w.Int(int64(h.targetEpoch))
	w.Fixed(h.basis)
	w.Int(int64(h.endpointsEpoch))
	w.Text(h.shutdownBy)
	return w.Buf
}

func readHead(r *codec.Reader) *head {
	h := &head{
		protocol: Protocol(r.Byte()), epoch: int32(r.Int()), targetEpoch: int32(r.Int()),
		basis: r.Fixed(), endpointsEpoch: int32(r.Int()), shutdownBy: r.Text(),
	}
	if h.protocol != Consumer && h.protocol != Streams {
		r.Fail()
	}
	return h
}

// encode wraps the topology in a version 0 heartbeat, which kmsg can read back.
func (t *topology) encode() []byte {
	carrier := kmsg.StreamsGroupHeartbeatRequest{Topology: (*kmsg.StreamsGroupHeartbeatRequestTopology)(t)}
	w := newValue()
	w.Bytes(carrier.AppendTo(nil))
	return w.Buf
}

func readTopology(r *codec.Reader) *topology {
	var carrier kmsg.StreamsGroupHeartbeatRequest
	if carrier.ReadFrom(slices.Clone(r.Bytes())) != nil || carrier.Topology == nil {
		r.Fail()
	}
	return (*topology)(carrier.Topology)
}

func (m *member) encode() []byte {
	w := newValue()
	for _, text := range m.texts() {
		w.Text(*text)
	}
	w.Int(int64(m.rebalanceTimeout))
	writeList(w, m.named, (*codec.Writer).Text)
	writeList(w, m.matched, (*codec.Writer).Text)
	w.Int(int64(m.topologyEpoch))
	w.Bool(m.endpoint.set)
	w.Uint(uint64(m.endpoint.port))
	writeList(w, m.tags, func(w *codec.Writer, t tag) {
		w.Text(t.key)
		w.Text(t.value)
	})
	w.Int(int64(m.epoch))
	w.Int(int64(m.previousEpoch))
	writeList(w, m.assigned, writeGrant)
	writeList(w, m.revoking, writeGrant)
	writeList(w, m.target, writeUnit)
	return w.Buf
}

func readMember(r *codec.Reader, id string) *member {
	m := &member{id: id}
	for _, text := range m.texts() {
		*text = r.Text()
	}
	m.rebalanceTimeout = time.Duration(r.Int())
	m.named = readList(r, (*codec.Reader).Text)
	m.matched = readList(r, (*codec.Reader).Text)
	m.topologyEpoch = int32(r.Int())
	m.endpoint.set = r.Bool()
	m.endpoint.port = uint16(r.Uint())
	m.tags = readList(r, func(r *codec.Reader) tag { return tag{r.Text(), r.Text()} })
	m.epoch = int32(r.Int())
	m.previousEpoch = int32(r.Int())
	m.assigned = readList(r, readGrant)
	m.revoking = readList(r, readGrant)
	m.target = readList(r, readUnit)
	return m
}

// texts lists a profile's strings in the order in which they are stored.
func (p *profile) texts() []*string {
	return []*string{
		&p.instanceID, &p.rackID, &p.clientID, &p.clientHost, &p.regex, &p.assignor, &p.processID, &p.endpoint.host,
	}
}

func writeUnit(w *codec.Writer, u unit) {
	w.Text(u.source)
	w.Int(int64(u.index))
	w.Bool(u.standby)
}

func readUnit(r *codec.Reader) unit { return unit{r.Text(), int32(r.Int()), r.Bool()} }

func writeGrant(w *codec.Writer, held grant) {
	writeUnit(w, held.unit)
	w.Int(int64(held.since))
}

func readGrant(r *codec.Reader) grant { return grant{readUnit(r), int32(r.Int())} }

func writeList[T any](w *codec.Writer, list []T, write func(*codec.Writer, T)) {
	w.Count(len(list))
	for _, item := range list {
		write(w, item)
	}
}

func readList[T any](r *codec.Reader, read func(*codec.Reader) T) (list []T) {
	for range r.Count() {
		list = append(list, read(r))
	}
	return list
}
