package groups

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (d *scene) moveManaged(p protocol) {
	var members []*managedMember
	if d.protocol() == p {
		members = d.managed.members
	}
	unsettled := where(members, func(m *managedMember) bool { return m.epoch > 0 && !d.managed.settled(m) })
	away := where(members, func(m *managedMember) bool { return m.epoch == awayEpoch })
	switch n := d.upTo(99); {
	case n < 4 && p == consumerProtocol:
		d.spoilConsumerBeat()
	case n < 6 && p == streamsProtocol:
		d.spoilThreadBeat()
	case len(members) > 0 && d.managed.assignAt != nil && d.chance(25):
		d.wait()
	case len(members) > 0 && d.managed.layout.blocked && d.chance(25):
		d.clearObstacle()
	case p == streamsProtocol && len(members) > 0 && d.managed.state() == stable && d.chance(20):
		d.resizeInput()
	case len(away) > 0 && d.chance(25):
		m := pick(d, away...)
		d.beat(p, d.joinBeat(pick(d, m.id, d.newMemberID(), d.newMemberID(), pick(d, members...).id), m.instance))
	case len(members) == 0 || n < 20 && len(members) < mostMembers:
		d.beat(p, d.joinBeat(d.newMemberID(), pick(d, "", d.anyInstance())))
	case len(unsettled) > 0 && d.chance(35):
		d.beat(p, pick(d, unsettled...).nextBeat(true))
	default:
		d.beat(p, d.drawBeat(pick(d, members...)))
	}
}

// newMemberID may sort anywhere among the others.
func (d *scene) newMemberID() string { return fmt.Sprintf("%c%d", 'a'+d.upTo(25), d.steps) }

func (d *scene) drawTimeout() int32 { return d.millis(pick(d, 40, 90, 300)) }

func (d *scene) joinBeat(id, instance string) beat {
	return beat{
		identity: identity{id, instance, joinEpoch},
		rack:     pick(d, "", "", "east"), timeout: d.drawTimeout(), stated: true,
	}
}

// drawBeat is any heartbeat that a member might send, in time or late.
func (d *scene) drawBeat(m *managedMember) beat {
	b := m.nextBeat(d.chance(65))
	b.generation, b.stated = max(b.generation, 1), d.chance(80)
	b.rack, b.timeout = mostly(d, "", "east", "west"), mostly(d, unchanged, d.drawTimeout())
	switch n := d.upTo(99); {
	case n < 6:
		b.generation = leaveEpoch
	case n < 18 && m.instance != "":
		b.generation = awayEpoch
	case n < 18:
	case n < 24:
		return d.joinBeat(m.id, mostly(d, m.instance, "", d.anyInstance()))
	case n < 36:
		b.generation = max(1, pick(d, m.previousEpoch, m.previousEpoch, m.epoch-1, m.epoch+1))
		b.owned = pick(d, b.owned, b.owned, m.target, setOf(m.assigned, pick(d, d.managed.members...).assigned))
	case n < 42:
		b.identity = d.somebody()
		b.id, b.generation = max(b.id, "0"), max(b.generation, 1)
	case n < 48:
		b.owned = pick(d, nil, m.target, b.owned[:len(b.owned)/2])
	case n < 54:
		b.timeout = d.drawTimeout()
	}
	return b
}

func (d *scene) beat(p protocol, b beat) {
	if p == consumerProtocol {
		d.consumerBeat(b)
	} else {
		d.threadBeat(b)
	}
}

// enter finds the group of a heartbeat. A join makes one, in place of an empty classic one.
func (d *scene) enter(p protocol, b beat) *kerr.Error {
	if d.managed == nil && d.vacant() && b.generation == joinEpoch {
		d.classic = newClassicGroup(d.timing)
		d.managed = &managedGroup{director: d.director, protocol: p, epoch: 1, targetEpoch: 1}
	}
	if d.protocol() != p {
		return kerr.GroupIDNotFound
	}
	return nil
}

// wasNotStored reports whether a heartbeat got the answer of a log that takes no writes. What it changed stands,
// and a description has that stored, so that it cannot be lost with the coordinator.
func (d *scene) wasNotStored(refusing bool, errorCode int16) bool {
	if !refusing || errorCode != kerr.CoordinatorNotAvailable.Code {
		return false
	}
	if d.vacant() && d.chance(50) {
		d.deleteGroup()
	}
	d.describe(d.protocol())
	return true
}

// sendBeat sends a heartbeat, now and then to a log that refuses it, which it reports. Other times a description
// is asked for at the same moment, and may have to wait for the heartbeat's write.
func sendBeat[R any](d *scene, b beat, request kmsg.Request) (got *R, refusing bool) {
	if d.chance(8) {
		describe := kmsg.Request(&kmsg.ConsumerGroupDescribeRequest{Groups: []string{d.name}})
		if d.protocol() == streamsProtocol {
			describe = &kmsg.StreamsGroupDescribeRequest{Groups: []string{d.name}}
		}
		rival := d.launch(describe)
		got = ask[R](d, request)
		d.await(rival)
		return got, false
	}
	// Without an answer, there is no telling which id the broker made up.
	percent := percentIf(b.id != "", 2+percentIf(b.generation == leaveEpoch, 15))
	refusing = d.sometimesRefusing(percent, func() { got = ask[R](d, request) })
	return got, refusing
}
