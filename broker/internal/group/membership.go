package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/group/managed"
)

const never = managed.Never

type state int

const (
	empty state = iota
	preparingRebalance
	completingRebalance
	stable
)

func (s state) String() string {
	return [...]string{"Empty", "PreparingRebalance", "CompletingRebalance", "Stable"}[s]
}

// membership is the classic protocol for one group. Its methods are rules: they
// are told the time, never wait, and answer a parked request by filling it in.
type membership struct {
	initialDelay time.Duration
	// maxBytes bounds what the members have sent, which goes into one record and one answer.
	maxBytes int

	state        state
	generation   int32
	protocolType string
	protocol     string
	leader       *member
	// members are in order of arrival.
	members []*member
	// promised are ids handed out with MEMBER_ID_REQUIRED and not yet used.
	promised []promisedID

	// phaseEnd is when the wait for joins, or for syncs, runs out.
	phaseEnd time.Duration
	// gathering is set in the first rebalance of an empty group. That one waits
	// for a pause in arrivals, until gatherEnd at most.
	gathering bool
	gatherEnd time.Duration
	// assigning is set while this generation's assignment is being stored.
	assigning bool

	// emptied and events are outputs, which the coordinator takes away.
	emptied bool
	events  []string
}

type member struct {
	id               string
	instanceID       *string
	client           Client
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []kmsg.JoinGroupRequestProtocol
	assignment       []byte

	lastHeard time.Duration
	owesSync  bool
	// A retry shares the parked request's answer: either of the two may be the
	// one that the client has abandoned.
	joining *joinAnswer
	syncing *syncAnswer
}

type promisedID struct {
	id     string
	expiry time.Duration
}

// Client says where a member's requests come from.
type Client struct {
	ID   string
	Host string
}

// Identity is who a request claims to be. Generation -1 and no ids is a client
// outside the group.
type Identity struct {
	MemberID   string
	InstanceID *string
	// Generation is the member epoch in a consumer or Streams group.
	Generation int32
	// Outdated marks a version of OffsetCommit that is older than member epochs.
	Outdated bool
}

func (m *membership) probe(name string) { m.events = append(m.events, name) }

func (m *membership) idle() bool { return m.state == empty && len(m.promised) == 0 }

func (m *membership) memberByID(id string) *member {
	for _, mem := range m.members {
		if mem.id == id {
			return mem
		}
	}
	return nil
}

func (m *membership) memberByInstance(instanceID *string) *member {
	for _, mem := range m.members {
		if instanceID != nil && mem.instanceID != nil && *mem.instanceID == *instanceID {
			return mem
		}
	}
	return nil
}

func (m *membership) identify(memberID string, instanceID *string) (*member, *kerr.Error) {
	mem := m.memberByInstance(instanceID)
	if instanceID == nil {
		mem = m.memberByID(memberID)
	}
	switch {
	case mem == nil:
		return nil, kerr.UnknownMemberID
	case mem.id != memberID:
		return nil, kerr.FencedInstanceID
	}
	return mem, nil
}

// current returns the member, if it belongs to this generation.
func (m *membership) current(who Identity) (*member, *kerr.Error) {
	mem, err := m.identify(who.MemberID, who.InstanceID)
	if err == nil && who.Generation != m.generation {
		return nil, kerr.IllegalGeneration
	}
	return mem, err
}

func (m *membership) heartbeat(who Identity, now time.Duration) *kerr.Error {
	mem, err := m.current(who)
	if err != nil {
		return err
	}
	mem.lastHeard = now
	if m.state == preparingRebalance {
		return kerr.RebalanceInProgress
	}
	return nil
}

// allowCommit is the fence that keeps a member from committing offsets of
// partitions it has lost.
func (m *membership) allowCommit(who Identity, transactional bool, now time.Duration) *kerr.Error {
	if who.Generation < 0 && m.state == empty {
		return nil
	}
	if who.Generation < 0 && who.MemberID == "" && who.InstanceID == nil {
		if transactional { // Producers from before KIP-447 name no member.
			return nil
		}
		return kerr.UnknownMemberID
	}
	mem, err := m.current(who)
	if err != nil || transactional {
		return err
	}
	if m.state == completingRebalance {
		return kerr.RebalanceInProgress
	}
	mem.lastHeard = now
	return nil
}

