package builtin

import (
	"strconv"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func planChangelog(b *workload.Builder) {
	input, changelog := b.AddTopic(model.Topic{Name: "deposits"}), b.AddTopic(changelogTopic(b, "balances"))
	// The first two have the same bytes as the keys of abort and commit markers.
	accounts := []string{"\x00\x00\x00\x00", "\x00\x00\x00\x01", "ann", "bob", "eve"}
	addSource(b, func(in *burst) {
		for range in.size {
			// An account that is used once keeps an old transaction's data in the log.
			account := "rare-" + strconv.Itoa(in.number/4)
			if in.IntN(6) > 0 {
				account = workload.Pick(in.Rand, accounts)
			}
			var amount []byte
			if in.IntN(6) > 0 {
				amount = decimal(in.Int64N(200) - 50)
			}
			in.add(input, []byte(account), amount)
		}
	})
	addWorkers(b, crew{}, &stage{
		Application: model.Application{Name: "balance", Inputs: []string{input}, Changelog: changelog, Reference: "sum"},
		logic:       sum,
	})
	b.AddReaders(changelog)
}

// changelogTopic describes a compacted topic whose tombstones last as the settings say.
func changelogTopic(b *workload.Builder, name string) model.Topic {
	return model.Topic{Name: name, Compact: true, DeleteRetentionMs: int64(b.Values.Int("delete-retention-ms"))}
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
