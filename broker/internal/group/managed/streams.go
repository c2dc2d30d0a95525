package managed

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Clients must be given these, which are Kafka's defaults. They matter only to
// warm-up tasks, and none is ever assigned.
const (
	acceptableRecoveryLag    = 10_000
	taskOffsetIntervalMillis = 60_000
)

type (
	endpointPartitions = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpoint
	activePartitions   = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointActivePartition
	standbyPartitions  = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointStandbyPartition
)

func streamsHeartbeat(req *kmsg.StreamsGroupHeartbeatRequest) heartbeat {
	var owned []unit
	add := func(lists []kmsg.TaskIDs, standby bool) {
		for _, tasks := range lists {
			for _, index := range tasks.Partitions {
				owned = append(owned, unit{tasks.SubtopologyID, index, standby})
			}
		}
	}
	add(req.ActiveTasks, false)
	add(req.StandbyTasks, true)
	add(req.WarmupTasks, true)
	return heartbeat{
		group: req.Group, memberID: req.MemberID, epoch: req.MemberEpoch,
		instanceID: req.InstanceID, rackID: req.RackID, rebalanceTimeoutMillis: req.RebalanceTimeoutMillis,
		owned: ownership{stated: req.ActiveTasks != nil, units: sorted(owned)},
	}
}

// CheckStreamsHeartbeat finds what is wrong with a request whatever the state of its group.
func CheckStreamsHeartbeat(req *kmsg.StreamsGroupHeartbeatRequest) *Refusal {
	h := streamsHeartbeat(req)
	if refusal := h.check(); refusal != nil {
		return refusal
	}
	switch {
	case h.owned.stated != (req.StandbyTasks != nil) || h.owned.stated != (req.WarmupTasks != nil):
		return Refuse(kerr.InvalidRequest, "the three lists of tasks must be all null, or all present")
	case (h.epoch == joinEpoch) != (req.Topology != nil):
		return Refuse(kerr.InvalidRequest, "a join needs a topology, and no other heartbeat may have one")
	case req.Topology != nil:
		return newTopology(req.Topology).check()
	}
	return nil
}

// StreamsHeartbeat handles a request that has passed CheckStreamsHeartbeat.
func (g *Group) StreamsHeartbeat(
	req *kmsg.StreamsGroupHeartbeatRequest, from Caller, now time.Duration,
) (*kmsg.StreamsGroupHeartbeatResponse, *Refusal) {
	h := streamsHeartbeat(req)
	resp := &kmsg.StreamsGroupHeartbeatResponse{MemberID: req.MemberID, MemberEpoch: h.epoch, Status: []status{}}
	if h.leaves() {
		refusal := g.leave(h)
		if refusal == nil {
			g.relayShutdown(req)
		}
		return resp, refusal
	}
	if refusal := g.checkRoom(h, req); refusal != nil {
		return nil, refusal
	}
	if refusal := g.adoptTopology(req.Topology); refusal != nil {
		return nil, refusal
	}
	if len(g.members) == 0 {
		g.assignAt = now + g.cfg.InitialDelay
	}
	m, refusal := g.admit(h, now)
	if refusal != nil {
		return nil, refusal
	}
	before := m.assigned
	// A new member has changed too, from an empty profile.
	changed := g.describe(m, threadProfile(h.update(m.profile, from), req))
	if topicsChanged := g.followTopology(); changed || topicsChanged {
		g.raiseEpoch()
	}
	if g.epoch > g.targetEpoch && now >= g.assignAt {
		g.retarget(g.assignTasks())
	}
	g.reconcile(m, h.owned, now)
	g.relayShutdown(req)

	resp.MemberEpoch, resp.HeartbeatIntervalMillis = m.epoch, int32(g.cfg.HeartbeatInterval.Milliseconds())
	resp.AcceptableRecoveryLagLegacy, resp.TaskOffsetIntervalMillis = acceptableRecoveryLag, taskOffsetIntervalMillis
	resp.Status = g.statuses(m, now)
	// A member that owns something else than it was given may have missed an answer.
	assigned := m.assigned.units()
	behind := h.owned.stated && !slices.Equal(h.owned.units, assigned)
	// A new epoch brings the tasks too. If the answer that revoked a task was lost before the
	// member had taken it up, the member seems to agree, and would take it up later.
	if h.epoch != m.epoch || behind || !slices.Equal(before, m.assigned) {
		resp.ActiveTasks, resp.StandbyTasks = taskIDs(assigned, false), taskIDs(assigned, true)
		resp.WarmupTasks = []kmsg.TaskIDs{}
	}
	resp.EndpointInformationEpoch = g.endpointsEpoch
	if req.EndpointInformationEpoch != g.endpointsEpoch {
		resp.PartitionsByUserEndpoint = g.endpoints()
	}
	return resp, nil
}

func threadProfile(p profile, req *kmsg.StreamsGroupHeartbeatRequest) profile {
	replace(&p.processID, req.ProcessID)
	if req.Topology != nil {
		p.topologyEpoch, p.endpoint = req.Topology.Epoch, endpoint{}
	}
	if req.UserEndpoint != nil {
		p.endpoint = endpoint{set: true, host: req.UserEndpoint.Host, port: req.UserEndpoint.Port}
	}
	if req.ClientTags != nil {
		p.tags = nil
		for _, sent := range req.ClientTags {
			p.tags = append(p.tags, tag{sent.Key, sent.Value})
		}
		slices.SortStableFunc(p.tags, func(a, b tag) int { return cmp.Compare(a.key, b.key) })
	}
	return p
}

