package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/checker/internal/verdict"
	"github.com/oncesim/oncesim/model"
)

// Bounds on what one page draws.
const (
	maxPageOps    = 6000
	maxPageEvents = 8000
	maxPageDetail = 600
)

// pageTimeline is the data of timeline.js. Times are seconds since origin.
type pageTimeline struct {
	Ops    []pageOp    `json:"ops"`
	Txns   []pageTxn   `json:"txns"`
	Events []pageEvent `json:"events"`
	// Total counts the operations of the whole history.
	Total  int `json:"total"`
	origin time.Duration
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
	ID     string `json:"id"`
	Fate   string `json:"fate"`
	Story  string `json:"story"`
}

type pageEvent struct {
	Kind    EventKind `json:"kind"`
	Lane    string    `json:"lane"`
	Start   float64   `json:"start"`
	End     float64   `json:"end"`
	Subject string    `json:"subject"`
	Label   string    `json:"label"`
	Detail  string    `json:"detail"`
}

var lifeSuffix = regexp.MustCompile(`[.#]\d+$`)

// laneOf puts the lives of one client on one lane.
func laneOf(client string) string { return cmp.Or(lifeSuffix.ReplaceAllString(client, ""), client) }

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

func drawTimeline(f *facts.Facts, violations []verdict.Violation, events []Event) (pageTimeline, map[opKey]int) {
	tl := pageTimeline{Total: len(f.Ops), Ops: []pageOp{}, Txns: []pageTxn{}, Events: []pageEvent{}}
	// A real clock counts from long ago, and a simulated one from the run's start.
	if len(f.Ops) > 0 && f.Ops[0].Call > 10*time.Minute {
		tl.origin = f.Ops[0].Call
	}
	since := func(t time.Duration) float64 { return (t - tl.origin).Round(time.Microsecond).Seconds() }
	ops, anchors := chooseOps(f, violations)
	index, txns := map[opKey]int{}, map[*facts.Txn]int{nil: -1}
	for i, op := range ops {
		t := f.ClientByName[op.Client].Txns[op.Txn]
		if _, ok := txns[t]; !ok {
			txns[t] = len(tl.Txns)
			tl.Txns = append(tl.Txns, pageTxn{op.Client, t.Number, t.Client.TransactionalID, t.Fate.String(), story(t)})
		}
		index[opKey{op.Client, op.ID}] = i
		tl.Ops = append(tl.Ops, pageOp{
			laneOf(op.Client), op.Client, op.Kind, op.Outcome, since(op.Call), since(max(op.Call, op.Return)),
			show.Op(op), op.Final, sentRecords(op), txns[t],
		})
	}
	for _, e := range pageEvents(events, anchors) {
		if len(e.Detail) > maxPageDetail {
			e.Detail = e.Detail[:maxPageDetail] + "..."
		}
		tl.Events = append(tl.Events, pageEvent{e.Kind, laneOf(e.Lane), since(e.Start), since(max(e.Start, e.End)), e.Subject, e.Label, e.Detail})
	}
	return tl, index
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

// chooseOps returns the operations to draw: all the evidence, and the neighbours
// of the first violation's, whose times are the anchors.
func chooseOps(f *facts.Facts, violations []verdict.Violation) (ops []*model.Op, anchors []time.Duration) {
	cited := map[opKey]bool{}
	for _, v := range violations {
		for _, e := range v.Evidence {
			cited[opKey{e.Client, e.ID}] = true
		}
	}
	if len(violations) > 0 {
		for _, e := range violations[0].Evidence {
			anchors = append(anchors, e.Call)
		}
	}
	if len(anchors) == 0 && len(f.Ops) > 0 {
		// A panic or a stall comes at the end; a good run is shown from its start.
		anchors = []time.Duration{f.Ops[0].Call}
		if len(violations) > 0 {
			anchors[0] = f.Ops[len(f.Ops)-1].Call
		}
	}
	keep := nearest(len(f.Ops), maxPageOps, anchors, func(i int) time.Duration { return f.Ops[i].Call })
	for i, op := range f.Ops {
		if keep[i] || cited[opKey{op.Client, op.ID}] {
			ops = append(ops, op)
		}
	}
	return ops, anchors
}

func pageEvents(events []Event, anchors []time.Duration) []Event {
	var spans, others []Event
	for _, e := range events {
		if e.Kind == LeaderEvent || e.Kind == FaultEvent {
			spans = append(spans, e)
		} else {
			others = append(others, e)
		}
	}
	if len(anchors) == 0 {
		anchors = []time.Duration{0}
	}
	var kept []Event
	for _, list := range [][]Event{spans, others} {
		slices.SortStableFunc(list, func(a, b Event) int { return cmp.Compare(a.Start, b.Start) })
		for i, keep := range nearest(len(list), maxPageEvents, anchors, func(i int) time.Duration { return list[i].Start }) {
			if keep {
				kept = append(kept, list[i])
			}
		}
	}
	return kept
}

// nearest marks, of n items in order of time, at most limit around the anchors.
func nearest(n, limit int, anchors []time.Duration, at func(int) time.Duration) []bool {
	keep := slices.Repeat([]bool{n <= limit}, n)
	if n <= limit {
		return keep
	}
	each := limit / len(anchors)
	for _, anchor := range anchors {
		centre := sort.Search(n, func(i int) bool { return at(i) >= anchor })
		start := max(0, min(centre-each/2, n-each))
		for i := range each {
			keep[start+i] = true
		}
	}
	return keep
}

type opKey struct {
	client string
	id     int64
}
