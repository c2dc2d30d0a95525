package checker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/model"
)

const promiseExactlyOnce = "The application behaves like one processor that never fails: each step consumes the next input and puts out exactly its results."

// checkExactlyOnce runs the exactly-once model on each application.
func checkExactlyOnce(c *check) {
	for _, a := range c.apps {
		switch {
		case a.Opaque || a.Guarantee == model.AtLeastOnce:
		case a.doubt != nil:
			c.undecided("application %q consumed %s, and no read shows whether that was committed", a.Name, place(a.doubt.position()))
		default:
			for _, p := range c.processors(a) {
				c.linearize(p.search())
			}
		}
	}
}

// A processor is the model of those inputs that some chain of steps ties
// together. Others are independent of them, and are searched apart.
type processor struct {
	app    *app
	inputs []*input
	model  model.Processor
	events []*event
}

// A move is the input of an event: a step, or else a fetch of the offsets.
type move struct {
	step    *step
	cursors []model.Cursor
	output  model.Digest
}

func moveOf(e *event) *move { return e.input.(*move) }

func (c *check) processors(a *app) []*processor {
	processors, of := connect(a)
	index := map[*input]int{}
	for _, p := range processors {
		for i, in := range p.inputs {
			index[in], p.model = i, append(p.model, c.modelInput(in))
		}
	}
	committedOffsets := a.committedOffsets()
	// Output without offsets is illegal in any state. It goes where its
	// client's last step went.
	if len(processors) == 0 {
		processors = []*processor{{app: a}}
	}
	latest := map[*client]*processor{}
	for _, s := range a.steps {
		p, m := cmp.Or(latest[s.client], processors[0]), &move{step: s}
		for _, to := range s.offsets {
			after := int64(-1)
			if i, _ := slices.BinarySearch(committedOffsets[to.input], to.offset); i > 0 {
				after = committedOffsets[to.input][i-1]
			}
			p, m.cursors = of[to.input], append(m.cursors, model.Cursor{Input: index[to.input], Offset: to.offset, After: after})
		}
		for _, o := range s.effective() {
			m.output += o.Digest()
		}
		latest[s.client] = p
		p.events = append(p.events, &event{op: s.op(), input: m, call: s.call, ret: s.ret, optional: !s.certain})
	}
	for _, op := range c.ops {
		if op.Kind != model.FetchOffsets || op.Outcome != model.OK || op.Group != a.Group || !c.strict && !op.Final {
			continue
		}
		for _, at := range op.Offsets {
			in := a.inputAt[partitionID{at.Topic, at.Partition}]
			if in == nil {
				continue
			}
			p := of[in]
			if n := len(p.events); n == 0 || p.events[n-1].op != op {
				p.events = append(p.events, &event{op: op, input: &move{}, call: op.Call, ret: op.Return})
			}
			m := moveOf(p.events[len(p.events)-1])
			m.cursors = append(m.cursors, model.Cursor{Input: index[in], Offset: at.Offset})
		}
	}
	return processors
}

// connect groups the inputs that share a step.
func connect(a *app) ([]*processor, map[*input]*processor) {
	var processors []*processor
	of := map[*input]*processor{}
	for _, in := range a.inputs {
		of[in] = &processor{app: a, inputs: []*input{in}}
		processors = append(processors, of[in])
	}
	for _, s := range a.steps {
		for _, to := range s.offsets {
			if p, other := of[s.offsets[0].input], of[to.input]; p != other {
				for _, in := range other.inputs {
					of[in] = p
				}
				p.inputs, other.inputs = append(p.inputs, other.inputs...), nil
			}
		}
	}
	return slices.DeleteFunc(processors, func(p *processor) bool { return len(p.inputs) == 0 }), of
}

// modelInput leaves effects out: they are no part of any atomic step.
func (c *check) modelInput(in *input) *model.Input {
	m := &model.Input{}
	for _, r := range in.records {
		var results model.Digest
		for _, result := range r.results {
			if c.effects[result.Topic] == nil {
				results += result.Digest()
			}
		}
		m.Add(r.slot.offset, results)
	}
	return m
}

func (a *app) committedOffsets() map[*input][]int64 {
	offsets := map[*input][]int64{}
	for _, s := range a.steps {
		for _, to := range s.offsets {
			if s.certain {
				offsets[to.input] = append(offsets[to.input], to.offset)
			}
		}
	}
	for _, in := range a.inputs {
		slices.Sort(offsets[in])
	}
	return offsets
}

// effective returns what the step put out, supposing that it happened.
func (s *step) effective() []*output {
	if s.txn != nil {
		return s.outputs
	}
	return slices.DeleteFunc(slices.Clone(s.outputs), func(o *output) bool { return !o.certain && o.send.outcome != model.OK })
}

func (p *processor) search() *search {
	return &search{
		subject: "application " + quote([]byte(p.app.Name)), promise: promiseExactlyOnce, events: p.events,
		init: slices.Repeat([]int64{-1}, len(p.inputs)), known: always,
		equal: func(a, b any) bool { return slices.Equal(a.([]int64), b.([]int64)) },
		step: func(state any, e *event) (any, bool) {
			m := moveOf(e)
			if m.step == nil {
				return state, p.model.Fetch(state.([]int64), m.cursors)
			}
			return p.model.Process(state.([]int64), m.cursors, m.output)
		},
		obsolete: func(state any, e *event) bool {
			offsets, cursors := state.([]int64), moveOf(e).cursors
			return slices.ContainsFunc(cursors, func(c model.Cursor) bool { return c.Offset < offsets[c.Input] }) || p.model.Fetch(offsets, cursors)
		},
		explain: func(state any, done []*event, e *event) (finding, bool) { return p.explain(state.([]int64), done, e) },
		showState: func(state any) string {
			var places []string
			for i, offset := range state.([]int64) {
				places = append(places, p.place(i, offset))
			}
			return "offsets: " + strings.Join(places, ", ")
		},
		showEvent: p.showEvent,
	}
}

func (p *processor) place(input int, offset int64) string {
	return place(p.inputs[input].partition.at(offset))
}