// adoptTopology keeps the first topology that a group is sent, for good.
func (g *Group) adoptTopology(sent *kmsg.StreamsGroupHeartbeatRequestTopology) *Refusal {
	switch {
	case sent == nil:
	case g.topology == nil:
		g.topology, g.unsaved.topology = newTopology(sent), true
	case sent.Epoch < g.topology.Epoch:
	case !bytes.Equal(newTopology(sent).encode(), g.topology.encode()):
		return Refuse(kerr.InvalidRequest, "the group has another topology; delete the group, or use a new application id")
	}
	return nil
}

// followTopology reports whether the topics differ from those of the group's epoch.
func (g *Group) followTopology() bool {
	if g.topicsAreCurrent() {
		return false
	}
	g.layout = g.topology.layOut(g.cfg.Topics)
	if g.layout.obstacle != nil {
		g.probe(probeNotReady)
	}
	changed := g.rebase(g.TopologyTopics(), g.cfg.Standbys)
	if changed && slices.ContainsFunc(g.members, func(m *member) bool { return m.endpoint.set }) {
		g.endpointsChanged()
	}
	return changed
}

// MissingTopics lists the internal topics that the group waits for.
func (g *Group) MissingTopics() []kmsg.TopicInfo { return g.layout.missing }

// ExplainMissingTopics adds to an answer why the internal topics are still missing.
func ExplainMissingTopics(resp *kmsg.StreamsGroupHeartbeatResponse, why string) {
	for i := range resp.Status {
		if resp.Status[i].StatusCode == missingInternalTopics {
			resp.Status[i].StatusDetail += " " + why
		}
	}
}

func (g *Group) assignTasks() []units {
	if g.layout.obstacle != nil {
		return make([]units, len(g.members))
	}
	// A member with an older topology would not know what the tasks mean.
	var takers []int
	for i, m := range g.members {
		if m.topologyEpoch == g.topology.Epoch {
			takers = append(takers, i)
		}
	}
	if takers == nil {
		return make([]units, len(g.members))
	}
	var all, stateful []pool
	for _, sub := range g.topology.Subtopologies {
		p := pool{source: sub.SubtopologyID, size: g.layout.tasks[sub.SubtopologyID], takers: takers}
		all = append(all, p)
		if len(sub.StateChangelogTopics) > 0 {
			stateful = append(stateful, p)
		}
	}
	targets := addStandbys(g.members, assignEvenly(g.members, all), stateful, g.cfg.Standbys)
	for i, m := range g.members {
		if slices.ContainsFunc(targets[i], func(u unit) bool { return !u.standby && m.target.has(u.as(true)) }) {
			g.probe(probeStandbyPromoted)
		}
	}
	return targets
}

func (g *Group) relayShutdown(req *kmsg.StreamsGroupHeartbeatRequest) {
	if req.ShutdownApplication && g.shutdownBy == "" && len(g.members) > 0 {
		g.shutdownBy, g.unsaved.head = req.MemberID, true
	}
}

func (g *Group) statuses(m *member, now time.Duration) []status {
	list := []status{}
	add := func(code int8, format string, args ...any) {
		list = append(list, status{StatusCode: code, StatusDetail: fmt.Sprintf(format, args...)})
	}
	if m.topologyEpoch < g.topology.Epoch {
		add(staleTopology, "The member's topology epoch is %d, and the group's %d.", m.topologyEpoch, g.topology.Epoch)
	}
	if now < g.assignAt {
		add(assignmentDelayed, "The group waits for more members before its first assignment.")
	}
	if g.layout.obstacle != nil {
		list = append(list, *g.layout.obstacle)
	}
	if g.shutdownBy != "" {
		add(shutdownApplication, "Member %.250s asked the whole application to shut down.", g.shutdownBy)
	}
	return list
}

func taskIDs(tasks units, standby bool) []kmsg.TaskIDs {
	lists := []kmsg.TaskIDs{}
	tasks.bySource(standby, func(source string, indexes []int32) {
		lists = append(lists, kmsg.TaskIDs{SubtopologyID: source, Partitions: indexes})
	})
	return lists
}

func (g *Group) endpointsChanged() {
	g.endpointsEpoch++
	g.unsaved.head = true
}

// endpoints says where each partition's state can be queried.
func (g *Group) endpoints() []endpointPartitions {
	all := []endpointPartitions{}
	for _, m := range g.members {
		if !m.endpoint.set {
			continue
		}
		entry := endpointPartitions{UserEndpoint: kmsg.Endpoint{Host: m.endpoint.host, Port: m.endpoint.port}}
		entry.ActivePartitions = g.partitionsRead(m, false)
		for _, topic := range g.partitionsRead(m, true) {
			entry.StandbyPartitions = append(entry.StandbyPartitions, standbyPartitions(topic))
		}
		all = append(all, entry)
	}
	return all
}

// partitionsRead lists the input of a member's tasks in one role.
func (g *Group) partitionsRead(m *member, standby bool) (topics []activePartitions) {
	m.assigned.units().bySource(standby, func(source string, indexes []int32) {
		at := slices.IndexFunc(g.topology.Subtopologies, func(sub subtopology) bool { return sub.SubtopologyID == source })
		for _, name := range inputs(&g.topology.Subtopologies[at]) {
			// A topic may be narrower than the widest of its subtopology.
			if end, _ := slices.BinarySearch(indexes, g.layout.counts[name]); end > 0 {
				topics = append(topics, activePartitions{Topic: name, Partitions: indexes[:end]})
			}
		}
	})
	return topics
}
