package model

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A Digest stands for a multiset of messages: digests add up as their
// multisets do, so a step of any size is judged in constant time.
type Digest uint64

// Digest returns the digest of m alone.
func (m Message) Digest() Digest {
	h := xxhash.Sum64String(m.Topic)
	for _, part := range [...]Bytes{m.Key, m.Value} {
		h = (h ^ h>>29) * 0x9e3779b97f4a7c15
		if part != nil {
			h += xxhash.Sum64(part)
		}
	}
	h = (h ^ h>>32) * 0xd6e8feb86659fd93
	return Digest(h ^ h>>32)
}

// An Input is what a reference makes of one input partition. A task's state
// follows from the records before its offset, so the offset stands for it.
type Input struct {
	offsets []int64
	totals  []Digest
}

// Add appends the next committed record, with the digest of its results.
func (in *Input) Add(offset int64, results Digest) {
	in.totals = append(in.totals, in.before(offset)+results)
	in.offsets = append(in.offsets, offset)
}

// before returns the digest of the results of all records below offset.
func (in *Input) before(offset int64) Digest {
	if i, _ := slices.BinarySearch(in.offsets, offset); i > 0 {
		return in.totals[i-1]
	}
	return 0
}

// A Processor is the exactly-once model: one processor that never fails. It has
// an element for each input partition, and so has its state: the committed
// offset, at first -1.
type Processor []*Input

// A Cursor is an offset in one of the model's inputs.
type Cursor struct {
	Input  int
	Offset int64
	// After is the greatest lower offset that some step is known to commit,
	// or -1. That step must come first anyway, and saying so spares a search.
	After int64
}

// Process is one atomic step. It consumes the records from the current offsets
// up to the given ones, and must put out exactly their results.
func (m Processor) Process(state []int64, to []Cursor, output Digest) ([]int64, bool) {
	var want Digest
	for _, c := range to {
		from := state[c.Input]
		if c.Offset < from || from < c.After {
			return nil, false
		}
		want += m[c.Input].before(c.Offset) - m[c.Input].before(from)
	}
	if output != want {
		return nil, false
	}
	next := slices.Clone(state)
	for _, c := range to {
		next[c.Input] = c.Offset
	}
	return next, true
}

// Fetch is a stable offset fetch, which must return the current offsets.
func (Processor) Fetch(state []int64, got []Cursor) bool {
	return !slices.ContainsFunc(got, func(c Cursor) bool { return c.Offset != state[c.Input] })
}
