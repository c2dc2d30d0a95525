package client

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/sim/host"
)

// The member epochs by which a heartbeat joins or leaves.
const (
	joinEpoch     = 0
	leaveEpoch    = -1
	stepAwayEpoch = -2
)

// holding is a partition or a task, as the broker names it.
type holding struct {
	// source is the 16 bytes of a topic's id, or the id of a subtopology.
	source  string
	index   int32
	standby bool
}

func common(a, b []holding) []holding {
	return slices.DeleteFunc(slices.Clone(a), func(s holding) bool { return !slices.Contains(b, s) })
}

// beat is a heartbeat of either protocol in which the broker assigns.
type beat struct {
	memberID string
	epoch    int32
	// full has it carry everything, and not only what changed.
	full bool
	// owned is nil if it has not changed.
	owned []holding
}

type beatAnswer struct {
	epoch    int32
	interval time.Duration
	// assigned is nil if it has not changed.
	assigned []holding
}

// dialect is what differs between the consumer and the Streams protocol.
type dialect interface {
	send(address string, b beat) (beatAnswer, error)
	// partition is false for a holding that gives the member's owner no work.
	partition(s holding) (Partition, bool)
}

// tenure is one stay in a group, from a join until the member leaves or is
// fenced. Its task sends the heartbeats.
type tenure struct {
	member *Member
	id     string
	// epoch and assigned are the broker's latest word.
	epoch    int32
	assigned []holding
	// owned is what the member's owner works on, and steady the part of it that
	// nobody else can have had since the owner took it.
	owned, steady []holding

	over bool
	// failure is what ended it, unless joining again is the cure.
	failure error
	// wake has the next heartbeat sent at once. answered tells of its outcome.
	wake, answered host.Signal
}

// reconcile is Join where the broker assigns: the owner takes over the latest
// assignment, and the next heartbeat tells the broker so.
func (m *Member) reconcile() (owned, kept []Partition, err error) {
	for m.tenure == nil || m.tenure.over || m.tenure.epoch == joinEpoch {
		switch t := m.tenure; {
		case t != nil && t.failure != nil:
			m.tenure = nil
			return nil, nil, fmt.Errorf("joining %s: %w", m.Group, t.failure)
		case t == nil || t.over:
			m.beginTenure()
		default:
			t.answered.Wait(m.c.h, host.Forever)
		}
	}
	t := m.tenure
	owned, kept = m.partitions(t.assigned), m.partitions(t.steady)
	if len(t.steady) < len(t.owned) {
		m.c.h.Probe(probeRevoked)
	}
	t.owned, t.steady = t.assigned, t.assigned
	m.Generation, m.needsJoin = t.epoch, false
	t.wake.Broadcast()
	return owned, kept, nil
}

func (m *Member) partitions(held []holding) (partitions []Partition) {
	for _, s := range held {
		if p, ok := m.dialect.partition(s); ok {
			partitions = append(partitions, p)
		}
	}
	slices.SortFunc(partitions, Partition.Compare)
	return partitions
}

// beginTenure keeps the member id for life, as Java's clients do.
func (m *Member) beginTenure() {
	if m.MemberID == "" {
		m.MemberID = fmt.Sprintf("%s-%016x", m.c.cfg.ID, m.c.h.Rand().Uint64())
	}
	t := &tenure{member: m, id: m.MemberID, owned: []holding{}}
	m.tenure = t
	m.c.h.Go("heartbeat", t.run)
}

func (t *tenure) run() {
	c := t.member.c
	var reported []holding
	for failures, count := 0, 1; !t.over; count++ {
		// A heartbeat that was given up may yet arrive, and take the only word of a new
		// assignment with it. A full one is told the assignment again.
		const fullEvery = 16
		checksUp := t.member.gaveUpBeat && count%fullEvery == 0
		b := beat{memberID: t.id, epoch: t.epoch, full: failures > 0 || t.epoch == joinEpoch || checksUp}
		if b.full || !slices.Equal(t.owned, reported) {
			b.owned, reported = t.owned, t.owned
		}
		answer, err := t.send(b)
		switch {
		case t.over:
		case err == nil:
			failures = 0
			t.accept(answer, reported)
			if slices.Equal(t.owned, reported) {
				t.wake.Wait(c.h, answer.interval)
			}
		case Retriable(err) || errors.Is(err, kerr.UnreleasedInstanceID):
			failures++
			t.member.gaveUpBeat = true
			c.noteRetry(err)
			c.h.Sleep(c.backoff(failures))
		default:
			t.end(err)
		}
	}
}

func (t *tenure) send(b beat) (answer beatAnswer, err error) {
	m := t.member
	err = m.c.atCoordinator(groupCoordinator(m.Group), func(address string) (err error) {
		answer, err = m.dialect.send(address, b)
		return err
	})
	return answer, err
}

func (t *tenure) accept(answer beatAnswer, reported []holding) {
	if answer.assigned != nil {
		t.assigned = answer.assigned
	}
	t.steady = common(t.steady, t.assigned)
	// The broker was free to take what the heartbeat did not claim, and to give it back since.
	if answer.epoch != t.epoch {
		t.steady = common(t.steady, reported)
	}
	t.epoch = answer.epoch
	if len(t.steady) < len(t.owned) || len(t.steady) < len(t.assigned) {
		t.member.needsJoin = true
	}
	t.answered.Broadcast()
}

func (t *tenure) end(err error) {
	evicted := IsAny(err, kerr.UnknownMemberID, kerr.FencedMemberEpoch, kerr.FencedInstanceID, kerr.GroupIDNotFound)
	if evicted && t.epoch != joinEpoch {
		t.member.c.h.Probe(probeEvicted)
	} else {
		t.failure = err
	}
	t.over, t.member.needsJoin = true, true
	t.answered.Broadcast()
}

// endTenure makes one attempt to leave. If it fails, the session timeout has the
// same effect later.
func (m *Member) endTenure(epoch int32) {
	t := m.tenure
	m.tenure, m.Generation, m.needsJoin = nil, -1, true
	if t != nil {
		t.over = true
		t.wake.Broadcast()
		_, _ = t.send(beat{memberID: t.id, epoch: epoch})
	}
}

// StepAway is Leave, except that a static member of a consumer or Streams group
// keeps its partitions until its session ends, for its next instance.
func (m *Member) StepAway() {
	if m.dialect == nil || m.InstanceID == nil {
		m.Leave()
		return
	}
	m.endTenure(stepAwayEpoch)
}
