package groups

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// members lists who is in the group, whatever its protocol.
func (d *scene) members() (all []identity) {
	if d.managed != nil {
		for _, m := range d.managed.members {
			all = append(all, identity{m.id, m.instance, m.epoch})
		}
		return all
	}
	for _, m := range d.classic.members {
		all = append(all, identity{m.id, m.instance, d.classic.generation})
	}
	return all
}

// somebody is mostly a member as it is, and otherwise one that is out of date, or nobody.
func (d *scene) somebody() identity {
	members := d.members()
	switch {
	case len(d.former) > 0 && d.chance(10):
		return pick(d, d.former...)
	case len(members) == 0 || d.chance(8):
		return identity{generation: mostly[int32](d, -1, 0, 1), id: mostly(d, "", "stranger")}
	}
	who := pick(d, members...)
	d.former = append(d.former, who)
	who.generation = mostly(d, who.generation, who.generation-1, who.generation+1, -1)
	who.instance = mostly(d, who.instance, "", d.anyInstance())
	return who
}

func (d *scene) anyInstance() string { return pick(d, "one", "two", "three") }

// vacant reports whether the group may be deleted, or change its protocol.
func (d *scene) vacant() bool {
	if d.managed != nil {
		return len(d.managed.members) == 0
	}
	return d.classic.state == empty
}

func (d *scene) exists() bool {
	return d.managed != nil || !d.classic.idle() || d.classic.stored != nil || len(d.slots) > 0
}

// emptyOut now and then has every member leave, or fall silent, since little else gets a group there.
func (d *scene) emptyOut() {
	if d.chance(40) {
		return
	}
	if d.chance(45) {
		d.s.Host.Sleep(2 * d.session())
	}
	d.catchUp()
	for _, who := range d.members() {
		if d.managed != nil {
			d.beat(d.managed.protocol, beat{identity: identity{id: who.id, generation: leaveEpoch}, timeout: unchanged})
		} else {
			d.leave(5, who)
		}
		d.catchUp()
	}
	d.visitVacant()
}

// visitVacant does some of what is done to a group without members.
func (d *scene) visitVacant() {
	d.catchUp()
	if d.chance(25) {
		d.join(identity{}) // which mostly leaves an id that is promised, and not used
	}
	convert := func() { d.moveIn(protocol(d.upTo(protocols - 1))) }
	for range 1 + d.upTo(2) {
		d.catchUp()
		pick(d, d.deleteGroup, d.deleteGroup, convert, d.failOver, d.list, d.commit, d.deleteOffsets, d.outlastRetention)()
	}
	d.catchUp()
	d.describe(d.protocol())
}

func (d *scene) describe(p protocol) {
	switch p {
	case classicProtocol:
		d.judgeClassic(d.askClassic())
	case consumerProtocol:
		d.judgeConsumers(d.askConsumers())
	case streamsProtocol:
		d.judgeThreads(d.askThreads())
	}
}

func (d *scene) list() {
	got := ask[kmsg.ListGroupsResponse](d, &kmsg.ListGroupsRequest{Version: d.version(0, 5)})
	got.Groups = slices.DeleteFunc(got.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group != d.name })
	listed := kmsg.ListGroupsResponseGroup{
		Group: d.name, GroupType: d.protocol().String(),
		ProtocolType: d.classic.protocolType, GroupState: d.classic.state,
	}
	if d.managed != nil {
		listed.ProtocolType, listed.GroupState = listed.GroupType, d.managed.state()
	}
	want := &kmsg.ListGroupsResponse{}
	if d.exists() {
		want.Groups = append(want.Groups, listed)
	}
	d.expect(got, want)
}

func (d *scene) deleteGroup() {
	var got *kmsg.DeleteGroupsResponse
	refused := d.sometimesRefusing(15, func() {
		got = ask[kmsg.DeleteGroupsResponse](d,
			&kmsg.DeleteGroupsRequest{Version: d.version(0, 2), Groups: []string{d.name}})
	})
	var err *kerr.Error
	switch {
	case !d.exists():
		err = kerr.GroupIDNotFound
	case !d.vacant():
		err = kerr.NonEmptyGroup
	case refused && len(got.Groups) == 1 && got.Groups[0].ErrorCode != 0:
		err, d.classic.promised = kerr.CoordinatorNotAvailable, nil
	default:
		d.classic, d.managed, d.slots = newClassicGroup(d.timing), nil, nil
	}
	d.expect(got,
		&kmsg.DeleteGroupsResponse{Groups: []kmsg.DeleteGroupsResponseGroup{{Group: d.name, ErrorCode: code(err)}}})
}
