// Package observe lets whoever starts several nodes watch the invariants that
// span them, which no node can assert alone. It imports only batch.
package observe

import (
	"iter"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// Observer is told of a node's steps as it takes them. Its methods must not wait
// or call the node, and the bytes that they are given are good only during the call.
type Observer interface {
	// Voted is a vote on its way to a candidate, who may be the voter.
	Voted(r Replica, term, candidate uint64)
	// Elected is a new leader, whose log ends at lastIndex with its own first entry.
	Elected(r Replica, term, lastIndex uint64)
	// Reached follows each entry applied, and each image restored. entries is a
	// hash of the log up to index.
	Reached(r Replica, index, entries uint64, state State)
	// Dropped says, in no set order, that a group's topic was deleted.
	Dropped(group uint64)

	// Stored is a batch or a marker at the end of a partition. Every replica
	// reports it, and may do so again after a restart.
	Stored(r Replica, p Partition, b batch.Batch)
	// Compacted is all that a replica has kept of the offsets in [from, to).
	Compacted(r Replica, from, to int64, kept iter.Seq[batch.Batch])
	// Coordinates shows a coordinator's state once it is loaded, and then at each
	// tick. end is where its partition ends on this replica.
	Coordinates(r Replica, term uint64, end int64, state Coordinator)
	// Overruled says that a client, and not a coordinator, sends a marker for a producer.
	Overruled(producerID int64)

	// Now marks the start of a read. The node only hands the mark back.
	Now() Moment
	// Read is an answer, from the state at index, that must reflect all that was
	// committed before a moment.
	Read(r Replica, index uint64, since Moment)
}

// Moment is a time by the observer's own count.
type Moment uint64

// Reads is how a coordinator reports the reads of its own replica.
type Reads interface {
	Moment() Moment
	ObserveRead(since Moment)
}

// Read is one that has begun.
type Read struct {
	reads Reads
	since Moment
}

// BeginRead begins a read. With nil, nobody is told of it.
func BeginRead(reads Reads) Read {
	if reads == nil {
		return Read{}
	}
	return Read{reads, reads.Moment()}
}

// Answered reports that the read's answer is taken for current.
func (r Read) Answered() {
	if r.reads != nil {
		r.reads.ObserveRead(r.since)
	}
}

// Replica is one node's member of one raft group.
type Replica struct {
	// Group is never reused, as Name may be.
	Group uint64
	Name  string
	// Member is the raft id, which changes when the node gives up all its data.
	Member uint64
	Node   int32
}

// Partition is what a replica replicates.
type Partition struct {
	Topic     string
	Index     int32
	Compacted bool
}

// State is a replica's state machine.
type State interface {
	// Digest is a hash of all in which replicas that applied the same entries must agree.
	Digest() uint64
}

// Coordinator is a transaction coordinator or a group coordinator.
type Coordinator interface {
	// Held gives its state, in any order, as the records that would restore it.
	Held() iter.Seq[Held]
}

// Held is one record's worth of a coordinator's state.
type Held struct {
	Key, Value []byte
	// PendingFor is the producer whose open transaction wrote it, or -1.
	PendingFor int64
	// Changing is true, and Value unset, while a write of the key is under way.
	Changing bool
}

// Mix extends a digest with numbers, in order.
func Mix(digest uint64, numbers ...int64) uint64 {
	for _, n := range numbers {
		digest = (digest ^ digest>>29 ^ uint64(n) + 1) * 0x9e3779b97f4a7c15
	}
	return digest
}
