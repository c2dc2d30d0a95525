package groups

import (
	"cmp"
	"slices"
)

// supply is the shares of one source, and the members that may have them.
type supply struct {
	source string
	size   int32
	takers []*managedMember
	// standbys is how many copies of each share are wanted.
	standbys int
}

// retarget holds a new target assignment to what its assignor promises, and adopts it.
func (d *scene) retarget(supplies []supply, targets map[string]shares) {
	g, due := d.managed, 0
	for _, s := range supplies {
		for index := range s.size {
			due += d.judgeOwners(s, share{source: s.source, index: index}, targets)
		}
	}
	given := 0
	for _, m := range g.members {
		given += len(targets[m.id])
	}
	d.demand(given == due, "the target assignment gives out %d partitions or tasks, expected %d", given, due)
	if g.assignor() == "range" {
		d.judgeRanges(supplies, targets)
	} else {
		d.judgeBalance(supplies, targets)
		d.judgeStickiness(supplies, targets)
	}
	for _, m := range g.members {
		m.target = setOf(targets[m.id])
	}
	g.targetEpoch = g.epoch
}

// judgeOwners demands one owner of a share, and its standbys on other processes. It returns their number.
func (d *scene) judgeOwners(s supply, item share, targets map[string]shares) int {
	owners := where(s.takers, func(m *managedMember) bool { return targets[m.id].has(item) })
	d.demand(len(owners) == 1,
		"%d members that can take number %d of %q are to have it", len(owners), item.index, s.source)
	if len(owners) != 1 {
		return 0
	}
	processes := func(members []*managedMember) int {
		var names []string
		for _, m := range where(members, func(m *managedMember) bool { return m.process != owners[0].process }) {
			names = append(names, m.process)
		}
		return len(distinct(names))
	}
	standbys := where(s.takers, func(m *managedMember) bool { return targets[m.id].has(item.as(true)) })
	want := min(s.standbys, processes(s.takers))
	d.demand(len(standbys) == want && processes(standbys) == want,
		"task %s_%d has %d standbys on %d other processes, expected %d",
		s.source, item.index, len(standbys), processes(standbys), want)

	hasState := func(m *managedMember) bool { return m.target.has(item) || m.target.has(item.as(true)) }
	d.demand(len(where(standbys, hasState)) == min(want, processes(where(s.takers, hasState))),
		"a standby of task %s_%d passes over a member that has its state", s.source, item.index)
	return 1 + want
}

// judgeRanges demands runs in the order of the members, static ones first, with the longer runs in front.
func (d *scene) judgeRanges(supplies []supply, targets map[string]shares) {
	for _, s := range supplies {
		takers := slices.Clone(s.takers)
		slices.SortStableFunc(takers, func(a, b *managedMember) int {
			return cmp.Compare(cmp.Or(a.instance, "~"), cmp.Or(b.instance, "~"))
		})
		next, count := int32(0), int32(len(takers))
		for place, m := range takers {
			for range (s.size + count - 1 - int32(place)) / count {
				d.demand(targets[m.id].has(share{source: s.source, index: next}),
					"range does not give partition %d of %d to member %d of %d", next, s.size, place+1, count)
				next++
			}
		}
	}
}

func actives(s shares) shares { return where(s, func(item share) bool { return !item.standby }) }

// judgeBalance demands that nobody has two more than a member that could take one over.
func (d *scene) judgeBalance(supplies []supply, targets map[string]shares) {
	for _, s := range supplies {
		for _, rich := range s.takers {
			has := actives(targets[rich.id])
			if !slices.ContainsFunc(has, func(item share) bool { return item.source == s.source }) {
				continue
			}
			for _, poor := range s.takers {
				fewer := len(actives(targets[poor.id]))
				d.demand(len(has) <= fewer+1, "%s is to have %d, and %s only %d", rich.id, len(has), poor.id, fewer)
			}
		}
	}
}

// judgeStickiness demands that, where all can take everything, nobody gives up one share and gets another.
func (d *scene) judgeStickiness(supplies []supply, targets map[string]shares) {
	if len(supplies) == 0 {
		return
	}
	takers := supplies[0].takers
	if slices.ContainsFunc(supplies, func(s supply) bool { return !slices.Equal(s.takers, takers) }) {
		return
	}
	exists := func(item share) bool {
		return slices.ContainsFunc(supplies, func(s supply) bool {
			return s.source == item.source && item.index < s.size
		})
	}
	for _, m := range takers {
		before, after := where(actives(m.target), exists), actives(targets[m.id])
		d.demand(len(before.without(after)) == 0 || len(after.without(before)) == 0,
			"%s is to swap %d of its partitions or tasks for others", m.id, len(before.without(after)))
	}
}
