package checker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// Nothing bounds what a repeat does to the state of an arbitrary function. So its outputs are explained instead: by
// running it on the inputs of one key, and going back now and then as a worker does after a failure.

const (
	// replayBudget bounds the records that one application's reference is given in all.
	replayBudget = 2_000_000
	// A replay starts from one of so many recent states, and goes back by at most so many inputs.
	recentStates = 8
	maxRewind    = 32
)

func (r *repeatCheck) checkByReplay(k *keyTally, coalesced bool) {
	due := (&series{k.want, k.outputs}).due()
	switch {
	case !coalesced && len(k.outputs) < len(due), len(k.outputs) == 0 && len(due) > 0 && due[len(due)-1].Value != nil:
		r.reportMissing(r.app, due[len(due)-1])
	case k.stray == nil && r.tally.missing(k) == nil:
		r.checkResultOrder(r.app, k)
	case len(k.outputs) > 0 && !r.explains(k, coalesced):
		r.Undecided("no replay of its input that was tried gives what application %q put out for key %s",
			r.app.Name, show.Bytes(k.outputs[0].Key))
	}
}

// explains reports whether repeats account for every output of a key, and for the effect of each of its due inputs.
func (r *repeatCheck) explains(k *keyTally, coalesced bool) bool {
	var replays []*replay
	for _, want := range bySource(r.app, k.want) {
		p := r.newReplay(k, want)
		if p == nil {
			return false
		}
		replays = append(replays, p)
	}
	for _, o := range k.outputs {
		if !explainOne(replays, o.Digest()) && o.Certain {
			return false
		}
	}
	if coalesced {
		// Only the last output counts, and the tasks overwrite each other's.
		return slices.ContainsFunc(replays, func(p *replay) bool { return p.recent[0].reached >= p.due })
	}
	return !slices.ContainsFunc(replays, func(p *replay) bool { return p.reached < p.due })
}

// explainOne gives a result to each input partition that explains it with the least effort.
func explainOne(replays []*replay, result model.Digest) (explained bool) {
	for effort := 0; effort < replayBudget && !explained; effort = max(20, 10*effort) {
		for _, p := range replays {
			if at := p.find(result, effort); at != nil {
				p.recent = slices.Insert(p.recent[:min(len(p.recent), recentStates-1)], 0, at)
				p.reached = max(p.reached, at.reached)
				explained = true
			}
		}
	}
	return explained
}

// newReplay leaves out the inputs of other keys. It returns nil if that changes the results.
func (r *repeatCheck) newReplay(k *keyTally, want []expectation) *replay {
	inputs, at := sourcesOf(want), &attempt{input: -1}
	p := &replay{
		repeatCheck: r, key: k, inputs: inputs, due: len(sourcesOf((&series{want: want}).due())),
		mostUses: r.mostUses(k.subject, inputs), known: map[model.Digest]*attempt{}, recent: []*attempt{at},
	}
	var faithful []model.Digest
	for i := range inputs {
		at = p.extend(at, i)
		faithful = append(faithful, at.results...)
	}
	if !slices.EqualFunc(faithful, want, func(d model.Digest, e expectation) bool { return d == e.Digest() }) {
		return nil
	}
	return p
}

// A replay tries sequences of the inputs behind one key, from one partition.
type replay struct {
	*repeatCheck
	key           *keyTally
	inputs        []*Slot
	due, mostUses int
	// recent are the attempts that explained the last outputs, and reached is the furthest that any has got.
	recent  []*attempt
	reached int
	// known has, for each result so far, the attempt that got furthest.
	known map[model.Digest]*attempt
	// apply is an instance of the reference that has been given the inputs of live.
	live  *attempt
	apply func(model.Message) []model.Message
}

// An attempt is a sequence of inputs, from its end backwards.
type attempt struct {
	// next, if set, goes on with the following input.
	before, next  *attempt
	input, length int
	// reached counts the inputs that it has used at least once. They are the first, since none may be skipped.
	reached int
	results []model.Digest
}

// find looks for an attempt that ends in a result. The outputs on the way there may have been lost, or coalesced.
func (p *replay) find(result model.Digest, effort int) *attempt {
	if last := p.recent[0]; last.input+1 < len(p.inputs) && last.length < p.mostUses {
		if last.next == nil {
			last.next = p.extend(last, last.input+1)
		}
		if slices.Contains(last.next.results, result) {
			return last.next
		}
	}
	if at := p.known[result]; at != nil {
		return at
	}
	// Attempts that end alike are taken to have the same state. That can only hide an explanation.
	type ending struct {
		results model.Digest
		reached int
	}
	seen := map[ending]bool{}
	stop := max(0, p.budget-effort)
	for queue := slices.Clone(p.recent); len(queue) > 0 && p.budget > stop; queue = queue[1:] {
		from := queue[0]
		newest := min(from.reached, len(p.inputs)-1)
		for i := newest; i >= max(0, newest-maxRewind) && from.length < p.mostUses; i-- {
			at := p.extend(from, i)
			if slices.Contains(at.results, result) {
				return at
			}
			end := ending{reached: at.reached}
			for _, d := range at.results {
				end.results += d
			}
			if !seen[end] {
				seen[end] = true
				queue = append(queue, at)
			}
		}
	}
	return nil
}

func (p *replay) extend(from *attempt, input int) *attempt {
	if p.live != from {
		p.restart(from)
	}
	at := &attempt{before: from, input: input, length: from.length + 1, reached: max(from.reached, input+1)}
	for _, m := range p.give(input) {
		m.Topic = cmp.Or(m.Topic, p.key.topic)
		if m.Topic == p.key.topic && string(m.Key) == p.key.subject {
			at.results = append(at.results, m.Digest())
		}
	}
	for _, result := range at.results {
		if old := p.known[result]; old == nil || old.reached < at.reached {
			p.known[result] = at
		}
	}
	p.live = at
	return at
}

// restart brings a new instance of the reference to the end of an attempt, since its state cannot be copied.
func (p *replay) restart(to *attempt) {
	sequence := make([]int, to.length)
	for at := to; at.before != nil; at = at.before {
		sequence[at.length-1] = at.input
	}
	p.apply = p.app.Spec.New()
	for _, input := range sequence {
		p.give(input)
	}
}

func (p *replay) give(input int) []model.Message {
	p.budget--
	return p.apply(p.app.MessageOf(p.inputs[input]))
}
