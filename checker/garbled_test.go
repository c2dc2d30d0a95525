package checker_test

import (
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

// A history may say anything. The checker must answer with a verdict or an
// error, and a violation must come with a summary.
func TestGarbledHistoriesGetAnAnswer(t *testing.T) {
	var tales []func(*story)
	for _, tc := range illegal {
		tales = append(tales, tc.tell)
	}
	for _, tc := range legal {
		tales = append(tales, tc.tell)
	}
	for seed := range 3000 {
		s, r := newStory(), rand.New(rand.NewPCG(uint64(seed), 0))
		tales[seed%len(tales)](s)
		s.look()
		for range 1 + r.IntN(4) {
			garble(r, &s.History)
		}
		result, err := checker.Check(&s.History, s.options)
		if err != nil {
			continue
		}
		if (result.Verdict == checker.Violated) != (len(result.Violations) > 0) ||
			slices.ContainsFunc(result.Violations, func(v checker.Violation) bool { return v.Summary == "" }) {
			t.Fatalf("seed %d: %s", seed, explain(result))
		}
		if seed%20 == 0 {
			if err := checker.WriteReport(io.Discard, &s.History, result, checker.Run{}); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	}
}

func garble(r *rand.Rand, h *model.History) {
	op, other := h.Ops[r.IntN(len(h.Ops))], h.Ops[r.IntN(len(h.Ops))]
	small := int64(r.IntN(5) - 1)
	switch r.IntN(12) {
	case 0:
		op.Outcome = []model.Outcome{model.OK, model.Failed, model.Unknown}[r.IntN(3)]
	case 1:
		op.Call, op.Return = other.Call, max(op.Return, other.Return)
	case 2:
		op.Client = other.Client
	case 3:
		op.Txn = small
	case 4:
		op.Offset = small
	case 5:
		op.From = small
	case 6:
		op.Next = small
	case 7:
		op.Records = other.Records
	case 8:
		op.Kind = other.Kind
	case 9:
		op.RetryOf = other.ID
	case 10:
		op.Offsets = []model.Position{{Topic: "in", Offset: small}}
	case 11:
		*op = model.Op{Kind: model.EndOffset, Client: op.Client, ID: op.ID, Outcome: model.Failed, Topic: "t"}
	}
}
