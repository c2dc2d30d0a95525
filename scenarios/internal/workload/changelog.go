package workload

import (
	"strconv"

	"github.com/oncesim/oncesim/model"
)

func planChangelog(r *Run) {
	input, changelog := r.addTopic(model.Topic{Name: "deposits"}), r.addTopic(r.changelog("balances"))
	// The first two have the same bytes as the keys of abort and commit markers.
	accounts := []string{"\x00\x00\x00\x00", "\x00\x00\x00\x01", "ann", "bob", "eve"}
	r.addSource(func(b *burst) {
		for range b.size {
			// An account that is used once keeps an old transaction's data in the log.
			account := "rare-" + strconv.Itoa(b.number/4)
			if b.IntN(6) > 0 {
				account = pick(b.Rand, accounts)
			}
			var amount []byte
			if b.IntN(6) > 0 {
				amount = decimal(b.Int64N(200) - 50)
			}
			b.add(input, []byte(account), amount)
		}
	})
	r.addWorkers(&stage{
		Application: model.Application{Name: "balance", Inputs: []string{input}, Changelog: changelog, Reference: "sum"},
		logic:       sum,
	})
	r.addReaders(changelog)
}

func sum(st state, in model.Record) []model.Record {
	if in.Value == nil {
		return []model.Record{{Key: in.Key}}
	}
	return []model.Record{{Key: in.Key, Value: decimal(integer(st.rows[string(in.Key)]) + integer(in.Value))}}
}

func decimal(n int64) []byte { return strconv.AppendInt(nil, n, 10) }

// integer reads a number that the workload wrote. A missing row counts as 0.
func integer(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}
