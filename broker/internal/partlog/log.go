// Package partlog owns a partition's files: segments of checksummed record
// batches, each with its index and its aborted transactions. It never waits or
// syncs. It imports batch, codec, datadir and assert.
package partlog

import (
	"cmp"
	"slices"
	"sort"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// Limits trade memory for reads. No answer depends on them, and a zero field takes its default.
type Limits struct {
	// ChunkBytes is how much of a segment one index entry stands for.
	ChunkBytes int64
	// WindowBytes is how much a scan reads at a time, unless one batch is larger.
	WindowBytes int
	// LoadedFooters is how many sealed segments' footers stay in memory.
	LoadedFooters int
}

func (l Limits) chunkBytes() int64  { return cmp.Or(l.ChunkBytes, 4<<10) }
func (l Limits) windowBytes() int   { return cmp.Or(l.WindowBytes, 256<<10) }
func (l Limits) loadedFooters() int { return cmp.Or(l.LoadedFooters, 4) }

// Log is the batches from Start up to End. Between calls, it holds open only
// the file of the active segment.
type Log struct {
	Limits Limits

	dir        *datadir.Dir
	start, end int64
	segments   []*Segment
	active     *footer  // The last segment's, unless that is sealed.
	loaded     []loaded // The most recently used comes first.
}

type loaded struct {
	segment *Segment
	footer  *footer
}

// New returns an empty log, which has no file until its first append.
func New(dir *datadir.Dir) *Log { return &Log{dir: dir} }

// Start is the first offset that may be read.
func (l *Log) Start() int64 { return l.start }

// End is the offset that the next batch takes.
func (l *Log) End() int64 { return l.end }

// Segments lists the segments in order. It is good until the log next changes.
func (l *Log) Segments() []*Segment { return l.segments }

// Sealed is Segments without the active one.
func (l *Log) Sealed() []*Segment {
	if l.active != nil {
		return l.segments[:len(l.segments)-1]
	}
	return l.segments
}

// Active is the segment that takes appends, or nil if the next one starts a segment.
func (l *Log) Active() *Segment {
	if l.active == nil {
		return nil
	}
	return l.segments[len(l.segments)-1]
}

// Find is the position in Segments of the first that ends after offset.
func (l *Log) Find(offset int64) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Next > offset })
}

// Append stores a batch that has been placed at End. now is the leader's time.
func (l *Log) Append(b batch.Batch, now int64) error {
	assert.That(b.BaseOffset() == l.end, "a batch is appended at the end of the log")
	if l.active == nil {
		file, err := l.dir.Create()
		if err != nil {
			return err
		}
		s := newSegment(now)
		s.file, s.Base, s.Next = file, l.end, l.end
		l.segments, l.active = append(l.segments, s), &footer{}
	}
	s := l.Active()
	buf := l.dir.Borrow(sumSize + len(b))
	defer l.dir.Return(buf)
	if err := s.file.Append(appendEntry(buf[:0], s.Bytes, b)); err != nil {
		return err
	}
	s.noteBatch(l.active, b, l.Limits.chunkBytes())
	s.Written, l.end = now, s.Next
	return nil
}

// NoteAborted records that the marker just appended aborted a transaction.
func (l *Log) NoteAborted(producerID, firstOffset int64) {
	l.Active().noteAborted(l.active, Aborted{producerID, firstOffset, l.end - 1})
}

// Roll seals the active segment, if there is one.
func (l *Log) Roll() error {
	s := l.Active()
	if s == nil {
		return nil
	}
	l.active.assertDescribes(s)
	buf := l.dir.Borrow(0)
	defer l.dir.Return(buf)
	if err := s.file.Append(appendFooter(buf, s.Bytes, l.active)); err != nil {
		return err
	}
	s.file.Close()
	l.remember(s, l.active)
	l.active = nil
	return nil
}

// Trim advances Start, and retires the segments that lie wholly below it.
func (l *Log) Trim(start int64) {
	assert.That(start <= l.end, "a log is not trimmed past its end")
	l.start = max(l.start, start)
	n := l.Find(l.start)
	if n == len(l.segments) {
		l.active = nil
	}
	l.splice(0, n)
	l.assertSound()
}

// Retire gives up every file.
func (l *Log) Retire() { l.Trim(l.end) }

// splice retires the segments in [from, to) and puts others in their place.
func (l *Log) splice(from, to int, others ...*Segment) {
	for _, s := range l.segments[from:to] {
		s.file.Retire()
		l.loaded = slices.DeleteFunc(l.loaded, func(e loaded) bool { return e.segment == s })
	}
	l.segments = slices.Replace(l.segments, from, to, others...)
}

func (l *Log) footerOf(s *Segment) (*footer, error) {
	if s == l.Active() {
		return l.active, nil
	}
	for i, e := range l.loaded {
		if e.segment == s {
			copy(l.loaded[1:], l.loaded[:i])
			l.loaded[0] = e
			return e.footer, nil
		}
	}
	f, err := s.readFooter(l.dir)
	if err == nil {
		l.remember(s, f)
	}
	return f, err
}

func (l *Log) remember(s *Segment, f *footer) {
	l.loaded = slices.Insert(l.loaded[:min(len(l.loaded), l.Limits.loadedFooters()-1)], 0, loaded{s, f})
}
