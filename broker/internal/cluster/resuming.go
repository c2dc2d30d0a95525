package cluster

import (
	"math"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// mostResuming bounds a leader's memory of batches that it has held back.
const mostResuming = 1024

type heldBack struct {
	producerID int64
	epoch      int16
	sequence   int32
}

// HoldsBack reports whether the leader should refuse a batch, retriably. A
// producer that the partition may have expired can resume at any sequence, so
// its second batch could get in while its first is being retried. Each is
// therefore refused once, which makes the producer start again from its oldest.
func (r *Replica) HoldsBack(b batch.Batch) bool {
	if b.BaseSequence() == r.node.Config.FirstSequence || !r.Log.MayHaveForgotten(b.ProducerID()) {
		return false
	}
	this := heldBack{b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()}
	if i := slices.Index(r.resuming, this); i >= 0 {
		r.resuming = slices.Delete(r.resuming, i, i+1)
		return false
	}
	// Those behind it must now wait for it.
	r.resuming = slices.DeleteFunc(r.resuming, func(other heldBack) bool {
		return other.producerID == this.producerID && (other.sequence-this.sequence)&math.MaxInt32 < math.MaxInt32/2
	})
	r.resuming = append(r.resuming[max(len(r.resuming)-mostResuming+1, 0):], this)
	return true
}
