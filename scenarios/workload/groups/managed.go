package groups

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The member epochs with a meaning of their own, and the rebalance timeout that stands for none.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	awayEpoch  = -2
	unchanged  = -1
)

// share is a partition, or one role in a task. Its source is a topic's id, or a subtopology's.
type share struct {
	source  string
	index   int32
	standby bool
}

// shares is a set in order.
type shares []share

func setOf(lists ...shares) shares {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b share) int {
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.index, b.index),
			percentIf(a.standby, 1)-percentIf(b.standby, 1))
	})
	return slices.Compact(all)
}

func (s shares) has(item share) bool { return slices.Contains(s, item) }

func (s shares) without(others shares) shares {
	return where(s, func(item share) bool { return !others.has(item) })
}

// lists groups the shares of one role by their source.
func (s shares) lists(standby bool) []kmsg.TaskIDs {
	lists := []kmsg.TaskIDs{}
	for _, item := range where(s, func(item share) bool { return item.standby == standby }) {
		if len(lists) == 0 || lists[len(lists)-1].SubtopologyID != item.source {
			lists = append(lists, kmsg.TaskIDs{SubtopologyID: item.source})
		}
		lists[len(lists)-1].Partitions = append(lists[len(lists)-1].Partitions, item.index)
	}
	return lists
}

// managedGroup is the model of a consumer or a Streams group. It is told only the target assignments.
type managedGroup struct {
	*director
	protocol           protocol
	epoch, targetEpoch int32
	// members are in order of id.
	members []*managedMember
	// basis is the topics that the epoch stands for.
	basis []topic

	topology *topology
	layout   layout
	// assignAt is set while a new Streams group waits for more members.
	assignAt *moment
	shutdown bool
	// endpoints is the last map of endpoints that was due, with its epoch.
	endpoints      []endpointEntry
	endpointsEpoch int32
}

type managedMember struct {
	id string
	profile
	epoch, previousEpoch       int32
	assigned, revoking, target shares
	// since has the epoch in which the member got each share.
	since                map[share]int32
	sessionEnd, revokeBy moment
}

// profile is what a member has said of itself.
type profile struct {
	instance, rack, client string
	rebalanceTimeout       time.Duration

	named, matched  []string
	regex, assignor string

	topologyEpoch int32
	process       string
	endpoint      *kmsg.StreamsGroupHeartbeatRequestUserEndpoint
	tags          []kmsg.StreamsGroupHeartbeatRequestClientTag
}

// beat is what the heartbeats of both protocols say.
type beat struct {
	identity
	rack    string
	timeout int32
	// owned counts only if it is stated.
	owned  shares
	stated bool
}

func (b beat) leaves() bool { return b.generation < 0 }

func (b beat) mayOwnAnyOf(s shares) bool {
	return len(s) > 0 && (!b.stated || slices.ContainsFunc(s, b.owned.has))
}

// nextBeat is that of a member in good standing, which has given up what it was told to, or has not.
func (m *managedMember) nextBeat(obeys bool) beat {
	b := beat{identity: identity{m.id, m.instance, m.epoch}, timeout: unchanged, owned: m.assigned, stated: true}
	if !obeys {
		b.owned = m.held()
	}
	return b
}

func (m *managedMember) held() shares { return setOf(m.assigned, m.revoking) }

func (g *managedGroup) member(id string) *managedMember {
	return first(g.members, func(m *managedMember) bool { return m.id == id })
}

func (g *managedGroup) holder(instance string) *managedMember {
	return first(g.members, func(m *managedMember) bool { return instance != "" && m.instance == instance })
}

func (g *managedGroup) settled(m *managedMember) bool {
	return m.epoch == g.targetEpoch && len(m.revoking) == 0 && slices.Equal(m.assigned, m.target)
}

func (g *managedGroup) state() string {
	switch {
	case len(g.members) == 0:
		return empty
	case g.layout.blocked:
		return "NotReady"
	case g.epoch != g.targetEpoch:
		return "Assigning"
	case len(where(g.members, g.settled)) < len(g.members):
		return "Reconciling"
	}
	return stable
}

// admit finds or makes the member of a heartbeat, and takes what that says of it. It also returns its earlier profile.
func (g *managedGroup) admit(b beat, client string, at moment) (*managedMember, profile, *kerr.Error) {
	m, err := g.identify(b.identity)
	switch {
	case b.generation == joinEpoch:
		m, err = g.join(b.identity)
	case err != nil || b.generation == m.epoch:
	// The answer that raised the epoch may have been lost.
	case b.generation > m.epoch || b.generation != m.previousEpoch || !b.stated || len(b.owned.without(m.assigned)) > 0:
		err = kerr.FencedMemberEpoch
	}
	if err != nil {
		return nil, profile{}, err
	}
	before := m.profile
	m.sessionEnd = at.plus(g.session())
	m.instance, m.rack, m.client = cmp.Or(b.instance, m.instance), cmp.Or(b.rack, m.rack), client
	if b.timeout != unchanged {
		m.rebalanceTimeout = duration(b.timeout)
	}
	return m, before, nil
}

