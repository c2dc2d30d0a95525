//go:build interop

package interop

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// This file computes, without Kafka, what java/src/Topologies.java must write.

var (
	allTopologies = []string{"filter-map", "word-count", "tumbling", "hopping", "session", "table-join", "global-join"}
	users         = strings.Fields("u0 u1 u2 u3 u4 u5 u6 u7 u8 u9 u10 u11")
	vocabulary    = strings.Fields("abort batch commit epoch fence group leader marker offset quorum replica topic")
)

const (
	windowMillis     = 1000
	hopMillis        = 500
	sessionGapMillis = 100
)

type event struct {
	number int
	user   string
	words  []string
	millis int64
}

// newEvent draws an event from its number. Event time runs 10 ms an event, so
// some of a user's events share a session and some do not.
func newEvent(number int, startMillis int64) event {
	draw := rand.New(rand.NewPCG(uint64(number), 0))
	e := event{number: number, user: users[draw.IntN(len(users))], millis: startMillis + 10*int64(number)}
	for range 3 {
		e.words = append(e.words, vocabulary[draw.IntN(len(vocabulary))])
	}
	return e
}

func (e event) value() string { return fmt.Sprint(e.number, " ", strings.Join(e.words, " ")) }

func cityOf(user string) string    { return "city-of-" + user }
func meaningOf(word string) string { return "meaning-of-" + word }

// results holds the values of each key of one topic, in order.
type results map[string][]string

func (r results) add(key, value string) { r[key] = append(r[key], value) }
func (r results) count(key string)      { r.add(key, strconv.Itoa(len(r[key])+1)) }

func expected(topology string, events []event) results {
	type session struct {
		start, end int64
		events     int
	}
	want, sessions := results{}, map[string]session{}
	for _, e := range events {
		window := func(start, end int64) string { return fmt.Sprintf("%s@%d-%d", e.user, start, end) }
		switch topology {
		case "filter-map":
			if e.number%3 != 0 {
				want.add("to-"+e.user, strings.ToUpper(e.value()))
			}
		case "word-count":
			for _, word := range e.words {
				want.count(word)
			}
		case "tumbling":
			start := e.millis - e.millis%windowMillis
			want.count(window(start, start+windowMillis))
		case "hopping":
			for start := e.millis - e.millis%hopMillis; start+windowMillis > e.millis; start -= hopMillis {
				want.count(window(start, start+windowMillis))
			}
		case "session":
			s := sessions[e.user]
			if e.millis-s.end > sessionGapMillis {
				s = session{start: e.millis}
			}
			s.end, s.events = e.millis, s.events+1
			sessions[e.user] = s
			want.add(window(s.start, s.end), strconv.Itoa(s.events))
		case "table-join":
			want.add(e.user, fmt.Sprint(e.number, " ", cityOf(e.user)))
		case "global-join":
			want.add(e.user, fmt.Sprint(e.number, " ", meaningOf(e.words[0])))
		default:
			panic("no reference for topology " + topology)
		}
	}
	return want
}

// A difference counts the records by which results depart from the expected.
// The zero value means exact.
type difference struct {
	duplicates, missing, misorderedKeys int
	example                             string
}

func (d difference) String() string {
	return fmt.Sprintf("%d duplicates, %d missing, %d keys out of order (%s)", d.duplicates, d.missing, d.misorderedKeys, d.example)
}

// compare counts as a duplicate any record beyond the expected ones. A count
// that ran twice shows as a value that is too high, not as a repeated one.
func compare(got, want results) (d difference) {
	keys := results{}
	maps.Copy(keys, got)
	maps.Copy(keys, want)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if slices.Equal(got[key], want[key]) {
			continue
		}
		surplus := map[string]int{}
		for _, value := range got[key] {
			surplus[value]++
		}
		for _, value := range want[key] {
			surplus[value]--
		}
		before := d
		for _, n := range surplus {
			d.duplicates += max(n, 0)
			d.missing += max(-n, 0)
		}
		if d == before {
			d.misorderedKeys++
		}
		if d.example == "" {
			at := 0
			for at < min(len(got[key]), len(want[key])) && got[key][at] == want[key][at] {
				at++
			}
			next := func(values []string) []string { return values[at:min(at+3, len(values))] }
			d.example = fmt.Sprintf("after %d records, key %s has %q and should have %q", at, key, next(got[key]), next(want[key]))
		}
	}
	return d
}

func TestCompareNamesEachDifference(t *testing.T) {
	want := results{"a": {"1", "2"}}
	for _, c := range []struct {
		got  results
		want difference
	}{
		{results{"a": {"1", "2"}}, difference{}},
		{results{"a": {"1", "2", "2"}}, difference{duplicates: 1}},
		{results{"a": {"1", "2"}, "b": {"1"}}, difference{duplicates: 1}},
		{results{"a": {"1", "1"}}, difference{duplicates: 1, missing: 1}},
		{results{}, difference{missing: 2}},
		{results{"a": {"2", "1"}}, difference{misorderedKeys: 1}},
	} {
		got := compare(c.got, want)
		if got.example = ""; got != c.want {
			t.Errorf("compare(%v) = %v, want %v", c.got, got, c.want)
		}
	}
}
