package report

import "time"

// A Run is what a report shows beyond the history. Every field is optional.
type Run struct {
	// Title names the run, such as "pipeline, seed 7".
	Title string
	// Replay is the command that shows the run again.
	Replay string
	// Script is the text of the fault script.
	Script string
	// Log is what the application printed.
	Log string
	// Facts are short lines such as "digest 9f2c41d07be3a655".
	Facts  []string
	Events []Event
}

// An EventKind says how an [Event] is drawn.
type EventKind string

const (
	// LeaderEvent is a span during which a node leads Subject, a partition.
	LeaderEvent EventKind = "leader"
	// FaultEvent is a fault, from its start until it heals.
	FaultEvent EventKind = "fault"
	// UnfiredEvent is a fault that never fired. Label is the fault, and Detail the reason.
	UnfiredEvent EventKind = "unfired"
	// PhaseEvent is a coordinator moving Subject, a transactional id, into
	// the state that Label names.
	PhaseEvent EventKind = "phase"
	// RequestEvent is a request of Subject, a client, on the lane of the node
	// that it went to, from its sending to its reply.
	RequestEvent EventKind = "request"
	// MarkerEvent is a transaction marker written for Subject, a
	// transactional id.
	MarkerEvent EventKind = "marker"
)

// An Event is something that the simulator saw and the clients did not.
type Event struct {
	Kind EventKind
	// Lane is a node, such as "node 2", or a client. The lives of a client,
	// "worker-1.1" and "worker-1.2", share the lane "worker-1".
	// It is empty for a fault of the whole cluster.
	Lane string
	// Start and End are on the history's clock. End is zero for an instant.
	Start, End time.Duration
	Subject    string
	// Label is short: "term 4", "kill", "PrepareCommit", "EndTxn v5",
	// "commit orders/2". Detail is shown on demand.
	Label, Detail string

	// Txns are the transactions that the event is part of. The page lists it under these, and guesses nothing.
	Txns []TxnID
	// Ended are the transactions that a request ended, although it was not sent for them.
	Ended []TxnID
	// Late is when a request arrived that was held up, and Abandoned says that its sender had closed the connection.
	Late      time.Duration
	Abandoned bool
}

// A TxnID names a transaction of the history, by the Client and the Txn of its operations.
type TxnID struct {
	Client string
	Number int64
}
