package checker

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// A repeatCheck judges a stateful application that runs at least once. An input that is processed again changes the
// state, and so every later result, but only within bounds.
type repeatCheck struct {
	*check
	app   *facts.App
	tally *tally
	// inputs holds the input records by key, and streamTime the last of each partition.
	inputs     map[string][]*Slot
	streamTime map[*Partition]int64
	// surplus counts, by subject, how many more results the workers tried to send than the input gives.
	surplus map[string]int
	// workers counts their lives, and repeated says that some input may have been processed twice.
	workers  int
	repeated bool
	// budget is what is left for the replays.
	budget int
}

func (c *check) newRepeatCheck(a *facts.App, t *tally) *repeatCheck {
	r := &repeatCheck{
		check: c, app: a, tally: t, budget: replayBudget,
		inputs: map[string][]*Slot{}, streamTime: map[*Partition]int64{}, surplus: map[string]int{},
	}
	r.countAttempts()
	for _, in := range a.Sources {
		for _, record := range in.Records {
			s := record.Slot
			r.inputs[string(s.Key)] = append(r.inputs[string(s.Key)], s)
			r.repeated = r.repeated || r.deliveries(s) > 1
			if at, ok := model.EventTime(s.Value); ok {
				r.streamTime[in.Partition] = max(r.streamTime[in.Partition], at)
			}
		}
	}
	return r
}

// countAttempts counts sends and effects whatever became of them, since each changed the state.
func (r *repeatCheck) countAttempts() {
	type key struct{ topic, subject string }
	tried, workers := map[key]int{}, map[string]bool{}
	count := func(op *model.Op) {
		workers[op.Client] = true
		for _, record := range op.Records {
			if op.Topic != r.app.Changelog || !facts.Private(record.Key) {
				tried[key{op.Topic, string(r.app.Spec.Subject(record.Key))}]++
			}
		}
	}
	for _, topic := range r.app.Sinks() {
		for _, op := range r.Effects[topic] {
			count(op)
		}
		for _, p := range r.Topics[topic] {
			for _, snd := range p.Sends {
				count(snd.Op)
			}
		}
	}
	for _, s := range r.app.Steps {
		workers[s.Client.Name] = true
	}
	for _, k := range r.tally.keys {
		// A retry without sequence numbers is one send, and may be several outputs.
		surplus := max(tried[key{k.topic, k.subject}], len(k.outputs)) - len(k.want)
		r.surplus[k.subject] = max(r.surplus[k.subject], surplus)
		r.repeated = r.repeated || surplus > 0
	}
	r.workers = len(workers)
}

// deliveries bounds how often an input reached a worker. If they record no reads, each life may have had it.
func (r *repeatCheck) deliveries(s *Slot) int { return cmp.Or(s.Deliveries, r.workers, 1) }

// mostUses bounds how often, in all, some inputs of a subject were processed.
func (r *repeatCheck) mostUses(subject string, inputs []*Slot) int {
	if r.app.Opaque {
		return math.MaxInt32
	}
	delivered := 0
	for _, s := range inputs {
		delivered += r.deliveries(s)
	}
	return max(delivered, len(inputs)+r.surplus[subject])
}

// mayHaveChanged reports whether a repeat can have touched the state behind k. If not, its results are known exactly.
func (r *repeatCheck) mayHaveChanged(k *keyTally) bool {
	switch inputs := r.inputs[k.subject]; {
	case r.app.Opaque:
		return true
	case r.app.Spec.Resume == nil:
		return r.repeated // its state may join any keys
	default:
		return r.mostUses(k.subject, inputs) > len(inputs)
	}
}

func (r *repeatCheck) checkKey(k *keyTally) {
	coalesced := r.coalesced(r.app, k.topic)
	switch spec := r.app.Spec; {
	case spec.Merges:
		r.checkSessions(k)
	case spec.Counts:
		for _, s := range k.series(r.app) {
			if r.checkNotInvented(k, s) {
				r.checkNotTooLow(s, coalesced)
			}
		}
	case spec.Resume != nil:
		r.checkSum(k, coalesced)
	default:
		r.checkByReplay(k, coalesced)
	}
}

