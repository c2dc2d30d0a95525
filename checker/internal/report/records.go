package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/checker/internal/verdict"
	"github.com/oncesim/oncesim/model"
)

// recordChecks find records that are lost, replaced or shown too soon, and need no search for it.
var recordChecks = []string{"durability", "agreement", "isolation", "atomicity"}

// recordExcerpt has Porcupine search the evidence of such a violation, in a model of the few offsets that it is
// about. It returns nil if that model allows the evidence: then it does not explain the violation.
func recordExcerpt(f *facts.Facts, v *verdict.Violation) *search.Excerpt {
	if !slices.Contains(recordChecks, v.Check) || len(v.Places) == 0 {
		return nil
	}
	var start records
	var names []string
	for _, at := range v.Places {
		if name := show.Place(at); !slices.Contains(names, name) {
			start, names = append(start, record{at: at}), append(names, name)
		}
	}
	s := &search.Search{
		Subject: strings.Join(names, " and "), Init: start,
		Step:      func(state any, e *search.Operation) (any, bool) { return state.(records).take(e.Op) },
		ShowState: func(state any) string { return state.(records).String() },
	}
	cited := citedOps([]verdict.Violation{*v})
	for _, op := range f.Ops {
		if !cited[opKey{op.Client, op.ID}] || op.Outcome == model.Failed {
			continue
		}
		e := &search.Operation{Op: op, Call: op.Call, Return: op.Return}
		if op.Outcome != model.OK {
			e.Return, e.Optional = facts.Never, true
		}
		s.Events = append(s.Events, e)
	}
	if !start.explainedBy(f, s.Events) {
		return nil
	}
	const budget = 10_000
	answer := search.Run(s, budget)
	if answer.Illegal == nil {
		return nil
	}
	answer.Excerpt.Check, answer.Excerpt.Summary = "record", v.Summary
	return answer.Excerpt
}

// record is what the model knows of one offset.
type record struct {
	at model.Position
	// text is empty until a send puts a record there.
	text      string
	txn       TxnID
	committed bool
	// passed is true once a reader has gone by without seeing a record.
	passed bool
}

type records []record

// explainedBy reports whether the operations hold all that could make these records visible: a send for each, and
// the commit of its transaction, if the client asked for one. Otherwise the model would refuse a read for
// want of those.
func (rs records) explainedBy(f *facts.Facts, events []*search.Operation) bool {
	has := func(match func(*model.Op) bool) bool {
		return slices.ContainsFunc(events, func(e *search.Operation) bool { return match(e.Op) })
	}
	for _, r := range rs {
		complete := func(send *model.Op) bool {
			if !r.sentBy(send) {
				return false
			}
			t := f.ClientByName[send.Client].Txns[send.Txn]
			return t == nil || t.Refused() || has(func(op *model.Op) bool { return op == t.Commit.Op })
		}
		if !has(complete) {
			return false
		}
	}
	return true
}

func (rs records) take(op *model.Op) (records, bool) {
	next := slices.Clone(rs)
	for i := range next {
		if !next[i].take(op) {
			return nil, false
		}
	}
	return next, true
}

func (r *record) take(op *model.Op) (legal bool) {
	switch {
	case r.sentBy(op):
		if r.text != "" || r.passed && op.Txn == 0 {
			return false
		}
		sent := op.Records[r.at.Offset-op.Offset]
		r.text, r.txn, r.committed = show.Pair(sent.Key, sent.Value), TxnID{op.Client, op.Txn}, op.Txn == 0
	case op.Kind == model.Commit && r.txn == TxnID{op.Client, op.Txn}:
		r.committed = true
		return !r.passed
	case op.Kind == model.Read && r.in(op) && op.From <= r.at.Offset && r.at.Offset < op.Next:
		i := slices.IndexFunc(op.Records, func(seen model.Record) bool { return seen.Offset == r.at.Offset })
		if i < 0 {
			r.passed = true
			return !r.committed
		}
		return r.committed && r.text == show.Pair(op.Records[i].Key, op.Records[i].Value)
	}
	return true
}

func (r *record) in(op *model.Op) bool {
	return op.Topic == r.at.Topic && op.Partition == r.at.Partition
}

func (r *record) sentBy(op *model.Op) bool {
	placed := op.Kind == model.Send && op.Outcome == model.OK && op.Offset >= 0 && r.in(op)
	return placed && op.Offset <= r.at.Offset && r.at.Offset < op.Offset+int64(len(op.Records))
}

func (rs records) String() string {
	var parts []string
	for _, r := range rs {
		holds := "nothing"
		switch {
		case r.committed:
			holds = r.text + ", committed"
		case r.text != "":
			holds = r.text + ", not committed"
		}
		if r.passed {
			holds += ", and a reader has passed it"
		}
		parts = append(parts, fmt.Sprintf("%s holds %s", show.Place(r.at), holds))
	}
	return strings.Join(parts, "; ")
}
