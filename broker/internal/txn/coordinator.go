package txn

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/sim/host"
)

// Log is the coordinator's partition during its term. Its methods wait.
type Log interface {
	// Append fails only if it wrote nothing, or if the term is over.
	Append(records []batch.Record) *kerr.Error
	// Confirm checks with a quorum that the term is not over.
	Confirm() *kerr.Error
}

// Cluster is the coordinator's way to the other partitions.
type Cluster interface {
	// NewProducerID may wait for an id that nobody has had.
	NewProducerID() (int64, *kerr.Error)
	// Leader returns a partition's leader, or 0. It may wait, and reports
	// deleted only when that is certain.
	Leader(Partition) (node int32, deleted bool)
	// WriteMarker waits for a node's answer for each partition.
	WriteMarker(node int32, m Marker, partitions []Partition) []*kerr.Error
}

// Config holds a coordinator's settings.
type Config struct {
	// Epoch is the coordinator epoch: the leader term of its partition.
	Epoch        int32
	TV2          bool
	FirstEpoch   int16
	ScanInterval time.Duration
	IDExpiry     time.Duration
	// Backoff separates attempts at a marker, and bounds an add's wait for its turn.
	Backoff time.Duration
	// Reads may be nil.
	Reads observe.Reads
}

// Coordinator serves the transactional ids of one partition.
type Coordinator struct {
	host    host.Host
	log     Log
	cluster Cluster
	config  Config
	ids     map[string]*slot
	closed  bool
	ended   host.Signal
}

// slot is a transactional id in memory.
type slot struct {
	id string
	// entry is what the log says. It is nil until the first write is replicated.
	entry *Entry
	// busy is true while a change is being logged.
	busy    bool
	settled host.Signal
	// openedAt backs up the wall clock, which may jump or differ from the last coordinator's.
	openedAt time.Duration
}

// New returns a coordinator that is ready for Replay.
func New(h host.Host, log Log, cluster Cluster, config Config) *Coordinator {
	return &Coordinator{host: h, log: log, cluster: cluster, config: config, ids: map[string]*slot{}}
}

// Replay loads the partition's next batch.
func (c *Coordinator) Replay(b batch.Batch) error {
	records, err := b.Records(0)
	if err != nil {
		return err
	}
	for _, record := range records {
		id, entry, err := decodeRecord(record)
		if err != nil {
			return err
		}
		if entry == nil {
			delete(c.ids, id)
		} else {
			c.ids[id] = &slot{id: id, entry: entry, openedAt: c.host.Now()}
		}
	}
	return nil
}

// Start ends the load, and takes over the markers of prepared transactions.
func (c *Coordinator) Start() {
	for _, id := range c.IDs() {
		if s := c.ids[id]; s.entry.Prepared() {
			c.host.Probe(probeResumed)
			c.startMarkers(s)
		}
	}
	c.host.Go("txn-scan", c.scan)
}

// Close ends the term.
func (c *Coordinator) Close() {
	c.closed = true
	c.ended.Broadcast()
}

// IDs returns the known transactional ids in order.
func (c *Coordinator) IDs() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.ids)), func(id string) bool { return c.ids[id].entry == nil })
}

// Entry returns what is logged of an id, or nil.
func (c *Coordinator) Entry(id string) *Entry {
	if s := c.ids[id]; s != nil {
		return s.entry
	}
	return nil
}

// Confirm waits until the coordinator is known to be the current one.
func (c *Coordinator) Confirm() *kerr.Error { return c.log.Confirm() }

// Caller is whoever waits for an answer.
type Caller interface {
	// WasReset reports that nobody does any more.
	WasReset() bool
}

// judge applies a rule to an id, and makes its decision hold.
func (c *Coordinator) judge(id string, caller Caller, rule func(*Entry, facts) decision) decision {
	f := facts{freshID: none, clusterTV2: c.config.TV2, firstEpoch: c.config.FirstEpoch}
	read := observe.BeginRead(c.config.Reads)
	for {
		if c.closed {
			return refuse(kerr.NotCoordinator)
		}
		if s := c.ids[id]; s != nil && s.busy {
			return refuse(kerr.ConcurrentTransactions)
		}
		f.now = c.host.UnixMilli()
		switch d := rule(c.Entry(id), f); {
		case d.needsID:
			var err *kerr.Error
			if f.freshID, err = c.cluster.NewProducerID(); err != nil {
				return refuse(err)
			}
		case d.next == nil:
			return c.confirmed(d).observed(read)
		default:
			if err := c.change(id, caller, d.next); err != nil {
				return refuse(err)
			}
			return d
		}
	}
}

// confirmed makes sure that an answer that writes nothing is not a deposed
// coordinator's. Unless the client will just ask again, it acts on that answer.
func (c *Coordinator) confirmed(d decision) decision {
	if d.err == kerr.ConcurrentTransactions {
		return d
	}
	if err := c.log.Confirm(); err != nil {
		return refuse(err)
	}
	if d.err == kerr.ProducerFenced {
		c.host.Probe(probeFenced)
	}
	return d
}

// change logs an id's next entry, or with nil its removal.
func (c *Coordinator) change(id string, caller Caller, next *Entry) *kerr.Error {
	s := c.ids[id]
	if s == nil {
		s = &slot{id: id}
		c.ids[id] = s
	}
	assert.That(!s.busy, "an id has one change under way at a time")
	assertStep(s.entry, next)
	decides := next != nil && next.Prepared()
	s.busy = true
	if decides {
		c.host.ProbeStall(probeDeciding)
	}
	err := kerr.NotCoordinator
	if caller == nil || !caller.WasReset() {
		if next != nil {
			next.UpdatedAt = c.host.UnixMilli()
		}
		err = c.log.Append([]batch.Record{encodeRecord(id, next)})
	}
	if err == nil {
		c.adopt(s, next)
	}
	s.busy = false
	s.settled.Broadcast()
	if s.entry == nil {
		delete(c.ids, id)
	}
	if err == nil && decides {
		c.host.ProbeStall(probePrepared)
		c.startMarkers(s)
	}
	return err
}

func (c *Coordinator) adopt(s *slot, next *Entry) {
	before := s.entry
	assertStep(before, next)
	s.entry = next
	if next == nil {
		return
	}
	if before != nil && before.State != Ongoing {
		s.openedAt = c.host.Now()
	}
	if c.host.Tracing() {
		c.host.Trace("txn", "id", s.id, "state", next.State.String(), "producer", next.ID, "epoch", next.Epoch)
	}
	if before != nil && before.ID != next.ID {
		c.host.Probe(probeExhausted)
	}
}

// pause waits for d, and reports whether the term still lasts.
func (c *Coordinator) pause(d time.Duration) bool {
	if !c.closed {
		c.ended.Wait(c.host, d)
	}
	return !c.closed
}
