package groups

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	endpointEntry = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpoint
	clientTag     = kmsg.StreamsGroupHeartbeatRequestClientTag
)

// The statuses of a Streams heartbeat.
const (
	staleTopology int8 = iota
	missingSources
	wronglyPartitioned
	missingInternals
	shutdownAsked
	assignmentDelayed
)

func (d *scene) threadRequest(b beat) *kmsg.StreamsGroupHeartbeatRequest {
	request := &kmsg.StreamsGroupHeartbeatRequest{
		Group: d.name, MemberID: b.id, MemberEpoch: b.generation, InstanceID: orNil(b.instance), RackID: orNil(b.rack),
		RebalanceTimeoutMillis: b.timeout, EndpointInformationEpoch: -1,
		ShutdownApplication: d.chance(1 + percentIf(b.leaves(), 15)),
	}
	if b.stated {
		request.ActiveTasks, request.StandbyTasks = b.owned.lists(false), b.owned.lists(true)
		request.WarmupTasks = []kmsg.TaskIDs{}
		if d.chance(10) { // a task that warms up is held as a standby is
			request.StandbyTasks, request.WarmupTasks = request.WarmupTasks, request.StandbyTasks
		}
	}
	if d.managed != nil && d.chance(60) {
		request.EndpointInformationEpoch = d.managed.endpointsEpoch
	}
	joins := b.generation == joinEpoch
	if joins {
		request.Topology = d.topologyToSend()
	}
	if joins || d.chance(2) {
		request.ProcessID = new(pick(d, "p", "q", "r"))
	}
	if d.chance(3 + percentIf(joins, 60)) {
		request.UserEndpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{
			Host: "app.invalid", Port: uint16(1 + d.upTo(9)),
		}
	}
	if d.chance(3 + percentIf(joins, 30)) {
		request.ClientTags = []clientTag{{Key: "zone", Value: pick(d, "a", "b")}, {Key: "row", Value: "1"}}[:d.upTo(2)]
	}
	return request
}

func (d *scene) threadBeat(b beat) {
	request := d.threadRequest(b)
	got, refusing := sendBeat[kmsg.StreamsGroupHeartbeatResponse](d, b, request)
	want := &kmsg.StreamsGroupHeartbeatResponse{MemberID: b.id, MemberEpoch: b.generation, Status: statuses()}
	err := d.enter(streamsProtocol, b)
	switch {
	case err != nil:
	case b.leaves():
		err = d.managed.leave(b.identity)
	default:
		err = d.serveThread(b, request, want)
	}
	if err != nil {
		want = &kmsg.StreamsGroupHeartbeatResponse{ErrorCode: err.Code, Status: statuses()}
	} else if request.ShutdownApplication && !d.vacant() {
		d.managed.shutdown = true
	}
	if d.wasNotStored(refusing, got.ErrorCode) {
		return
	}
	served := d.err == nil && err == nil && !b.leaves() && got.ErrorCode == 0
	if served {
		want.Status = d.managed.statuses(d.managed.member(b.id))
		d.expectEndpoints(request, got, want)
	}
	got.ErrorMessage = nil
	for i, status := range got.Status {
		if served && d.managed.layout.blocked && status.StatusCode == d.managed.layout.status {
			d.judgeObstacle(status.StatusDetail)
		}
		got.Status[i].StatusDetail = ""
	}
	d.expect(got, want)
	if served {
		d.expectInternalTopics()
	}
}

func (d *scene) serveThread(
	b beat, request *kmsg.StreamsGroupHeartbeatRequest, want *kmsg.StreamsGroupHeartbeatResponse,
) *kerr.Error {
	g, at := d.managed, d.at
	if sent := request.Topology; sent != nil {
		g.topology = cmp.Or(g.topology, inOrder(sent))
		if sent.Epoch >= g.topology.Epoch && !reflect.DeepEqual(inOrder(sent), g.topology) {
			return kerr.InvalidRequest
		}
	}
	if len(g.members) == 0 {
		g.assignAt = new(at.plus(d.initialDelay()))
	}
	m, was, err := g.admit(b, d.from.id, at)
	if err != nil {
		return err
	}
	m.describeThread(request)
	g.layout = layOut(g.topology, &d.topics)
	g.follow(!reflect.DeepEqual(m.profile, was), topicsOf(g.topology))
	if g.epoch != g.targetEpoch && g.assignAt == nil {
		d.retargetThreads(d.askThreads())
	}
	before := m.assigned
	g.reconcile(m, b, at)

	want.MemberEpoch, want.HeartbeatIntervalMillis = m.epoch, int32(d.heartbeatInterval().Milliseconds())
	want.AcceptableRecoveryLagLegacy, want.TaskOffsetIntervalMillis = 10_000, 60_000
	behind := b.stated && !slices.Equal(b.owned, m.assigned)
	if b.generation != m.epoch || behind || !slices.Equal(before, m.assigned) {
		want.ActiveTasks, want.StandbyTasks = m.assigned.lists(false), m.assigned.lists(true)
		want.WarmupTasks = []kmsg.TaskIDs{}
	}
	return nil
}

