package facts

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// An App is an application, with what it should have put out and what it did.
type App struct {
	*model.Application
	Spec     model.Spec
	sinks    []string
	Sources  []*Input
	InputAt  map[PartitionID]*Input
	Produced []*Output
	Steps    []*Step

	// Excused holds the keys whose state a worker lost legally, to retention.
	// Their results can no longer be predicted.
	Excused    map[string]bool
	ExcusedAll bool
	// Doubt is a consumed input record that may or may not be committed.
	Doubt *Slot
}

// An Input is one input partition, run through the reference.
type Input struct {
	Partition *Partition
	Records   []InputRecord
	// Consumed is the greatest offset committed for certain, and
	// perhapsConsumed the greatest that may have been.
	Consumed, PerhapsConsumed int64
}

type InputRecord struct {
	Slot    *Slot
	Results []model.Message
}

// Between returns the committed records in [from, next).
func (in *Input) Between(from, next int64) []InputRecord {
	index := func(offset int64) int {
		i, _ := slices.BinarySearchFunc(in.Records, offset, func(r InputRecord, offset int64) int { return cmp.Compare(r.Slot.Offset, offset) })
		return i
	}
	return in.Records[index(from):index(max(from, next))]
}

// An Output is a record or effect that the application put out, or may have.
type Output struct {
	// Message is the part that the reference predicts.
	model.Message
	Record  *model.Record
	Op      *model.Op // what sent it, or else what read it
	Send    *Send     // nil for an effect, or if the workers record nothing
	Slot    *Slot     // nil if nobody located it
	Certain bool
}

func (o *Output) String() string {
	if o.Slot != nil {
		return o.Slot.String()
	}
	return show.Pair(o.Key, o.Record.Value) + " in " + o.Topic
}

func (f *Facts) newApp(decl *model.Application, custom map[string]model.Reference) (*App, error) {
	spec, err := decl.Spec(custom[decl.Name])
	if err != nil {
		return nil, err
	}
	a := &App{Application: decl, Spec: spec, sinks: decl.Sinks(), InputAt: map[PartitionID]*Input{}, Excused: map[string]bool{}}
	f.runReference(a)
	f.findExcuses(a)
	for _, in := range a.Sources {
		for i := range in.Records {
			r := &in.Records[i]
			r.Results = slices.DeleteFunc(r.Results, a.ignores)
		}
	}
	f.collectOutputs(a)
	if !a.Opaque {
		f.collectSteps(a)
	}
	for _, in := range a.Sources {
		for _, s := range in.Partition.Between(0, in.PerhapsConsumed) {
			if f.Presence(s) == PerhapsVisible && !a.IsTable(in.Partition.Topic) {
				a.Doubt = cmp.Or(a.Doubt, s)
			}
		}
	}
	return a, nil
}

func (a *App) IsTable(topic string) bool {
	return a.Spec.Join != nil && (topic == a.Spec.Join.Table || topic == a.Spec.Join.Global)
}

func (a *App) ignores(m model.Message) bool {
	return a.ExcusedAll || a.Excused[string(a.Spec.Subject(m.Key))] || m.Topic == a.Changelog && Private(m.Key)
}

func (f *Facts) runReference(a *App) {
	var apply func(model.Message) []model.Message
	for _, topic := range a.Inputs {
		for _, p := range f.Topics[topic] {
			if apply == nil || !a.Spec.Shared {
				apply = a.Spec.New()
			}
			in := a.input(p)
			for _, s := range p.Slots {
				if f.Presence(s) == Visible && s.Usurper == nil && s.Fate() != Aborted {
					results := apply(model.Message{Topic: topic, Key: s.Key, Value: s.Value})
					in.Records = append(in.Records, InputRecord{s, a.address(results)})
				}
			}
		}
	}
}

func (a *App) input(p *Partition) *Input {
	in := &Input{Partition: p}
	if a.Opaque {
		in.Consumed, in.PerhapsConsumed = int64(Never), int64(Never)
	}
	a.InputAt[p.PartitionID], a.Sources = in, append(a.Sources, in)
	return in
}

// address sends each result that names no topic to every sink.
func (a *App) address(results []model.Message) []model.Message {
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
func (f *Facts) findExcuses(a *App) {
	var expected map[string]int
	for _, p := range f.Topics[a.Changelog] {
		for _, op := range p.Restores {
			slow := p.Config.Compact && f.Outlasts(op.Call, op.Return, p.Config.DeleteRetentionMs)
			if op.From == 0 && !slow {
				continue
			}
			if expected == nil {
				expected = a.resultsByKey(a.Changelog)
			}
			table := TableOf(op)
			rows, _ := p.Rows(0, op.Next)
			for _, r := range rows {
				s := r.Latest
				if s == nil {
					continue
				}
				expired := s.Value != nil && s.Offset < op.From && f.deletable(s, op.Return)
				switch {
				case expired && Private(s.Key):
					a.ExcusedAll = true
				case expired && r.countCommitted() < expected[string(s.Key)], // and the key was needed again
					slow && s.Value == nil && table[string(s.Key)] != nil:
					a.Excused[string(a.Spec.Subject(s.Key))] = true
				}
			}
		}
	}
}

func (a *App) resultsByKey(topic string) map[string]int {
	counts := map[string]int{}
	for _, in := range a.Sources {
		for _, r := range in.Records {
			for _, m := range r.Results {
				if m.Topic == topic {
					counts[string(m.Key)]++
				}
			}
		}
	}
	return counts
}

func (f *Facts) collectOutputs(a *App) {
	add := func(topic string, o Output, p Presence) {
		o.Message, o.Certain = model.Message{Topic: topic, Key: o.Record.Key, Value: o.Record.Value}, p == Visible
		if a.Spec.Join != nil {
			if stream, _, _, ok := SplitJoined(o.Value); ok {
				o.Value = stream
			}
		}
		if p != Invisible && !a.ignores(o.Message) {
			a.Produced = append(a.Produced, &o)
		}
	}
	for _, topic := range a.sinks {
		for _, op := range f.Effects[topic] {
			p := map[model.Outcome]Presence{model.OK: Visible, model.Unknown: PerhapsVisible}[op.Outcome]
			for i := range op.Records {
				add(topic, Output{Record: &op.Records[i], Op: op}, p)
			}
		}
		for _, p := range f.Topics[topic] {
			for _, s := range p.Slots {
				o := Output{Record: s.Record, Op: s.Witness(), Slot: s}
				if s.Owner != nil {
					o.Record, o.Op, o.Send = s.Owner.Record, s.Owner.Send.Op, s.Owner.Send
				}
				add(topic, o, f.Presence(s))
			}
			for _, snd := range p.Sends {
				for _, r := range snd.Records {
					if r.Slot == nil {
						add(topic, Output{Record: r.Record, Op: snd.Op, Send: snd}, snd.UnplacedPresence())
					}
				}
			}
		}
	}
}

// SplitJoined takes a join's output apart. ok is false if it lacks a separator.
func SplitJoined(value model.Bytes) (stream, table, global model.Bytes, ok bool) {
	last := bytes.LastIndexByte(value, '|')
	first := bytes.LastIndexByte(value[:max(last, 0)], '|')
	if first < 0 {
		return nil, nil, nil, false
	}
	return value[:first], value[first+1 : last], value[last+1:], true
}
