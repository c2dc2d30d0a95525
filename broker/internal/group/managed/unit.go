package managed

import (
	"cmp"
	"slices"
)

// unit is what a member can be given: a partition, or one role in a task.
type unit struct {
	// source is the 16 bytes of a topic's id, or the id of a subtopology.
	source  string
	index   int32
	standby bool
}

func (u unit) compare(v unit) int {
	if order := cmp.Or(cmp.Compare(u.source, v.source), cmp.Compare(u.index, v.index)); order != 0 {
		return order
	}
	switch {
	case u.standby == v.standby:
		return 0
	case u.standby:
		return 1
	}
	return -1
}

// as returns the same task in the given role.
func (u unit) as(standby bool) unit { return unit{u.source, u.index, standby} }

// units is a set in sorted order. Like a list of grants, it is replaced and
// never changed in place, so copies of a member may share it.
type units []unit

func sorted(list []unit) units {
	slices.SortFunc(list, unit.compare)
	return slices.Compact(list)
}

func (s units) has(u unit) bool {
	_, found := slices.BinarySearchFunc(s, u, unit.compare)
	return found
}

// bySource calls add for each source that has units in the given role.
func (s units) bySource(standby bool, add func(source string, indexes []int32)) {
	for len(s) > 0 {
		source := s[0].source
		var indexes []int32
		for ; len(s) > 0 && s[0].source == source; s = s[1:] {
			if s[0].standby == standby {
				indexes = append(indexes, s[0].index)
			}
		}
		if indexes != nil {
			add(source, indexes)
		}
	}
}

// grant is a unit that a member has held without a break since an epoch.
type grant struct {
	unit
	since int32
}

// grants are in the order of their units.
type grants []grant

func (s grants) find(u unit) (grant, bool) {
	i, found := slices.BinarySearchFunc(s, u, grant.compare)
	if !found {
		return grant{}, false
	}
	return s[i], true
}

func (s grants) units() units {
	list := make(units, len(s))
	for i, held := range s {
		list[i] = held.unit
	}
	return list
}

func (s grants) split(keep func(unit) bool) (kept, lost grants) {
	for _, held := range s {
		if keep(held.unit) {
			kept = append(kept, held)
		} else {
			lost = append(lost, held)
		}
	}
	return kept, lost
}

func (s grants) with(more grants) grants {
	all := slices.Concat(s, more)
	slices.SortFunc(all, func(a, b grant) int { return a.compare(b.unit) })
	return all
}

// ownership is what a heartbeat says that its member works on.
type ownership struct {
	// stated is false if the heartbeat left the list out, as unchanged.
	stated bool
	units  units
}

func (o ownership) mayIncludeAny(list grants) bool {
	return slices.ContainsFunc(list, func(held grant) bool { return !o.stated || o.units.has(held.unit) })
}

func (o ownership) liesWithin(list grants) bool {
	return o.stated && !slices.ContainsFunc(o.units, func(u unit) bool {
		_, found := list.find(u)
		return !found
	})
}
