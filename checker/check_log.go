package checker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseLog      = "Acknowledged appends take rising offsets in real-time order, and the high watermark covers them."
	promiseAppended = "A record is appended after it is sent, at the end of the log."
	promiseCovered  = "The high watermark covers every record that has been read."
)

// checkLog runs the log model on each partition. Kafka lets a deposed leader
// answer with an old high watermark, so only the strict profile has those.
func checkLog(c *check) {
	for _, p := range c.Partitions {
		var events []*Operation
		for _, snd := range p.Sends {
			if start, ok := acknowledgedAt(snd); ok {
				span := &model.Span{Start: start, End: start + int64(len(snd.Records))}
				events = append(events, &Operation{Op: snd.Op, Input: span, Call: snd.Call, Return: snd.Return})
			}
		}
		for _, op := range p.Watermarks {
			if c.Strict {
				span := &model.Span{Start: op.Offset, End: op.Offset}
				events = append(events, &Operation{Op: op, Input: span, Call: op.Call, Return: op.Return})
			}
		}
		c.Linearize(logSearch(p, events))
		c.checkAppendTimes(p)
		if c.Strict {
			c.checkWatermarksCoverReads(p)
		}
	}
}

// acknowledgedAt returns the offset of an acknowledged batch: by its answer, or else by where readers found it.
func acknowledgedAt(snd *Send) (int64, bool) {
	switch s := snd.Records[0].Slot; {
	case snd.Outcome != model.OK:
	case snd.Op.Offset >= 0:
		return snd.Op.Offset, true
	case s != nil && snd.Torn == nil:
		return s.Offset, true
	}
	return 0, false
}

// checkAppendTimes covers what the model has no steps for: sends without an answer, and what readers saw.
func (c *check) checkAppendTimes(p *Partition) {
	for _, s := range p.Slots {
		known := s.KnownBy
		if s.Owner == nil || s.Owner.Send.Call <= known.Return {
			continue
		}
		if modelled := known.Kind == model.Send || known.Kind == model.EndOffset && c.Strict; modelled && s.Ack != nil {
			continue
		}
		c.ReportFunc(NotLinearizable, promiseAppended, func() Finding {
			return Found("%s was sent only after the log had reached that offset.", s).
				Cite(known, "the log reaches this far").CiteSlot(s, "sent only now")
		})
		return
	}
}

func (c *check) checkWatermarksCoverReads(p *Partition) {
	for _, op := range p.Watermarks {
		beyond := p.From(op.Offset)
		if len(beyond) == 0 {
			continue
		}
		if read := beyond[0].KnownBy; read.Kind == model.Read && read.Return < op.Call {
			c.ReportFunc(NotLinearizable, promiseCovered, func() Finding {
				return Found("%s was told that %s ends at %d, after %s had read beyond that.",
					op.Client, p, op.Offset, read.Client).
					Cite(read, "the log reaches this far").Cite(op, "yet this lies lower")
			})
			return
		}
	}
}

func spanOf(e *Operation) *model.Span { return e.Input.(*model.Span) }

func logSearch(p *Partition, events []*Operation) *Search {
	slices.SortStableFunc(events, func(a, b *Operation) int {
		return cmp.Or(cmp.Compare(spanOf(a).Start, spanOf(b).Start), cmp.Compare(spanOf(a).End, spanOf(b).End))
	})
	for i := 1; i < len(events); i++ {
		below, s := spanOf(events[i-1]), spanOf(events[i])
		if s.After = below.End; below.End > s.Start {
			s.After = below.After
		}
	}
	return &Search{
		Subject: "partition " + p.String(), Promise: promiseLog, Events: events,
		Init: model.LogEnd(0), Equal: search.Same, Known: search.Always,
		Step: func(state any, e *Operation) (any, bool) { return state.(model.LogEnd).Take(*spanOf(e)) },
		Explain: func(state any, _ []*Operation, e *Operation) (Finding, bool) {
			s, end := spanOf(e), int64(state.(model.LogEnd))
			endingAt := func(end int64) *model.Op {
				return search.LastOp(events, func(o *Operation) bool { return o != e && spanOf(o).End == end })
			}
			f := Found("%s was told of offset %d in %s when the log already reached %d.", e.Op.Client, s.Start, p, end).
				Cite(endingAt(end), "the log reaches this far").Cite(e.Op, "yet this lies lower")
			if end < s.After {
				f = Found("%s had reached offset %d, yet an operation that began later found it at %d or below.",
					p, s.End, s.After).
					Cite(e.Op, "the log reaches this far").Cite(endingAt(s.After), "yet this lies lower")
			}
			f.Places = append(f.Places, p.At(s.Start))
			return f, end >= s.After
		},
		ShowState: func(state any) string { return fmt.Sprintf("the log ends at %d or later", state) },
		ShowEvent: func(e *Operation) string { return show.Op(e.Op) },
	}
}
