package txn

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/observe"
)

func (e *Entry) assertSound() {
	assert.That(e.ID >= 0 && e.Epoch >= 0, "a transactional id has a producer")
	assert.That(e.State != Ongoing || e.Epoch <= lastEpoch, "an open transaction has an epoch left for its markers")
	assert.That(e.Unfinished() || len(e.Partitions) == 0, "a finished transaction has no partitions")
	assert.That(e.Prepared() || e.NextID == none, "only a prepared transaction names the next producer id")
	for i := 1; i < len(e.Partitions); i++ {
		assert.That(comparePartitions(e.Partitions[i-1], e.Partitions[i]) < 0, "partitions are sorted and distinct")
	}
}

// assertStep is the state table read backwards: what may come before each state.
// A nil entry is an id that is not known.
func assertStep(before, next *Entry) {
	if next == nil {
		assert.That(before != nil && !before.Unfinished(), "only an idle transactional id is forgotten")
		return
	}
	next.assertSound()
	if before == nil {
		assert.That(next.State == Empty, "a transactional id starts empty")
		return
	}
	assertProducerStep(before, next)
	switch next.State {
	case Ongoing:
		assert.That(!before.Prepared(), "a transaction opens only after the markers of the last")
		assert.That(next.Producer == before.Producer, "adding partitions keeps the producer")
		assert.That(next.includesAll(before.Partitions), "an open transaction loses no partition")
		assert.That(before.State != Ongoing || next.StartedAt == before.StartedAt, "a transaction starts once")
	case PrepareCommit, PrepareAbort:
		abortsNothing := next.State == PrepareAbort && next.TV2 && !before.Unfinished()
		assert.That(before.State == Ongoing || abortsNothing, "only an open transaction is decided")
		assert.That(slices.Equal(next.Partitions, before.Partitions), "a decision covers the whole transaction")
		assert.That(!next.TV2 || next.Epoch > before.Epoch, "version 2 raises the epoch with each decision")
	case CompleteCommit:
		assert.That(before.State == PrepareCommit, "only a prepared commit completes as a commit")
	case CompleteAbort:
		assert.That(before.State == PrepareAbort, "only a prepared abort completes as an abort")
	default:
		assert.That(next.State == Empty && !before.Unfinished(), "a new epoch waits until the transaction has ended")
	}
}

func assertProducerStep(before, next *Entry) {
	if next.ID == before.ID {
		assert.That(next.Epoch == before.Epoch || next.Epoch-1 == before.Epoch, "an epoch rises by one at a time")
		return
	}
	assert.That(before.Epoch >= lastEpoch, "a producer id changes only when its epochs have run out")
	assert.That(next.Epoch == 0 && next.PreviousID == before.ID, "a new producer id starts at 0, and knows the last")
	assert.That(!next.Unfinished(), "a producer id lasts until its markers are written")
}

// assertLoggedAs checks that a later coordinator would load what this one holds.
func assertLoggedAs(record batch.Record, id string, e *Entry) {
	loadedID, l, err := decodeRecord(record)
	assert.That(err == nil && loadedID == id && l != nil, "a record decodes to its id")
	sameProducer := l.Producer == e.Producer && l.PreviousID == e.PreviousID && l.NextID == e.NextID
	sameTransaction := l.State == e.State && l.TV2 == e.TV2 && slices.Equal(l.Partitions, e.Partitions)
	sameTimes := l.TimeoutMs == e.TimeoutMs && l.StartedAt == e.StartedAt && l.UpdatedAt == e.UpdatedAt
	assert.That(sameProducer && sameTransaction && sameTimes, "a record decodes to its entry")
}

func (e *Entry) includesAll(partitions []Partition) bool {
	return !slices.ContainsFunc(partitions, func(p Partition) bool { return !e.Includes(p) })
}

// grants returns the entry as it is after a decision that the client hears of as a success, or nil.
func (d decision) grants(e *Entry) *Entry {
	switch {
	case d.err != nil || d.needsID:
		return nil
	case d.next != nil:
		return d.next
	}
	return e
}

func (d decision) assertInitialized(e *Entry, held Producer) {
	if after := d.grants(e); after != nil {
		assert.That(d.producer == after.Producer, "a producer is told its logged id and epoch")
		assert.That(held.ID != none || e == nil || after.Producer != e.Producer, "a new instance fences the last")
	}
}

func (d decision) assertAdded(e *Entry, p Producer, partitions []Partition) {
	if after := d.grants(e); after != nil {
		assert.That(p == e.Producer, "only the current producer adds partitions")
		assert.That(after.State == Ongoing && after.includesAll(partitions), "added partitions are in the transaction")
	}
}

func (d decision) assertEnded(e *Entry, p Producer, commit bool) {
	if after := d.grants(e); after != nil {
		committed := after.State == PrepareCommit || after.State == CompleteCommit
		aborted := after.State == PrepareAbort || after.State == CompleteAbort
		assert.That(commit && committed || !commit && aborted, "a producer is told the logged outcome")
		assert.That(d.next == nil || p == e.Producer, "only the current producer ends a transaction")
	}
}

func (d *delivery) observeAnswered() { d.answers++ }

// assertRoundOver checks that no leader waits for its markers because another refuses them.
func (d *delivery) assertRoundOver(destinations []destination) {
	assert.That(d.closed || d.answers == len(destinations), "each round of markers asks every leader, and hears it out")
	d.answers = 0
}

// observed reports an answer that wrote nothing, unless it only has the client ask again.
func (d decision) observed(read observe.Read) decision {
	if d.err != kerr.ConcurrentTransactions && d.err != kerr.NotCoordinator {
		read.Answered()
	}
	return d
}

// Held implements [observe.Coordinator].
func (c *Coordinator) Held() iter.Seq[observe.Held] {
	return func(yield func(observe.Held) bool) {
		for id, s := range c.ids {
			held := observe.Held{Key: encodeRecord(id, nil).Key, PendingFor: none, Changing: s.busy}
			if !s.busy {
				held.Value = encodeRecord(id, s.entry).Value
			}
			if !yield(held) {
				return
			}
		}
	}
}
