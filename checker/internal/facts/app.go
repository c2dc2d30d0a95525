package facts

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sort"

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

	// MayHaveLostResults says that a worker's state can have moved on from an input whose results never landed.
	MayHaveLostResults bool

	// Doubt, if set, says why the expected output is not known.
	Doubt string
	// Unpredictable, if set, says why some results were left out, of the expected and of the produced.
	Unpredictable string
}

// An Input is one input partition, run through the reference.
type Input struct {
	Partition *Partition
	Records   []InputRecord
	// Consumed is the greatest offset committed for certain, and
	// PerhapsConsumed the greatest that may have been.
	Consumed, PerhapsConsumed int64
	// Final is the final fetch of the group's offset. Its Op is nil if there was none.
	Final CursorFetch
}

// An InputRecord is a committed record, with the results that it should give.
type InputRecord struct {
	Slot    *Slot
	Results []model.Message
}

// Between returns the committed records in [from, next).
func (in *Input) Between(from, next int64) []InputRecord {
	index := func(offset int64) int {
		return sort.Search(len(in.Records), func(i int) bool { return in.Records[i].Slot.Offset >= offset })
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
	digest  model.Digest
}

// Digest is that of the Message.
func (o *Output) Digest() model.Digest { return o.digest }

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
	a := &App{Application: decl, Spec: spec, sinks: decl.Sinks(), InputAt: map[PartitionID]*Input{}}
	f.runReference(a)
	f.collectOutputs(a)
	a.MayHaveLostResults = f.mayHaveLostResults(a)
	f.allowForLostState(a)
	a.leaveOut(func(m model.Message) bool { return m.Topic == a.Changelog && Private(m.Key) })
	if !a.Opaque {
		f.collectSteps(a)
	}
	for _, in := range a.Sources {
		f.applyFinalFetch(a, in)
		if !a.IsTable(in.Partition.Topic) {
			a.Doubt = cmp.Or(a.Doubt, f.doubtOf(in))
		}
	}
	return a, nil
}

// mayHaveLostResults is false if every send is recorded and took effect. A worker's own row can outlive results that
// it died before sending.
func (f *Facts) mayHaveLostResults(a *App) bool {
	private := func(r Sent) bool { return Private(r.Key) }
	doubtful := func(s *Send) bool {
		own := s.Partition.Topic == a.Changelog && slices.ContainsFunc(s.Records, private)
		return own || s.Outcome != model.OK || s.Fate() != Committed
	}
	for _, topic := range a.sinks {
		for _, p := range f.Topics[topic] {
			if slices.ContainsFunc(p.Sends, doubtful) {
				return true
			}
		}
		if len(f.Effects[topic]) > 0 {
			return true
		}
	}
	return a.Opaque
}

// applyFinalFetch settles how far the application got, where its commits leave that open.
func (f *Facts) applyFinalFetch(a *App, in *Input) {
	cur := f.cursorAt[cursorID{a.Group, in.Partition.PartitionID}]
	if cur == nil {
		return
	}
	final, ok := cur.FinalFetch()
	in.Final = final
	if !ok || a.Opaque || slices.ContainsFunc(cur.Writes, func(w CursorWrite) bool { return w.Call > final.Op.Call }) {
		return
	}
	in.Consumed = max(in.Consumed, min(final.Offset, in.PerhapsConsumed))
	in.PerhapsConsumed = in.Consumed
}

// doubtOf says why the records that were consumed of an input are not known, if they are not.
func (f *Facts) doubtOf(in *Input) string {
	p, end := in.Partition, in.PerhapsConsumed
	for _, s := range p.Between(0, end) {
		if f.Presence(s) == PerhapsVisible {
			return fmt.Sprintf("no read shows whether its input %s was committed", show.Place(s.Position()))
		}
	}
	look := p.WholeLook()
	if look != nil {
		end = min(end, look.End)
	}
	if p.Recorded && look != nil && f.mayHoldAnyUnseen(p) || !p.Recorded && p.unreadFrom(0) < end {
		return fmt.Sprintf("its input %s may have held records that no read shows", p)
	}
	return ""
}

// IsTable reports whether topic is one that a join looks rows up in.
func (a *App) IsTable(topic string) bool {
	return a.Spec.Join != nil && (topic == a.Spec.Join.Table || topic == a.Spec.Join.Global)
}

// leaveOut drops results from the expected and the produced alike.
func (a *App) leaveOut(matches func(model.Message) bool) {
	for _, in := range a.Sources {
		for i := range in.Records {
			r := &in.Records[i]
			r.Results = slices.DeleteFunc(r.Results, matches)
		}
	}
	a.Produced = slices.DeleteFunc(a.Produced, func(o *Output) bool { return matches(o.Message) })
}

func (f *Facts) runReference(a *App) {
	var apply func(model.Message) []model.Message
	for _, topic := range a.Inputs {
		for _, p := range f.Topics[topic] {
			if apply == nil || !a.Spec.Shared {
				apply = a.Spec.New()
			}
			in := a.input(p)
			in.Records = make([]InputRecord, 0, len(p.Slots))
			for _, s := range p.Slots {
				if f.Presence(s) == Visible && s.Usurper == nil && s.Fate() != Aborted {
					results := apply(a.MessageOf(s))
					in.Records = append(in.Records, InputRecord{s, a.address(results)})
				}
			}
		}
	}
}

// MessageOf is a record as the application's reference gets it.
func (a *App) MessageOf(s *Slot) model.Message {
	m := model.Message{Topic: s.Partition.Topic, Key: s.Key, Value: s.Value}
	if a.Reference == "custom" {
		m.Details = &model.Details{Headers: s.Headers, Timestamp: s.Timestamp, Partition: s.Partition.Index, Offset: s.Offset}
	}
	return m
}

// compared returns the part of an output that the reference predicts.
func (a *App) compared(o *Output) model.Message {
	if o.Slot != nil {
		return a.Compared(a.MessageOf(o.Slot))
	}
	m := o.Message
	m.Details = &model.Details{Headers: o.Record.Headers, Timestamp: o.Record.Timestamp}
	return a.Compared(m)
}

func (a *App) input(p *Partition) *Input {
	in := &Input{Partition: p}
	if a.Opaque {
		in.Consumed, in.PerhapsConsumed = int64(Never), int64(Never)
	}
	a.InputAt[p.PartitionID] = in
	a.Sources = append(a.Sources, in)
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

func (f *Facts) collectOutputs(a *App) {
	add := func(topic string, o Output, p Presence) {
		o.Message = model.Message{Topic: topic, Key: o.Record.Key, Value: o.Record.Value}
		o.Certain = p == Visible
		if a.Compared != nil && p != Invisible {
			o.Message = a.compared(&o)
		}
		if a.Spec.Join != nil {
			if stream, _, _, ok := SplitJoined(o.Value); ok {
				o.Value = stream
			}
		}
		if p != Invisible {
			o.digest = o.Message.Digest()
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
			for _, r := range p.unplaced {
				add(topic, Output{Record: r.Record, Op: r.Send.Op, Send: r.Send}, f.UnplacedPresence(r))
			}
			if len(p.ambiguous) > 0 {
				a.Doubt = fmt.Sprintf("equal records in %s cannot be told apart", p)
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
