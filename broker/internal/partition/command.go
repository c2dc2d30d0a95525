package partition

import (
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/codec"
)

// A command's first byte. A new layout takes a new kind.
const (
	kindAppend = iota + 1
	kindMarker
	kindTrim
	kindExpireProducers
	// kindAppendNotResuming has the fields of kindAppend, whose stored form has no room for another.
	kindAppendNotResuming
)

// Append writes a data batch, which batch.Validate accepted or batch.Build made.
type Append struct {
	Batch batch.Batch
	// Now is the leader's wall clock.
	Now int64
	// StampTime makes Now the records' timestamp.
	StampTime bool
	// TV2 is true of a request in transaction version 2.
	TV2 bool
	// FromCoordinator exempts the batch from the rules on sequences.
	FromCoordinator bool
	// CheckedAt is the high watermark when the leader began to check the
	// transaction with its coordinator. A marker from there on voids the check.
	CheckedAt int64
	// FirstSequence is where sequences start at each new producer id or epoch.
	FirstSequence int32
	// NotResuming says that the leader did not take the producer for one that may have expired.
	NotResuming bool
}

// Encode returns the command for Apply.
func (c Append) Encode() []byte {
	w := codec.Writer{Buf: make([]byte, 0, 32+len(c.Batch))}
	if c.NotResuming {
		w.Byte(kindAppendNotResuming)
	} else {
		w.Byte(kindAppend)
	}
	w.Int(c.Now)
	w.Bool(c.StampTime)
	w.Bool(c.TV2)
	w.Bool(c.FromCoordinator)
	w.Int(c.CheckedAt)
	w.Int(int64(c.FirstSequence))
	w.Bytes(c.Batch)
	return w.Buf
}

func decodeAppend(r *codec.Reader) Append {
	c := Append{Now: r.Int(), StampTime: r.Bool(), TV2: r.Bool(), FromCoordinator: r.Bool(), CheckedAt: r.Int(), FirstSequence: int32(r.Int())}
	b, rest, ok := batch.Cut(r.Bytes())
	if !ok || len(rest) > 0 {
		r.Fail()
	}
	c.Batch = b
	return c
}

// Marker ends a producer's transaction.
type Marker struct {
	ProducerID       int64
	Epoch            int16
	CoordinatorEpoch int32
	Commit, TV2      bool
	// Now is the leader's wall clock.
	Now int64
}

// Encode returns the command for Apply.
func (c Marker) Encode() []byte {
	w := codec.Writer{Buf: make([]byte, 0, 32)}
	w.Byte(kindMarker)
	w.Int(c.ProducerID)
	w.Int(int64(c.Epoch))
	w.Int(int64(c.CoordinatorEpoch))
	w.Bool(c.Commit)
	w.Bool(c.TV2)
	w.Int(c.Now)
	return w.Buf
}

func decodeMarker(r *codec.Reader) Marker {
	return Marker{r.Int(), int16(r.Int()), int32(r.Int()), r.Bool(), r.Bool(), r.Int()}
}

// Trim advances the log start to Before, even past an open transaction.
type Trim struct{ Before int64 }

// Encode returns the command for Apply.
func (c Trim) Encode() []byte { return encodeNumber(kindTrim, c.Before) }

// ExpireProducers forgets the producers with no open transaction whose last
// write had a Now before IdleSince.
type ExpireProducers struct{ IdleSince int64 }

// Encode returns the command for Apply.
func (c ExpireProducers) Encode() []byte { return encodeNumber(kindExpireProducers, c.IdleSince) }

func encodeNumber(kind byte, n int64) []byte {
	w := codec.Writer{Buf: []byte{kind}}
	w.Int(n)
	return w.Buf
}