func sourcesOf(want []expectation) []*Slot {
	var sources []*Slot
	for _, e := range want {
		sources = append(sources, e.source)
	}
	return slices.Compact(sources)
}

// checkNotInvented reports whether every count of a series is one that its inputs can give.
func (r *repeatCheck) checkNotInvented(k *keyTally, s *series) bool {
	most := 0
	if len(s.want) > 0 {
		most = r.mostUses(k.subject, sourcesOf(s.want))
	}
	for _, o := range s.outputs {
		if o.Certain && !isCount(o.Value, most) {
			r.reportInvented(o)
			return false
		}
	}
	return true
}

func isCount(value []byte, most int) bool {
	n, ok := decimal(value)
	return ok && n >= 1 && n <= int64(most)
}

// decimal reads a number that is written as a reference writes it.
func decimal(value []byte) (int64, bool) {
	n := number(value)
	return n, strconv.FormatInt(n, 10) == string(value)
}

func atLeast(got, want []byte) bool { return number(got) >= number(want) }

// checkNotTooLow is for values that only grow: each input has an output of its own, no lower than without repeats.
func (r *repeatCheck) checkNotTooLow(s *series, coalesced bool) {
	due := s.due()
	if len(due) == 0 {
		return
	}
	sources := bySource(r.app, due)
	want := slices.SortedStableFunc(slices.Values(due), func(a, b expectation) int {
		return cmp.Compare(number(b.Value), number(a.Value))
	})
	got := slices.SortedStableFunc(slices.Values(s.outputs), func(a, b *facts.Output) int {
		return cmp.Compare(number(b.Value), number(a.Value))
	})
	if coalesced {
		want = want[:1]
	}
	if coalesced && len(sources) > 1 {
		// The tasks overwrite each other's rows, so only the least of their last values is sure to be reached.
		for _, source := range sources {
			if last := source[len(source)-1]; !atLeast(last.Value, want[0].Value) {
				want[0] = last
			}
		}
	}
	for i, e := range want {
		if i == len(got) || !atLeast(got[i].Value, e.Value) {
			r.reportShort(e)
			return
		}
	}
	if len(sources) > 1 || !s.inOneLog() || mayOvertake(s.outputs) {
		return
	}
	if last := s.outputs[len(s.outputs)-1]; !atLeast(last.Value, want[0].Value) && r.isLastWord(last, want[0].source) {
		r.ReportFunc(Lost, promiseAtLeast, func() Finding {
			return Found("Application %q ends with %s, where its input gives at least %s.",
				r.app.Name, last, want[0].Value).
				CiteSlot(want[0].source, "the last input for this key").CiteOutput(last, "too low")
		})
	} else if !coalesced {
		r.checkContains(r.app, s.outputs, due, atLeast)
	}
}

// isLastWord reports whether o stands for all input up to source. A replay that was cut short may end lower.
func (r *repeatCheck) isLastWord(o *facts.Output, source *Slot) bool {
	if o.Send == nil || o.Send.Outcome != model.OK {
		return r.app.Opaque && o.Certain
	}
	passes := func(to facts.StepOffset) bool {
		return to.Input.Partition == source.Partition && to.Offset > source.Offset
	}
	return slices.ContainsFunc(r.app.Steps, func(s *facts.Step) bool {
		return s.Certain && slices.ContainsFunc(s.Offsets, passes) && slices.Contains(s.Outputs, o)
	})
}

// reportShort is for a result that no output is good for.
func (r *repeatCheck) reportShort(e expectation) {
	if r.app.MayHaveLostResults && r.app.Spec.Closed(e.Key, r.streamTime[e.source.Partition]) {
		r.Undecided("application %q falls short of %s, but a repeat may have come after that window closed",
			r.app.Name, show.Pair(e.Key, e.Value))
	} else {
		r.reportMissing(r.app, e)
	}
}

func (r *repeatCheck) reportInvented(o *facts.Output) {
	r.ReportFunc(WrongOutput, promiseAtLeast, func() Finding {
		return Found("Application %q put out %s, which no repeats of its input can give.", r.app.Name, o).
			CiteOutput(o, "")
	})
}
