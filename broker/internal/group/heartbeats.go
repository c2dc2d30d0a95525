package group

import (
	"encoding/base64"
	"encoding/binary"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/group/managed"
	"github.com/oncesim/oncesim/sim/host"
)

// managedGroup is a consumer or Streams group with its plumbing. It stays in
// memory until it is deleted, and runs ahead of the log by its unsaved changes.
type managedGroup struct {
	*managed.Group
	id    string
	alarm alarm
	// replacesClassic is set until the record of an empty classic group is deleted.
	replacesClassic bool
	// lastWrite is the latest of the group's writes that has not failed.
	lastWrite *write
	written   host.Signal
}

type write struct {
	done bool
	err  *kerr.Error
}

// ConsumerHeartbeat serves the consumer protocol. It waits only for the log.
func (c *Coordinator) ConsumerHeartbeat(
	req *kmsg.ConsumerGroupHeartbeatRequest, from managed.Caller,
) *kmsg.ConsumerGroupHeartbeatResponse {
	if req.Version == 0 && req.MemberID == "" && req.MemberEpoch == 0 {
		req.MemberID = c.newUUID()
	}
	if refusal := managed.CheckConsumerHeartbeat(req); refusal != nil {
		return refusal.Consumer()
	}
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	refusal := c.beat(req.Group, managed.Consumer, req.MemberEpoch, func(g *managed.Group) (refusal *managed.Refusal) {
		resp, refusal = g.ConsumerHeartbeat(req, from, c.host.Now())
		return refusal
	})
	if refusal != nil {
		return refusal.Consumer()
	}
	return resp
}

// StreamsHeartbeat serves the Streams protocol. It also returns the internal
// topics that the caller should create.
func (c *Coordinator) StreamsHeartbeat(
	req *kmsg.StreamsGroupHeartbeatRequest, from managed.Caller,
) (resp *kmsg.StreamsGroupHeartbeatResponse, missing []kmsg.TopicInfo) {
	if refusal := managed.CheckStreamsHeartbeat(req); refusal != nil {
		return refusal.Streams(), nil
	}
	refusal := c.beat(req.Group, managed.Streams, req.MemberEpoch, func(g *managed.Group) (refusal *managed.Refusal) {
		resp, refusal = g.StreamsHeartbeat(req, from, c.host.Now())
		if req.MemberEpoch >= 0 {
			missing = g.MissingTopics()
		}
		return refusal
	})
	if refusal != nil {
		return refusal.Streams(), nil
	}
	return resp, missing
}

// newUUID has the form of the member ids that Kafka makes.
func (c *Coordinator) newUUID() string {
	id := binary.BigEndian.AppendUint64(nil, c.host.Rand().Uint64())
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint64(id, c.host.Rand().Uint64()))
}

// beat runs a heartbeat's rule, and waits until the log holds the state that the
// rule saw and left. So no answer tells of anything that a failover could undo.
func (c *Coordinator) beat(
	id string, protocol managed.Protocol, epoch int32, rule func(*managed.Group) *managed.Refusal,
) *managed.Refusal {
	if err := c.admit(id); err != nil {
		return &managed.Refusal{Err: err}
	}
	g, refusal := c.managedGroup(id, protocol, epoch == 0)
	if refusal == nil {
		refusal = rule(g.Group)
		c.settleManaged(g)
		if err := c.persist(g); err != nil {
			return &managed.Refusal{Err: err}
		}
	}
	if refusal == nil {
		return nil
	}
	// A refusal costs the member its partitions, or its life, so a deposed
	// coordinator must not give one.
	if err := c.confirm(); err != nil {
		return &managed.Refusal{Err: err}
	}
	return refusal
}

// managedGroup finds a group. A join creates it, or converts an empty classic one.
func (c *Coordinator) managedGroup(id string, protocol managed.Protocol, joins bool) (*managedGroup, *managed.Refusal) {
	g := c.managed[id]
	if g != nil && g.Protocol() == protocol {
		return g, nil
	}
	if g != nil || !joins {
		return nil, managed.Refuse(kerr.GroupIDNotFound, "there is no %s group of this id", protocol)
	}
	classic, _ := c.lookup(id)
	if classic.state != empty {
		return nil, managed.Refuse(kerr.GroupIDNotFound,
			"the group has members on the classic protocol, and can change its protocol only while it is empty")
	}
	g = &managedGroup{Group: managed.New(protocol, c.cfg.Managed), id: id}
	g.replacesClassic = c.store.metadata[id] != nil || c.active[id] != nil
	c.abandonClassic(id)
	c.managed[id] = g
	return g, nil
}

