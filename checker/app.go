package checker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/model"
)

// An app is an application, with what it should have put out and what it did.
type app struct {
	*model.Application
	spec    model.Spec
	sinks   []string
	inputs  []*input
	inputAt map[partitionID]*input
	outputs []*output
	steps   []*step

	// excused holds the keys whose state a worker lost legally, to retention.
	// Their results can no longer be predicted.
	excused    map[string]bool
	excusedAll bool
	// doubt is a consumed input record that may or may not be committed.
	doubt *slot
}

// An input is one input partition, run through the reference.
type input struct {
	partition *partition
	records   []inputRecord
	// consumed is the greatest offset committed for certain, and
	// perhapsConsumed the greatest that may have been.
	consumed, perhapsConsumed int64
}

type inputRecord struct {
	slot    *slot
	results []model.Message
}

// between returns the committed records in [from, next).
func (in *input) between(from, next int64) []inputRecord {
	index := func(offset int64) int {
		i, _ := slices.BinarySearchFunc(in.records, offset, func(r inputRecord, offset int64) int { return cmp.Compare(r.slot.offset, offset) })
		return i
	}
	return in.records[index(from):index(max(from, next))]
}

// An output is a record or effect that the application put out, or may have.
type output struct {
	// Message is the part that the reference predicts.
	model.Message
	record  *model.Record
	op      *model.Op // what sent it, or else what read it
	send    *send     // nil for an effect, or if the workers record nothing
	slot    *slot     // nil if nobody located it
	certain bool
}

func (o *output) String() string {
	if o.slot != nil {
		return o.slot.String()
	}
	return pair(o.Key, o.record.Value) + " in " + o.Topic
}

func (f finding) citeOutput(o *output, note string) finding {
	if o.slot != nil {
		f.places = append(f.places, o.slot.position())
	}
	if o.send != nil {
		return f.cite(o.op, note).citeEnd(o.send.txn)
	}
	return f.cite(o.op, note)
}

func (f *facts) newApp(decl *model.Application, custom map[string]model.Reference) (*app, error) {
	spec, err := decl.Spec(custom[decl.Name])
	if err != nil {
		return nil, err
	}
	a := &app{Application: decl, spec: spec, sinks: decl.Sinks(), inputAt: map[partitionID]*input{}, excused: map[string]bool{}}
	f.runReference(a)
	f.findExcuses(a)
	for _, in := range a.inputs {
		for i := range in.records {
			r := &in.records[i]
			r.results = slices.DeleteFunc(r.results, a.ignores)
		}
	}
	f.collectOutputs(a)
	if !a.Opaque {
		f.collectSteps(a)
	}
	for _, in := range a.inputs {
		for _, s := range in.partition.between(0, in.perhapsConsumed) {
			if f.presence(s) == perhapsVisible && !a.isTable(in.partition.topic) {
				a.doubt = cmp.Or(a.doubt, s)
			}
		}
	}
	return a, nil
}

func (a *app) isTable(topic string) bool {
	return a.spec.Join != nil && (topic == a.spec.Join.Table || topic == a.spec.Join.Global)
}

func (a *app) ignores(m model.Message) bool {
	return a.excusedAll || a.excused[string(a.spec.Subject(m.Key))] || m.Topic == a.Changelog && private(m.Key)
}

func (f *facts) runReference(a *app) {
	var apply func(model.Message) []model.Message
	for _, topic := range a.Inputs {
		for _, p := range f.topics[topic] {
			if apply == nil || !a.spec.Shared {
				apply = a.spec.New()
			}
			in := a.input(p)
			for _, s := range p.slots {
				if f.presence(s) == visible && s.usurper == nil && s.fate() != aborted {
					results := apply(model.Message{Topic: topic, Key: s.Key, Value: s.Value})
					in.records = append(in.records, inputRecord{s, a.address(results)})
				}
			}
		}
	}
}

func (a *app) input(p *partition) *input {
	in := &input{partition: p}
	if a.Opaque {
		in.consumed, in.perhapsConsumed = int64(never), int64(never)
	}
	a.inputAt[p.partitionID], a.inputs = in, append(a.inputs, in)
	return in
}

// address sends each result that names no topic to every sink.
func (a *app) address(results []model.Message) []model.Message {
	addressed := make([]model.Message, 0, len(results)*len(a.sinks))
	for _, m := range results {
		if m.Topic != "" {
			addressed = append(addressed, m)
			continue
		}
		for _, m.Topic = range a.sinks {
			addressed = append(addressed, m)
		}
	}
	return addressed
}

// findExcuses finds the keys that a restore got wrong through nobody's fault:
// their last value had expired, or their tombstone did meanwhile.
func (f *facts) findExcuses(a *app) {
	var expected map[string]int
	for _, p := range f.topics[a.Changelog] {
		for _, op := range p.restores {
			slow := p.config.Compact && f.outlasts(op.Call, op.Return, p.config.DeleteRetentionMs)
			if op.From == 0 && !slow {
				continue
			}
			if expected == nil {
				expected = a.resultsByKey(a.Changelog)
			}
			table := tableOf(op)
			rows, _ := p.rows(0, op.Next)
			for _, r := range rows {
				s := r.latest
				if s == nil {
					continue
				}
				expired := s.Value != nil && s.offset < op.From && f.deletable(s, op.Return)
				switch {
				case expired && private(s.Key):
					a.excusedAll = true
				case expired && r.countCommitted() < expected[string(s.Key)], // and the key was needed again
					slow && s.Value == nil && table[string(s.Key)] != nil:
					a.excused[string(a.spec.Subject(s.Key))] = true
				}
			}
		}
	}
}

func (r *row) countCommitted() int {
	n := 0
	for _, s := range r.slots {
		if s.fate() == committed {
			n++
		}
	}
	return n
}

func (a *app) resultsByKey(topic string) map[string]int {
	counts := map[string]int{}
	for _, in := range a.inputs {
		for _, r := range in.records {
			for _, m := range r.results {
				if m.Topic == topic {
					counts[string(m.Key)]++
				}
			}
		}
	}
	return counts
}

func (f *facts) collectOutputs(a *app) {
	add := func(topic string, o output, p presence) {
		o.Message, o.certain = model.Message{Topic: topic, Key: o.record.Key, Value: o.record.Value}, p == visible
		if a.spec.Join != nil {
			if stream, _, _, ok := splitJoined(o.Value); ok {
				o.Value = stream
			}
		}
		if p != invisible && !a.ignores(o.Message) {
			a.outputs = append(a.outputs, &o)
		}
	}
	for _, topic := range a.sinks {
		for _, op := range f.effects[topic] {
			p := map[model.Outcome]presence{model.OK: visible, model.Unknown: perhapsVisible}[op.Outcome]
			for i := range op.Records {
				add(topic, output{record: &op.Records[i], op: op}, p)
			}
		}
		for _, p := range f.topics[topic] {
			for _, s := range p.slots {
				o := output{record: s.Record, op: s.witness(), slot: s}
				if s.owner != nil {
					o.record, o.op, o.send = s.owner.Record, s.owner.send.op, s.owner.send
				}
				add(topic, o, f.presence(s))
			}
			for _, snd := range p.sends {
				for _, r := range snd.records {
					if r.slot == nil {
						add(topic, output{record: r.Record, op: snd.op, send: snd}, snd.unplacedPresence())
					}
				}
			}
		}
	}
}
