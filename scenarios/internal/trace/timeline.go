package trace

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// Timeline collects the events that a report draws.
type Timeline struct {
	events []checker.Event
	// leading and requests hold positions in events.
	leading  []int
	requests map[*tap.Message]int
	// ids maps a producer id to its transactional id.
	ids map[string]string
}

// NewTimeline returns an empty timeline.
func NewTimeline() *Timeline {
	return &Timeline{requests: map[*tap.Message]int{}, ids: map[string]string{}}
}

// Listener is what feeds the timeline.
func (t *Timeline) Listener() tap.Listener {
	return tap.Listener{Event: t.event, Sent: t.sent, Arrived: t.arrived}
}

// lane turns "node2" into the report's "node 2".
func lane(machine string) string {
	if id, ok := strings.CutPrefix(machine, "node"); ok {
		return "node " + id
	}
	return machine
}

// event follows leaders and transactions.
func (t *Timeline) event(e sim.TraceEvent) {
	event := checker.Event{Lane: lane(e.Machine), Start: e.Time}
	switch e.Event {
	case "leader":
		event.Kind, event.Subject, event.Label = checker.LeaderEvent, attr(e, "group"), "term "+attr(e, "term")
		t.depose(event.Lane, event.Subject, e.Time)
		t.leading = append(t.leading, len(t.events))
	case "txn":
		event.Kind, event.Subject, event.Label = checker.PhaseEvent, attr(e, "id"), attr(e, "state")
		event.Detail = "producer " + attr(e, "producer") + ", epoch " + attr(e, "epoch")
		t.ids[attr(e, "producer")] = event.Subject
	case "follower":
		t.depose(event.Lane, attr(e, "group"), e.Time)
		return
	case "kill", "power-off", "exit":
		t.depose(event.Lane, "", e.Time)
		return
	default:
		return
	}
	t.events = append(t.events, event)
}

// depose ends a node's leadership of one group, or of all.
func (t *Timeline) depose(lane, group string, now time.Duration) {
	t.leading = slices.DeleteFunc(t.leading, func(i int) bool {
		e := &t.events[i]
		if e.Lane != lane || group != "" && e.Subject != group {
			return false
		}
		e.End = now
		return true
	})
}

// sent follows the requests that make up a transaction.
func (t *Timeline) sent(m *tap.Message) {
	if m.Request != nil {
		if i, ok := t.requests[m.Request]; ok {
			t.events[i].End = m.Sent
			t.events[i].Detail += "\nreply: " + describe(m)
			t.markers(m)
			delete(t.requests, m.Request)
		}
		return
	}
	switch kmsg.NameForKey(m.Key) {
	case "Produce", "InitProducerID", "AddPartitionsToTxn", "AddOffsetsToTxn", "TxnOffsetCommit", "OffsetCommit", "EndTxn", "WriteTxnMarkers":
		t.requests[m] = len(t.events)
		t.events = append(t.events, checker.Event{
			Kind: checker.RequestEvent, Lane: lane(receiver(m)), Start: m.Sent,
			Subject: lane(sender(m)), Label: m.Name(), Detail: describe(m),
		})
	}
}

func (t *Timeline) markers(reply *tap.Message) {
	if reply.Key != kmsg.WriteTxnMarkers.Int16() {
		return
	}
	request, err := reply.Request.ReadRequest()
	if err != nil {
		return
	}
	for _, marker := range request.(*kmsg.WriteTxnMarkersRequest).Markers {
		outcome := "abort"
		if marker.Committed {
			outcome = "commit"
		}
		for _, topic := range marker.Topics {
			for _, partition := range topic.Partitions {
				t.events = append(t.events, checker.Event{
					Kind: checker.MarkerEvent, Lane: lane(sender(reply)), Start: reply.Sent,
					Subject: t.ids[strconv.FormatInt(marker.ProducerID, 10)],
					Label:   fmt.Sprintf("%s %s/%d", outcome, topic.Topic, partition), Detail: describe(reply),
				})
			}
		}
	}
}

// arrived notes a delay on the request.
func (t *Timeline) arrived(m *tap.Message) {
	if i, ok := t.requests[m]; ok && late(m) {
		t.events[i].Detail += "\narrived late"
		if m.Abandoned {
			t.events[i].Detail += ", on an abandoned connection"
		}
	}
}

// Events returns the timeline of a run that ended at end, with its faults.
func (t *Timeline) Events(end time.Duration, outcomes []faults.Outcome) []checker.Event {
	events := slices.Clone(t.events)
	for _, i := range t.leading {
		events[i].End = end
	}
	for _, o := range outcomes {
		if !o.Fired {
			continue
		}
		event := checker.Event{Kind: checker.FaultEvent, Start: o.Start, Label: string(o.Fault.Kind), Detail: o.Fault.String()}
		if o.End > o.Start {
			event.End = min(o.End, end)
		}
		if len(o.Machines) == 0 {
			events = append(events, event)
		}
		for _, machine := range o.Machines {
			event.Lane = lane(machine)
			events = append(events, event)
		}
	}
	return events
}
