package facts

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/model"
)

// Committed returns the records that committed readers of a topic get, or got until retention or compaction removed
// them, in order of partition and offset. complete is false if there may be others, because a partition was not read
// to its end or the outcome of a send is unknown. A check that needs every record is then undecided.
func (f *Facts) Committed(topic string) (records []*Slot, complete bool) {
	byIndex := func(a, b *Partition) int { return cmp.Compare(a.Index, b.Index) }
	complete = true
	for _, p := range slices.SortedFunc(slices.Values(f.Topics[topic]), byIndex) {
		for _, s := range p.Slots {
			presence := f.Presence(s)
			if presence == Visible {
				records = append(records, s)
			}
			complete = complete && presence != PerhapsVisible
		}
		complete = complete && slices.ContainsFunc(p.Looks, func(l *FinalLook) bool { return l.Next == l.End })
		complete = complete && !slices.ContainsFunc(p.Sends, (*Send).mayLieUnseen)
	}
	return records, complete
}

// mayLieUnseen reports whether a record of s may be committed at an offset that nobody recorded.
func (s *Send) mayLieUnseen() bool {
	return s.UnplacedPresence() != Invisible && slices.ContainsFunc(s.Records, func(r Sent) bool { return r.Slot == nil })
}

// Reads returns the successful reads of a topic, at either isolation level, in order of call.
func (f *Facts) Reads(topic string) []*model.Op {
	var reads []*model.Op
	for _, op := range f.Ops {
		if op.Kind == model.Read && op.Topic == topic && op.Outcome == model.OK {
			reads = append(reads, op)
		}
	}
	return reads
}
