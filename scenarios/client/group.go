package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// GroupConfig configures a member of a group.
type GroupConfig struct {
	Group string
	// Protocol is ClassicProtocol unless it is set.
	Protocol GroupProtocol
	// InstanceID, if set, makes the member static.
	InstanceID string
	// Partitions are what the group shares out, in order of topic.
	Partitions []Partition
	// Cooperative members of a classic group keep their partitions through a rebalance.
	Cooperative bool
	// SessionTimeout is the silence after which a member of a classic group is removed (45 s).
	SessionTimeout time.Duration
	// RebalanceTimeout is how long a rebalance waits for it to join (5 minutes).
	RebalanceTimeout time.Duration

	// Regex, in a consumer group, subscribes in place of the topics' names. What it
	// finds beyond Partitions is held and given up, but never returned by Join.
	Regex string
	// BrokerAssignor is "uniform" or "range", in a consumer group (the broker's choice).
	BrokerAssignor string
	// Topology is that of a Streams group.
	Topology []Subtopology
	// ProcessID is shared by the members of a Streams group that share a folder.
	ProcessID string
}

// Member takes part in a group. Its owner calls Join whenever NeedsJoin is true
// and it has no transaction open. A task of its own sends the heartbeats.
type Member struct {
	// Membership changes only in Join, so that a commit always names the
	// generation in which its records were assigned.
	Membership
	c     *Client
	cfg   GroupConfig
	owned []Partition

	needsJoin bool
	// beat counts joins and leaves. A heartbeat task ends when it changes.
	beat int

	// dialect is nil in a classic group. In any other, tenure is the current stay.
	dialect dialect
	tenure  *tenure
	// gaveUpBeat is true once a heartbeat of a tenure has failed.
	gaveUpBeat bool
}

// NewMember returns a member that has yet to join.
func (c *Client) NewMember(cfg GroupConfig) *Member {
	cfg.SessionTimeout = cmp.Or(cfg.SessionTimeout, 45*time.Second)
	cfg.RebalanceTimeout = cmp.Or(cfg.RebalanceTimeout, 5*time.Minute)
	m := &Member{Membership: Outsider(cfg.Group), c: c, cfg: cfg, needsJoin: true}
	if cfg.InstanceID != "" {
		m.InstanceID = &cfg.InstanceID
	}
	m.dialect = newDialect(m)
	return m
}

// NeedsJoin reports whether the group is known to have moved on.
func (m *Member) NeedsJoin() bool { return m.needsJoin }

// Rejoin makes NeedsJoin true, as after a commit that the coordinator refused.
func (m *Member) Rejoin() { m.needsJoin = true }

// Join takes part in a rebalance. It returns the member's partitions, and those
// of them that nobody else can have owned since the last call.
func (m *Member) Join() (owned, kept []Partition, err error) {
	if m.dialect != nil {
		return m.reconcile()
	}
	m.beat++
	if !m.cfg.Cooperative {
		m.owned = nil
	}
	before, isNew := m.Generation, m.MemberID == ""
	for failures := 1; ; failures++ {
		err = m.c.atCoordinator(groupCoordinator(m.Group), func(address string) (err error) {
			owned, err = m.joinAndSync(address, before)
			return err
		})
		if err == nil {
			break
		}
		switch {
		case errors.Is(err, kerr.MemberIDRequired):
			continue
		case errors.Is(err, kerr.UnknownMemberID):
			m.c.h.Probe(probeEvicted)
			m.MemberID, m.owned = "", nil
		case errors.Is(err, kerr.IllegalGeneration):
			m.owned = nil
		case !Retriable(err) && !errors.Is(err, kerr.RebalanceInProgress):
			m.MemberID, m.owned = "", nil
			return nil, nil, fmt.Errorf("joining %s: %w", m.Group, err)
		}
		m.c.noteRetry(err)
		m.c.h.Sleep(m.c.backoff(failures))
	}
	for _, p := range m.owned {
		if slices.Contains(owned, p) {
			kept = append(kept, p)
		}
	}
	// What this member gave up reaches its next owner only in another rebalance.
	// So does what the last process with this instance id may have given up.
	m.needsJoin = len(kept) < len(m.owned) || (m.cfg.Cooperative && m.InstanceID != nil && isNew)
	if len(kept) < len(m.owned) {
		m.c.h.Probe(probeRevoked)
	}
	if m.Generation > before+1 {
		kept = nil
	}
	m.owned = owned
	beat := m.beat
	m.c.h.Go("heartbeat", func() { m.heartbeat(beat) })
	return slices.Clone(owned), kept, nil
}

