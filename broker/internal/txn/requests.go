package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// MaxTimeout is the longest that a producer may ask its transactions to stay open.
const MaxTimeout = 15 * time.Minute

// InitProducer serves InitProducerId. held is -1, -1 for a new instance.
func (c *Coordinator) InitProducer(caller Caller, id string, held Producer, timeoutMs int32) (Producer, *kerr.Error) {
	d := c.judge(id, caller, func(e *Entry, f facts) decision { return initProducer(e, f, held, timeoutMs) })
	return d.producer, d.err
}

// Add adds partitions to the producer's transaction, all or none.
func (c *Coordinator) Add(caller Caller, id string, p Producer, partitions []Partition) *kerr.Error {
	c.awaitTurn(id)
	d := c.judge(id, caller, func(e *Entry, f facts) decision { return addPartitions(e, f, p, partitions) })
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
	e := c.Entry(id)
	err := c.confirmed(decision{err: checkWriter(e, p)}).err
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
	d := c.judge(id, caller, func(e *Entry, f facts) decision {
		if tv2 {
			return endTV2(e, f, p, commit)
		}
		return endTV1(e, p, commit)
	})
	if d.next != nil {
		c.host.ProbeStall(probeReplying)
	} else if d.err == nil {
		c.host.Probe(probeEndRetried)
	}
	return d.producer, d.err
}
