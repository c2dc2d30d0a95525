package checker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/model"
)

const promiseLog = "Acknowledged appends take rising offsets in real-time order, and the high watermark covers them."

// checkLog runs the log model on each partition. Kafka lets a deposed leader
// answer with an old high watermark, so only the strict profile has those.
func checkLog(c *check) {
	for _, p := range c.partitions {
		var events []*event
		for _, snd := range p.sends {
			if op := snd.op; snd.outcome == model.OK && op.Offset >= 0 {
				span := &model.Span{Start: op.Offset, End: op.Offset + int64(len(op.Records))}
				events = append(events, &event{op: op, input: span, call: snd.call, ret: snd.ret})
			}
		}
		for _, op := range p.watermarks {
			if c.strict {
				events = append(events, &event{op: op, input: &model.Span{Start: op.Offset, End: op.Offset}, call: op.Call, ret: op.Return})
			}
		}
		c.linearize(logSearch(p, events))
	}
}

func spanOf(e *event) *model.Span { return e.input.(*model.Span) }

func logSearch(p *partition, events []*event) *search {
	slices.SortStableFunc(events, func(a, b *event) int {
		return cmp.Or(cmp.Compare(spanOf(a).Start, spanOf(b).Start), cmp.Compare(spanOf(a).End, spanOf(b).End))
	})
	for i := 1; i < len(events); i++ {
		below, s := spanOf(events[i-1]), spanOf(events[i])
		if s.After = below.End; below.End > s.Start {
			s.After = below.After
		}
	}
	return &search{
		subject: "partition " + p.String(), promise: promiseLog, events: events,
		init: model.LogEnd(0), equal: same, known: always,
		step: func(state any, e *event) (any, bool) { return state.(model.LogEnd).Take(*spanOf(e)) },
		explain: func(state any, _ []*event, e *event) (finding, bool) {
			s, end := spanOf(e), int64(state.(model.LogEnd))
			endingAt := func(end int64) *model.Op {
				return lastOp(events, func(o *event) bool { return o != e && spanOf(o).End == end })
			}
			f := found("%s was told of offset %d in %s when the log already reached %d.", e.op.Client, s.Start, p, end).
				cite(endingAt(end), "the log reaches this far").cite(e.op, "yet this lies lower")
			if end < s.After {
				f = found("%s had reached offset %d, yet an operation that began later found it at %d or below.", p, s.End, s.After).
					cite(e.op, "the log reaches this far").cite(endingAt(s.After), "yet this lies lower")
			}
			f.places = append(f.places, p.at(s.Start))
			return f, end >= s.After
		},
		showState: func(state any) string { return fmt.Sprintf("the log ends at %d or later", state) },
		showEvent: func(e *event) string { return describe(e.op) },
	}
}
