package managed

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

// The assignors that a consumer may ask for.
const (
	uniformAssignor = "uniform"
	rangeAssignor   = "range"
)

func consumerHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) heartbeat {
	var owned []unit
	for _, topic := range req.Topics {
		source := string(topic.TopicID[:])
		for _, index := range topic.Partitions {
			owned = append(owned, unit{source: source, index: index})
		}
	}
	return heartbeat{
		group: req.Group, memberID: req.MemberID, epoch: req.MemberEpoch,
		instanceID: req.InstanceID, rackID: req.RackID, rebalanceTimeoutMillis: req.RebalanceTimeoutMillis,
		owned: ownership{stated: req.Topics != nil, units: sorted(owned)},
	}
}

func statesSubscription(req *kmsg.ConsumerGroupHeartbeatRequest) bool {
	return req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil
}

// CheckConsumerHeartbeat finds what is wrong with a request whatever the state of its group.
func CheckConsumerHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest) *Refusal {
	if refusal := consumerHeartbeat(req).check(); refusal != nil {
		return refusal
	}
	if req.MemberEpoch == joinEpoch && !statesSubscription(req) {
		return Refuse(kerr.InvalidRequest, "a join needs topic names or a regular expression")
	}
	if name := req.ServerAssignor; name != nil && *name != uniformAssignor && *name != rangeAssignor {
		return Refuse(kerr.UnsupportedAssignor,
			"the assignor is %.80q, expected %s or %s", *name, uniformAssignor, rangeAssignor)
	}
	if req.SubscribedTopicRegex != nil {
		return checkRegex(*req.SubscribedTopicRegex)
	}
	return nil
}

// ConsumerHeartbeat handles a request that has passed CheckConsumerHeartbeat.
func (g *Group) ConsumerHeartbeat(
	req *kmsg.ConsumerGroupHeartbeatRequest, from Caller, now time.Duration,
) (*kmsg.ConsumerGroupHeartbeatResponse, *Refusal) {
	h := consumerHeartbeat(req)
	resp := &kmsg.ConsumerGroupHeartbeatResponse{MemberID: &req.MemberID, MemberEpoch: h.epoch}
	if h.leaves() {
		return resp, g.leave(h)
	}
	if refusal := g.checkRoom(h, req); refusal != nil {
		return nil, refusal
	}
	m, refusal := g.admit(h, now)
	if refusal != nil {
		return nil, refusal
	}
	before := m.assigned
	resubscribed := g.subscribe(m, h.update(m.profile, from), req, from)
	if topicsChanged := g.followSubscribedTopics(); resubscribed || topicsChanged {
		g.raiseEpoch()
	}
	if g.epoch > g.targetEpoch {
		g.retarget(g.assignPartitions())
	}
	if resubscribed && h.owned.mayIncludeAny(m.revoking) {
		g.revokeUnsubscribed(m)
	}
	g.reconcile(m, h.owned, now)

	resp.MemberEpoch, resp.HeartbeatIntervalMillis = m.epoch, int32(g.cfg.HeartbeatInterval.Milliseconds())
	// A client sends every field when it joins, and when it may have missed an answer.
	full := h.rebalanceTimeoutMillis != unchangedTimeout && statesSubscription(req) && h.owned.stated
	if full || !slices.Equal(before, m.assigned) {
		resp.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		m.assigned.units().bySource(false, func(source string, indexes []int32) {
			resp.Assignment.Topics = append(resp.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topicID(source), Partitions: indexes})
		})
	}
	return resp, nil
}

func topicID(source string) [16]byte { return [16]byte([]byte(source)) }

