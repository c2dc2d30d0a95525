package app

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/app/internal/compare"
)

const (
	checkSameOutput = "same-output"
	// kindOutsideTransaction is output that no abort could take back.
	kindOutsideTransaction checker.Kind = "outside-transaction"
)

// promises come beside the built-in ones.
func (r *run) promises() []checker.Promise {
	return []checker.Promise{{
		Name: "transactions", Text: "A program that delivers exactly once writes its output in transactions.",
		Kinds: []checker.Kind{kindOutsideTransaction}, Check: r.checkTransactions,
	}, {
		Name: checkSameOutput, Text: "Faults do not change the committed output.",
		Kinds: []checker.Kind{checker.Duplicate, checker.WrongOutput, checker.Lost}, Check: r.checkOutput,
	}}
}

func (r *run) checkTransactions(f *checker.Facts, out *checker.Findings) {
	for _, op := range f.Ops {
		if op.Kind != model.Send || !r.isOutput(op.Topic) || op.Outcome == model.Failed || r.allowsRepeats() {
			continue
		}
		out.Count(1)
		if op.Txn == 0 {
			found := checker.Found("%s wrote to %s outside a transaction.", op.Client, op.Topic)
			found.Hint = "Kafka Streams needs processing.guarantee=exactly_once_v2, and a producer " +
				"a transactional.id; if repeats are acceptable, use --set guarantee=at-least-once"
			out.Report(kindOutsideTransaction, found.Cite(op, "a crash after this would repeat it"))
			return
		}
	}
}

// finalReads returns those of a topic, one for each partition.
func finalReads(ops []*model.Op, topic string) (reads []*model.Op) {
	for _, op := range ops {
		if op.Kind == model.Read && op.Final && op.Topic == topic {
			reads = append(reads, op)
		}
	}
	return reads
}

func (o output) tallyOf(ops []*model.Op) *compare.Tally {
	tally := o.tally()
	for _, read := range finalReads(ops, o.topic) {
		for _, record := range read.Records {
			tally.Add(read.Partition, record)
		}
	}
	return tally
}

func (r *run) checkOutput(f *checker.Facts, out *checker.Findings) {
	switch {
	case r.stalled != "":
		out.Undecided("%s", r.stalled)
		return
	case r.escaped || !r.finished:
		out.Undecided("the run ended before the program had finished")
		return
	}
	for _, o := range r.outputs {
		tally := o.tallyOf(f.Ops)
		out.Count(tally.Records)
		switch {
		case len(finalReads(f.Ops, o.topic)) < r.Values.Int("partitions"):
			out.Undecided("%s was not read to its end", o.topic)
		case r.reference != nil && o.rule != judged:
			r.compareWithReference(f, out, o, tally)
		case r.reference == nil && tally.Records == 0:
			out.Undecided("nothing was committed to %s, so the run shows nothing; the program wrote to %s",
				o.topic, r.written(f))
		case tally.Flaw != "":
			out.Undecided("the rule %s does not suit %s: %s", o.rule, o.topic, tally.Flaw)
		}
	}
}

func (r *run) written(f *checker.Facts) string {
	var topics []string
	for _, op := range f.Ops {
		if op.Kind == model.Send && !slices.Contains(r.inputs, op.Topic) && !slices.Contains(topics, op.Topic) {
			topics = append(topics, op.Topic)
		}
	}
	if len(topics) == 0 {
		return "no topic"
	}
	return fmt.Sprint(topics)
}

func (r *run) compareWithReference(f *checker.Facts, out *checker.Findings, o output, tally *compare.Tally) {
	differences := tally.Differences(r.reference.tallies[o.topic], r.allowsRepeats())
	if len(differences) == 0 {
		return
	}
	d := differences[0]
	kind := map[compare.Kind]checker.Kind{
		compare.Missing: checker.Lost, compare.Repeated: checker.Duplicate, compare.Wrong: checker.WrongOutput,
	}[d.Kind]
	promise := fmt.Sprintf("Under faults, %s gets %s as without them.", o.topic, o.rule.Text())
	out.ReportFunc(kind, promise, func() checker.Finding {
		found := checker.Found("%s.", describe(o, differences, "a fault-free run"))
		found.Hint = "state that a crash loses or keeps wrongly, such as a field in place of a store with a changelog"
		if r.reference.commitsApart {
			found.Hint = "the program commits its offsets outside the transaction that holds its output"
		}
		for _, slot := range telling(writesOf(f, o.topic, func(r model.Record) bool { return tally.Concerns(d, r) })) {
			note := fmt.Sprintf("gives %s the value %s, at offset %d",
				d.KeyText(), compare.Show(slot.Value), slot.Offset)
			found = found.CiteSlot(slot, note).CiteEnd(slot.Txn())
		}
		return found
	})
}

func describe(o output, differences []compare.Difference, other string) string {
	d := differences[0]
	text := fmt.Sprintf("In %s, key %s has %s, where %s has %s", o.topic, d.KeyText(), d.Got, other, d.Want)
	if len(differences) > 1 {
		text += fmt.Sprintf("; %d keys differ", len(differences))
	}
	return text
}

func writesOf(f *checker.Facts, topic string, concerns func(model.Record) bool) []*checker.Slot {
	slots, _ := f.Committed(topic)
	return slices.DeleteFunc(slots, func(s *checker.Slot) bool { return !concerns(*s.Record) })
}

// telling picks from a key's records those on either side of a change of writer, and the last.
func telling(slots []*checker.Slot) (picked []*checker.Slot) {
	const most = 5
	writer := func(i int) string {
		if owner := slots[i].Owner; owner != nil {
			return owner.Send.Client.Name
		}
		return ""
	}
	for i, slot := range slots {
		last := i == len(slots)-1
		atChange := !last && writer(i) != writer(i+1) || i > 0 && writer(i) != writer(i-1)
		if last || (atChange || len(slots) <= most) && len(picked) < most-1 {
			picked = append(picked, slot)
		}
	}
	return picked
}

// onlyDiffers reports whether all that is wrong with a run is how its output compares.
func onlyDiffers(result *Result) bool {
	return result.Verdict == checker.Violated &&
		!slices.ContainsFunc(result.Violations, func(v checker.Violation) bool { return v.Check != checkSameOutput })
}
