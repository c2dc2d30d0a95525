package checker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// A tally sets expected results against outputs, by key and by message.
type tally struct {
	keys     []*keyTally
	messages map[model.Digest]*messageTally
}

// A keyTally covers one topic and key, with all its windows.
type keyTally struct {
	topic, subject string
	want           []expectation
	// outputs are in order of partition and offset, and certain is those of them that are known to be visible.
	outputs, certain []*facts.Output
	// stray is the first certain output that the input does not give, and surplus the first that it gives less often.
	stray, surplus *facts.Output
}

type expectation struct {
	*model.Message
	source *Slot
	// due says that the source was consumed.
	due    bool
	digest model.Digest
}

// Digest is that of the Message.
func (e expectation) Digest() model.Digest { return e.digest }

type messageTally struct {
	want, due, certain, possible int
	source                       *Slot
	first                        *facts.Output
}

func newTally(a *facts.App) *tally {
	t := &tally{messages: make(map[model.Digest]*messageTally, len(a.Produced))}
	byKey := map[model.Digest]*keyTally{}
	get := func(m model.Message, id model.Digest) (*keyTally, *messageTally) {
		keyID := model.Message{Topic: m.Topic, Key: a.Spec.Subject(m.Key)}.Digest()
		k, n := byKey[keyID], t.messages[id]
		if k == nil {
			k = &keyTally{topic: m.Topic, subject: string(a.Spec.Subject(m.Key))}
			byKey[keyID] = k
			t.keys = append(t.keys, k)
		}
		if n == nil {
			n = &messageTally{}
			t.messages[id] = n
		}
		return k, n
	}
	for _, in := range a.Sources {
		for _, r := range in.Records {
			for i := range r.Results {
				id := r.Results[i].Digest()
				k, n := get(r.Results[i], id)
				due := r.Slot.Offset < in.Consumed
				k.want = append(k.want, expectation{&r.Results[i], r.Slot, due, id})
				n.source = r.Slot
				n.want++
				if due {
					n.due++
				}
			}
		}
	}
	for _, o := range a.Produced {
		k, n := get(o.Message, o.Digest())
		k.outputs = append(k.outputs, o)
		n.possible++
		if !o.Certain {
			continue
		}
		k.certain = append(k.certain, o)
		n.certain++
		n.first = cmp.Or(n.first, o)
		if n.want == 0 {
			k.stray = cmp.Or(k.stray, o)
		} else if n.certain > n.want {
			k.surplus = cmp.Or(k.surplus, o)
		}
	}
	return t
}

// missing returns the first result that is due and was put out too seldom, or nil.
func (t *tally) missing(k *keyTally) *expectation {
	for i, e := range k.want {
		if n := t.messages[e.Digest()]; e.due && n.possible < n.due {
			return &k.want[i]
		}
	}
	return nil
}

// A series is the part of a keyTally that has one result key: one window, or else all of it.
type series struct {
	want    []expectation
	outputs []*facts.Output
}

func (k *keyTally) series(a *facts.App) []*series {
	if !a.Spec.Windowed {
		return []*series{{k.want, k.outputs}}
	}
	var all []*series
	byKey := map[string]*series{}
	get := func(key []byte) *series {
		s := byKey[string(key)]
		if s == nil {
			s = &series{}
			byKey[string(key)] = s
			all = append(all, s)
		}
		return s
	}
	for _, e := range k.want {
		s := get(e.Key)
		s.want = append(s.want, e)
	}
	for _, o := range k.outputs {
		s := get(o.Key)
		s.outputs = append(s.outputs, o)
	}
	return all
}

// due returns the expected results whose input was consumed.
func (s *series) due() []expectation {
	return slices.DeleteFunc(slices.Clone(s.want), func(e expectation) bool { return !e.due })
}

// bySource divides expected results into the sequences that one instance of the reference gives.
func bySource(a *facts.App, want []expectation) [][]expectation {
	return runs(want, func(x, y expectation) bool { return a.Spec.Shared || x.source.Partition == y.source.Partition })
}

// byPartition returns the located outputs of each partition.
func (s *series) byPartition() [][]*facts.Output {
	located := slices.DeleteFunc(slices.Clone(s.outputs), func(o *facts.Output) bool { return o.Slot == nil })
	return runs(located, samePartition)
}

// inOneLog reports whether the outputs have an order, since all are located in one partition.
func (s *series) inOneLog() bool {
	logs := s.byPartition()
	return len(logs) == 1 && len(logs[0]) == len(s.outputs)
}

// runs cuts items wherever two neighbours do not belong together.
func runs[T any](items []T, together func(a, b T) bool) [][]T {
	var all [][]T
	start := 0
	for i := range items {
		if i+1 == len(items) || !together(items[i], items[i+1]) {
			all = append(all, items[start:i+1])
			start = i + 1
		}
	}
	return all
}
