package checker

import (
	"io"

	"github.com/oncesim/oncesim/checker/internal/report"
	"github.com/oncesim/oncesim/model"
)

type (
	// A Run is what a report shows beyond the history. Every field is optional.
	Run = report.Run
	// An Event is something that the simulator saw and the clients did not.
	Event = report.Event
	// An EventKind says how an [Event] is drawn.
	EventKind = report.EventKind
	// A TxnID names a transaction of the history.
	TxnID = report.TxnID
)

// The kinds of [Event].
const (
	LeaderEvent  = report.LeaderEvent
	FaultEvent   = report.FaultEvent
	UnfiredEvent = report.UnfiredEvent
	PhaseEvent   = report.PhaseEvent
	RequestEvent = report.RequestEvent
	MarkerEvent  = report.MarkerEvent
)

// LaneOf returns the lane of a client of the history. The lives "worker-1.1" and "worker-1.2" share "worker-1".
func LaneOf(client string) string { return report.LaneOf(client) }

// WriteReport writes one HTML page that works offline. r is what Check returned for h, perhaps with more violations
// added. Of a long run, the timeline has only the parts around the evidence.
func WriteReport(w io.Writer, h *model.History, r *Result, run Run) error {
	return report.Write(w, h, r, run)
}
