package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/observe"
)

// MaxTimeout is the longest that a producer may ask its transactions to stay open.
const MaxTimeout = 15 * time.Minute

// InitProducer serves InitProducerId. held is -1, -1 for a new instance.
func (c *Coordinator) InitProducer(caller Caller, id string, held Producer, timeoutMs int32) (Producer, *kerr.Error) {
	d := c.judge(id, caller, func(e *Entry, f facts) decision {
		d := initProducer(e, f, held, timeoutMs)
		d.assertInitialized(e, held)
		return d
	})
	return d.producer, d.err
}

// Add adds partitions to the producer's transaction, all or none.
func (c *Coordinator) Add(caller Caller, id string, p Producer, partitions []Partition) *kerr.Error {
	c.awaitTurn(id)
	d := c.judge(id, caller, func(e *Entry, f facts) decision {
		d := addPartitions(e, f, p, partitions)
		d.assertAdded(e, p, partitions)
		return d
	})
	if d.next != nil {
		c.host.ProbeStall(probeAdded)
	}
	return d.err
}

// awaitTurn waits a little for another change or the last transaction's markers.
// Adds meet both all the time, and a refusal would cost the client a backoff.
func (c *Coordinator) awaitTurn(id string) {
	deadline := c.host.Now() + c.config.Backoff
	for s := c.ids[id]; s != nil && (s.busy || s.entry.Prepared()); s = c.ids[id] {
		if !s.settled.Wait(c.host, deadline-c.host.Now()) {
			return
		}
	}
}

// Verify tells a partition leader, for each partition, whether a version 1
// producer has added it to its open transaction.
func (c *Coordinator) Verify(id string, p Producer, partitions []Partition) []*kerr.Error {
	e, read := c.Entry(id), observe.BeginRead(c.config.Reads)
	err := c.confirmed(decision{err: checkWriter(e, p)}).observed(read).err
	results := make([]*kerr.Error, len(partitions))
	for i, partition := range partitions {
		if results[i] = err; err == nil && !e.Includes(partition) {
			results[i] = kerr.TransactionAbortable
		}
	}
	return results
}

// End commits or aborts. It returns once the decision is replicated, with the
// producer to use next, and the markers follow.
func (c *Coordinator) End(caller Caller, id string, p Producer, commit, tv2 bool) (Producer, *kerr.Error) {
	d := c.judge(id, caller, func(e *Entry, f facts) (d decision) {
		if tv2 {
			d = endTV2(e, f, p, commit)
		} else {
			d = endTV1(e, p, commit)
		}
		d.assertEnded(e, p, commit)
		return d
	})
	if d.next != nil {
		c.host.ProbeStall(probeReplying)
	} else if d.err == nil {
		c.host.Probe(probeEndRetried)
	}
	return d.producer, d.err
}
