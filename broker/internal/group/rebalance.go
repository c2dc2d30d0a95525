package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type syncAnswer struct {
	done bool
	err  *kerr.Error

	protocolType string
	protocol     string
	assignment   []byte
}

// rebalance starts a rebalance unless one is under way, and ends its join phase
// if nobody is missing.
func (m *membership) rebalance(now time.Duration) {
	if m.state != preparingRebalance {
		m.beginJoinPhase(now)
	}
	absent := slices.ContainsFunc(m.members, func(mem *member) bool { return mem.joining == nil })
	if !absent && len(m.promised) == 0 && !m.gathering {
		m.endJoinPhase(now)
	}
}

func (m *membership) beginJoinPhase(now time.Duration) {
	m.phaseEnd = now + m.rebalanceTimeout()
	if m.state == empty && m.initialDelay > 0 {
		m.gathering, m.phaseEnd, m.gatherEnd = true, now+m.initialDelay, max(m.phaseEnd, now+m.initialDelay)
	}
	m.state, m.assigning = preparingRebalance, false
	for _, mem := range m.members {
		mem.owesSync = false
		if mem.syncing != nil {
			mem.answerSync(syncAnswer{done: true, err: kerr.RebalanceInProgress}, now)
		}
	}
	m.probe(probeRebalancing)
}

func (m *membership) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, mem := range m.members {
		longest = max(longest, mem.rebalanceTimeout)
	}
	return longest
}

// endJoinPhase forms the next generation. An absent static member keeps its place.
func (m *membership) endJoinPhase(now time.Duration) {
	m.gathering = false
	m.removeIf(func(mem *member) bool { return mem.joining == nil && mem.instanceID == nil })
	if len(m.members) == 0 {
		m.generation++
		m.state, m.protocol, m.emptied = empty, "", true
		return
	}
	if m.leader == nil || m.leader.joining == nil {
		i := slices.IndexFunc(m.members, func(mem *member) bool { return mem.joining != nil })
		if i < 0 { // Nobody can lead. Wait for a join, or for the sessions to end.
			m.phaseEnd = now + max(m.rebalanceTimeout(), time.Second)
			return
		}
		m.leader = m.members[i]
	}
	m.generation++
	m.state, m.protocol, m.phaseEnd = completingRebalance, m.chooseProtocol(), now+m.rebalanceTimeout()
	for _, mem := range m.members {
		mem.owesSync, mem.assignment = true, nil
		if mem.joining != nil {
			mem.answerJoin(m.generationFor(mem), now)
		}
	}
	m.probe(probeJoined)
}

// sync handles a SyncGroup request. If it brings the generation's assignment,
// the caller must store the group and then call assignmentStored.
func (m *membership) sync(req *kmsg.SyncGroupRequest, now time.Duration) (answer *syncAnswer, store bool) {
	mem, err := m.current(Identity{MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation})
	switch {
	case err != nil:
	case req.ProtocolType != nil && *req.ProtocolType != m.protocolType, req.Protocol != nil && *req.Protocol != m.protocol:
		err = kerr.InconsistentGroupProtocol
	case m.state == preparingRebalance:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		return &syncAnswer{done: true, err: err}, false
	}
	mem.owesSync, mem.lastHeard = false, now
	if m.state == stable {
		return new(m.assignmentFor(mem)), false
	}
	if mem.syncing == nil {
		mem.syncing = &syncAnswer{}
	}
	// A generation has one assignment, even if the leader's retry differs.
	if mem != m.leader || m.assigning {
		return mem.syncing, false
	}
	m.assigning = true
	for _, given := range req.GroupAssignment {
		if to := m.memberByID(given.MemberID); to != nil {
			to.assignment = bytes.Clone(given.MemberAssignment)
		}
	}
	return mem.syncing, true
}

// assignmentStored hands out the assignment. Since it follows every commit
// accepted before it in the log, a partition's new owner sees all of the last
// owner's offsets, the pending ones included.
func (m *membership) assignmentStored(generation int32, err *kerr.Error, now time.Duration) {
	if m.state != completingRebalance || m.generation != generation {
		return
	}
	if err != nil {
		m.rebalance(now)
		return
	}
	m.state, m.assigning = stable, false
	for _, mem := range m.members {
		if mem.syncing != nil {
			mem.answerSync(m.assignmentFor(mem), now)
		}
	}
	m.probe(probeAssigned)
}

func (m *membership) assignmentFor(mem *member) syncAnswer {
	return syncAnswer{done: true, protocolType: m.protocolType, protocol: m.protocol, assignment: mem.assignment}
}

func (mem *member) answerSync(answer syncAnswer, now time.Duration) {
	*mem.syncing, mem.syncing, mem.lastHeard = answer, nil, now
}

// nextDeadline is the first time at which expire has something to do.
func (m *membership) nextDeadline() time.Duration {
	next := never
	if m.state == preparingRebalance {
		next = m.phaseEnd
	}
	for _, p := range m.promised {
		next = min(next, p.expiry)
	}
	for _, mem := range m.members {
		next = min(next, mem.sessionEnd())
		if mem.owesSync {
			next = min(next, m.phaseEnd)
		}
	}
	return next
}

// expire applies every timeout that is due.
func (m *membership) expire(now time.Duration) {
	m.promised = slices.DeleteFunc(m.promised, func(p promisedID) bool { return p.expiry <= now })
	silent := m.removeIf(func(mem *member) bool { return mem.sessionEnd() <= now })
	if silent {
		m.probe(probeSessionExpired)
	}
	unsynced := m.removeIf(func(mem *member) bool { return mem.owesSync && m.phaseEnd <= now })
	switch {
	case m.state == preparingRebalance && m.phaseEnd <= now:
		m.endJoinPhase(now)
	case m.state == preparingRebalance, silent, unsynced:
		m.rebalance(now)
	}
}
