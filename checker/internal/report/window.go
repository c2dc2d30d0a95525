package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/checker/internal/verdict"
	"github.com/oncesim/oncesim/model"
)

// Bounds on what one page draws.
const (
	maxPageOps    = 6000
	maxPageEvents = 16_000
)

// A window is the part of a run that a page draws: all that is nearer than reach to some anchor. Operations and
// events share one, so that an empty stretch of a lane means that nothing happened there.
type window struct {
	anchors []time.Duration // in order
	reach   time.Duration
}

const everything = time.Duration(math.MaxInt64)

// chooseWindow returns the widest window around the first violation's evidence that is within the bounds.
func chooseWindow(ops []*model.Op, events []Event, violations []verdict.Violation) window {
	w := window{anchors: anchorsOf(ops, violations), reach: everything}
	opDistances := make([]time.Duration, len(ops))
	for i, op := range ops {
		opDistances[i] = w.distance(op.Call, op.Return)
	}
	var eventDistances []time.Duration
	for _, e := range events {
		if e.Kind != FaultEvent {
			eventDistances = append(eventDistances, w.distance(e.Start, e.End))
		}
	}
	w.narrow(opDistances, maxPageOps)
	w.narrow(eventDistances, maxPageEvents)
	return w
}

func anchorsOf(ops []*model.Op, violations []verdict.Violation) (anchors []time.Duration) {
	switch {
	case len(violations) == 0 || len(ops) == 0:
		// A good run is shown from its start.
		return []time.Duration{0}
	case len(violations[0].Evidence) == 0:
		// A panic comes at the end.
		return []time.Duration{ops[len(ops)-1].Call}
	}
	for _, e := range violations[0].Evidence {
		anchors = append(anchors, e.Call)
	}
	slices.Sort(anchors)
	return anchors
}

func (w *window) narrow(distances []time.Duration, limit int) {
	if len(distances) > limit {
		slices.Sort(distances)
		w.reach = min(w.reach, distances[limit])
	}
}

// distance is from a span to the nearest anchor. An end before the start makes it an instant.
func (w window) distance(start, end time.Duration) time.Duration {
	nearest := everything
	for _, anchor := range w.anchors {
		nearest = min(nearest, max(start-anchor, anchor-max(start, end), 0))
	}
	return nearest
}

func (w window) holds(start, end time.Duration) bool { return w.distance(start, end) < w.reach }

// spans returns the stretches that the window covers of the time from first to last.
func (w window) spans(first, last time.Duration) (spans [][2]time.Duration) {
	for _, anchor := range w.anchors {
		from, to := anchor-min(w.reach, anchor-first), anchor+min(w.reach, last-anchor)
		if n := len(spans); n > 0 && from <= spans[n-1][1] {
			spans[n-1][1] = to
		} else {
			spans = append(spans, [2]time.Duration{from, to})
		}
	}
	return spans
}

// notice says what a timeline holds of a run that had so many operations and events.
func (tl *pageTimeline) notice(spans [][2]time.Duration, ops, events int) string {
	counts := fmt.Sprintf("%d of its %d operations", len(tl.Ops), ops)
	if events > 0 {
		counts += fmt.Sprintf(" and %d of its %d events", len(tl.Events), events)
	}
	var times []string
	for _, span := range spans {
		times = append(times, show.Seconds(span[0]-tl.origin)+" to "+show.Seconds(span[1]-tl.origin))
	}
	return fmt.Sprintf("The run is too long for one page. "+
		"The timeline has %s: those from %s, the evidence and the faults.",
		counts, strings.Join(times, ", "))
}
