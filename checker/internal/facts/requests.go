package facts

import (
	"slices"

	"github.com/oncesim/oncesim/model"
)

// separateRequests moves the requests out of Ops, since each repeats a part of some other operation.
func (f *Facts) separateRequests() {
	isRequest := func(op *model.Op) bool { return op.Kind == model.Request }
	for _, op := range f.Ops {
		if isRequest(op) {
			f.Requests = append(f.Requests, op)
		}
	}
	f.Ops = slices.DeleteFunc(f.Ops, isRequest)
}

// MayDropRecords reports whether retention or a purge can ever move the start of the log.
func (p *Partition) MayDropRecords() bool {
	return p.Config.RetentionMs > 0 || p.Config.RetentionBytes > 0 || len(p.deletes) > 0
}
