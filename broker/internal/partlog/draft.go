package partlog

import (
	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
)

// Draft is a segment that compaction builds in memory to replace others.
type Draft struct {
	segment    *Segment
	footer     footer
	stored     []byte
	chunkBytes int64
	// endsInMarker says that the last batch added is a marker that has not been emptied.
	endsInMarker bool
}

// NewDraft returns an empty draft.
func (l *Log) NewDraft() *Draft {
	return &Draft{segment: newSegment(0), chunkBytes: l.Limits.chunkBytes()}
}

// Add copies in a batch, whose offsets must follow those added before.
func (d *Draft) Add(b batch.Batch) {
	d.stored = appendEntry(d.stored, d.segment.Bytes, b)
	d.segment.noteBatch(&d.footer, b, d.chunkBytes)
	d.endsInMarker = b.IsControl() && b.Count() > 0
}

// Batches yields what was added.
func (d *Draft) Batches(yield func(batch.Batch) bool) {
	for rest := d.stored; len(rest) > 0; {
		var b batch.Batch
		b, rest, _ = batch.Cut(rest[sumSize:]) // Add stored whole batches
		if !yield(b) {
			return
		}
	}
}

// AddAborted lists the transaction whose marker was just added.
func (d *Draft) AddAborted(a Aborted) {
	assert.That(d.endsInMarker && a.MarkerOffset == d.segment.Next-1, "an abort is listed only with its marker")
	d.segment.noteAborted(&d.footer, a)
}

// Replace writes a draft to a new file and puts it in the place of the sealed
// segments in [from, to). An empty draft only removes them. Until the next
// checkpoint, recovery still finds the old ones, so no moment is unsafe.
func (l *Log) Replace(from, to int, d *Draft, left Leftovers) error {
	assert.That(from < to && to <= len(l.Sealed()), "only sealed segments are replaced")
	s, first, last := d.segment, l.segments[from], l.segments[to-1]
	if s.Bytes == 0 {
		l.splice(from, to)
		return nil
	}
	assert.That(first.Base <= s.Base && s.Next <= last.Next, "a draft lies within the segments that it replaces")
	d.footer.assertDescribes(s)
	s.Created, s.Written, s.Leftovers = first.Created, last.Written, left
	var err error
	if s.file, err = l.dir.Create(); err != nil {
		return err
	}
	if err := s.file.Append(appendFooter(d.stored, s.Bytes, &d.footer)); err != nil {
		s.file.Retire()
		return err
	}
	s.file.Close()
	l.splice(from, to, s)
	return nil
}
