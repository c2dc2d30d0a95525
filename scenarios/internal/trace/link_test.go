package trace

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

// A history that is read off the wire has no operation for AddPartitionsToTxn.
func TestRequestsBeforeTheFirstWriteJoinItsTransaction(t *testing.T) {
	for _, client := range []string{"app.1", "app.1/id", "not-the-machine.1"} {
		h := &model.History{Ops: []*model.Op{
			{Kind: model.Init, Client: client, TransactionalID: "id"},
			{Kind: model.Send, Client: client, Txn: 1, Call: 20},
			{Kind: model.Send, Client: client, Txn: 2, Call: 60},
		}}
		requests := []*request{
			{key: kmsg.AddPartitionsToTxn, sent: 10},
			{key: kmsg.Produce, sent: 20},
			{key: kmsg.EndTxn, sent: 30, answered: true, answeredAt: 40},
			{key: kmsg.AddPartitionsToTxn, sent: 50},
			{key: kmsg.Produce, sent: 60},
		}
		for _, r := range requests {
			r.from, r.producer = "app", producer{"id", 7, 0}
		}
		linkToHistory(requests, h)
		for i, number := range []int64{1, 1, 1, 2, 2} {
			if want := (checker.TxnID{Client: client, Number: number}); requests[i].txn != want {
				t.Errorf("request %d is of %v, want %v", i, requests[i].txn, want)
			}
		}
	}
}
