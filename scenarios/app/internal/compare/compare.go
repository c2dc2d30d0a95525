// Package compare says whether two runs of a program put out the same, by a rule
// that its user states. It may import model.
package compare

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/oncesim/oncesim/model"
)

// Rule is what must be the same in a topic.
type Rule string

// The rules.
const (
	All  Rule = "all"
	Last Rule = "last"
	Sum  Rule = "sum"
)

// Text is the rule in words.
func (r Rule) Text() string {
	return map[Rule]string{
		All: "the same records", Last: "the same last value for each key", Sum: "the same total for each key",
	}[r]
}

// Tally is what a rule keeps of a topic's records.
type Tally struct {
	rule    Rule
	ignored []string
	keys    map[string]*entry
	// Records counts those that were added.
	Records int
	// Flaw says why the rule cannot apply to them, if it cannot.
	Flaw string
}

// entry is one key. Its values are quoted, or "null".
type entry struct {
	key       model.Bytes
	partition int32
	counts    map[string]int
	last      string
	// numbers are the totals, or those of the last value.
	numbers numbers
}

const null = "null"

// NewTally leaves out the ignored fields of JSON values, which are paths such as "order.time".
func NewTally(rule Rule, ignored []string) *Tally {
	return &Tally{rule: rule, ignored: ignored, keys: map[string]*entry{}}
}

func newEntry(key model.Bytes, partition int32) *entry {
	return &entry{key: key, partition: partition, counts: map[string]int{}, last: null, numbers: numbers{}}
}

// Add takes the next record of a partition, and reports whether it changes the tally.
func (t *Tally) Add(partition int32, r model.Record) (changed bool) {
	t.Records++
	name := quote(r.Key)
	if t.keys[name] == nil {
		t.keys[name] = newEntry(r.Key, partition)
	}
	e, value := t.keys[name], normalize(r.Value, t.ignored)
	switch t.rule {
	case Last:
		if e.partition != partition {
			t.Flaw = fmt.Sprintf("key %s is in partitions %d and %d, so none of its values is the last",
				shorten(name), e.partition, partition)
		}
		changed = e.last != quote(value)
		e.last, e.numbers = quote(value), numbersOf(value)
		return changed
	case Sum:
		amounts := numbersOf(value)
		if len(amounts) == 0 && value != nil {
			t.Flaw = fmt.Sprintf("the value %s of key %s is no number, as text, in JSON or in 4 or 8 bytes",
				shorten(quote(value)), shorten(name))
		}
		return e.numbers.add(amounts)
	default:
		e.counts[quote(value)]++
		return true
	}
}

// Kind says which way a key differs.
type Kind int

// The kinds of difference.
const (
	Missing Kind = iota
	Repeated
	Wrong
)

// Difference is one key that differs.
type Difference struct {
	Key  model.Bytes
	Kind Kind
	// Got and Want each complete "key K has ...".
	Got, Want string
	// value is the one whose records differ, under All.
	value string
}

// KeyText is the key as messages show it.
func (d Difference) KeyText() string { return shorten(quote(d.Key)) }

// Concerns reports whether a record has a part in a difference.
func (t *Tally) Concerns(d Difference, r model.Record) bool {
	return quote(r.Key) == quote(d.Key) && (d.Kind != Repeated || quote(normalize(r.Value, t.ignored)) == d.value)
}

// Differences lists the keys in which t is not as wanted, in order. With repeats,
// it allows what processing some input twice can do: more records, and larger numbers.
func (t *Tally) Differences(want *Tally, repeats bool) (list []Difference) {
	for _, name := range union(t.keys, want.keys) {
		got, wanted := t.keys[name], want.keys[name]
		if got == nil {
			got = newEntry(wanted.key, 0)
		}
		if wanted == nil {
			wanted = newEntry(got.key, 0)
		}
		compare := compareRecords
		switch t.rule {
		case Last:
			compare = compareLast
		case Sum:
			compare = compareTotals
		default:
		}
		if d := compare(got, wanted, repeats); d != nil {
			d.Key = got.key
			list = append(list, *d)
		}
	}
	return list
}

func compareRecords(got, want *entry, repeats bool) (first *Difference) {
	describe := func(e *entry, value string) string {
		return fmt.Sprintf("the value %s %s", shorten(readable(value)), times(e.counts[value]))
	}
	for _, value := range union(got.counts, want.counts) {
		have, wanted := got.counts[value], want.counts[value]
		if have == wanted || repeats && have > wanted {
			continue
		}
		d := &Difference{Kind: Repeated, Got: describe(got, value), Want: "it " + times(wanted), value: value}
		switch {
		case have < wanted:
			d.Kind = Missing
		case wanted == 0:
			d.Kind = Wrong
		}
		// A value that should not be there says more than the one whose place it took.
		if first == nil || d.Kind > first.Kind {
			first = d
		}
	}
	return first
}

func compareLast(got, want *entry, repeats bool) *Difference {
	grown := repeats && len(want.numbers) > 0 && got.numbers.reaches(want.numbers)
	if got.last == want.last || grown {
		return nil
	}
	describe := func(e *entry) string {
		if e.last == null {
			return "no value"
		}
		return "the last value " + shorten(readable(e.last))
	}
	d := &Difference{Kind: Wrong, Got: describe(got), Want: describe(want)}
	if got.last == null {
		d.Kind = Missing
	}
	return d
}

func compareTotals(got, want *entry, repeats bool) *Difference {
	for _, field := range union(got.numbers, want.numbers) {
		have, wanted := got.numbers[field], want.numbers[field]
		if have.equals(wanted) || repeats && (have.reaches(wanted) || have.mixed || wanted.mixed) {
			continue
		}
		of := ""
		if field != "" {
			of = " in " + shorten(strconv.Quote(field))
		}
		return &Difference{Kind: Wrong, Got: fmt.Sprintf("the total %v%s", have, of), Want: wanted.String()}
	}
	return nil
}

func union[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func quote(b model.Bytes) string {
	if b == nil {
		return null
	}
	return strconv.Quote(string(b))
}

// Show is a value as messages show it.
func Show(value model.Bytes) string { return shorten(readable(quote(value))) }

// readable shows a quoted value as a number if it is a binary one, and JSON without its escapes.
func readable(quoted string) string {
	text, _ := strconv.Unquote(quoted)
	value := []byte(text)
	if isDocument(value) {
		return text
	}
	isBinary := bytes.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == '\ufffd' })
	if n, ok := binaryNumber(value); ok && isBinary {
		return fmt.Sprintf("%v (in %d bytes)", n, len(value))
	}
	return quoted
}

func shorten(text string) string {
	const most = 200
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return text
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return strconv.Itoa(n) + " times"
}
