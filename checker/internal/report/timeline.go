package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/checker/internal/verdict"
	"github.com/oncesim/oncesim/model"
)

// maxDetailLine bounds each line of an event's detail, in bytes.
const maxDetailLine = 400

// pageTimeline is the data of timeline.js. Times are seconds since origin.
type pageTimeline struct {
	Ops    []pageOp    `json:"ops"`
	Txns   []pageTxn   `json:"txns"`
	Events []pageEvent `json:"events"`
	// Spans are the stretches that the page holds of a run that is too long, and Notice says so.
	Spans  [][2]float64 `json:"spans,omitempty"`
	Notice string       `json:"-"`

	origin time.Duration
	// opAt and txnAt give positions in Ops and Txns.
	opAt  map[opKey]int
	txnAt map[TxnID]int
}

type pageOp struct {
	Lane    string        `json:"lane"`
	Client  string        `json:"client"`
	Kind    model.Kind    `json:"kind"`
	Outcome model.Outcome `json:"outcome"`
	Start   float64       `json:"start"`
	End     float64       `json:"end"`
	Text    string        `json:"text"`
	Final   bool          `json:"final,omitempty"`
	Records []string      `json:"records,omitempty"`
	// Txn is an index in Txns, or -1.
	Txn int `json:"txn"`
}

type pageTxn struct {
	Client string `json:"client"`
	Number int64  `json:"number"`
	Fate   string `json:"fate"`
	Story  string `json:"story"`
	// Cut is true if the page lacks some of its operations or events.
	Cut bool `json:"cut,omitempty"`
}

type pageEvent struct {
	Kind    EventKind `json:"kind"`
	Lane    string    `json:"lane"`
	Start   float64   `json:"start"`
	End     float64   `json:"end"`
	Subject string    `json:"subject"`
	Label   string    `json:"label"`
	Detail  string    `json:"detail"`
	// Txns and Ended hold indexes in the timeline's Txns.
	Txns      []int   `json:"txns,omitempty"`
	Ended     []int   `json:"ended,omitempty"`
	Late      float64 `json:"late,omitempty"`
	Abandoned bool    `json:"abandoned,omitempty"`
}

var lifeSuffix = regexp.MustCompile(`[.#]\d+$`)

// LaneOf puts the lives of one client on one lane.
func LaneOf(client string) string { return cmp.Or(lifeSuffix.ReplaceAllString(client, ""), client) }

func story(t *facts.Txn) string {
	switch {
	case t.Acknowledged():
		return "The commit was acknowledged."
	case t.Commit == nil && t.Abort != nil:
		return "The client aborted it."
	case t.Commit == nil:
		return "The client never asked to commit it."
	case t.Refused():
		return "The commit was refused."
	case t.Fate == facts.Open:
		return "The commit had no definite answer, and no reader shows how it ended."
	}
	return fmt.Sprintf("The commit had no definite answer; readers show that it was %s.", t.Fate)
}

func drawTimeline(f *facts.Facts, violations []verdict.Violation, events []Event) *pageTimeline {
	tl := &pageTimeline{
		Ops: []pageOp{}, Txns: []pageTxn{}, Events: []pageEvent{}, opAt: map[opKey]int{}, txnAt: map[TxnID]int{},
	}
	// A real clock counts from long ago, and a simulated one from the run's start.
	if len(f.Ops) > 0 && f.Ops[0].Call > 10*time.Minute {
		tl.origin = f.Ops[0].Call
	}
	events = slices.DeleteFunc(slices.Clone(events), func(e Event) bool { return e.Kind == UnfiredEvent })
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Start, b.Start) })
	w, cited := chooseWindow(f.Ops, events, violations), citedOps(violations)
	drawn := func(op *model.Op) bool { return w.holds(op.Call, op.Return) || cited[opKey{op.Client, op.ID}] }
	var last time.Duration
	for _, op := range f.Ops {
		last = max(last, op.Call, op.Return)
		if drawn(op) {
			tl.addOp(op, f.ClientByName[op.Client].Txns[op.Txn])
		}
	}
	for _, op := range f.Ops {
		if op.Txn != 0 && !drawn(op) {
			tl.markCut(TxnID{op.Client, op.Txn})
		}
	}
	// Requests repeat the operations that they serve, so only those in evidence are drawn.
	for _, op := range f.Requests {
		if cited[opKey{op.Client, op.ID}] {
			tl.addOp(op, nil)
		}
	}
	for _, e := range events {
		last = max(last, e.Start, e.End)
		if w.holds(e.Start, e.End) || e.Kind == FaultEvent {
			tl.addEvent(e)
		} else {
			tl.markCut(slices.Concat(e.Txns, e.Ended)...)
		}
	}
	if w.reach != everything {
		spans := w.spans(tl.origin, last)
		for _, span := range spans {
			tl.Spans = append(tl.Spans, [2]float64{tl.since(span[0]), tl.since(span[1])})
		}
		tl.Notice = tl.notice(spans, len(f.Ops), len(events))
	}
	return tl
}

