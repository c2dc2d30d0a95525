// Package group is the coordinator of one __consumer_offsets partition for one
// leader term: groups of all three protocols, and their offsets.
//
// It has three layers. A store is what the log says, and changes only through
// Replay, so a coordinator that loaded the log equals one that wrote it. A
// membership is the classic protocol of one group, as rules that take the time
// and never wait; package managed has those of the other two protocols. The
// Coordinator runs the rules, writes what they decide and parks requests until
// they are answered.
//
// It imports sim/host, managed, batch, assert and observe.
package group

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/group/managed"
	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/sim/host"
)

// Log is the coordinator's partition during its term. An append proposes at
// once, in call order, and waits until Replay has seen the batch. After
// NOT_COORDINATOR the write may still survive.
type Log interface {
	Append(records []batch.Record) *kerr.Error
	AppendInTransaction(producerID int64, epoch int16, checkedAt int64, tv2 bool, records []batch.Record) *kerr.Error
	// Confirm waits until the term is known to be current and everything
	// committed is applied.
	Confirm() *kerr.Error
}

// Config holds a coordinator's settings.
type Config struct {
	MinSessionTimeout     time.Duration
	InitialRebalanceDelay time.Duration
	// OffsetsRetention is how long unused offsets are kept, or 0 for ever.
	OffsetsRetention time.Duration
	// Managed also has the topics that offsets are filed under. An offset belongs
	// to the topic id it was committed under, not to the name.
	Managed managed.Config
	// Reads may be nil.
	Reads observe.Reads
}

// Coordinator serves the groups of one partition. Its request methods wait.
type Coordinator struct {
	host   host.Host
	log    Log
	cfg    Config
	store  store
	active map[string]*group
	// managed has the consumer and Streams groups. Its ids hide those of classic groups.
	managed map[string]*managedGroup
	// committing counts each group's commits that are on their way into the log.
	committing map[string]int
	expiry     alarm
	closed     bool
}

// group is a membership with its plumbing. It is kept only while it has
// members, or state that the store does not have yet.
type group struct {
	membership
	id       string
	answered host.Signal
	alarm    alarm
	// writes counts saves that are due or under way.
	writes int
	// saveDue is cleared by whatever supersedes a background save.
	saveDue bool
}

// New returns a coordinator that is ready for Replay.
func New(h host.Host, log Log, cfg Config) *Coordinator {
	return &Coordinator{
		host: h, log: log, cfg: cfg, store: newStore(),
		active: map[string]*group{}, managed: map[string]*managedGroup{}, committing: map[string]int{},
	}
}

// Replay takes the partition's next batch. It never waits, and keeps none of
// the batch's bytes.
func (c *Coordinator) Replay(b batch.Batch) error { return c.store.replay(b) }

