package causes

import (
	"fmt"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/model"
)

// judgeOffset demands that an offset which is out of range may lie before the start of the log, or beyond its end.
func (x *Index) judgeOffset(refusal *model.Op) *evidence.Finding {
	p, offset := x.PartitionAt[partitionOf(refusal)], refusal.Asked.Offset
	if p == nil || offset < 0 || x.deleted(refusal) || x.mayBeStale(refusal) {
		return nil
	}
	upTo := p.Slots[:len(p.Slots)-len(p.From(offset+1))]
	if len(upTo) == 0 {
		return nil
	}
	kept := upTo[len(upTo)-1]
	if !x.MustRemain(kept, refusal) {
		return nil
	}
	reached := last(p.Reads, refusal.Call, func(read *model.Op) bool {
		return read.Return <= refusal.Call && read.Next >= offset && read.Next > read.From
	})
	for _, s := range p.From(offset - 1) {
		if reached == nil && s.Witness().Return <= refusal.Call {
			reached = s.Witness()
		}
	}
	if reached == nil {
		return nil
	}
	why := fmt.Sprintf("%s had reached offset %d, and nothing allowed its start to pass it", p, offset)
	return new(unexplained(refusal, why, reached, "the log reaches this far").CiteSlot(kept, "must still be there"))
}
