package groups

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// moment is an instant on the broker, which a client can place only between two times of its own.
type moment struct{ from, to time.Duration }

func (m moment) plus(d time.Duration) moment { return moment{m.from + d, m.to + d} }
func (m moment) orEarlier(n moment) moment   { return moment{min(m.from, n.from), min(m.to, n.to)} }
func (m moment) orLater(n moment) moment     { return moment{max(m.from, n.from), max(m.to, n.to)} }

// deadlines lists, in order, when the group will change by itself.
func (d *scene) deadlines() []moment {
	all := d.classic.deadlines()
	if d.managed != nil {
		all = d.managed.deadlines()
	}
	slices.SortFunc(all, func(a, b moment) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	return slices.Compact(all)
}

// catchUp sits out each deadline that is too near for a step to fit before it, and applies it to the model.
func (d *scene) catchUp() {
	d.ageOffsets()
	for all := d.deadlines(); d.err == nil && len(all) > 0 && all[0].from <= d.now()+d.margin(); all = d.deadlines() {
		d.sleepUntil(all[0].to + d.unit)
		d.ageOffsets()
		switch {
		case all[0].from < d.writableFrom:
			d.stop(errInDoubt)
		case d.managed != nil:
			d.managed.timeOut(all[0])
		case len(all) > 1 && all[1].from < all[0].to:
			d.stop(errInDoubt)
		default:
			d.classic.timeOut(all[0])
		}
		d.ageOffsets()
	}
	d.horizon = d.now() + d.margin()
	d.judgeParked()
}

// wait stops just short of the next deadline, or just past it.
func (d *scene) wait() {
	all := d.deadlines()
	if len(all) == 0 {
		return
	}
	d.sleepUntil(pick(d, all[0].from-d.margin()-d.unit, all[0].to, d.now()+(all[0].from-d.now())/2))
	d.catchUp()
	// A description would make the coordinator store what it may have failed to.
	if d.chance(15) {
		d.failOver()
		d.catchUp()
	}
	d.describe(d.protocol())
}

// linger lets time pass while the members stay in touch, each in one way only.
func (d *scene) linger() {
	way := d.upTo(4)
	for end := d.now() + max(d.session(), 2*d.retention+d.margin()); d.now() < end && d.err == nil; {
		for _, who := range d.members() {
			d.catchUp()
			d.keepInTouch(who.id, way)
		}
		d.s.Host.Sleep(d.shortestSession() * 3 / 4)
	}
	d.catchUp()
	d.describe(d.protocol())
	d.catchUp()
	d.fetch()
}

// failOver ends the coordinator's term. The next one knows only what is in the log.
func (d *scene) failOver() {
	if !d.healed || d.err != nil {
		return
	}
	began, term := d.now(), d.term
	d.s.Env.Nodes.Depose(d.address)
	d.disconnect()
	for !d.findTermAfter(term) {
		if d.now() > began+d.session() {
			d.stop(errInDoubt)
			return
		}
		d.s.Host.Sleep(d.unit)
	}
	// The old coordinator may have met a deadline, and stored the result.
	if all := d.deadlines(); len(all) > 0 && all[0].from <= d.now() || d.now() > began+d.initialDelay() {
		d.stop(errInDoubt)
	}
	for _, c := range d.parked {
		d.await(c)
		if c.response != nil {
			d.expect(c.response, c.refusal(kerr.NotCoordinator))
		}
	}
	d.parked = nil
	d.ageOffsets()
	loaded := moment{began, d.now()}
	d.classic = d.classic.reloaded(loaded)
	if d.managed != nil {
		d.managed.reload(loaded)
	}
	d.restartSweeps()
}

// findTermAfter reports whether a later term's coordinator is at work.
func (d *scene) findTermAfter(after int32) bool {
	address, err := d.clients[0].TryFindGroup(d.name)
	if err != nil {
		return false
	}
	term := d.director.term(address)
	if term <= after {
		return false
	}
	response, err := d.clients[0].TryAt(address, &kmsg.OffsetFetchRequest{Version: 7, Group: d.name}, 0)
	if err != nil || response.(*kmsg.OffsetFetchResponse).ErrorCode != 0 {
		return false
	}
	d.address, d.term = address, term
	return true
}

// sometimesRefusing now and then sends a request while the coordinator's disk is too full for a write, unless the
// node has just freed some space. It reports whether it did.
func (d *scene) sometimesRefusing(percent int, request func()) bool {
	// A node measures its disk at each tick. If it had others beside it, it would hand over to them.
	notice := d.s.Values.Millis("tick-ms") + d.unit
	all, alone := d.deadlines(), len(d.s.Env.Bootstrap) == 1
	calm := d.retention == 0 && (len(all) == 0 || all[0].from > d.now()+2*notice+2*d.margin())
	if !d.healed || !alone || !calm || d.err != nil || !d.chance(percent) {
		request()
		return false
	}
	d.s.Env.Nodes.Cramp(d.address, notice+2*d.unit)
	d.s.Host.Sleep(notice)
	d.horizon = d.now() + d.unit
	request()
	d.s.Host.Sleep(notice + 2*d.unit)
	d.writableFrom, d.horizon = d.now(), d.now()+d.margin()
	return true
}
