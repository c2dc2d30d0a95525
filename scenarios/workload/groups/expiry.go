package groups

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A coordinator sweeps once in each retention, at times that no client knows. So an unused offset may be gone
// after one retention, and must be gone after two.

// keeps reports whether something keeps an offset from expiring.
func (d *scene) keeps(s *slot) bool {
	if g := d.classic; d.managed == nil && !g.idle() && (g.state != stable || g.protocolType != consumerType) {
		return true
	}
	return s.pending != nil || d.reads(s.topic)
}

// expiresAt is the end of an unused offset's retention.
func (d *scene) expiresAt(s *slot) moment {
	last := s.committed.at
	if d.managed == nil && d.classic.idle() {
		last = last.orLater(d.classic.emptiedAt)
	}
	return last.plus(d.retention)
}

// skew bounds how far apart two nodes' clocks are. One may date a commit, and the other decide on its expiry.
func (d *scene) skew() time.Duration { return 2 * d.s.Env.Runner.ClockSkew() }

// ageOffsets is called before and after every change of the group.
func (d *scene) ageOffsets() {
	if d.retention == 0 {
		return
	}
	for _, s := range d.slots {
		if d.keeps(s) {
			s.unusedSince = 0
			continue
		}
		if s.unusedSince == 0 {
			s.unusedSince = d.now()
		}
		// An empty group's retention ends early if the group changes protocol. The sweeps until then still spared it.
		s.unusedSince = max(s.unusedSince, min(d.now(), d.expiresAt(s).to))
		s.atRisk = s.atRisk || d.expiresAt(s).from <= d.now()+2*d.margin()+d.skew()
	}
	deserted := d.vacant() && (d.managed != nil || d.classic.idle())
	safe := func(s *slot) bool { return !s.atRisk || s.pending != nil }
	if deserted && d.exists() && !slices.ContainsFunc(d.slots, safe) {
		d.stop(errSwept)
	}
}

// restartSweeps gives a new coordinator its time for the first one.
func (d *scene) restartSweeps() {
	for _, s := range d.slots {
		s.unusedSince = 0
	}
}

// survives reports whether a committed offset must be in a response. Where either is right, it follows the response.
func (d *scene) survives(s *slot, got *kmsg.OffsetFetchResponse) bool {
	if !s.atRisk {
		return true
	}
	seen := false
	for _, g := range got.Groups {
		for _, t := range g.Topics {
			for _, p := range t.Partitions {
				seen = seen || p.Offset == s.committed.offset
			}
		}
	}
	grace := d.retention + d.margin() + d.skew()
	overdue := s.unusedSince > 0 && max(s.unusedSince, d.expiresAt(s).to)+grace < d.at.from
	s.atRisk = false
	if !seen || overdue {
		s.committed = nil
	}
	return s.committed != nil
}

// outlastRetention reads the offsets just before the next of them may expire, and waits until it may.
func (d *scene) outlastRetention() {
	safe := where(d.slots, func(s *slot) bool { return !s.atRisk && !d.keeps(s) })
	if d.retention == 0 || len(safe) == 0 {
		return
	}
	due := d.expiresAt(pick(d, safe...))
	d.sleepUntil(due.from - 3*d.margin())
	d.catchUp()
	d.fetch()
	d.sleepUntil(due.to)
}

// awaitSweep demands that a deserted group goes, with its offsets.
func (d *scene) awaitSweep() {
	if d.skew() > 0 {
		d.stop(errInDoubt)
		return
	}
	d.s.Host.Sleep(2*d.retention + 2*d.margin())
	d.classic, d.managed, d.slots, d.parked = newClassicGroup(d.timing), nil, nil, nil
	d.catchUp()
	d.list()
	d.fetch()
}