func (tl *pageTimeline) since(t time.Duration) float64 {
	return (t - tl.origin).Round(time.Microsecond).Seconds()
}

func (tl *pageTimeline) addOp(op *model.Op, t *facts.Txn) {
	drawn := pageOp{
		Lane: LaneOf(op.Client), Client: op.Client, Kind: op.Kind, Outcome: op.Outcome,
		Start: tl.since(op.Call), End: tl.since(max(op.Call, op.Return)),
		Text: show.Op(op), Final: op.Final, Records: sentRecords(op), Txn: -1,
	}
	if t != nil {
		id := TxnID{op.Client, t.Number}
		if _, known := tl.txnAt[id]; !known {
			tl.txnAt[id] = len(tl.Txns)
			tl.Txns = append(tl.Txns, pageTxn{
				Client: op.Client, Number: t.Number, Fate: t.Fate.String(), Story: story(t),
			})
		}
		drawn.Txn = tl.txnAt[id]
	}
	tl.opAt[opKey{op.Client, op.ID}] = len(tl.Ops)
	tl.Ops = append(tl.Ops, drawn)
}

func (tl *pageTimeline) addEvent(e Event) {
	drawn := pageEvent{
		Kind: e.Kind, Lane: LaneOf(e.Lane), Start: tl.since(e.Start), End: tl.since(max(e.Start, e.End)),
		Subject: e.Subject, Label: e.Label, Detail: shortened(e.Detail),
		Txns: tl.txnIndexes(e.Txns), Ended: tl.txnIndexes(e.Ended), Abandoned: e.Abandoned,
	}
	if e.Late != 0 {
		drawn.Late = tl.since(e.Late)
	}
	tl.Events = append(tl.Events, drawn)
}

func (tl *pageTimeline) markCut(txns ...TxnID) {
	for _, i := range tl.txnIndexes(txns) {
		tl.Txns[i].Cut = true
	}
}

// txnIndexes leaves out the transactions that the page does not have.
func (tl *pageTimeline) txnIndexes(txns []TxnID) (indexes []int) {
	for _, id := range txns {
		if i, ok := tl.txnAt[id]; ok {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func shortened(detail string) string {
	lines := strings.Split(detail, "\n")
	for i, line := range lines {
		if len(line) > maxDetailLine {
			lines[i] = strings.ToValidUTF8(line[:maxDetailLine], "") + "..."
		}
	}
	return strings.Join(lines, "\n")
}

func sentRecords(op *model.Op) []string {
	const most = 10
	if op.Kind != model.Send {
		return nil
	}
	var lines []string
	for i, r := range op.Records[:min(len(op.Records), most)] {
		offset := "?"
		if op.Outcome == model.OK && op.Offset >= 0 {
			offset = fmt.Sprint(op.Offset + int64(i))
		}
		lines = append(lines, fmt.Sprintf("%s/%d@%s  %s", op.Topic, op.Partition, offset, show.Pair(r.Key, r.Value)))
	}
	if rest := len(op.Records) - most; rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	return lines
}

func citedOps(violations []verdict.Violation) map[opKey]bool {
	cited := map[opKey]bool{}
	for _, v := range violations {
		for _, e := range v.Evidence {
			cited[opKey{e.Client, e.ID}] = true
		}
	}
	return cited
}

type opKey struct {
	client string
	id     int64
}
