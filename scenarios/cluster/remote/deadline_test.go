package remote

import (
	"testing"

	"github.com/oncesim/oncesim/model"
)

func TestOnlyProgressMovesADeadline(t *testing.T) {
	const began, timeout = 100, 10
	for name, c := range map[string]struct {
		op   model.Op
		want int
	}{
		"a commit":                     {model.Op{Kind: model.Commit, Txn: 1, Outcome: model.OK, Return: 105}, 115},
		"a plain write":                {model.Op{Kind: model.Send, Outcome: model.OK, Return: 105}, 115},
		"a commit before the phase":    {model.Op{Kind: model.Commit, Txn: 1, Outcome: model.OK, Return: 50}, 110},
		"a commit that timed out":      {model.Op{Kind: model.Commit, Txn: 1, Outcome: model.Unknown, Return: 105}, 110},
		"a write inside a transaction": {model.Op{Kind: model.Send, Txn: 1, Outcome: model.OK, Return: 105}, 110},
		"a read":                       {model.Op{Kind: model.Read, Outcome: model.OK, Return: 105}, 110},
		"commits without end":          {model.Op{Kind: model.Commit, Txn: 1, Outcome: model.OK, Return: 199}, 200},
	} {
		if got := deadline(began, timeout, &model.History{Ops: []*model.Op{&c.op}}); int(got) != c.want {
			t.Errorf("after %s the deadline is %d, want %d", name, got, c.want)
		}
	}
}