func (m *Member) joinAndSync(address string, ownedIn int32) ([]Partition, error) {
	protocolType, protocol := "consumer", "oncesim-eager"
	if m.cfg.Cooperative {
		protocol = "oncesim-cooperative"
	}
	joined, err := ask[*kmsg.JoinGroupResponse](m.c, address, &kmsg.JoinGroupRequest{
		Version: 9, Group: m.Group, MemberID: m.MemberID, InstanceID: m.InstanceID, ProtocolType: protocolType,
		SessionTimeoutMillis: millis(m.cfg.SessionTimeout), RebalanceTimeoutMillis: millis(m.cfg.RebalanceTimeout),
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: protocol, Metadata: subscription(m.cfg.Partitions, m.owned, ownedIn)}},
	}, m.cfg.RebalanceTimeout)
	if err != nil {
		return nil, err
	}
	err = kerr.ErrorForCode(joined.ErrorCode)
	if err == nil || errors.Is(err, kerr.MemberIDRequired) {
		if joined.MemberID == "" {
			return nil, fmt.Errorf("%w to JoinGroup: it has no member id", ErrMalformed)
		}
		m.MemberID = joined.MemberID
	}
	if err != nil {
		return nil, err
	}
	m.Generation = joined.Generation
	sync := &kmsg.SyncGroupRequest{
		Version: 5, Group: m.Group, Generation: m.Generation, MemberID: m.MemberID, InstanceID: m.InstanceID,
		ProtocolType: &protocolType, Protocol: &protocol,
	}
	if joined.LeaderID == m.MemberID && !joined.SkipAssignment {
		if sync.GroupAssignment, err = assignments(m.cfg.Partitions, joined.Members); err != nil {
			return nil, err
		}
	}
	synced, err := ask[*kmsg.SyncGroupResponse](m.c, address, sync, m.cfg.SessionTimeout)
	if err == nil {
		err = kerr.ErrorForCode(synced.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	return assigned(synced.MemberAssignment, m.cfg.Partitions)
}

func (m *Member) heartbeat(beat int) {
	req := &kmsg.HeartbeatRequest{Version: 4, Group: m.Group, Generation: m.Generation, MemberID: m.MemberID, InstanceID: m.InstanceID}
	interval := m.cfg.SessionTimeout / 4
	for m.c.h.Sleep(interval); m.beat == beat; m.c.h.Sleep(interval) {
		result := coordinate(m.c, groupCoordinator(m.Group), req, func(resp *kmsg.HeartbeatResponse) error {
			return kerr.ErrorForCode(resp.ErrorCode)
		})
		if result.Err != nil && m.beat == beat {
			m.needsJoin = true
		}
	}
}

// Leave leaves the group, at one attempt. The member may join again.
func (m *Member) Leave() {
	if m.dialect != nil {
		m.endTenure(leaveEpoch)
		return
	}
	m.beat++
	req := &kmsg.LeaveGroupRequest{
		Version: 5, Group: m.Group, MemberID: m.MemberID,
		Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.MemberID, InstanceID: m.InstanceID}},
	}
	m.MemberID, m.Generation, m.owned, m.needsJoin = "", -1, nil, true
	// If this fails, the session timeout has the same effect later.
	_ = m.c.atCoordinator(groupCoordinator(m.Group), func(address string) error {
		_, err := m.c.call(address, req, 0)
		return err
	})
}
