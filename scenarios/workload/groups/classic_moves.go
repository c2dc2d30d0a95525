package groups

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

const mostMembers = 4

// call is a JoinGroup or a SyncGroup, which the coordinator may park.
type call struct {
	request kmsg.Request
	// want is nil for as long as the call must stay unanswered.
	want kmsg.Response

	ended    bool
	done     host.Signal
	response kmsg.Response
	err      error
}

func (c *call) refusal(err *kerr.Error) kmsg.Response {
	if join, ok := c.request.(*kmsg.JoinGroupRequest); ok {
		return joinRefusal(join.Version, err, join.MemberID)
	}
	return &kmsg.SyncGroupResponse{ErrorCode: err.Code}
}

func joinRefusal(version int16, err *kerr.Error, id string) kmsg.Response {
	const firstWithoutProtocol = 7
	refusal := &kmsg.JoinGroupResponse{ErrorCode: err.Code, Generation: -1, MemberID: id}
	if version < firstWithoutProtocol {
		refusal.Protocol = new("")
	}
	return refusal
}

// launch sends a request, and does not wait.
func (d *scene) launch(request kmsg.Request) *call {
	c := &call{request: request}
	if d.err != nil {
		return c
	}
	from, address := d.from, d.address
	d.s.Host.Go("call", func() {
		c.response, c.err = from.TryAt(address, request, time.Hour)
		c.ended = true
		c.done.Broadcast()
	})
	return c
}

// start sends a request, and returns once it is answered or must have been parked.
func (d *scene) start(request kmsg.Request) *call {
	sent, c := d.now(), d.launch(request)
	c.done.Wait(d.s.Host, d.unit)
	d.at, d.parked = moment{sent, d.now()}, append(d.parked, c)
	return c
}

// await waits for the end of a call whose answer is due.
func (d *scene) await(c *call) {
	if c.ended || d.err != nil {
		return
	}
	if c.done.Wait(d.s.Host, d.margin()) {
		return
	}
	d.stop(fmt.Errorf("%w: a %s stays parked", errUnanswered, kmsg.NameForKey(c.request.Key())))
}

// judgeParked demands the answers that are due, and no others.
func (d *scene) judgeParked() {
	for _, c := range d.parked {
		name := kmsg.NameForKey(c.request.Key())
		if c.want != nil {
			d.await(c)
		}
		switch {
		case d.err != nil || !c.ended:
		case c.err != nil:
			d.stop(fmt.Errorf("%w: %s: %w", errUnanswered, name, c.err))
		case c.want == nil:
			text, _ := json.Marshal(c.response)
			d.mismatch(text, fmt.Errorf("a %s that had to wait is answered with %.160s", name, text))
		default:
			d.expect(c.response, c.want)
		}
	}
	d.parked = where(d.parked, func(c *call) bool { return !c.ended })
}

// moveClassic mostly does what the group is waiting for.
func (d *scene) moveClassic() {
	g := d.classic
	absent := where(g.members, (*classicMember).absent)
	unsynced := where(g.members, func(m *classicMember) bool { return m.owesSync })
	static := where(g.members, func(m *classicMember) bool { return m.instance != "" })
	switch n := d.upTo(99); {
	case len(g.promised) > 0 && d.chance(60):
		d.join(identity{id: pick(d, g.promised...).id})
	case len(g.members) == 0 && d.chance(70):
		d.join(identity{instance: pick(d, "", d.anyInstance())})
	case g.state == preparing && len(absent) > 0 && d.chance(55):
		m := pick(d, absent...)
		d.join(identity{id: m.id, instance: m.instance})
	case g.gatherUntil != nil && d.chance(35):
		d.wait()
	case len(unsynced) > 0 && d.chance(55):
		m := pick(d, unsynced...)
		d.sync(identity{m.id, m.instance, g.generation})
	case g.state == stable && len(static) > 0 && d.chance(12):
		d.join(identity{instance: pick(d, static...).instance})
	case g.state == stable && d.chance(6):
		d.linger()
	case n < 14 && len(g.members) < mostMembers:
		d.join(identity{})
	case n < 30:
		d.join(identity{instance: d.anyInstance()})
	case n < 50:
		d.join(d.somebody())
	case n < 62:
		d.sync(d.somebody())
	case n < 85:
		d.heartbeat(d.somebody())
	case n < 88 && len(g.promised) > 0:
		d.leave(d.version(0, 5), identity{id: pick(d, g.promised...).id})
	case n < 92:
		d.leave(5, identity{instance: d.anyInstance()})
	default:
		d.leave(d.version(0, 5), []identity{d.somebody(), d.somebody()}[:mostly(d, 1, 2)]...)
	}
}

// keepInTouch renews a member's session, in one of the ways that do so.
func (d *scene) keepInTouch(id string, way int) {
	if d.managed != nil {
		if m := d.managed.member(id); m != nil && m.epoch > 0 {
			d.beat(d.managed.protocol, m.nextBeat(way > 0))
		}
		return
	}
	m := d.classic.member(id)
	if m == nil || m.waiting() {
		return
	}
	who := identity{m.id, m.instance, d.classic.generation}
	switch {
	case way == 0 && m.id != d.classic.leader:
		request := d.joinRequest(who)
		request.Protocols = m.offers
		d.sendJoin(request)
	case way == 1 || m.owesSync:
		d.sync(who)
	case way == 2:
		d.commitAs(who, 9)
	default:
		d.heartbeat(who)
	}
}

