package partlog

import (
	"fmt"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// Encode writes the log's share of an image, and returns the files it needs.
func (l *Log) Encode(w *codec.Writer) []datadir.FileRef {
	l.assertSound()
	w.Int(l.start)
	w.Int(l.end)
	w.Count(len(l.segments))
	for _, s := range l.segments {
		for _, field := range s.fields() {
			w.Int(swapNever(*field))
		}
	}
	w.Bool(l.active != nil)
	if l.active != nil {
		l.active.encode(w)
	}
	return l.Files()
}

// Files lists the segments' files in order.
func (l *Log) Files() []datadir.FileRef {
	files := make([]datadir.FileRef, len(l.segments))
	for i, s := range l.segments {
		files[i] = s.file.Ref()
	}
	return files
}

// Decode reads what Encode wrote, and adopts the files.
func Decode(dir *datadir.Dir, r *codec.Reader, files []datadir.FileRef) (*Log, error) {
	l := &Log{dir: dir, start: r.Int(), end: r.Int(), segments: make([]*Segment, r.Count())}
	for i := range l.segments {
		l.segments[i] = &Segment{}
		for _, field := range l.segments[i].fields() {
			*field = swapNever(r.Int())
		}
	}
	if r.Bool() {
		l.active = decodeFooter(r)
	}
	if r.Err() != nil || len(files) != len(l.segments) || l.active != nil && len(files) == 0 {
		return nil, fmt.Errorf("%w: an image does not describe its %d files", datadir.ErrDamaged, len(files))
	}
	for i, s := range l.segments {
		if s.Bytes < 0 || s.Bytes > files[i].Size {
			return nil, fmt.Errorf("%w: an image has %d bytes of batches in a file of %d", datadir.ErrDamaged, s.Bytes, files[i].Size)
		}
		var err error
		if s.file, err = dir.Adopt(files[i]); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// RetireAllBut abandons the log for one that an image describes, and retires
// the files that the image does not list. A Walk under way must go no further.
func (l *Log) RetireAllBut(files []datadir.FileRef) {
	kept := make(map[datadir.FileID]bool, len(files))
	for _, ref := range files {
		kept[ref.ID] = true
	}
	for _, s := range l.segments {
		if s.file.Close(); !kept[s.file.Ref().ID] {
			s.file.Retire()
		}
	}
}

func (s *Segment) fields() [9]*int64 {
	return [...]*int64{&s.Base, &s.Next, &s.Bytes, &s.MaxTimestamp, &s.Created, &s.Written, &s.Due, &s.Waiting, &s.firstAborted}
}

// swapNever exchanges Never, which is common and takes ten bytes, with -2,
// which is rare and takes one.
func swapNever(v int64) int64 {
	switch v {
	case Never:
		return -2
	case -2:
		return Never
	}
	return v
}
