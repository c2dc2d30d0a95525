package partition

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

const firstSequence = math.MaxInt32 - 3

// machine applies the same commands to two replicas, which roll, compact, lose
// power and copy each other at different times. Both must agree with a plain
// list of everything written.
type machine struct {
	replicas [2]*replica
	clients  [3]client
	written  []*written
	start    int64
	end      int64
	now      int64
}

type client struct {
	epoch    int16
	sequence int32
	last     Append
	open     []*written
}

type written struct {
	batch.Record
	at                 int64
	undecided, aborted bool
}

func drawConfig(t *rapid.T) Config {
	return Config{
		Compact:           true,
		SegmentBytes:      rapid.SampledFrom([]int64{100, 300, 1000}).Draw(t, "segment bytes"),
		Eager:             true,
		SegmentMs:         rapid.SampledFrom([]int64{1, retention}).Draw(t, "segment ms"),
		MinDirtyRatio:     rapid.SampledFrom([]float64{0, 0.3}).Draw(t, "dirty ratio"),
		DeleteRetentionMs: retention,
	}
}

func (m *machine) replica(t *rapid.T) *replica {
	return m.replicas[rapid.IntRange(0, 1).Draw(t, "replica")]
}

func (m *machine) apply(t *rapid.T, command []byte) Result {
	a, b := m.replicas[0].apply(command), m.replicas[1].apply(command)
	if outcome(a) != outcome(b) {
		t.Fatalf("replicas disagree:\n%s\n%s", outcome(a), outcome(b))
	}
	return a
}

// write appends for a client, or for nobody if id is -1.
func (m *machine) write(t *rapid.T, id int64) {
	var list []batch.Record
	if rapid.IntRange(0, 30).Draw(t, "wide") == 17 { // More keys than one pass holds.
		list = records("a=first")
		for i := range 70 {
			list = append(list, records(fmt.Sprintf("k%d=1", i))...)
		}
	}
	for _, text := range rapid.SliceOfN(rapid.SampledFrom([]string{"a=1", "b=1", "a", "b", "c=1", "c", "\x00\x00\x00\x01=1"}), 1, 3).Draw(t, "records") {
		list = append(list, records(text)...)
	}
	producer, c := batch.Producer{ID: id, Transactional: id >= 0}, &client{sequence: -1}
	if id >= 0 {
		c = &m.clients[id]
		producer.Epoch = c.epoch
	}
	b := batch.Build(producer, m.now, list)
	b.SetSequence(c.sequence)
	b = must(b.Compressed(rapid.SampledFrom([]batch.Codec{batch.None, batch.None, batch.Snappy, batch.Zstd}).Draw(t, "codec")))
	c.last = Append{Batch: b, Now: m.now, TV2: id > 0, CheckedAt: m.end, FirstSequence: firstSequence}
	if result := m.apply(t, c.last.Encode()); result.Err != nil || result.BaseOffset != m.end {
		t.Fatalf("an append at %d gave %s", m.end, outcome(result))
	}
	c.sequence = (c.sequence + int32(len(list))) & math.MaxInt32
	for _, r := range list {
		r.Offset, r.Timestamp = m.end, m.now
		w := &written{Record: r, at: m.now, undecided: id >= 0}
		m.written, c.open, m.end = append(m.written, w), append(c.open, w), m.end+1
	}
}

// finish ends a client's transaction. Client 0 speaks version 1.
func (m *machine) finish(t *rapid.T, id int64, commit bool) {
	c := &m.clients[id]
	if len(c.open) == 0 {
		return
	}
	if id > 0 {
		c.epoch, c.sequence = c.epoch+1, firstSequence
	}
	if result := m.apply(t, Marker{ProducerID: id, Epoch: c.epoch, Commit: commit, TV2: id > 0, Now: m.now}.Encode()); result.BaseOffset != m.end {
		t.Fatalf("a marker at %d gave %s", m.end, outcome(result))
	}
	for _, w := range c.open {
		w.undecided, w.aborted = false, !commit
	}
	c.open, m.end = nil, m.end+1
}

func (m *machine) Traffic(t *rapid.T) {
	for range rapid.IntRange(1, 6).Draw(t, "writes") {
		id := rapid.Int64Range(-1, 2).Draw(t, "client")
		m.write(t, id)
		if id >= 0 && rapid.Bool().Draw(t, "finish") {
			m.finish(t, id, rapid.Bool().Draw(t, "commit"))
		}
	}
}

func (m *machine) FinishAll(t *rapid.T) {
	for id := range m.clients {
		m.finish(t, int64(id), rapid.Bool().Draw(t, "commit"))
	}
}

func (m *machine) Retry(t *rapid.T) {
	c := rapid.SampledFrom(m.clients[:]).Draw(t, "client")
	if c.last.Batch == nil {
		t.Skip("nothing to retry")
	}
	if result := m.apply(t, c.last.Encode()); result.Appended != nil {
		t.Fatalf("a retry gave %s", outcome(result))
	}
}

func (m *machine) Trim(t *rapid.T) {
	m.start = min(m.end, m.start+rapid.Int64Range(0, 3).Draw(t, "records"))
	m.apply(t, Trim{Before: m.start}.Encode())
}

