package metadata

import (
	"slices"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

// maxDeletions bounds the deleted topics that are remembered.
const maxDeletions = 1000

// deletion is a topic whose producers may outlive it, and write to the next of its name.
type deletion struct {
	name           string
	nextProducerID int64
}

func (s *State) noteDeletion(name string) {
	if len(s.deleted) == maxDeletions {
		s.deleted = slices.Delete(s.deleted, 0, 1)
	}
	s.deleted = append(s.deleted, deletion{name, s.nextProducerID})
}

// takeDeletion forgets a name's deletion, and returns its nextProducerID, or 0 if there was none.
func (s *State) takeDeletion(name string) int64 {
	i := slices.IndexFunc(s.deleted, func(d deletion) bool { return d.name == name })
	if i < 0 {
		return 0
	}
	next := s.deleted[i].nextProducerID
	s.deleted = slices.Delete(s.deleted, i, i+1)
	return next
}

// writeDeletions writes what version 2 adds to the end of an image.
func (s *State) writeDeletions(w *codec.Writer) {
	for _, t := range s.topics {
		w.Int(t.OlderProducers)
	}
	writeList(w, s.deleted, func(d deletion, w *codec.Writer) {
		w.Text(d.name)
		w.Int(d.nextProducerID)
	})
}

func (s *State) readDeletions(r *codec.Reader) {
	for _, t := range s.topics {
		t.OlderProducers = r.Int()
	}
	s.deleted = readList(r, func(r *codec.Reader) deletion { return deletion{r.Text(), r.Int()} })
}
