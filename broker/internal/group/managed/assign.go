package managed

import (
	"cmp"
	"slices"
)

// pool is the units of one source, and the members that may have them.
type pool struct {
	source string
	size   int32
	// takers are positions in the list of members, in rising order.
	takers []int
}

// assignRanges gives each taker one run of each pool. Pools of one size and the
// same takers are cut alike, which is what a join of two topics needs.
func assignRanges(members []*member, pools []pool) []units {
	// Static members come first, and keep their order when their member ids change.
	name := func(i int) string {
		if members[i].instanceID != "" {
			return "0" + members[i].instanceID
		}
		return "1" + members[i].id
	}
	lists := make([][]unit, len(members))
	for _, p := range pools {
		takers := slices.Clone(p.takers)
		slices.SortStableFunc(takers, func(a, b int) int { return cmp.Compare(name(a), name(b)) })
		var next int32
		for place, taker := range takers {
			left := int32(len(takers) - place)
			for share := (p.size - next + left - 1) / left; share > 0; share-- {
				lists[taker] = append(lists[taker], unit{source: p.source, index: next})
				next++
			}
		}
	}
	return asTargets(lists)
}

// assignEvenly leaves units where they are, as far as it can while no member has
// two more than another that could take one of them.
func assignEvenly(members []*member, pools []pool) []units {
	b := balance{members: members, pools: map[string]pool{}, lists: make([][]unit, len(members))}
	for _, p := range pools {
		b.pools[p.source] = p
	}
	placed := b.keepTargets()
	for _, p := range pools {
		for index := range p.size {
			if u := (unit{source: p.source, index: index}); !placed[u] {
				taker := b.bestTaker(u)
				b.lists[taker] = append(b.lists[taker], u)
			}
		}
	}
	// Units are given away from the end, so this order spreads each source.
	for _, list := range b.lists {
		slices.SortStableFunc(list, func(u, v unit) int { return cmp.Compare(u.index, v.index) })
	}
	for moved := true; moved; {
		moved = b.level()
	}
	return asTargets(b.lists)
}

type balance struct {
	members []*member
	pools   map[string]pool
	lists   [][]unit
}

// keepTargets starts from the active units of the last targets that still fit.
func (b *balance) keepTargets() map[unit]bool {
	placed := map[unit]bool{}
	for i, m := range b.members {
		for _, u := range m.target {
			p := b.pools[u.source]
			if _, takes := slices.BinarySearch(p.takers, i); takes && !u.standby && u.index < p.size {
				b.lists[i] = append(b.lists[i], u)
				placed[u] = true
			}
		}
	}
	return placed
}

// bestTaker is the one with the fewest units. Among equals, one that has a
// standby of the task need not restore its state.
func (b *balance) bestTaker(u unit) int {
	takers := b.pools[u.source].takers
	best := takers[0]
	for _, i := range takers[1:] {
		fewer := len(b.lists[best]) - len(b.lists[i])
		if fewer > 0 || fewer == 0 && b.members[i].target.has(u.as(true)) {
			best = i
		}
	}
	return best
}

// level moves units away from the fullest members, and reports whether it moved any.
func (b *balance) level() (moved bool) {
	stuck := make([]bool, len(b.lists))
	for {
		donor := -1
		for i, list := range b.lists {
			if !stuck[i] && (donor < 0 || len(list) > len(b.lists[donor])) {
				donor = i
			}
		}
		switch {
		case donor < 0:
			return moved
		case b.giveOne(donor):
			moved = true
		default:
			stuck[donor] = true
		}
	}
}

func (b *balance) giveOne(donor int) bool {
	list := b.lists[donor]
	for at, u := range slices.Backward(list) {
		if taker := b.bestTaker(u); len(b.lists[taker])+1 < len(list) {
			b.lists[taker] = append(b.lists[taker], u)
			b.lists[donor] = slices.Delete(list, at, at+1)
			return true
		}
	}
	return false
}

// addStandbys puts up to copies standbys of each task in the pools on processes
// that do not have the task yet. It prefers members that have its state already.
func addStandbys(members []*member, targets []units, pools []pool, copies int) []units {
	lists, activeAt := make([][]unit, len(members)), map[unit]string{}
	for i, target := range targets {
		lists[i] = slices.Clone(target)
		for _, u := range target {
			activeAt[u] = members[i].processID
		}
	}
	for _, p := range pools {
		for index := range p.size {
			task := unit{source: p.source, index: index}
			cost := func(i int) int {
				if members[i].target.has(task) || members[i].target.has(task.as(true)) {
					return -1
				}
				return len(lists[i])
			}
			candidates, taken := slices.Clone(p.takers), activeAt[task]
			for range copies {
				candidates = slices.DeleteFunc(candidates, func(i int) bool { return members[i].processID == taken })
				if len(candidates) == 0 {
					break
				}
				best := slices.MinFunc(candidates, func(a, b int) int { return cmp.Compare(cost(a), cost(b)) })
				lists[best] = append(lists[best], task.as(true))
				taken = members[best].processID
			}
		}
	}
	return asTargets(lists)
}

func asTargets(lists [][]unit) []units {
	targets := make([]units, len(lists))
	for i, list := range lists {
		targets[i] = sorted(list)
	}
	return targets
}
