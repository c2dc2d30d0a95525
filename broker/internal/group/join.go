package group

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/group/managed"
)

// The JoinGroup versions at which a rule changes.
const (
	joinHasRebalanceTimeout = 1
	joinNeedsMemberID       = 4
	joinCanSkipAssignment   = 9
)

// maxProtocols bounds a member's offers, each of which is looked for among those of the others.
const maxProtocols = 32

type joinAnswer struct {
	done bool
	err  *kerr.Error

	memberID       string
	generation     int32
	protocolType   string
	protocol       string
	leaderID       string
	members        []kmsg.JoinGroupResponseMember
	skipAssignment bool
}

// takeover is a static member's return to a stable group. It must be stored
// before it is answered, or a failover would bring the earlier instance back.
type takeover struct {
	member     *member
	answer     *joinAnswer
	generation int32
	// formerLeader is set for a leader that cannot be told to skip assigning. It
	// is given its earlier id as the leader's, so that it acts as a follower.
	formerLeader string
}

// join handles a JoinGroup request. newID names the member if the request does not.
func (m *membership) join(req *kmsg.JoinGroupRequest, client Client, newID string, now time.Duration) (*joinAnswer, *takeover) {
	refuse := func(err *kerr.Error, memberID string) (*joinAnswer, *takeover) {
		return &joinAnswer{done: true, err: err, memberID: memberID}, nil
	}
	if len(req.Protocols) > maxProtocols || !m.compatible(req) {
		return refuse(kerr.InconsistentGroupProtocol, req.MemberID)
	}
	if !m.hasRoomFor(req, client) {
		return refuse(kerr.GroupMaxSizeReached, req.MemberID)
	}
	if req.MemberID == "" {
		if mem := m.memberByInstance(req.InstanceID); mem != nil {
			return m.replace(mem, req, client, newID, now)
		}
		if req.InstanceID != nil || req.Version < joinNeedsMemberID {
			return m.add(newID, req, client, now), nil
		}
		m.promised = append(m.promised, promisedID{newID, now + millis(req.SessionTimeoutMillis)})
		return refuse(kerr.MemberIDRequired, newID)
	}
	if req.InstanceID == nil && m.redeem(req.MemberID) {
		return m.add(req.MemberID, req, client, now), nil
	}
	mem, err := m.identify(req.MemberID, req.InstanceID)
	if err != nil {
		return refuse(err, req.MemberID)
	}
	// A member that missed its answer gets it again. A stable group's leader
	// rejoins to ask for a new assignment.
	repeats := m.state == completingRebalance || m.state == stable && mem != m.leader
	if repeats && slices.EqualFunc(mem.protocols, req.Protocols, sameProtocol) {
		mem.lastHeard = now
		answer := m.generationFor(mem)
		return &answer, nil
	}
	answer := mem.park(req)
	m.rebalance(now)
	return answer, nil
}

// hasRoomFor counts the request in place of the member that it names, if any.
func (m *membership) hasRoomFor(req *kmsg.JoinGroupRequest, client Client) bool {
	known := cmp.Or(m.memberByInstance(req.InstanceID), m.memberByID(req.MemberID))
	total := sentBytes(client, req.InstanceID, req.Protocols)
	if known != nil && total <= sentBytes(known.client, known.instanceID, known.protocols) {
		return true
	}
	for _, mem := range m.members {
		if mem != known {
			total += sentBytes(mem.client, mem.instanceID, mem.protocols)
		}
	}
	return total <= cmp.Or(m.maxBytes, managed.DefaultMaxBytes)
}

func sentBytes(client Client, instanceID *string, protocols []kmsg.JoinGroupRequestProtocol) int {
	size := len(client.ID)
	if instanceID != nil {
		size += len(*instanceID)
	}
	for _, p := range protocols {
		size += len(p.Name) + len(p.Metadata)
	}
	return size
}

func sameProtocol(a, b kmsg.JoinGroupRequestProtocol) bool {
	return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
}

// compatible reports whether the request offers a protocol that every member has.
func (m *membership) compatible(req *kmsg.JoinGroupRequest) bool {
	if req.ProtocolType == "" || m.state != empty && req.ProtocolType != m.protocolType {
		return false
	}
	return slices.ContainsFunc(req.Protocols, m.shared)
}

