package partlog

import (
	"slices"
	"sort"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// Visitor sees a batch, whose bytes are good only during the call, and says
// whether it wants the next. It must not change the log.
type Visitor func(batch.Batch) (more bool, err error)

// Scan visits the batches that overlap the offsets in [from, to).
func (l *Log) Scan(from, to int64, visit Visitor) error {
	return l.scan(from, to, int64(l.Limits.windowBytes()), visit)
}

// Read copies out whole batches that overlap [from, to), up to maxBytes but at
// least one if there is any. next follows the last offset that they cover.
func (l *Log) Read(from, to int64, maxBytes int) (batches []byte, next int64, err error) {
	next = from
	err = l.scan(from, to, int64(min(maxBytes, l.Limits.windowBytes())), func(b batch.Batch) (bool, error) {
		if len(batches) > 0 && len(batches)+len(b) > maxBytes {
			return false, nil
		}
		if len(b) > cap(batches)-len(batches) {
			likely := max(len(batches), l.likelyBytes(b.BaseOffset(), to))
			batches = slices.Grow(batches, max(len(b), min(likely, maxBytes-len(batches))))
		}
		batches, next = append(batches, b...), b.LastOffset()+1
		return len(batches) < maxBytes, nil
	})
	if err != nil {
		return nil, from, err
	}
	return batches, next, nil
}

// likelyBytes guesses at the size of the batches in [from, to) that share a segment with from.
func (l *Log) likelyBytes(from, to int64) int {
	s := l.segments[l.Find(from)]
	perOffset := s.Bytes/(s.Next-s.Base) + 1
	return int(min(s.Bytes, perOffset*(min(to, s.Next)-from)))
}

func (l *Log) scan(from, to, window int64, visit Visitor) error {
	if from >= to {
		return nil
	}
	for _, s := range l.segments[l.Find(from):] {
		if s.Base >= to {
			break
		}
		f, err := l.footerOf(s)
		if err != nil {
			return err
		}
		chunks := f.chunks
		for i := f.find(from); i < len(chunks) && chunks[i].offset < to; {
			j := i + 1
			for j < len(chunks) && chunks[j].offset < to && chunks[j].position-chunks[i].position < window {
				j++
			}
			assertWindow(chunks[i:j], window)
			if more, err := l.visitChunks(s, chunks[i:], j-i, from, to, visit); !more || err != nil {
				return err
			}
			i = j
		}
	}
	return nil
}

// find is the chunk at which a search for offset starts.
func (f *footer) find(offset int64) int {
	return max(0, sort.Search(len(f.chunks), func(i int) bool { return f.chunks[i].offset > offset })-1)
}

// visitChunks reads the first n of a segment's remaining chunks. It verifies
// the batches that it passes over too, since their offsets decide that.
func (l *Log) visitChunks(s *Segment, remaining []chunk, n int, from, to int64, visit Visitor) (more bool, err error) {
	end := s.Bytes
	if n < len(remaining) {
		end = remaining[n].position
	}
	buf := l.dir.Borrow(int(end - remaining[0].position))
	defer l.dir.Return(buf)
	err = s.file.ReadAt(buf, remaining[0].position)
	if s != l.Active() {
		s.file.Close()
	}
	more = true
	for rest := buf; len(rest) > 0 && more && err == nil; {
		var b batch.Batch
		if b, rest, err = s.cutEntry(rest, end-int64(len(rest))); err != nil || b.BaseOffset() >= to {
			return false, err
		}
		if b.LastOffset() >= from {
			more, err = visit(b)
		}
	}
	return more, err
}

// Aborted lists, in the order of their markers, the aborted transactions that
// begin before to and whose marker is at or after from.
func (l *Log) Aborted(from, to int64) ([]Aborted, error) {
	var found []Aborted
	for _, s := range l.segments[l.Find(from):] {
		if s.firstAborted >= to {
			continue
		}
		f, err := l.footerOf(s)
		if err != nil {
			return nil, err
		}
		first := sort.Search(len(f.aborted), func(i int) bool { return f.aborted[i].MarkerOffset >= from })
		for _, a := range f.aborted[first:] {
			if a.FirstOffset < to {
				found = append(found, a)
			}
		}
	}
	return found, nil
}

// AbortedSet tells which batches of a range of offsets belong to aborted
// transactions. It holds each producer's in order.
type AbortedSet map[int64][]Aborted

// AbortedSet covers the batches in [from, to).
func (l *Log) AbortedSet(from, to int64) (AbortedSet, error) {
	list, err := l.Aborted(from, to)
	if len(list) == 0 {
		return nil, err
	}
	set := AbortedSet{}
	for _, a := range list {
		set[a.ProducerID] = append(set[a.ProducerID], a)
	}
	return set, nil
}

// Find returns the aborted transaction of which b is data or the marker.
func (set AbortedSet) Find(b batch.Batch) (Aborted, bool) {
	list, offset := set[b.ProducerID()], b.BaseOffset()
	i := sort.Search(len(list), func(i int) bool { return list[i].MarkerOffset >= offset })
	if i == len(list) || list[i].FirstOffset > offset {
		return Aborted{}, false
	}
	return list[i], true
}