func (d *scene) drawOffers() (offers []offer) {
	subscription := kmsg.ConsumerMemberMetadata{Version: int16(d.upTo(1)), Topics: d.someSources()}
	names := pick(d,
		[]string{"range", "sticky"}, []string{"sticky", "range"}, []string{"range"}, []string{"own", "range"})
	names = mostly(d, names, nil, []string{"sticky"}, slices.Repeat([]string{"range"}, 32+d.upTo(1)))
	for _, name := range names {
		metadata := mostly(d, subscription.AppendTo(nil), []byte{}, []byte{0, 0, 9})
		offers = append(offers, offer{Name: name, Metadata: metadata})
	}
	return offers
}

func (d *scene) joinRequest(who identity) *kmsg.JoinGroupRequest {
	const firstWithInstances = 5
	request := &kmsg.JoinGroupRequest{
		Version: d.version(0, 9), Group: d.name, MemberID: who.id, InstanceID: orNil(who.instance),
		SessionTimeoutMillis:   d.millis(pick(d, 70, 110, 190)),
		RebalanceTimeoutMillis: d.millis(pick(d, 17, 43, 91, 160)),
		ProtocolType:           d.classic.protocolType,
	}
	if who.instance != "" {
		request.Version = d.version(firstWithInstances, 9)
	}
	if d.classic.state == empty {
		request.ProtocolType = pick(d, consumerType, consumerType, consumerType, "connect")
	}
	return request
}

func (d *scene) join(who identity) {
	const longestSessionMillis = 1_800_000
	request := d.joinRequest(who)
	request.Protocols = d.drawOffers()
	if m := cmp.Or(d.classic.member(who.id), d.classic.holder(who.instance)); m != nil && d.chance(70) {
		request.Protocols = m.offers
	}
	if d.chance(8) {
		pick(d,
			func() { request.ProtocolType = pick(d, "", "other") },
			func() { d.fillGroup(request) },
			func() { request.RebalanceTimeoutMillis = pick[int32](d, -1, 0) },
			func() { request.SessionTimeoutMillis = pick(d, d.millis(70)-1, longestSessionMillis+1) },
			func() { request.SessionTimeoutMillis, request.MemberID = longestSessionMillis, "stranger" },
		)()
	}
	d.sendJoin(request)
}

func (d *scene) sendJoin(request *kmsg.JoinGroupRequest) {
	request = asSent(request)
	takesOver := request.MemberID == "" && d.classic.state == stable &&
		d.classic.holder(orEmpty(request.InstanceID)) != nil
	var c *call
	refused := d.sometimesRefusing(percentIf(takesOver, 30), func() { c = d.start(request) })
	at, session := d.at, duration(request.SessionTimeoutMillis)
	switch {
	case session < d.shortestSession() || session > 30*time.Minute:
		c.want = c.refusal(kerr.InvalidSessionTimeout)
	case d.managed != nil && !d.vacant():
		c.want = c.refusal(kerr.InconsistentGroupProtocol)
	case request.MemberID != "" && (d.managed != nil || !d.exists()):
		c.want = c.refusal(kerr.UnknownMemberID)
	default:
		d.managed = nil
		got, answered := c.response.(*kmsg.JoinGroupResponse)
		stored := !refused || answered && got.Generation == d.classic.generation
		d.classic.join(c, d.from.id, d.learnID(c), stored, at)
	}
	d.doubtIfLate(c)
}

func percentIf(condition bool, percent int) int {
	if condition {
		return percent
	}
	return 0
}

// doubtIfLate stops the scene if a call that was taken for parked was only slow.
func (d *scene) doubtIfLate(c *call) {
	if c.want != nil && !c.ended {
		d.await(c)
		if d.now() > d.at.to+d.unit {
			d.stop(errInDoubt)
		}
	}
}

// learnID finds the id that the broker made up for a join without one.
func (d *scene) learnID(c *call) (id string) {
	request := c.request.(*kmsg.JoinGroupRequest)
	if request.MemberID != "" {
		return ""
	}
	if response, ok := c.response.(*kmsg.JoinGroupResponse); ok {
		id = response.MemberID
		if id == "" {
			return "missing" // which is right only in a refusal, and that will not name it
		}
	} else {
		at := d.at
		for _, g := range d.askClassic().Groups {
			for _, m := range g.Members {
				if d.classic.member(m.MemberID) == nil {
					id = m.MemberID
				}
			}
		}
		d.at = at
	}
	// Clients look for their instance id in it.
	prefix := cmp.Or(orEmpty(request.InstanceID), d.from.id) + "-"
	d.demand(len(id) > len(prefix) && id[:len(prefix)] == prefix && d.classic.member(id) == nil,
		"a newcomer has the member id %q, expected a new one that starts with %q", id, prefix)
	return id
}