func (m *machine) Expire(t *rapid.T) { m.apply(t, ExpireProducers{IdleSince: m.now}.Encode()) }

func (m *machine) Compact(t *rapid.T) {
	for range rapid.IntRange(1, 3).Draw(t, "steps") {
		m.now += rapid.SampledFrom([]int64{1, retention}).Draw(t, "wait")
		check(m.replica(t).Compact(m.now))
	}
}

func (m *machine) NewLeader(t *rapid.T) {
	m.replicas[0].term++
	m.replicas[1].term++
	m.write(t, -1)
}

func (m *machine) Checkpoint(t *rapid.T) {
	r := m.replica(t)
	r.checkpoint()
	if names := r.machine.Disk().Names(); len(names) != len(r.saved.Files) {
		t.Fatalf("an image of %d files leaves %v", len(r.saved.Files), names)
	}
}

func (m *machine) PowerCut(t *rapid.T) { m.replica(t).powerCut() }
func (m *machine) Snapshot(*rapid.T)   { m.replicas[1].installSnapshotOf(m.replicas[0]) }

// committed is what a consumer would get if nothing were ever compacted.
func (m *machine) committed() (list []*written, stable int64) {
	for _, w := range m.written {
		if w.undecided {
			return list, max(m.start, w.Offset)
		}
		if !w.aborted && w.Offset >= m.start {
			list = append(list, w)
		}
	}
	return list, m.end
}

func (m *machine) Check(t *rapid.T) {
	committed, stable := m.committed()
	latest := map[string]*written{}
	for _, w := range committed {
		latest[string(w.Key)] = w
	}
	for _, r := range m.replicas {
		if r.LogStart() != m.start || r.LastStableOffset() != stable || r.HighWatermark() != m.end {
			t.Fatalf("offsets %d, %d, %d, want %d, %d, %d", r.LogStart(), r.LastStableOffset(), r.HighWatermark(), m.start, stable, m.end)
		}
		kept := r.committedRecords()
		rest, seen := kept, map[string]bool{}
		for _, w := range committed {
			key := string(w.Key)
			if len(rest) > 0 && reflect.DeepEqual(rest[0], w.Record) {
				rest, seen[key] = rest[1:], true
				continue
			}
			expired := w.Value == nil && m.now-w.at >= retention && !seen[key]
			if latest[key] == w && !expired {
				t.Fatalf("offset %d is missing from %s", w.Offset, r.contents())
			}
		}
		if len(rest) > 0 {
			t.Fatalf("%s was never committed", show(rest[:1]))
		}
		from := rapid.Int64Range(m.start, m.end).Draw(t, "consume from")
		kept = slices.DeleteFunc(kept, func(r batch.Record) bool { return r.Offset < from })
		if got := r.consume(from, rapid.SampledFrom([]int{noLimit, 0, 300}).Draw(t, "fetch bytes")); show(got) != show(kept) {
			t.Fatalf("a consumer got %s, want %s", show(got), show(kept))
		}
	}
	a, b := m.replicas[0], m.replicas[1]
	if !slices.Equal(a.Producers(), b.Producers()) || !slices.Equal(a.epochs, b.epochs) {
		t.Fatalf("replicas disagree: %v %v against %v %v", a.Producers(), a.epochs, b.Producers(), b.epochs)
	}
}

// settle checks that, given time, compaction leaves live values and nothing else.
func (m *machine) settle(t *rapid.T) {
	m.FinishAll(t)
	committed, _ := m.committed()
	var live []batch.Record
	for _, w := range committed {
		live = slices.DeleteFunc(live, func(r batch.Record) bool { return string(r.Key) == string(w.Key) })
		if w.Value != nil {
			live = append(live, w.Record)
		}
	}
	for _, r := range m.replicas {
		r.now, r.cfg.MinDirtyRatio = m.now, 0
		for passes := int64(0); r.CleanedTo() < m.end && passes < m.end/4+3; passes++ {
			r.compactAfter(retention)
		}
		r.compactAfter(retention)
		if got := r.committedRecords(); show(got) != show(live) {
			t.Fatalf("compaction left %s, want %s", show(got), show(live))
		}
	}
}

func TestReplicasAgainstAPlainList(t *testing.T) {
	fired := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{now: 1000}
		for i := range m.replicas {
			m.replicas[i] = newReplica(t, rapid.Uint64().Draw(t, "disk seed"), drawConfig(t))
		}
		for i := range m.clients {
			m.clients[i].sequence = firstSequence
		}
		t.Repeat(rapid.StateMachineActions(m))
		m.settle(t)
		maps.Copy(fired, m.replicas[0].probes)
	})
	for _, probe := range Probes() {
		// These clients never misbehave, so the rules' own table covers refusals.
		refusal := strings.HasPrefix(probe.Name, "producer.")
		// Without a pacer, compaction never waits.
		waits := probe.Name == "compaction.cleaning" || probe.Name == "compaction.overtaken"
		if fired[probe.Name] == 0 && !refusal && !waits {
			t.Errorf("no run reached %s", probe.Name)
		}
	}
}
