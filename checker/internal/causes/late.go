package causes

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// LateRequests returns the requests that may have reached a cited transaction from another. Each is of transaction
// version 1, was never answered, and outlived its own transaction under the epoch that the cited one has.
func LateRequests(f *facts.Facts, cited []evidence.Citation) []*model.Op {
	if f.Header.NoLateRequests {
		return nil
	}
	var late []*model.Op
	for _, requests := range tenuresOf(f, cited) {
		ended := last(requests, facts.Never, func(op *model.Op) bool {
			return op.Asked.API == model.EndTxn && op.Outcome == model.OK && !isVersion2(op)
		})
		for _, op := range requests {
			before := slices.ContainsFunc(cited, func(c evidence.Citation) bool {
				return op.Call <= max(c.Op.Call, c.Op.Return) && !c.Op.Final
			})
			if ended != nil && op.Call < ended.Call && op.Answer == nil && before {
				late = append(late, op)
			}
		}
	}
	return late
}

// tenuresOf returns the requests of each tenure within which a cited operation of a transaction was called.
func tenuresOf(f *facts.Facts, cited []evidence.Citation) (tenures [][]*model.Op) {
	for _, c := range cited {
		if c.Op.Txn == 0 {
			continue
		}
		ofClient := func(op *model.Op) bool {
			transactional := op.TransactionalID != "" && op.Asked.API != model.InitProducerID
			return transactional && op.Client == c.Op.Client
		}
		first := slices.IndexFunc(f.Requests, func(op *model.Op) bool { return op.Call >= c.Op.Call && ofClient(op) })
		if first < 0 {
			continue
		}
		var requests []*model.Op
		for _, op := range f.Requests {
			if ofClient(op) && *op.Asked.Producer == *f.Requests[first].Asked.Producer {
				requests = append(requests, op)
			}
		}
		if !slices.ContainsFunc(tenures, func(other []*model.Op) bool { return other[0] == requests[0] }) {
			tenures = append(tenures, requests)
		}
	}
	return tenures
}
