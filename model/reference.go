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
}

// A Reference says what an application should put out. It is called once for
// each input partition, and the function it returns is then given that
// partition's committed records in order, so it may keep state.
type Reference func() func(in Message) []Message

// A Spec is an application's reference, ready to run.
type Spec struct {
	// New starts the reference on one input partition.
	New Reference
	// Shared says that one instance takes every partition.
	Shared bool
	// Stateful says that a result depends on earlier input, and Counts that
	// its value is a count of input records.
	Stateful, Counts bool
	// Windowed says that result keys end in "@start-end".
	Windowed bool
	// Join is set for a join. Its results are only the stream's part of the
	// output, since the rest depends on timing.
	Join *Join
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
		spec = Spec{New: count, Stateful: true, Counts: true}
	case "word-count":
		if !a.Opaque {
			return Spec{}, errors.New(`expected "word-count" only in an opaque application: others declare "split" and "count"`)
		}
		spec = Spec{New: wordCount, Stateful: true, Counts: true, Shared: true}
	case "sum":
		spec = Spec{New: sum, Stateful: true}
	case "tumbling", "hopping":
		size := p.number("size", 1)
		advance := size
		if a.Reference == "hopping" {
			advance = p.number("advance", max(1, size/maxWindowsPerEvent))
		}
		spec = Spec{New: hopping(size, advance, p.number("grace", 0)), Stateful: true, Counts: true, Windowed: true}
	case "session":
		spec = Spec{New: sessions(p.number("gap", 1), p.number("grace", 0)), Stateful: true, Counts: true, Windowed: true}
	case "join":
		join := &Join{Table: p.text("table"), Global: p.text("global")}
		spec = Spec{New: join.stream, Join: join}
	case "custom":
		if custom == nil {
			return Spec{}, errors.New(`its reference is "custom", so only the Go program that has that function can check it`)
		}
		spec = Spec{New: custom, Stateful: p.text("state") != "none"}
	default:
		return Spec{}, fmt.Errorf("expected the reference copy, upper, split, count, word-count, sum, tumbling, hopping, session, join or custom, found %q", a.Reference)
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
		p.err = cmp.Or(p.err, fmt.Errorf("expected parameter %q to be a number from %d to 2^60, found %q", name, least, text))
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

func count() func(Message) []Message {
	counts := map[string]int64{}
	return func(in Message) []Message {
		counts[string(in.Key)]++
		return []Message{{Key: in.Key, Value: decimal(counts[string(in.Key)])}}
	}
}

func wordCount() func(Message) []Message {
	counter := count()
	return func(in Message) []Message {
		var out []Message
		for _, word := range split(in) {
			out = append(out, counter(word)...)
		}
		return out
	}
}

func sum() func(Message) []Message {
	totals := map[string]int64{}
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
