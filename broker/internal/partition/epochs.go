package partition

import (
	"slices"
	"sort"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

// epochs is where each leader's records start. Both fields rise strictly.
type epochs []epochStart

type epochStart struct {
	epoch  int32
	offset int64
}

func (e *epochs) begin(epoch int32, offset int64) {
	n := len(*e)
	if n > 0 && (*e)[n-1].epoch >= epoch {
		return
	}
	if n > 0 && (*e)[n-1].offset == offset {
		n-- // That leader wrote nothing.
	}
	*e = append((*e)[:n], epochStart{epoch, offset})
}

// at is the position of the epoch that holds offset, or -1.
func (e *epochs) at(offset int64) int {
	return sort.Search(len(*e), func(i int) bool { return (*e)[i].offset > offset }) - 1
}

// trim forgets what lies before the log start.
func (e *epochs) trim(start int64) {
	if i := e.at(start); i >= 0 {
		*e = slices.Delete(*e, 0, i)
		(*e)[0].offset = start
	}
}

func (e *epochs) encode(w *codec.Writer) {
	w.Count(len(*e))
	for _, start := range *e {
		w.Int(int64(start.epoch))
		w.Int(start.offset)
	}
}

func decodeEpochs(r *codec.Reader) epochs {
	e := make(epochs, r.Count())
	for i := range e {
		e[i] = epochStart{int32(r.Int()), r.Int()}
	}
	return e
}

// EpochAt is the leader epoch of an offset, or -1 before the log start. At the
// high watermark it is the current one.
func (p *Partition) EpochAt(offset int64) int32 {
	if i := p.epochs.at(offset); i >= 0 {
		return p.epochs[i].epoch
	}
	return -1
}

// EndOfEpoch answers OffsetForLeaderEpoch: the greatest known epoch that is not
// above the given one, and the offset at which it ended. An epoch that is
// negative or yet to come gives -1, -1.
func (p *Partition) EndOfEpoch(epoch int32) (int32, int64) {
	found, end := p.endOfEpoch(epoch)
	p.assertEndOfEpoch(epoch, found, end)
	return found, end
}

func (p *Partition) endOfEpoch(epoch int32) (int32, int64) {
	e := p.epochs
	next := sort.Search(len(e), func(i int) bool { return e[i].epoch > epoch })
	switch {
	case epoch < 0, len(e) == 0, epoch > e[len(e)-1].epoch:
		return -1, -1
	case next == len(e):
		return epoch, p.log.End()
	case next == 0:
		return epoch, e[0].offset
	}
	return e[next-1].epoch, e[next].offset
}
