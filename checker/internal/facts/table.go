package facts

import (
	"bytes"

	"github.com/oncesim/oncesim/model"
)

// A Row is the story of one key in a range of a log.
type Row struct {
	Slots []*Slot
	// Latest is the last record that is committed for certain.
	Latest *Slot
}

// Rows returns the keys of [from, next) in order of first appearance.
func (p *Partition) Rows(from, next int64) (ordered []*Row, byKey map[string]*Row) {
	byKey = map[string]*Row{}
	for _, s := range p.Between(from, next) {
		r := byKey[string(s.Key)]
		if r == nil {
			r = &Row{}
			byKey[string(s.Key)] = r
			ordered = append(ordered, r)
		}
		r.Slots = append(r.Slots, s)
		if s.Fate() == Committed && s.Usurper == nil {
			r.Latest = s
		}
	}
	return ordered, byKey
}

// TableOf returns what a restore gave, by key.
func TableOf(op *model.Op) map[string]model.Bytes {
	table := make(map[string]model.Bytes, len(op.Records))
	for _, r := range op.Records {
		table[string(r.Key)] = r.Value
	}
	return table
}

// Private reports whether a changelog key is the worker's own.
func Private(key []byte) bool { return bytes.HasPrefix(key, []byte("__")) }

func (r *Row) countCommitted() int {
	n := 0
	for _, s := range r.Slots {
		if s.Fate() == Committed {
			n++
		}
	}
	return n
}