func (d *scene) sync(who identity) {
	g := d.classic
	request := &kmsg.SyncGroupRequest{
		Version: d.version(0, 5), Group: d.name, MemberID: who.id, InstanceID: orNil(who.instance),
		Generation:   who.generation,
		ProtocolType: mostly(d, new(g.protocolType), nil, new("other")),
		Protocol:     mostly(d, new(g.protocol), nil, new("other")),
	}
	for _, m := range g.members {
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
			MemberID: mostly(d, m.id, "stranger"), MemberAssignment: fmt.Append(nil, d.steps, m.id),
		})
	}
	var c *call
	assigns := g.state == completing && who.id == g.leader
	if assigns && d.chance(15) {
		d.assignTwice(who)
		return
	}
	refused := d.sometimesRefusing(percentIf(assigns, 35), func() { c = d.start(asSent(request)) })
	got, answered := c.response.(*kmsg.SyncGroupResponse)
	g.sync(c, !refused || answered && got.ErrorCode == 0, d.at)
	d.doubtIfLate(c)
}

// assignTwice has a leader send two assignments at once. Whichever arrives first must be the generation's.
func (d *scene) assignTwice(leader identity) {
	var calls [2]*call
	sent := d.now()
	for i := range calls {
		request := &kmsg.SyncGroupRequest{Version: 5, Group: d.name, MemberID: leader.id, Generation: d.classic.generation}
		for _, m := range d.classic.members {
			request.GroupAssignment = append(request.GroupAssignment,
				kmsg.SyncGroupRequestGroupAssignment{MemberID: m.id, MemberAssignment: []byte{byte(i)}})
		}
		calls[i] = d.launch(request)
	}
	d.await(calls[0])
	d.await(calls[1])
	if got, ok := calls[0].response.(*kmsg.SyncGroupResponse); ok && slices.Equal(got.MemberAssignment, []byte{1}) {
		slices.Reverse(calls[:])
	}
	for i, c := range calls {
		// Equal moments would stand for one instant, and these are two.
		d.classic.sync(c, true, moment{sent, d.now() + time.Duration(i)})
		d.parked = append(d.parked, c)
	}
}

func (d *scene) heartbeat(who identity) {
	request := asSent(&kmsg.HeartbeatRequest{
		Version: d.version(0, 4), Group: d.name,
		MemberID: who.id, InstanceID: orNil(who.instance), Generation: who.generation,
	})
	got := ask[kmsg.HeartbeatResponse](d, request)
	who.instance = orEmpty(request.InstanceID)
	d.expect(got, &kmsg.HeartbeatResponse{ErrorCode: code(d.classic.heartbeat(who, d.at))})
}

func (d *scene) leave(version int16, leavers ...identity) {
	const firstWithSeveral = 3
	if version < firstWithSeveral {
		leavers = []identity{{id: leavers[0].id}}
	}
	request := &kmsg.LeaveGroupRequest{Version: version, Group: d.name, MemberID: leavers[0].id}
	for _, who := range leavers {
		request.Members = append(request.Members,
			kmsg.LeaveGroupRequestMember{MemberID: who.id, InstanceID: orNil(who.instance)})
	}
	got, want := ask[kmsg.LeaveGroupResponse](d, request), &kmsg.LeaveGroupResponse{}
	for i, err := range d.classic.leave(leavers, d.at) {
		want.Members = append(want.Members, kmsg.LeaveGroupResponseMember{
			MemberID: leavers[i].id, InstanceID: orNil(leavers[i].instance), ErrorCode: code(err),
		})
		if version < firstWithSeveral {
			want.ErrorCode = code(err)
		}
	}
	d.expect(got, want)
}

func (d *scene) askClassic() *kmsg.DescribeGroupsResponse {
	return ask[kmsg.DescribeGroupsResponse](d,
		&kmsg.DescribeGroupsRequest{Version: d.version(0, 6), Groups: []string{d.name}})
}

func (d *scene) judgeClassic(got *kmsg.DescribeGroupsResponse) {
	const firstToSayNotFound = 6
	g, want := d.classic, kmsg.NewDescribeGroupsResponseGroup()
	want.Group, want.State, want.ProtocolType = d.name, g.state, g.protocolType
	if d.managed != nil || !d.exists() {
		want.State = "Dead"
		if got.Version >= firstToSayNotFound {
			want.ErrorCode = kerr.GroupIDNotFound.Code
		}
	}
	for _, m := range g.members {
		shown := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.id, InstanceID: orNil(m.instance), ClientID: m.client, ClientHost: d.host,
		}
		if g.state == stable {
			want.Protocol = g.protocol
			shown.ProtocolMetadata, shown.MemberAssignment = m.metadata(g.protocol), m.assignment
		}
		want.Members = append(want.Members, shown)
	}
	for i := range got.Groups {
		got.Groups[i].ErrorMessage = nil
	}
	d.expect(got, &kmsg.DescribeGroupsResponse{Groups: []kmsg.DescribeGroupsResponseGroup{want}})
}
