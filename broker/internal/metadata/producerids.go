package metadata

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// ReserveProducerIDs takes a block of ids that nobody else will ever get.
type ReserveProducerIDs struct{ Count int64 }

// Encode returns the bytes to propose.
func (c ReserveProducerIDs) Encode() []byte {
	w := newCommand(tagReserveProducerIDs)
	w.Int(c.Count)
	return w.Buf
}

func (c ReserveProducerIDs) check(s *State) Result {
	if c.Count < 1 || c.Count > math.MaxInt64-s.nextProducerID {
		return refuse(kerr.InvalidRequest, "cannot reserve %d producer ids from %d on", c.Count, s.nextProducerID)
	}
	return Result{}
}

func (c ReserveProducerIDs) apply(s *State) Result {
	first := s.nextProducerID
	s.nextProducerID += c.Count
	return Result{FirstProducerID: first}
}