// subscribe updates a member's profile, and reports whether its subscription changed.
func (g *Group) subscribe(m *member, next profile, req *kmsg.ConsumerGroupHeartbeatRequest, from Caller) bool {
	replace(&next.assignor, req.ServerAssignor)
	replace(&next.regex, req.SubscribedTopicRegex)
	if req.SubscribedTopicNames != nil {
		next.named = distinct(req.SubscribedTopicNames)
	}
	next.matched = nil
	for _, name := range m.matches.of(next.regex, g.cfg.Topics) {
		if from.MayDescribe(name) {
			next.matched = append(next.matched, name)
		}
	}
	if next.regex == m.regex && !slices.Equal(next.matched, m.matched) {
		g.probe(probeRegexFollowed)
	}
	changed := !m.sameSubscription(next)
	if changed {
		g.topicsSeen = false
	}
	g.describe(m, next)
	return changed
}

// of lists, in order, the topics whose whole name fits the expression.
func (c *matches) of(regex string, topics Topics) []string {
	if regex == "" {
		return nil
	}
	if c.pattern == nil || c.pattern.String() != regex {
		c.pattern = regexp.MustCompile(regex)
		c.pattern.Longest()
	} else if c.topicsVersion == topics.Version() {
		return c.names
	}
	c.topicsVersion = topics.Version()
	c.names = slices.DeleteFunc(distinct(topics.Names()), func(name string) bool {
		return c.pattern.FindString(name) != name
	})
	return c.names
}

// revokeUnsubscribed adds to a revocation under way, so that a member does not
// go on being told of topics that it no longer wants.
func (g *Group) revokeUnsubscribed(m *member) {
	wanted := map[string]bool{}
	for _, name := range m.topics() {
		topic, _ := g.cfg.Topics.Find(name)
		wanted[string(topic.ID[:])] = true
	}
	kept, lost := m.assigned.split(func(u unit) bool { return wanted[u.source] })
	if len(lost) > 0 {
		g.advance(m, progress{epoch: m.epoch, previousEpoch: m.epoch, assigned: kept, revoking: m.revoking.with(lost)})
	}
}

// subscribers maps each subscribed topic to the positions of its members.
func (g *Group) subscribers() map[string][]int {
	subscribers := map[string][]int{}
	for i, m := range g.members {
		for _, name := range m.topics() {
			subscribers[name] = append(subscribers[name], i)
		}
	}
	return subscribers
}

// followSubscribedTopics reports whether the topics differ from those of the group's epoch.
func (g *Group) followSubscribedTopics() bool {
	if g.topicsAreCurrent() {
		return false
	}
	return g.rebase(slices.Sorted(maps.Keys(g.subscribers())), 0)
}

func (g *Group) topicsAreCurrent() bool {
	return g.topicsSeen && g.topicsVersion == g.cfg.Topics.Version()
}

// rebase takes the named topics as they are now, and a setting, as the basis of
// assignments. It reports whether the basis changed.
func (g *Group) rebase(names []string, setting int) bool {
	g.topicsSeen, g.topicsVersion = true, g.cfg.Topics.Version()
	var w codec.Writer
	for _, name := range names {
		if topic, exists := g.cfg.Topics.Find(name); exists {
			w.Bytes(topic.ID[:])
			w.Int(int64(topic.Partitions))
		}
	}
	basis := uint64(setting)
	if len(w.Buf) > 0 {
		basis += xxhash.Sum64(w.Buf)
	}
	if basis == g.basis {
		return false
	}
	g.basis, g.unsaved.head = basis, true
	return true
}

func (g *Group) assignPartitions() []units {
	subscribers := g.subscribers()
	var pools []pool
	for _, name := range slices.Sorted(maps.Keys(subscribers)) {
		if topic, exists := g.cfg.Topics.Find(name); exists {
			pools = append(pools, pool{source: string(topic.ID[:]), size: topic.Partitions, takers: subscribers[name]})
		}
	}
	if g.assignor() == rangeAssignor {
		return assignRanges(g.members, pools)
	}
	return assignEvenly(g.members, pools)
}

// assignor is the one that most members ask for.
func (g *Group) assignor() string {
	votes := map[string]int{}
	for _, m := range g.members {
		votes[m.assignor]++
	}
	if votes[rangeAssignor] > votes[uniformAssignor] {
		return rangeAssignor
	}
	return uniformAssignor
}