// leave removes members and gives an error for each. An instance id alone is
// enough, which is how an operator removes a static member.
func (m *membership) leave(leavers []kmsg.LeaveGroupRequestMember, now time.Duration) []*kerr.Error {
	errs := make([]*kerr.Error, len(leavers))
	for i, leaver := range leavers {
		if m.redeem(leaver.MemberID) {
			continue
		}
		if mem := m.memberByInstance(leaver.InstanceID); mem != nil && leaver.MemberID == "" {
			leaver.MemberID = mem.id
		}
		var mem *member
		if mem, errs[i] = m.identify(leaver.MemberID, leaver.InstanceID); mem != nil {
			m.remove(mem)
		}
	}
	if m.state != empty && slices.Contains(errs, nil) {
		m.rebalance(now)
	}
	return errs
}

// redeem uses up a promised id, and reports whether there was one.
func (m *membership) redeem(id string) bool {
	before := len(m.promised)
	m.promised = slices.DeleteFunc(m.promised, func(p promisedID) bool { return p.id == id })
	return len(m.promised) < before
}

func (m *membership) remove(mem *member) {
	mem.refuse(kerr.UnknownMemberID)
	m.members = slices.DeleteFunc(m.members, func(other *member) bool { return other == mem })
	if m.leader == mem {
		m.leader = nil
	}
}

// removeIf reports whether it removed anyone.
func (m *membership) removeIf(gone func(*member) bool) bool {
	before := len(m.members)
	for i := before - 1; i >= 0; i-- {
		if gone(m.members[i]) {
			m.remove(m.members[i])
		}
	}
	return len(m.members) < before
}

// refuse answers the member's parked requests with an error.
func (mem *member) refuse(err *kerr.Error) {
	if mem.joining != nil {
		*mem.joining, mem.joining = joinAnswer{done: true, err: err, memberID: mem.id}, nil
	}
	if mem.syncing != nil {
		*mem.syncing, mem.syncing = syncAnswer{done: true, err: err}, nil
	}
}

// sessionEnd is never for a member that is waiting for us.
func (mem *member) sessionEnd() time.Duration {
	if mem.joining != nil || mem.syncing != nil {
		return never
	}
	return mem.lastHeard + mem.sessionTimeout
}

func (mem *member) metadata(protocol string) ([]byte, bool) {
	for _, p := range mem.protocols {
		if p.Name == protocol {
			return p.Metadata, true
		}
	}
	return nil, false
}

// snapshot is the record of an empty group, or of one with its assignment.
func (m *membership) snapshot() *kmsg.GroupMetadataValue {
	value := &kmsg.GroupMetadataValue{ProtocolType: m.protocolType, Generation: m.generation}
	if m.leader != nil {
		value.Protocol, value.Leader = new(m.protocol), new(m.leader.id)
	}
	for _, mem := range m.members {
		subscription, _ := mem.metadata(m.protocol)
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID:               mem.id,
			InstanceID:             mem.instanceID,
			ClientID:               mem.client.ID,
			ClientHost:             mem.client.Host,
			RebalanceTimeoutMillis: int32(mem.rebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(mem.sessionTimeout.Milliseconds()),
			Subscription:           subscription,
			Assignment:             mem.assignment,
		})
	}
	return value
}

// restore is the inverse of snapshot, for a group with members.
func (m *membership) restore(value *kmsg.GroupMetadataValue, now time.Duration) {
	m.state, m.generation, m.protocolType, m.protocol = stable, value.Generation, value.ProtocolType, *value.Protocol
	for _, stored := range value.Members {
		m.members = append(m.members, &member{
			id:               stored.MemberID,
			instanceID:       stored.InstanceID,
			client:           Client{ID: stored.ClientID, Host: stored.ClientHost},
			sessionTimeout:   millis(stored.SessionTimeoutMillis),
			rebalanceTimeout: millis(stored.RebalanceTimeoutMillis),
			protocols:        []kmsg.JoinGroupRequestProtocol{{Name: m.protocol, Metadata: stored.Subscription}},
			assignment:       stored.Assignment,
			lastHeard:        now,
		})
	}
	m.leader = m.memberByID(*value.Leader)
	m.probe(probeRestored)
}

func millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }
