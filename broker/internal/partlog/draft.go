package partlog

import "github.com/oncesim/oncesim/broker/internal/batch"

// Draft is a segment that compaction builds in memory to replace others.
type Draft struct {
	segment *Segment
	footer  footer
	stored  []byte
}

// NewDraft returns an empty draft.
func NewDraft() *Draft { return &Draft{segment: newSegment(0)} }

// Add copies in a batch, whose offsets must follow those added before.
func (d *Draft) Add(b batch.Batch) {
	d.stored = appendEntry(d.stored, d.segment.Bytes, b)
	d.segment.noteBatch(&d.footer, b)
}

// AddAborted lists the transaction whose marker was just added.
func (d *Draft) AddAborted(a Aborted) { d.segment.noteAborted(&d.footer, a) }

// Replace writes a draft to a new file and puts it in the place of the sealed
// segments in [from, to). An empty draft only removes them. Until the next
// checkpoint, recovery still finds the old ones, so no moment is unsafe.
func (l *Log) Replace(from, to int, d *Draft, left Leftovers) error {
	if from >= to || to > len(l.Sealed()) {
		panic("partlog: replacing segments that are not sealed")
	}
	s, first, last := d.segment, l.segments[from], l.segments[to-1]
	if s.Bytes == 0 {
		l.splice(from, to)
		return nil
	}
	if s.Base < first.Base || s.Next > last.Next {
		panic("partlog: a draft reaches beyond the segments it replaces")
	}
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