// settleManaged carries out what the last rule left to do, but for the write. It never waits.
func (c *Coordinator) settleManaged(g *managedGroup) {
	for _, probe := range g.TakeEvents() {
		if c.host.Tracing() {
			c.host.Trace(probe, "id", g.id, "state", g.State(), "epoch", g.Epoch(), "members", g.Size())
		}
		c.host.Probe(probe)
	}
	if g.Size() == 0 {
		g.alarm.stop()
	}
	g.alarm.setNoLaterThan(c.host, g.NextDeadline(), func() {
		g.Expire(c.host.Now())
		c.settleManaged(g)
		// If this write fails, the next heartbeat makes it. Failing that, the next
		// coordinator restores the members and lets them expire again.
		c.host.Go("save-group", func() {
			if c.managed[g.id] == g && !c.closed {
				_ = c.persist(g)
			}
		})
	})
	g.alarm.assertRingsBy(g.NextDeadline())
}

// persist waits until the log holds the group as it is now.
func (c *Coordinator) persist(g *managedGroup) *kerr.Error {
	defer c.assertSaved(g)
	parts, changes := g.Unsaved()
	if len(parts) == 0 {
		return c.awaitLastWrite(g)
	}
	w, earlier := &write{}, g.lastWrite
	g.lastWrite = w
	w.err = c.log.Append(c.managedRecords(g, parts))
	w.done = true
	g.written.Broadcast()
	switch {
	case c.closed:
		return kerr.NotCoordinator
	case w.err != nil:
		// Within a term, a write fails only before it is proposed.
		g.NotSaved(changes)
		g.lastWrite = earlier
	default:
		g.replacesClassic = false
	}
	return w.err
}

func (c *Coordinator) awaitLastWrite(g *managedGroup) *kerr.Error {
	w := g.lastWrite
	if w == nil {
		return nil
	}
	for !w.done {
		g.written.Wait(c.host, host.Forever)
	}
	return w.err
}

func (c *Coordinator) managedRecords(g *managedGroup, parts []managed.Record) []batch.Record {
	now := c.host.UnixMilli()
	var records []batch.Record
	if g.replacesClassic {
		records = append(records, metadataRecord(g.id, nil, now))
	}
	for _, part := range parts {
		records = append(records, managedRecord(g.id, part, now))
	}
	return records
}

// dissolve deletes an empty group, in one write with the given records.
func (c *Coordinator) dissolve(g *managedGroup, with []batch.Record) *kerr.Error {
	delete(c.managed, g.id)
	err := c.log.Append(append(with, c.managedRecords(g, g.Tombstones())...))
	if c.closed {
		return kerr.NotCoordinator
	}
	if err != nil {
		c.managed[g.id] = g
	}
	return err
}

// yieldToClassic clears the way for a JoinGroup. The offsets stay.
func (c *Coordinator) yieldToClassic(req *kmsg.JoinGroupRequest) *kerr.Error {
	for g := c.managed[req.Group]; g != nil; g = c.managed[req.Group] {
		switch {
		case g.Size() > 0:
			return kerr.InconsistentGroupProtocol
		case req.MemberID != "":
			return kerr.UnknownMemberID
		}
		if err := c.dissolve(g, nil); err != nil {
			return err
		}
	}
	return nil
}

// Managed waits until a group's state is known to be current, and returns it for
// reading. The caller must not wait while it reads.
func (c *Coordinator) Managed(id string, protocol managed.Protocol) (*managed.Group, *kerr.Error) {
	if strings.TrimSpace(id) == "" {
		return nil, kerr.InvalidGroupID
	}
	if err := c.confirm(); err != nil {
		return nil, err
	}
	// The group runs ahead of the log, and a failover could undo what is not there yet.
	for g := c.managed[id]; g != nil && g.Protocol() == protocol; g = c.managed[id] {
		last := g.lastWrite
		idle := last == nil || last.done
		if err := c.persist(g); err != nil {
			return nil, err
		}
		if idle && g.lastWrite == last {
			return g.Group, nil
		}
	}
	return nil, kerr.GroupIDNotFound
}
