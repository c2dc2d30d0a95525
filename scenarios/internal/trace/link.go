package trace

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

// writer is a transactional id on one machine. It has one transaction at a time.
type writer struct{ machine, transactionalID string }

// clientTxn is a transaction of the history.
type clientTxn struct {
	checker.TxnID
	begun time.Duration
	// producer is that of its requests, and ends are its EndTxns.
	producer producer
	ends     []*request
}

// overFor reports whether r comes too late to be part of the transaction.
func (t *clientTxn) overFor(r *request) bool {
	if t.producer != (producer{}) && t.producer != r.producer {
		return true
	}
	acknowledged := func(end *request) bool { return end.accepted() && end.answeredAt <= r.sent }
	return r.key != kmsg.EndTxn && slices.ContainsFunc(t.ends, acknowledged)
}

// linkToHistory finds the transaction for which each request was sent. The wire
// has no name for it, but a client records an operation before its request
// leaves: so it is the last that this machine began under this transactional id.
func linkToHistory(requests []*request, h *model.History) {
	machines := map[string]bool{}
	for _, r := range requests {
		machines[r.from] = true
	}
	txns := txnsByWriter(h, machines)
	// A history that is read off the wire begins a transaction only at its first
	// write. The requests before that wait here.
	early := map[producer][]*request{}
	for _, r := range requests {
		if r.transactionalID == "" || r.byNode || r.key == kmsg.InitProducerID {
			continue
		}
		list := txns[writer{r.from, r.transactionalID}]
		if list == nil {
			list = txns[writer{transactionalID: r.transactionalID}]
		}
		begun := sort.Search(len(list), func(i int) bool { return list[i].begun > r.sent })
		if begun == 0 || list[begun-1].overFor(r) {
			early[r.producer] = append(early[r.producer], r)
			continue
		}
		t := list[begun-1]
		t.producer = r.producer
		if r.key == kmsg.EndTxn {
			t.ends = append(t.ends, r)
		}
		for _, each := range append(early[r.producer], r) {
			each.txn = t.TxnID
		}
		delete(early, r.producer)
	}
	for _, r := range requests {
		if r.serves != nil {
			r.txn = r.serves.txn
		}
	}
}

// txnsByWriter lists each writer's transactions in the order in which they began.
// A client that is not named after a machine is known by its transactional id alone.
func txnsByWriter(h *model.History, machines map[string]bool) map[writer][]*clientTxn {
	if h == nil {
		return nil
	}
	ops := slices.Clone(h.Ops)
	slices.SortStableFunc(ops, func(a, b *model.Op) int { return cmp.Compare(a.Call, b.Call) })
	txns, writers, seen := map[writer][]*clientTxn{}, map[string]writer{}, map[checker.TxnID]bool{}
	for _, op := range ops {
		if op.Kind == model.Init {
			// A process with several transactional ids is a client for each: "app.1" and "app.1/second".
			machine := checker.LaneOf(strings.TrimSuffix(op.Client, "/"+op.TransactionalID))
			if !machines[machine] {
				machine = ""
			}
			writers[op.Client] = writer{machine, op.TransactionalID}
		}
		if id := (checker.TxnID{Client: op.Client, Number: op.Txn}); op.Txn != 0 && !seen[id] {
			seen[id] = true
			w := writers[op.Client]
			txns[w] = append(txns[w], &clientTxn{TxnID: id, begun: op.Call})
		}
	}
	return txns
}
