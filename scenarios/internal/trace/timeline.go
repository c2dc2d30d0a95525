package trace

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// Timeline collects the events that a report draws.
type Timeline struct {
	events []checker.Event
	// leading holds positions in events.
	leading []int

	requests []*request
	// unanswered holds requests until their replies arrive, and serving those
	// that each node has received and not answered.
	unanswered map[*tap.Message]*request
	serving    map[string][]*request

	coordinators coordinators
	// ids maps a producer id to its transactional id.
	ids map[int64]string
	describer
}

// NewTimeline returns an empty timeline.
func NewTimeline() *Timeline {
	return &Timeline{
		unanswered: map[*tap.Message]*request{}, serving: map[string][]*request{}, ids: map[int64]string{},
		coordinators: coordinators{latest: map[string]*round{}, views: map[viewKey]*view{}},
		describer:    describer{},
	}
}

// Listener is what feeds the timeline.
func (t *Timeline) Listener() tap.Listener {
	return tap.Listener{Event: t.event, Sent: t.sent, Arrived: t.arrived}
}

// lane turns "node2" into the report's "node 2".
func lane(machine string) string {
	id, isNode := strings.CutPrefix(machine, "node")
	if _, err := strconv.Atoi(id); isNode && err == nil {
		return "node " + id
	}
	return machine
}

func (t *Timeline) add(e checker.Event) (position int) {
	t.events = append(t.events, e)
	return len(t.events) - 1
}

// event follows leaders, coordinators, and the faults that a workload causes itself.
func (t *Timeline) event(e sim.TraceEvent) {
	at := lane(e.Machine)
	switch e.Event {
	case "leader":
		group := attr(e, "group")
		t.depose(at, group, e.Time)
		t.leading = append(t.leading, t.add(checker.Event{
			Kind: checker.LeaderEvent, Lane: at, Start: e.Time, Subject: group, Label: "term " + attr(e, "term"),
		}))
		if strings.HasPrefix(group, "__transaction_state") {
			t.coordinators.forget(at)
		}
	case "follower":
		t.depose(at, attr(e, "group"), e.Time)
	case "kill", "power-off", "exit":
		t.depose(at, "", e.Time)
		delete(t.serving, at)
	case "txn":
		t.phase(e)
	case "own-fault":
		lasts, _ := time.ParseDuration(attr(e, "for"))
		t.add(checker.Event{
			Kind: checker.FaultEvent, Lane: at, Start: e.Time, End: e.Time + lasts, Label: attr(e, "kind"),
			Detail: fmt.Sprintf("the workload's own %s, for %v", attr(e, "kind"), lasts.Round(time.Millisecond)),
		})
	}
}

func (t *Timeline) phase(e sim.TraceEvent) {
	id, _ := strconv.ParseInt(attr(e, "producer"), 10, 64)
	epoch, _ := strconv.ParseInt(attr(e, "epoch"), 10, 16)
	p, node, state := producer{attr(e, "id"), id, int16(epoch)}, lane(e.Machine), attr(e, "state")
	t.ids[id] = p.transactionalID
	position := t.add(checker.Event{
		Kind: checker.PhaseEvent, Lane: node, Start: e.Time, Subject: p.transactionalID, Label: state,
		Detail: fmt.Sprintf("producer %d, epoch %d", id, epoch),
	})
	t.coordinators.changed(node, p, state, position, t.serving[node])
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
		t.answered(m)
		return
	}
	r := readRequest(m)
	if r == nil {
		return
	}
	r.event = t.add(checker.Event{
		Kind: checker.RequestEvent, Lane: r.to, Start: m.Sent, Subject: r.from, Label: m.Name(),
		Detail: fmt.Sprintf("#%d.%d %s", m.Conn.ID, m.Correlation, t.describe(m)),
	})
	t.requests = append(t.requests, r)
	t.unanswered[m] = r
	if r.byNode {
		r.serves = t.writeBehind(r)
	}
	for _, marker := range r.markers {
		ending := t.coordinators.ending(r.from, t.ids[marker.ProducerID])
		ending.ending = append(ending.ending, r.event)
		r.rounds = append(r.rounds, ending)
	}
}

// writeBehind finds the write for which a leader asks the coordinator.
func (t *Timeline) writeBehind(add *request) *request {
	for _, r := range slices.Backward(t.serving[add.from]) {
		if r.writes() && r.producer == add.producer {
			return r
		}
	}
	return nil
}

func (t *Timeline) answered(reply *tap.Message) {
	r := t.unanswered[reply.Request]
	if r == nil {
		return
	}
	r.answered, r.answeredAt, r.refusal = true, reply.Sent, refusalOf(reply)
	t.serving[r.to] = slices.DeleteFunc(t.serving[r.to], func(other *request) bool { return other == r })
	t.events[r.event].End = reply.Sent
	t.events[r.event].Detail += "\nreply: " + t.describe(reply)
	if r.adds() && r.accepted() {
		t.coordinators.accepted(r)
	}
	for i, marker := range r.markers {
		for _, e := range markerEvents(marker, reply) {
			e.Subject = t.ids[marker.ProducerID]
			r.rounds[i].ending = append(r.rounds[i].ending, t.add(e))
		}
	}
}

// arrived notes a delay on the request.
func (t *Timeline) arrived(m *tap.Message) {
	if r := t.unanswered[m.Request]; r != nil {
		delete(t.unanswered, m.Request)
		if late(m) {
			t.events[r.event].Detail += fmt.Sprintf("\nthe reply took %.3fs to arrive", (m.Arrived - m.Sent).Seconds())
		}
	}
	r := t.unanswered[m]
	if r == nil {
		return
	}
	t.serving[r.to] = append(t.serving[r.to], r)
	e := &t.events[r.event]
	e.End = m.Arrived
	if late(m) {
		e.Late, e.Abandoned = m.Arrived, m.Abandoned
	}
}

// Events returns the timeline of a run that ended at end, with its faults.
func (t *Timeline) Events(h *model.History, end time.Duration, outcomes []faults.Outcome) []checker.Event {
	events := slices.Clone(t.events)
	for i := range events {
		events[i].End = min(events[i].End, end)
	}
	for _, i := range t.leading {
		events[i].End = end
	}
	linkToHistory(t.requests, h)
	for _, r := range t.requests {
		events[r.event].Txns = txnsOf(r)
		if !r.answered {
			events[r.event].Detail += "\nno reply"
		}
	}
	t.coordinators.attribute(events)
	for _, o := range outcomes {
		events = append(events, faultEvents(o, end)...)
	}
	return events
}

// faultEvents has an event for each machine that a fault struck.
func faultEvents(o faults.Outcome, end time.Duration) (events []checker.Event) {
	if !o.Fired {
		return []checker.Event{{Kind: checker.UnfiredEvent, Label: o.Fault.String(), Detail: o.Reason}}
	}
	e := checker.Event{Kind: checker.FaultEvent, Start: o.Start, Label: string(o.Fault.Kind), Detail: o.Fault.String()}
	if o.End > o.Start {
		e.End = min(o.End, end)
	}
	if len(o.Machines) == 0 {
		return []checker.Event{e}
	}
	for _, machine := range o.Machines {
		e.Lane = lane(machine)
		events = append(events, e)
	}
	return events
}
