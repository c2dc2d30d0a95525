package builtin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Event times and these spans are in milliseconds.
const (
	windowSize = 3000
	windowHop  = 1000
	sessionGap = 1200
	grace      = 1000
)

func planWindows(b *workload.Builder) {
	changelog := changelogTopic(b, "clicks-changelog")
	changelog.RetentionMs = int64(b.Values.Int("retention-ms"))
	input, counts := b.AddTopic(model.Topic{Name: "clicks"}), b.AddTopic(changelog)
	addSource(b, func(in *burst) {
		for range in.size {
			delay := in.Int64N(workload.Pick(in.Rand, []int64{100, 1000, 2500, 8000}))
			// Beside a regular, guests come and go. The checker gives up a visitor
			// whose state expired in an outage, and must have others left to compare.
			const stay = 12
			visitor := fmt.Appendf(nil, "v%d.%d", in.partition, in.IntN(2)*(1+in.number/stay))
			in.add(input, visitor, decimal(max(in.due.Milliseconds()-delay, 0)))
		}
	})
	st := &stage{Application: model.Application{
		Name: "clicks", Inputs: []string{input}, Changelog: counts, Reference: b.Values.Word("window"),
		Params: map[string]string{"grace": strconv.Itoa(grace)},
	}}
	switch st.Reference {
	case "session":
		st.Params["gap"], st.logic = strconv.Itoa(sessionGap), timed(sessions)
	case "hopping":
		st.Params["size"], st.Params["advance"], st.logic = strconv.Itoa(windowSize), strconv.Itoa(windowHop), timed(hopping(windowHop))
	default:
		st.Params["size"], st.logic = strconv.Itoa(windowSize), timed(hopping(windowSize))
	}
	addWorkers(b, crew{inGroup: true}, st)
	b.AddReaders(counts)
}

// windowing returns the results of an event of a key, given the stream time.
type windowing func(st state, key string, event, now int64) []model.Record

// timed keeps the stream time for a windowing.
func timed(windows windowing) logic {
	return func(st state, in model.Record) []model.Record {
		event := integer(in.Value)
		*st.streamTime = max(*st.streamTime, event)
		return windows(st, string(in.Key), event, *st.streamTime)
	}
}

type window struct{ start, end int64 }

func (w window) of(key string) []byte { return fmt.Appendf(nil, "%s@%d-%d", key, w.start, w.end) }

func hopping(hop int64) windowing {
	return func(st state, key string, event, now int64) []model.Record {
		var results []model.Record
		for start := event - event%hop; start >= 0 && start+windowSize > max(event, now-grace); start -= hop {
			name := window{start, start + windowSize}.of(key)
			results = append(results, model.Record{Key: name, Value: decimal(integer(st.rows[string(name)]) + 1)})
		}
		slices.Reverse(results)
		return results
	}
}

func sessions(st state, key string, event, now int64) []model.Record {
	open := func(w window) bool { return w.end+sessionGap+grace >= now }
	merged, events := window{event, event}, int64(1)
	var absorbed []window
	for _, name := range st.keys(key + "@") {
		start, end, _ := strings.Cut(name[len(key)+1:], "-")
		old := window{integer([]byte(start)), integer([]byte(end))}
		if open(old) && old.start-sessionGap <= event && event <= old.end+sessionGap {
			merged = window{min(merged.start, old.start), max(merged.end, old.end)}
			events += integer(st.rows[name])
			absorbed = append(absorbed, old)
		}
	}
	if !open(merged) {
		return nil
	}
	slices.SortFunc(absorbed, func(a, b window) int { return cmp.Compare(a.start, b.start) })
	var results []model.Record
	for _, old := range absorbed {
		if old != merged {
			results = append(results, model.Record{Key: old.of(key)})
		}
	}
	return append(results, model.Record{Key: merged.of(key), Value: decimal(events)})
}
