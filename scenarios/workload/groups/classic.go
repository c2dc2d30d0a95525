package groups

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The states of a group, as descriptions name them.
const (
	empty      = "Empty"
	preparing  = "PreparingRebalance"
	completing = "CompletingRebalance"
	stable     = "Stable"
)

const consumerType = "consumer"

type offer = kmsg.JoinGroupRequestProtocol

// classicGroup is the model of the classic protocol. Its methods say how each parked call is to be answered.
type classicGroup struct {
	timing
	state                  string
	generation             int32
	protocolType, protocol string
	leader                 string
	// members are in order of arrival.
	members  []*classicMember
	promised []promise
	phaseEnd moment
	// gatherUntil is set while a new group waits for a pause in arrivals.
	gatherUntil *moment

	// stored is what a new coordinator would find.
	stored    *classicGroup
	emptiedAt moment
}

type classicMember struct {
	id, instance, client      string
	session, rebalanceTimeout time.Duration
	offers                    []offer
	assignment                []byte
	heard                     moment
	owesSync                  bool
	joins, syncs              []*call
}

// promise is a member id that has been handed out, and not used yet.
type promise struct {
	id    string
	until moment
}

func newClassicGroup(t timing) *classicGroup { return &classicGroup{timing: t, state: empty} }

func (g *classicGroup) idle() bool { return g.state == empty && len(g.promised) == 0 }

func (g *classicGroup) member(id string) *classicMember {
	return first(g.members, func(m *classicMember) bool { return m.id == id })
}

func (g *classicGroup) holder(instance string) *classicMember {
	return first(g.members, func(m *classicMember) bool { return instance != "" && m.instance == instance })
}