func (g *managedGroup) identify(who identity) (*managedMember, *kerr.Error) {
	m, holder := g.member(who.id), g.holder(who.instance)
	switch {
	case holder != nil && holder != m:
		return nil, kerr.FencedInstanceID
	case m == nil || who.instance != "" && holder == nil:
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

func (g *managedGroup) join(who identity) (*managedMember, *kerr.Error) {
	m, holder := g.member(who.id), g.holder(who.instance)
	switch {
	case holder != nil && holder.epoch != awayEpoch:
		return nil, kerr.UnreleasedInstanceID
	case holder != nil && m != nil && m != holder:
		return nil, kerr.InvalidRequest
	case holder != nil:
		m = holder
		m.id, m.epoch, m.previousEpoch = who.id, joinEpoch, joinEpoch
	case m == nil:
		m = &managedMember{id: who.id, since: map[share]int32{}}
		g.members = append(g.members, m)
	}
	slices.SortFunc(g.members, func(a, b *managedMember) int { return cmp.Compare(a.id, b.id) })
	return m, nil
}

func (g *managedGroup) leave(who identity) *kerr.Error {
	m, err := g.identify(who)
	switch {
	case err != nil:
	case who.generation == leaveEpoch:
		g.remove(m)
	default:
		m.epoch, m.revoking = awayEpoch, nil
		clear(m.since)
	}
	return err
}

func (g *managedGroup) remove(m *managedMember) {
	g.members = where(g.members, func(other *managedMember) bool { return other != m })
	g.epoch++
	if g.protocol == consumerProtocol {
		g.basis = g.topics.state(g.subscription())
	}
	if len(g.members) == 0 {
		g.targetEpoch, g.shutdown = g.epoch, false
	}
}

// follow raises the epoch if a member has changed, or one of the named topics.
func (g *managedGroup) follow(memberChanged bool, names []string) {
	basis := g.topics.state(names)
	if memberChanged || !slices.Equal(basis, g.basis) {
		g.epoch++
	}
	g.basis = basis
}

// reconcile takes a member a step towards its target: it gives up first, and then gains what is free.
func (g *managedGroup) reconcile(m *managedMember, b beat, at moment) {
	if g.settled(m) || b.mayOwnAnyOf(m.revoking) {
		return
	}
	surplus := m.assigned.without(m.target)
	m.previousEpoch, m.assigned, m.revoking = m.epoch, m.assigned.without(surplus), nil
	if b.mayOwnAnyOf(surplus) {
		m.revoking, m.revokeBy = surplus, at.plus(m.rebalanceTimeout)
		return
	}
	m.epoch = g.targetEpoch
	for _, wanted := range m.target.without(m.assigned) {
		inTheWay := func(other *managedMember) bool {
			active, standby := other.held().has(wanted.as(false)), other.held().has(wanted.as(true))
			return other != m && (active && !wanted.standby || (active || standby) && other.process == m.process)
		}
		if !slices.ContainsFunc(g.members, inTheWay) {
			m.assigned, m.since[wanted] = setOf(m.assigned, shares{wanted}), m.epoch
		}
	}
}

func (s share) as(standby bool) share { return share{s.source, s.index, standby} }

func (g *managedGroup) deadlines() (all []moment) {
	if g.assignAt != nil {
		all = append(all, *g.assignAt)
	}
	for _, m := range g.members {
		all = append(all, m.deadline())
	}
	return all
}

func (m *managedMember) deadline() moment {
	if len(m.revoking) > 0 {
		return m.sessionEnd.orEarlier(m.revokeBy)
	}
	return m.sessionEnd
}

// timeOut takes one of the deadlines. Their order makes no difference.
func (g *managedGroup) timeOut(at moment) {
	if g.assignAt != nil && *g.assignAt == at {
		g.assignAt = nil
	}
	for _, m := range where(g.members, func(m *managedMember) bool { return m.deadline() == at }) {
		g.remove(m)
	}
}

// reload loses nothing but the timeouts, which start afresh.
func (g *managedGroup) reload(at moment) {
	g.assignAt = nil
	for _, m := range g.members {
		m.sessionEnd, m.revokeBy = at.plus(g.session()), at.plus(m.rebalanceTimeout)
	}
	if g.topology != nil {
		g.layout = layOut(g.topology, &g.topics)
	}
}

func (g *managedGroup) reads(topic string) bool {
	if g.protocol == consumerProtocol {
		return slices.Contains(g.subscription(), topic)
	}
	return len(g.members) > 0 && readerOf(g.topology, topic) != ""
}

// shareOf is what a member must hold to read a partition.
func (g *managedGroup) shareOf(t *topic, index int32) share {
	if g.protocol == consumerProtocol {
		return share{source: string(t.id[:]), index: index}
	}
	return share{source: readerOf(g.topology, t.name), index: index}
}

// partitionsOf lists those of the shares that a member holds, in any role.
func (g *managedGroup) partitionsOf(id string) (partitions []partition) {
	m := g.member(id)
	if m == nil {
		return nil
	}
	held := m.held()
	for _, t := range g.topics.existing {
		for index := range t.size {
			if s := g.shareOf(t, index); held.has(s) || held.has(s.as(true)) {
				partitions = append(partitions, partition{t.name, index})
			}
		}
	}
	return partitions
}

func (g *managedGroup) fence(c committer, t *topic, indexes []int32) *kerr.Error {
	m, stale := g.member(c.id), kerr.StaleMemberEpoch
	if c.transactional {
		stale = kerr.IllegalGeneration
	}
	lost := func(index int32) bool {
		s := g.shareOf(t, index)
		return !m.held().has(s) || m.since[s] > c.generation
	}
	switch {
	case c.transactional && c.anonymous() && c.generation == -1:
		return nil
	case m == nil:
		return kerr.UnknownMemberID
	case !c.knowsEpochs:
		return kerr.UnsupportedVersion
	case c.generation > m.epoch || c.generation < m.epoch && slices.ContainsFunc(indexes, lost):
		return stale
	}
	return nil
}

func (g *managedGroup) fenceFetch(id *string, epoch int32) *kerr.Error {
	switch m := g.member(orEmpty(id)); {
	case id == nil && epoch < 0:
		return nil
	case m == nil:
		return kerr.UnknownMemberID
	case m.epoch != epoch:
		return kerr.StaleMemberEpoch
	}
	return nil
}
