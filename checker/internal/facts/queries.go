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
	complete = len(f.Topics[topic]) > 0
	for _, p := range slices.SortedFunc(slices.Values(f.Topics[topic]), byIndex) {
		for _, s := range p.Slots {
			presence := f.Presence(s)
			if presence == Visible {
				records = append(records, s)
			}
			complete = complete && presence != PerhapsVisible
		}
		complete = complete && f.knowsAll(p)
	}
	return records, complete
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

// knowsAll reports whether every committed record of p has a slot.
func (f *Facts) knowsAll(p *Partition) bool {
	if !p.Recorded {
		return p.WhollyRead()
	}
	return p.WholeLook() != nil && !f.mayHoldAnyUnseen(p)
}