// describeThread takes what a heartbeat says. A join without an endpoint gives up the earlier one.
func (p *profile) describeThread(request *kmsg.StreamsGroupHeartbeatRequest) {
	if request.Topology != nil {
		p.topologyEpoch, p.endpoint = request.Topology.Epoch, nil
	}
	p.process, p.endpoint = cmp.Or(orEmpty(request.ProcessID), p.process), cmp.Or(request.UserEndpoint, p.endpoint)
	if request.ClientTags != nil {
		byKey := func(a, b clientTag) int { return cmp.Compare(a.Key, b.Key) }
		p.tags = slices.SortedFunc(slices.Values(request.ClientTags), byKey)
	}
}

func statuses(codes ...int8) []kmsg.StreamsGroupHeartbeatResponseStatus {
	list := make([]kmsg.StreamsGroupHeartbeatResponseStatus, len(codes))
	for i, code := range codes {
		list[i].StatusCode = code
	}
	return list
}

func (g *managedGroup) statuses(m *managedMember) []kmsg.StreamsGroupHeartbeatResponseStatus {
	var codes []int8
	if m.topologyEpoch < g.topology.Epoch {
		codes = append(codes, staleTopology)
	}
	if g.assignAt != nil {
		codes = append(codes, assignmentDelayed)
	}
	if g.layout.blocked {
		codes = append(codes, g.layout.status)
	}
	if g.shutdown {
		codes = append(codes, shutdownAsked)
	}
	return statuses(codes...)
}

// expectEndpoints takes any epoch for the map of endpoints, as long as it rises whenever the map changes.
func (d *scene) expectEndpoints(
	request *kmsg.StreamsGroupHeartbeatRequest, got, want *kmsg.StreamsGroupHeartbeatResponse,
) {
	g, entries := d.managed, []endpointEntry{}
	for _, m := range where(g.members, func(m *managedMember) bool { return m.endpoint != nil }) {
		entry := endpointEntry{UserEndpoint: kmsg.Endpoint{Host: m.endpoint.Host, Port: m.endpoint.Port}}
		entry.ActivePartitions = g.inputsOf(m.assigned.lists(false))
		for _, input := range g.inputsOf(m.assigned.lists(true)) {
			entry.StandbyPartitions = append(entry.StandbyPartitions,
				kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointStandbyPartition(input))
		}
		entries = append(entries, entry)
	}
	least := g.endpointsEpoch
	if g.endpoints != nil && !reflect.DeepEqual(entries, g.endpoints) {
		least++
	}
	want.EndpointInformationEpoch = max(least, got.EndpointInformationEpoch)
	if request.EndpointInformationEpoch != want.EndpointInformationEpoch {
		want.PartitionsByUserEndpoint = entries
	}
	g.endpoints, g.endpointsEpoch = entries, want.EndpointInformationEpoch
}

type inputPartitions = kmsg.StreamsGroupHeartbeatResponsePartitionsByUserEndpointActivePartition

func (g *managedGroup) inputsOf(lists []kmsg.TaskIDs) (all []inputPartitions) {
	for _, tasks := range lists {
		subs := g.topology.Subtopologies
		at := slices.IndexFunc(subs, func(sub subtopology) bool { return sub.SubtopologyID == tasks.SubtopologyID })
		for _, name := range inputs(subs[at]) {
			indexes := where(tasks.Partitions, func(index int32) bool { return index < g.layout.counts[name] })
			if len(indexes) > 0 {
				all = append(all, inputPartitions{Topic: name, Partitions: indexes})
			}
		}
	}
	return all
}

