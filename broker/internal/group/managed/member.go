package managed

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/assert"
)

// The member epochs that have a meaning of their own.
const (
	joinEpoch  = 0
	leaveEpoch = -1
	// awayEpoch is that of a static member which has left and will be back.
	awayEpoch = -2
)

// unchangedTimeout stands for a rebalance timeout that a heartbeat leaves out.
const unchangedTimeout = -1

type member struct {
	id string
	profile
	progress
	// target is what the member is to have in the group's target epoch.
	target units

	// These are not stored. A new coordinator starts the timeouts afresh.
	sessionEnd time.Duration
	revokeBy   time.Duration
	matches    matches
	// storedBytes is the size of its last record.
	storedBytes int
}

// profile is what a member has said about itself. An empty string is an absent one.
type profile struct {
	instanceID, rackID   string
	clientID, clientHost string
	rebalanceTimeout     time.Duration

	// Of a consumer. matched are the topics that fit regex, and that it may see.
	named, matched  []string
	regex, assignor string

	// Of a Streams thread.
	topologyEpoch int32
	processID     string
	endpoint      endpoint
	tags          []tag
}

type endpoint struct {
	set  bool
	host string
	port uint16
}

type tag struct{ key, value string }

// progress is how far a member has come towards its target.
type progress struct {
	epoch, previousEpoch int32
	// assigned is what the member is told that it has. It holds revoking too,
	// until it says that it has let go.
	assigned, revoking grants
}

// matches caches the topics that fit a member's regular expression.
type matches struct {
	pattern       *regexp.Regexp
	topicsVersion uint64
	names         []string
}

func (p profile) equal(q profile) bool {
	return p.instanceID == q.instanceID && p.rackID == q.rackID && p.clientID == q.clientID &&
		p.clientHost == q.clientHost && p.rebalanceTimeout == q.rebalanceTimeout &&
		p.sameSubscription(q) && p.assignor == q.assignor && p.topologyEpoch == q.topologyEpoch &&
		p.processID == q.processID && p.endpoint == q.endpoint && slices.Equal(p.tags, q.tags)
}

func (p profile) sameSubscription(q profile) bool {
	return p.regex == q.regex && slices.Equal(p.named, q.named) && slices.Equal(p.matched, q.matched)
}

