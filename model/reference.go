package model

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Message is a record with the topic it comes from or goes to.
type Message struct {
	// Topic may be left empty in a result, which then goes to every output
	// and the changelog. The kind of an [Effect] counts as a topic.
	Topic      string
	Key, Value Bytes
	// Details is set in what a custom reference, or its Compared, is given. No check compares it.
	Details *Details
}

// Details are the rest of a record. An effect has no partition or offset.
type Details struct {
	Headers   []RecordHeader
	Timestamp int64
	Partition int32
	Offset    int64
}

// A Reference says what an application should put out. It is called once for
// each input partition, and the function it returns is then given that
// partition's committed records in order, so it may keep state.
type Reference func() func(in Message) []Message

// A Spec is an application's reference, ready to run.
type Spec struct {
	// New starts the reference on one input partition.
	New Reference
	// Resume starts it from a state. It is nil unless the reference is built in, and keeps a state for each input key.
	Resume func(State) func(in Message) []Message
	// Shared says that one instance takes every partition.
	Shared bool
	// Stateful says that a result depends on earlier input, and Counts that
	// its value is a count of input records.
	Stateful, Counts bool
	// Windowed says that result keys end in "@start-end".
	Windowed bool
	// Merges says that a window is replaced when it grows, as a session is.
	Merges bool
	// linger is how long a window stays open past its end.
	linger int64
	// Join is set for a join. Its results are only the stream's part of the
	// output, since the rest depends on timing.
	Join *Join
}

// A State is what a stateful reference remembers.
type State struct {
	// Rows has the last result for each key, as a changelog does.
	Rows map[string]Bytes
	// StreamTime is the greatest event time so far.
	StreamTime int64
}

// numbers returns the rows that are not deleted.
func (s State) numbers() map[string]int64 {
	numbers := map[string]int64{}
	for key, value := range s.Rows {
		if n, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			numbers[key] = n
		}
	}
	return numbers
}

// Spec resolves the application's reference. custom is used if that is
// "custom".
func (a *Application) Spec(custom Reference) (Spec, error) {
	p := params{values: a.Params}
	var spec Spec
	switch a.Reference {
	case "copy", "upper":
		spec.New = mapping(p.text("prefix"), p.text("skip"), a.Reference == "upper")
	case "split":
		spec.New = func() func(Message) []Message { return split }
	case "count":
		spec = Spec{Resume: count, Stateful: true, Counts: true}
	case "word-count":
		if !a.Opaque {
			return Spec{}, errors.New(`expected "word-count" only in an opaque application: ` +
				`others declare "split" and "count"`)
		}
		spec = Spec{New: wordCount, Stateful: true, Counts: true, Shared: true}
	case "sum":
		spec = Spec{Resume: sum, Stateful: true}
	case "tumbling", "hopping":
		size := p.number("size", 1)
		advance := size
		if a.Reference == "hopping" {
			advance = p.number("advance", max(1, size/maxWindowsPerEvent))
		}
		grace := p.number("grace", 0)
		spec = Spec{Resume: hopping(size, advance, grace), Stateful: true, Counts: true, Windowed: true}
		spec.linger = grace - 1 // the end is not part of the window
	case "session":
		gap, grace := p.number("gap", 1), p.number("grace", 0)
		spec = Spec{Resume: sessions(gap, grace), Stateful: true, Counts: true, Windowed: true, Merges: true}
		spec.linger = gap + grace
	case "join":
		join := &Join{Table: p.text("table"), Global: p.text("global")}
		spec = Spec{New: join.stream, Join: join}
	case "custom":
		if custom == nil {
			return Spec{}, errors.New(`its reference is "custom", ` +
				`so only the Go program that has that function can check it`)
		}
		spec = Spec{New: custom, Stateful: p.text("state") != "none"}
	default:
		return Spec{}, fmt.Errorf("expected the reference copy, upper, split, count, word-count, sum, "+
			"tumbling, hopping, session, join or custom, found %q", a.Reference)
	}
	if resume := spec.Resume; resume != nil {
		spec.New = func() func(Message) []Message { return resume(State{}) }
	}
	return spec, p.finish(a.Reference)
}

// params reads a reference's parameters, and remembers the first error.
type params struct {
	values map[string]string
	known  []string
	err    error
}

func (p *params) text(name string) string {
	p.known = append(p.known, name)
	return p.values[name]
}

func (p *params) number(name string, least int64) int64 {
	text := strings.TrimSpace(p.text(name))
	n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 64)
	if err != nil || n < least || n > maxEventTime {
		p.err = cmp.Or(p.err, fmt.Errorf("expected parameter %q to be a number from %d to 2^60, found %q",
			name, least, text))
	}
	return n
}

func (p *params) finish(reference string) error {
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		if !slices.Contains(p.known, name) {
			return fmt.Errorf("expected only the parameters %v for reference %q, found %q", p.known, reference, name)
		}
	}
	return p.err
}

func mapping(prefix, skip string, upper bool) Reference {
	apply := func(in Message) []Message {
		if in.Value == nil {
			return []Message{{Key: in.Key}}
		}
		if skip != "" && bytes.HasPrefix(in.Value, []byte(skip)) {
			return nil
		}
		value := append(make(Bytes, 0, len(prefix)+len(in.Value)), prefix...)
		for _, c := range in.Value {
			if upper && 'a' <= c && c <= 'z' {
				c -= 'a' - 'A'
			}
			value = append(value, c)
		}
		return []Message{{Key: in.Key, Value: value}}
	}
	return func() func(Message) []Message { return apply }
}

func split(in Message) []Message {
	var out []Message
	for word := range bytes.FieldsFuncSeq(in.Value, func(r rune) bool { return r == ' ' || '\t' <= r && r <= '\r' }) {
		out = append(out, Message{Key: word, Value: Bytes("1")})
	}
	return out
}

func count(from State) func(Message) []Message {
	counts := from.numbers()
	return func(in Message) []Message {
		counts[string(in.Key)]++
		return []Message{{Key: in.Key, Value: decimal(counts[string(in.Key)])}}
	}
}

func wordCount() func(Message) []Message {
	counter := count(State{})
	return func(in Message) []Message {
		var out []Message
		for _, word := range split(in) {
			out = append(out, counter(word)...)
		}
		return out
	}
}

func sum(from State) func(Message) []Message {
	totals := from.numbers()
	return func(in Message) []Message {
		if in.Value == nil {
			delete(totals, string(in.Key))
			return []Message{{Key: in.Key}}
		}
		n, err := strconv.ParseInt(string(in.Value), 10, 64)
		if err != nil {
			return nil
		}
		totals[string(in.Key)] += n
		return []Message{{Key: in.Key, Value: decimal(totals[string(in.Key)])}}
	}
}

func decimal(n int64) Bytes { return strconv.AppendInt(nil, n, 10) }