func (d *scene) retargetThreads(described *kmsg.StreamsGroupDescribeResponse) {
	g, targets := d.managed, map[string]shares{}
	for _, group := range described.Groups {
		d.succeeds("describing the group", group.ErrorCode)
		for _, m := range group.Members {
			for role, lists := range [][]kmsg.TaskIDs{m.TargetAssignment.ActiveTasks, m.TargetAssignment.StandbyTasks} {
				for _, list := range lists {
					for _, index := range list.Partitions {
						targets[m.MemberID] = append(targets[m.MemberID], share{list.SubtopologyID, index, role == 1})
					}
				}
			}
		}
	}
	var supplies []supply
	takers := where(g.members, func(m *managedMember) bool { return m.topologyEpoch == g.topology.Epoch })
	if len(takers) > 0 && !g.layout.blocked {
		for _, sub := range g.topology.Subtopologies {
			s := supply{source: sub.SubtopologyID, size: g.layout.widest(inputs(sub)), takers: takers}
			if len(sub.StateChangelogTopics) > 0 {
				s.standbys = d.s.Values.Int("standby-replicas")
			}
			supplies = append(supplies, s)
		}
	}
	d.retarget(supplies, targets)
}

func (d *scene) askThreads() *kmsg.StreamsGroupDescribeResponse {
	return ask[kmsg.StreamsGroupDescribeResponse](d, &kmsg.StreamsGroupDescribeRequest{Groups: []string{d.name}})
}

func (d *scene) judgeThreads(got *kmsg.StreamsGroupDescribeResponse) {
	want := kmsg.NewStreamsGroupDescribeResponseGroup()
	want.Group, want.ErrorCode = d.name, kerr.GroupIDNotFound.Code
	if g := d.managed; d.protocol() == streamsProtocol {
		want.ErrorCode, want.State, want.Epoch, want.AssignmentEpoch = 0, g.state(), g.epoch, g.targetEpoch
		want.Topology = g.layout.show(g.topology)
		for _, m := range g.members {
			want.Members = append(want.Members, m.showThread(d.host))
		}
	}
	for i := range got.Groups {
		got.Groups[i].ErrorMessage = nil
	}
	d.expect(got, &kmsg.StreamsGroupDescribeResponse{Groups: []kmsg.StreamsGroupDescribeResponseGroup{want}})
}

func (m *managedMember) showThread(host string) kmsg.StreamsGroupDescribeResponseGroupMember {
	shown := kmsg.StreamsGroupDescribeResponseGroupMember{
		MemberID: m.id, MemberEpoch: m.epoch, InstanceID: orNil(m.instance), RackID: orNil(m.rack),
		ClientID: m.client, ClientHost: host, TopologyEpoch: m.topologyEpoch, ProcessID: m.process,
		UserEndpoint:     (*kmsg.StreamsGroupDescribeResponseGroupMemberUserEndpoint)(m.endpoint),
		Assignment:       m.assigned.asTasks(),
		TargetAssignment: m.target.asTasks(),
	}
	for _, tag := range m.tags {
		shown.ClientTags = append(shown.ClientTags, kmsg.StreamsGroupDescribeResponseGroupMemberClientTag(tag))
	}
	return shown
}

func (s shares) asTasks() kmsg.StreamsAssignment {
	return kmsg.StreamsAssignment{ActiveTasks: s.lists(false), StandbyTasks: s.lists(true)}
}

// spoilThreadBeat sends a join with one thing wrong, which must change nothing.
func (d *scene) spoilThreadBeat() {
	r, want := d.threadRequest(d.joinBeat(d.newMemberID(), "")), kerr.InvalidRequest.Code
	if d.chance(60) {
		r.Topology, want = d.spoiltTopology()
	} else {
		pick(d,
			func() { r.MemberID = "" },
			func() { r.StandbyTasks = nil },
			func() { r.WarmupTasks = nil },
			func() { r.Topology = nil },
			func() { r.MemberEpoch = 1 },
			func() { r.WarmupTasks = []kmsg.TaskIDs{{SubtopologyID: "0", Partitions: []int32{0}}} },
		)()
	}
	got := ask[kmsg.StreamsGroupHeartbeatResponse](d, r)
	got.ErrorMessage = nil
	d.expect(got, &kmsg.StreamsGroupHeartbeatResponse{ErrorCode: want, Status: statuses()})
}