func (m *membership) shared(p kmsg.JoinGroupRequestProtocol) bool {
	for _, mem := range m.members {
		if _, ok := mem.metadata(p.Name); !ok {
			return false
		}
	}
	return true
}

// chooseProtocol gives each member a vote for its first shared protocol.
func (m *membership) chooseProtocol() string {
	votes := map[string]int{}
	var winner string
	var most int
	for _, mem := range m.members {
		name := mem.protocols[slices.IndexFunc(mem.protocols, m.shared)].Name
		if votes[name]++; votes[name] > most {
			winner, most = name, votes[name]
		}
	}
	return winner
}

func (m *membership) add(id string, req *kmsg.JoinGroupRequest, client Client, now time.Duration) *joinAnswer {
	mem := &member{id: id, instanceID: req.InstanceID, client: client}
	answer := mem.park(req)
	m.protocolType = req.ProtocolType
	m.members = append(m.members, mem)
	if m.gathering {
		m.phaseEnd = min(now+m.initialDelay, m.gatherEnd)
	}
	m.rebalance(now)
	return answer
}

// replace gives a static member's place, and its assignment, to a new instance.
func (m *membership) replace(mem *member, req *kmsg.JoinGroupRequest, client Client, newID string, now time.Duration) (*joinAnswer, *takeover) {
	formerID := mem.id
	mem.refuse(kerr.FencedInstanceID)
	mem.id, mem.client = newID, client
	answer := mem.park(req)
	m.probe(probeStaticReplaced)
	// While an assignment is awaited, the leader is making it for the former id.
	if m.state != stable || m.chooseProtocol() != m.protocol {
		m.rebalance(now)
		return answer, nil
	}
	t := &takeover{member: mem, answer: answer, generation: m.generation}
	if mem == m.leader && req.Version < joinCanSkipAssignment {
		t.formerLeader = formerID
	}
	return answer, t
}

// takeoverStored answers the new instance, unless a rebalance or a later
// instance has overtaken it.
func (m *membership) takeoverStored(t *takeover, err *kerr.Error, now time.Duration) {
	if t.answer.done || m.state != stable || m.generation != t.generation {
		return
	}
	if err != nil {
		m.rebalance(now)
		return
	}
	answer := m.generationFor(t.member)
	if t.formerLeader != "" {
		answer.leaderID, answer.members = t.formerLeader, nil
	}
	answer.skipAssignment = answer.members != nil
	t.member.answerJoin(answer, now)
}

// park takes the request's settings and marks the member as having joined.
func (mem *member) park(req *kmsg.JoinGroupRequest) *joinAnswer {
	mem.sessionTimeout, mem.rebalanceTimeout = millis(req.SessionTimeoutMillis), millis(req.RebalanceTimeoutMillis)
	if req.Version < joinHasRebalanceTimeout || req.RebalanceTimeoutMillis < 0 {
		mem.rebalanceTimeout = mem.sessionTimeout
	}
	mem.protocols = make([]kmsg.JoinGroupRequestProtocol, len(req.Protocols))
	for i, p := range req.Protocols {
		mem.protocols[i] = kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)}
	}
	if mem.joining == nil {
		mem.joining = &joinAnswer{}
	}
	return mem.joining
}

func (mem *member) answerJoin(answer joinAnswer, now time.Duration) {
	*mem.joining, mem.joining, mem.lastHeard = answer, nil, now
}

// generationFor describes the generation to a member. Only the leader learns who is in it.
func (m *membership) generationFor(mem *member) joinAnswer {
	answer := joinAnswer{
		done: true, memberID: mem.id, generation: m.generation,
		protocolType: m.protocolType, protocol: m.protocol, leaderID: m.leader.id,
	}
	if mem == m.leader {
		for _, other := range m.members {
			metadata, _ := other.metadata(m.protocol)
			answer.members = append(answer.members, kmsg.JoinGroupResponseMember{
				MemberID: other.id, InstanceID: other.instanceID, ProtocolMetadata: metadata,
			})
		}
	}
	return answer
}