// topics lists a consumer's subscription in order.
func (p profile) topics() []string {
	if len(p.matched) == 0 {
		return p.named
	}
	return distinct(slices.Concat(p.named, p.matched))
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (m *member) revocationDeadline() time.Duration {
	if len(m.revoking) == 0 {
		return Never
	}
	return m.revokeBy
}

// Caller is where a heartbeat comes from.
type Caller struct {
	ClientID, Host string
	// MayDescribe keeps a regular expression from finding topics that its
	// author has no right to see.
	MayDescribe func(topic string) bool
}

// heartbeat is what the requests of both protocols have in common.
type heartbeat struct {
	group, memberID        string
	epoch                  int32
	instanceID, rackID     *string
	rebalanceTimeoutMillis int32
	owned                  ownership
}

func (h heartbeat) leaves() bool { return h.epoch == leaveEpoch || h.epoch == awayEpoch }

// check finds what is wrong with a heartbeat whatever the state of its group.
func (h heartbeat) check() *Refusal {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	switch {
	case blank(&h.memberID):
		return Refuse(kerr.InvalidRequest, "the member id is empty")
	case blank(&h.group):
		return Refuse(kerr.InvalidRequest, "the group id is empty")
	case blank(h.instanceID):
		return Refuse(kerr.InvalidRequest, "the instance id is empty")
	case blank(h.rackID):
		return Refuse(kerr.InvalidRequest, "the rack id is empty")
	case h.epoch < awayEpoch:
		return Refuse(kerr.InvalidRequest, "the member epoch is %d, expected %d or more", h.epoch, awayEpoch)
	case h.epoch == awayEpoch && h.instanceID == nil:
		return Refuse(kerr.InvalidRequest, "only a member with an instance id may send epoch %d", awayEpoch)
	case h.epoch == joinEpoch && h.rebalanceTimeoutMillis == unchangedTimeout:
		return Refuse(kerr.InvalidRequest, "a join needs a rebalance timeout")
	case h.epoch == joinEpoch && (!h.owned.stated || len(h.owned.units) > 0):
		return Refuse(kerr.InvalidRequest, "a join needs an empty list of what the member owns")
	}
	return nil
}

// update applies the fields that the heartbeat has.
func (h heartbeat) update(p profile, from Caller) profile {
	p.clientID, p.clientHost = from.ClientID, from.Host
	replace(&p.instanceID, h.instanceID)
	replace(&p.rackID, h.rackID)
	if h.rebalanceTimeoutMillis != unchangedTimeout {
		p.rebalanceTimeout = time.Duration(h.rebalanceTimeoutMillis) * time.Millisecond
	}
	return p
}

func replace(field, sent *string) {
	if sent != nil {
		*field = *sent
	}
}

// framingBytes is more than a heartbeat's fixed fields take beyond their stored form.
const framingBytes = 64

// checkRoom refuses a heartbeat that may grow a group past its limit. A new group
// has room for any request.
func (g *Group) checkRoom(h heartbeat, req kmsg.Request) *Refusal {
	total := len(req.AppendTo(nil))
	if m := g.memberByID(h.memberID); m != nil && total <= m.storedBytes+len(h.group)+framingBytes {
		return nil
	}
	for _, m := range g.members {
		total += m.storedBytes + len(h.group)
	}
	if limit := cmp.Or(g.cfg.MaxBytes, DefaultMaxBytes); total > limit {
		return Refuse(kerr.GroupMaxSizeReached, "the group's members would take more than %d bytes to store", limit)
	}
	return nil
}

// admit finds or creates the member of a heartbeat that does not leave, and
// renews its session.
func (g *Group) admit(h heartbeat, now time.Duration) (m *member, refusal *Refusal) {
	if h.epoch == joinEpoch {
		m, refusal = g.join(h)
	} else {
		m, refusal = g.current(h)
	}
	if refusal != nil {
		return nil, refusal
	}
	m.sessionEnd = now + g.cfg.SessionTimeout
	return m, nil
}

// join takes a known member back as it is, and its empty list of what it owns then
// frees whatever it was giving up. As in Kafka, a static one must have left first.
func (g *Group) join(h heartbeat) (*member, *Refusal) {
	known := g.memberByID(h.memberID)
	var holder *member
	if h.instanceID != nil {
		holder = g.memberByInstance(*h.instanceID)
	}
	switch {
	case holder != nil && holder.epoch != awayEpoch:
		g.probe(probeInstanceUnreleased)
		return nil, Refuse(kerr.UnreleasedInstanceID, "the member with this instance id has not left")
	case holder != nil && holder != known && known != nil:
		return nil, Refuse(kerr.InvalidRequest, "the member id and the instance id belong to two members")
	case holder != nil:
		return g.succeed(holder, h.memberID), nil
	case known != nil:
		g.probe(probeRejoined)
		return known, nil
	}
	m := &member{id: h.memberID}
	g.insert(m)
	return m, nil
}

// succeed gives a static member's place and units to its next instance.
func (g *Group) succeed(former *member, id string) *member {
	next := &member{id: id, profile: former.profile, target: former.target}
	assigned := former.assigned
	g.drop(former)
	g.insert(next)
	g.advance(next, progress{assigned: assigned})
	g.probe(probeStaticReturned)
	return next
}

func (g *Group) identify(h heartbeat) (*member, *Refusal) {
	m := g.memberByID(h.memberID)
	if h.instanceID != nil {
		m = g.memberByInstance(*h.instanceID)
	}
	switch {
	case m == nil:
		return nil, Refuse(kerr.UnknownMemberID, "the group has no such member")
	case m.id != h.memberID:
		return nil, Refuse(kerr.FencedInstanceID, "another member has taken this instance id")
	}
	return m, nil
}

// current returns the member, unless it has missed more than the last answer.
func (g *Group) current(h heartbeat) (*member, *Refusal) {
	m, refusal := g.identify(h)
	switch {
	case refusal != nil:
		return nil, refusal
	case h.epoch == m.epoch:
		return m, nil
	case h.epoch < m.epoch && h.epoch == m.previousEpoch && h.owned.liesWithin(m.assigned):
		g.probe(probeAnswerLost)
		return m, nil
	}
	g.probe(probeEpochFenced)
	return nil, Refuse(kerr.FencedMemberEpoch,
		"the member's epoch is %d, not %d; it must give everything up and join again", m.epoch, h.epoch)
}

func (g *Group) leave(h heartbeat) *Refusal {
	m, refusal := g.identify(h)
	if refusal != nil {
		return refusal
	}
	if h.epoch == leaveEpoch {
		g.remove(m)
		return nil
	}
	// The next instance starts at epoch 0, and has held these from its start.
	kept := slices.Clone(m.assigned)
	for i := range kept {
		kept[i].since = joinEpoch
	}
	g.advance(m, progress{epoch: awayEpoch, previousEpoch: m.previousEpoch, assigned: kept})
	return nil
}

// remove takes a member out for good, which frees its units at once.
func (g *Group) remove(m *member) {
	g.drop(m)
	g.raiseEpoch()
	if g.protocol == Consumer {
		// The one new epoch also stands for the topics that the member took along.
		g.topicsSeen = false
		g.followSubscribedTopics()
	}
	if len(g.members) == 0 {
		g.targetEpoch, g.shutdownBy = g.epoch, ""
	}
}

func (g *Group) insert(m *member) {
	i, found := g.position(m.id)
	assert.That(!found, "each member has its own id")
	g.members = slices.Insert(g.members, i, m)
	g.unsaved.addMember(m.id)
}

func (g *Group) drop(m *member) {
	g.advance(m, progress{})
	i, _ := g.position(m.id)
	g.members = slices.Delete(g.members, i, i+1)
	g.unsaved.addMember(m.id)
	if m.endpoint.set {
		g.endpointsChanged()
	}
}

// describe replaces a member's profile, and reports whether that changed it.
func (g *Group) describe(m *member, next profile) bool {
	if m.equal(next) {
		return false
	}
	if m.endpoint != next.endpoint {
		g.endpointsChanged()
	}
	m.profile = next
	g.unsaved.addMember(m.id)
	return true
}
