package cluster

import (
	"math"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// mostResuming bounds a leader's memory of batches that it has held back.
const mostResuming = 1024

// heldBack is a batch that was refused once, and may come again.
type heldBack struct {
	producerID int64
	epoch      int16
	sequence   int32
}

// follows reports whether h is a batch that other's producer sent no earlier than
// other. Sequences wrap to 0, so "later" is less than half of the circle ahead.
func (h heldBack) follows(other heldBack) bool {
	const halfCircle = math.MaxInt32 / 2
	ahead := (h.sequence - other.sequence) & math.MaxInt32
	return h.producerID == other.producerID && ahead < halfCircle
}

// HoldBack decides whether the leader refuses a batch this time, and remembers it if so.
//
// A producer that the partition may have expired can resume at any sequence, so
// its second batch could get in while its first is being retried. Each is
// therefore refused once, which makes the producer start again from its oldest.
func (r *Replica) HoldBack(b batch.Batch) (held bool) {
	if b.BaseSequence() == r.node.Config.FirstSequence || !r.Log.MayHaveForgotten(b.ProducerID()) {
		return false
	}
	this := heldBack{b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()}
	if i := slices.Index(r.resuming, this); i >= 0 {
		r.resuming = slices.Delete(r.resuming, i, i+1)
		return false
	}
	// Later batches lose their right to come again, or they would overtake this one.
	r.resuming = slices.DeleteFunc(r.resuming, func(other heldBack) bool { return other.follows(this) })
	if len(r.resuming) == mostResuming {
		r.resuming = r.resuming[1:]
	}
	r.resuming = append(r.resuming, this)
	return true
}
