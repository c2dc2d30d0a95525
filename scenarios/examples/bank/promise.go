package main

import (
	"strconv"

	"github.com/oncesim/oncesim/checker"
)

var conservation = checker.Promise{
	Name:  "conservation",
	Text:  "After every transfer, the balances add up to zero.",
	Kinds: []checker.Kind{"unbalanced"},
	Check: func(f *checker.Facts, out *checker.Findings) {
		balances, total := map[string]int{}, 0
		for _, txn := range f.Txns {
			if txn.Fate == checker.Open {
				out.Undecided("nobody knows how %s ended", txn)
				return
			}
			if txn.Fate == checker.Aborted {
				continue
			}
			for _, send := range txn.Sends {
				r := send.Op.Records[0]
				balance, _ := strconv.Atoi(string(r.Value))
				total += balance - balances[string(r.Key)]
				balances[string(r.Key)] = balance
			}
			if total != 0 {
				out.Report("unbalanced", checker.Found("After %s, the balances add up to %d.", txn, total).
					Cite(txn.Sends[0].Op, "the debit").Cite(txn.Sends[1].Op, "the credit"))
				return
			}
		}
	},
}