// Start ends the load. Every stored member gets one session to be heard from.
func (c *Coordinator) Start() {
	for _, id := range c.store.groupIDs() {
		if stored := c.store.metadata[id]; stored != nil && len(stored.Members) > 0 {
			g := c.activate(id)
			g.restore(stored, c.host.Now())
			c.settle(g)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(c.store.managed)) {
		g := &managedGroup{Group: c.store.managed[id].Restore(c.cfg.Managed, c.host.Now()), id: id}
		c.managed[id] = g
		c.settleManaged(g)
	}
	c.scheduleExpiry()
}

// Close ends the term without waiting. Parked requests get NOT_COORDINATOR.
func (c *Coordinator) Close() {
	c.assertTidy()
	c.closed = true
	for _, id := range slices.Sorted(maps.Keys(c.active)) {
		g := c.active[id]
		g.alarm.stop()
		g.answered.Broadcast()
	}
	for _, id := range slices.Sorted(maps.Keys(c.managed)) {
		c.managed[id].alarm.stop()
	}
	c.expiry.stop()
}

// admit makes the checks that every membership request starts with.
func (c *Coordinator) admit(id string) *kerr.Error {
	if id == "" {
		return kerr.InvalidGroupID
	}
	return c.admitOffsets(id)
}

// admitOffsets is admit for the requests that allow an empty group id.
func (c *Coordinator) admitOffsets(id string) *kerr.Error {
	switch {
	case c.closed:
		return kerr.NotCoordinator
	case len(id) > math.MaxInt16: // It would not fit in a record's key.
		return kerr.InvalidGroupID
	}
	return nil
}

// confirm waits until a read of the store is current.
func (c *Coordinator) confirm() *kerr.Error {
	if c.closed {
		return kerr.NotCoordinator
	}
	err := c.log.Confirm()
	if c.closed {
		return kerr.NotCoordinator
	}
	return err
}

// activate returns the group's membership, which starts out empty.
func (c *Coordinator) activate(id string) *group {
	g := c.active[id]
	if g == nil {
		g = &group{id: id, membership: c.emptyMembership(id)}
		c.active[id] = g
	}
	return g
}

func (c *Coordinator) emptyMembership(id string) membership {
	m := membership{initialDelay: c.cfg.InitialRebalanceDelay, maxBytes: c.cfg.Managed.MaxBytes}
	if stored := c.store.metadata[id]; stored != nil {
		m.generation, m.protocolType = stored.Generation, stored.ProtocolType
	}
	return m
}

// lookup returns a classic group's membership for reading, and whether the group exists.
func (c *Coordinator) lookup(id string) (*membership, bool) {
	if g := c.active[id]; g != nil {
		return &g.membership, true
	}
	m := c.emptyMembership(id)
	return &m, c.store.has(id)
}

// settle carries out what the last rule left to do. It never waits.
func (c *Coordinator) settle(g *group) {
	if c.closed {
		return
	}
	g.assertSound()
	g.assertLogged(c.store.metadata[g.id])
	for _, probe := range g.events {
		if c.host.Tracing() {
			c.host.Trace(probe, "id", g.id, "state", g.state.String(), "generation", g.generation, "members", len(g.members))
		}
		c.host.Probe(probe)
	}
	g.events = g.events[:0]
	g.answered.Broadcast()

	if g.emptied {
		g.emptied = false
		c.saveInBackground(g)
	}
	if g.idle() && g.writes == 0 {
		g.alarm.stop()
		delete(c.active, g.id)
		return
	}
	g.alarm.setNoLaterThan(c.host, g.nextDeadline(), func() {
		g.expire(c.host.Now())
		c.settle(g)
	})
	g.alarm.assertRingsBy(g.nextDeadline())
}

// abandonClassic drops what an empty classic group still had to do, before its
// record is deleted.
func (c *Coordinator) abandonClassic(id string) {
	if g := c.active[id]; g != nil {
		g.promised, g.saveDue = nil, false
		c.settle(g)
	}
}

// groupIDs lists the groups of every protocol in order.
func (c *Coordinator) groupIDs() []string {
	ids := slices.AppendSeq(slices.AppendSeq(c.store.groupIDs(), maps.Keys(c.active)), maps.Keys(c.managed))
	slices.Sort(ids)
	return slices.Compact(ids)
}

// save writes the membership as it is now. The caller settles afterwards.
func (c *Coordinator) save(g *group) *kerr.Error {
	g.writes++
	g.saveDue = false
	err := c.log.Append([]batch.Record{metadataRecord(g.id, g.snapshot(), c.host.UnixMilli())})
	g.writes--
	if c.closed {
		return kerr.NotCoordinator
	}
	return err
}

// saveInBackground stores a group that has lost its last member, unless it has
// moved on by then. If the write is lost, the next coordinator restores the old
// members and lets them expire.
func (c *Coordinator) saveInBackground(g *group) {
	g.writes++
	g.saveDue = true
	c.host.Go("save-group", func() {
		if g.saveDue && g.state == empty && !c.closed {
			_ = c.save(g)
		}
		g.writes--
		c.settle(g)
	})
}

// await parks until done is set by a rule, or the term ends.
func (c *Coordinator) await(g *group, done *bool) *kerr.Error {
	c.assertSettled(g)
	for !*done {
		if c.closed {
			return kerr.NotCoordinator
		}
		g.answered.Wait(c.host, host.Forever)
	}
	return nil
}

func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}