func (g *classicGroup) identify(who identity) (*classicMember, *kerr.Error) {
	m, holder := g.member(who.id), g.holder(who.instance)
	switch {
	case holder != nil && holder != m:
		return nil, kerr.FencedInstanceID
	case m == nil || who.instance != "" && holder == nil:
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

func (g *classicGroup) inGeneration(who identity) (*classicMember, *kerr.Error) {
	m, err := g.identify(who)
	if m != nil && who.generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (m *classicMember) metadata(protocol string) []byte {
	if i := slices.IndexFunc(m.offers, func(o offer) bool { return o.Name == protocol }); i >= 0 {
		return append([]byte{}, m.offers[i].Metadata...)
	}
	return nil
}

func (g *classicGroup) allOffer(o offer) bool {
	return !slices.ContainsFunc(g.members, func(m *classicMember) bool { return m.metadata(o.Name) == nil })
}

// elect finds the protocol that most members like best, and of equals the first to get that far.
func (g *classicGroup) elect() (winner string) {
	votes := map[string]int{}
	for _, m := range g.members {
		vote := where(m.offers, g.allOffer)[0].Name
		votes[vote]++
		if votes[vote] > votes[winner] {
			winner = vote
		}
	}
	return winner
}

// join takes a JoinGroup. newID is the id that the broker made up, if the request has none.
func (g *classicGroup) join(c *call, client, newID string, storable bool, at moment) {
	const mostOffers, firstToNeedID = 32, 4
	request := c.request.(*kmsg.JoinGroupRequest)
	who := identity{id: request.MemberID, instance: orEmpty(request.InstanceID)}
	fits := request.ProtocolType != "" && (g.state == empty || request.ProtocolType == g.protocolType) &&
		len(request.Protocols) <= mostOffers && slices.ContainsFunc(request.Protocols, g.allOffer)
	m, err := g.identify(who)
	switch {
	case !fits:
		c.want = c.refusal(kerr.InconsistentGroupProtocol)
	case g.bytesWith(request, client) > groupBytes:
		c.want = c.refusal(kerr.GroupMaxSizeReached)
	case who.id == "" && g.holder(who.instance) != nil:
		g.takeOver(c, client, newID, storable, at)
	case who.id == "" && who.instance == "" && request.Version >= firstToNeedID:
		g.promised = append(g.promised, promise{newID, at.plus(duration(request.SessionTimeoutMillis))})
		c.want = joinRefusal(request.Version, kerr.MemberIDRequired, newID)
	case who.id == "" || who.instance == "" && g.redeem(who.id):
		m = &classicMember{id: who.id + newID, instance: who.instance, client: client}
		m.park(c)
		g.members, g.protocolType = append(g.members, m), request.ProtocolType
		if g.gatherUntil != nil {
			g.phaseEnd = g.gatherUntil.orEarlier(at.plus(g.initialDelay()))
		}
		g.rebalance(at)
	case err != nil:
		c.want = c.refusal(err)
	case g.takesRepeatsOf(m) && reflect.DeepEqual(m.offers, request.Protocols):
		m.heard, c.want = at, g.welcome(m)
	default:
		m.park(c)
		g.rebalance(at)
	}
}

// takesRepeatsOf is false of a stable group's leader, which joins again to ask for a rebalance.
func (g *classicGroup) takesRepeatsOf(m *classicMember) bool {
	return g.state == completing || g.state == stable && m.id != g.leader
}

// bytesWith is what the members will have sent if a join is taken.
func (g *classicGroup) bytesWith(request *kmsg.JoinGroupRequest, client string) (total int) {
	joiner := &classicMember{instance: orEmpty(request.InstanceID), client: client, offers: request.Protocols}
	replaced := cmp.Or(g.holder(joiner.instance), g.member(request.MemberID))
	size := func(m *classicMember) int {
		size := len(m.client) + len(m.instance)
		for _, o := range m.offers {
			size += len(o.Name) + len(o.Metadata)
		}
		return size
	}
	if replaced != nil && size(joiner) <= size(replaced) {
		return 0
	}
	for _, m := range where(g.members, func(m *classicMember) bool { return m != replaced }) {
		total += size(m)
	}
	return total + size(joiner)
}

func (m *classicMember) park(c *call) {
	request := c.request.(*kmsg.JoinGroupRequest)
	m.session, m.rebalanceTimeout = duration(request.SessionTimeoutMillis), duration(request.RebalanceTimeoutMillis)
	if m.rebalanceTimeout < 0 {
		m.rebalanceTimeout = m.session
	}
	m.offers, m.joins = request.Protocols, append(m.joins, c)
}

// takeOver gives a static member's place to its next instance. A stable group need not notice.
func (g *classicGroup) takeOver(c *call, client, newID string, storable bool, at moment) {
	const firstToSkipAssignment = 9
	m := g.holder(*c.request.(*kmsg.JoinGroupRequest).InstanceID)
	formerID := m.id
	m.refuse(kerr.FencedInstanceID)
	m.id, m.client = newID, client
	if g.leader == formerID {
		g.leader = newID
	}
	m.park(c)
	if g.state != stable || g.elect() != g.protocol || !storable {
		g.rebalance(at)
		return
	}
	g.store()
	want := g.welcome(m)
	want.SkipAssignment = m.id == g.leader
	if want.SkipAssignment && c.request.GetVersion() < firstToSkipAssignment {
		want.LeaderID, want.Members = formerID, nil
	}
	c.want, m.joins, m.heard = want, nil, at
}

func (g *classicGroup) welcome(m *classicMember) *kmsg.JoinGroupResponse {
	want := &kmsg.JoinGroupResponse{
		Generation: g.generation, ProtocolType: new(g.protocolType), Protocol: new(g.protocol),
		LeaderID: g.leader, MemberID: m.id,
	}
	if m.id == g.leader {
		for _, other := range g.members {
			want.Members = append(want.Members, kmsg.JoinGroupResponseMember{
				MemberID: other.id, InstanceID: orNil(other.instance), ProtocolMetadata: other.metadata(g.protocol),
			})
		}
	}
	return want
}

func (g *classicGroup) redeem(id string) bool {
	i := slices.IndexFunc(g.promised, func(p promise) bool { return p.id == id })
	if i >= 0 {
		g.promised = slices.Delete(g.promised, i, i+1)
	}
	return i >= 0
}

func (m *classicMember) refuse(err *kerr.Error) {
	for _, c := range m.joins {
		c.want = joinRefusal(c.request.GetVersion(), err, m.id)
	}
	for _, c := range m.syncs {
		c.want = c.refusal(err)
	}
	m.joins, m.syncs = nil, nil
}

// evict reports whether it removed anybody.
func (g *classicGroup) evict(goes func(*classicMember) bool) bool {
	gone := where(g.members, goes)
	for _, m := range gone {
		m.refuse(kerr.UnknownMemberID)
	}
	g.members = where(g.members, func(m *classicMember) bool { return !slices.Contains(gone, m) })
	return len(gone) > 0
}

func (m *classicMember) absent() bool { return m.joins == nil }

func (g *classicGroup) patience() (longest time.Duration) {
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

func (g *classicGroup) rebalance(at moment) {
	switch g.state {
	case empty:
		g.phaseEnd, g.gatherUntil = at.plus(g.initialDelay()), new(at.plus(max(g.initialDelay(), g.patience())))
	case completing, stable:
		g.phaseEnd = at.plus(g.patience())
		for _, m := range g.members {
			m.owesSync = false
			m.answerSyncs(&kmsg.SyncGroupResponse{ErrorCode: kerr.RebalanceInProgress.Code}, at)
		}
	}
	g.state = preparing
	if g.gatherUntil == nil && len(g.promised) == 0 && !slices.ContainsFunc(g.members, (*classicMember).absent) {
		g.formGeneration(at)
	}
}

func (g *classicGroup) formGeneration(at moment) {
	g.gatherUntil = nil
	g.evict(func(m *classicMember) bool { return m.absent() && m.instance == "" })
	present := where(g.members, func(m *classicMember) bool { return !m.absent() })
	switch {
	case len(g.members) == 0:
		g.generation++
		g.state, g.protocol, g.leader, g.emptiedAt = empty, "", "", at
		g.store()
		return
	case len(present) == 0:
		g.phaseEnd = at.plus(max(g.patience(), time.Second))
		return
	case !slices.Contains(present, g.member(g.leader)):
		g.leader = present[0].id
	}
	g.generation++
	g.state, g.protocol, g.phaseEnd = completing, g.elect(), at.plus(g.patience())
	for _, m := range g.members {
		for _, c := range m.joins {
			c.want, m.heard = g.welcome(m), at
		}
		m.joins, m.assignment, m.owesSync = nil, nil, true
	}
}

func (g *classicGroup) sync(c *call, storable bool, at moment) {
	request := c.request.(*kmsg.SyncGroupRequest)
	m, err := g.inGeneration(identity{request.MemberID, orEmpty(request.InstanceID), request.Generation})
	differs := func(said *string, actual string) bool { return said != nil && *said != actual }
	switch {
	case err != nil:
		c.want = c.refusal(err)
		return
	case differs(request.ProtocolType, g.protocolType) || differs(request.Protocol, g.protocol):
		c.want = c.refusal(kerr.InconsistentGroupProtocol)
		return
	case g.state == preparing:
		c.want = c.refusal(kerr.RebalanceInProgress)
		return
	}
	m.owesSync, m.heard, m.syncs = false, at, append(m.syncs, c)
	if g.state == completing && m.id == g.leader {
		if !storable {
			g.rebalance(at)
			return
		}
		for _, given := range request.GroupAssignment {
			if to := g.member(given.MemberID); to != nil {
				to.assignment = given.MemberAssignment
			}
		}
		g.state = stable
		g.store()
	}
	if g.state == stable {
		for _, m := range g.members {
			m.answerSyncs(&kmsg.SyncGroupResponse{
				ProtocolType: new(g.protocolType), Protocol: new(g.protocol), MemberAssignment: m.assignment,
			}, at)
		}
	}
}

func (m *classicMember) answerSyncs(want *kmsg.SyncGroupResponse, at moment) {
	for _, c := range m.syncs {
		c.want, m.heard = want, at
	}
	m.syncs = nil
}

func (g *classicGroup) heartbeat(who identity, at moment) *kerr.Error {
	m, err := g.inGeneration(who)
	if m != nil {
		m.heard = at
		if g.state == preparing {
			err = kerr.RebalanceInProgress
		}
	}
	return err
}

func (g *classicGroup) leave(leavers []identity, at moment) (errs []*kerr.Error) {
	for _, who := range leavers {
		if holder := g.holder(who.instance); holder != nil && who.id == "" {
			who.id = holder.id
		}
		m, err := g.identify(who)
		if g.redeem(who.id) {
			err = nil
		}
		g.evict(func(other *classicMember) bool { return other == m })
		errs = append(errs, err)
	}
	if g.state != empty && slices.Contains(errs, nil) {
		g.rebalance(at)
	}
	return errs
}

func (g *classicGroup) fence(c committer, at moment) *kerr.Error {
	m, err := g.inGeneration(c.identity)
	switch {
	case c.transactional && c.anonymous():
		return nil
	case c.transactional || err != nil:
		return err
	case g.state == completing:
		return kerr.RebalanceInProgress
	}
	m.heard = at
	return nil
}

// reads takes a member whose subscription cannot be understood to read everything.
func (g *classicGroup) reads(topic string) bool {
	for _, m := range g.members {
		for _, o := range m.offers {
			var subscription kmsg.ConsumerMemberMetadata
			if subscription.ReadFrom(o.Metadata) != nil || slices.Contains(subscription.Topics, topic) {
				return true
			}
		}
	}
	return false
}

// waiting reports whether the member's session stands still.
func (m *classicMember) waiting() bool { return m.joins != nil || m.syncs != nil }

func (g *classicGroup) deadlines() (all []moment) {
	if g.state == preparing || slices.ContainsFunc(g.members, func(m *classicMember) bool { return m.owesSync }) {
		all = append(all, g.phaseEnd)
	}
	for _, p := range g.promised {
		all = append(all, p.until)
	}
	for _, m := range g.members {
		if !m.waiting() {
			all = append(all, m.heard.plus(m.session))
		}
	}
	return all
}

// timeOut takes one of the deadlines.
func (g *classicGroup) timeOut(at moment) {
	g.promised = where(g.promised, func(p promise) bool { return p.until != at })
	evicted := g.evict(func(m *classicMember) bool {
		return !m.waiting() && m.heard.plus(m.session) == at || m.owesSync && g.phaseEnd == at
	})
	switch {
	case g.state == preparing && g.phaseEnd == at:
		g.formGeneration(at)
	case g.state == preparing || evicted:
		g.rebalance(at)
	}
}

// store notes what the log must now hold. That has each member's offer of the chosen protocol only.
func (g *classicGroup) store() {
	g.stored = &classicGroup{
		timing: g.timing, state: g.state, generation: g.generation, protocolType: g.protocolType, protocol: g.protocol,
		leader: g.leader, emptiedAt: g.emptiedAt,
	}
	for _, m := range g.members {
		g.stored.members = append(g.stored.members, &classicMember{
			id: m.id, instance: m.instance, client: m.client, session: m.session, rebalanceTimeout: m.rebalanceTimeout,
			offers: []offer{{Name: g.protocol, Metadata: m.metadata(g.protocol)}}, assignment: m.assignment,
		})
	}
}

// reloaded is the group under its next coordinator.
func (g *classicGroup) reloaded(at moment) *classicGroup {
	if g.stored == nil {
		return newClassicGroup(g.timing)
	}
	g = g.stored
	g.store()
	for _, m := range g.members {
		m.heard = at
	}
	return g
}
