package managed

import (
	"slices"

	"github.com/oncesim/oncesim/broker/internal/assert"
)

// AssertStored holds the group to its records, which a later coordinator would
// load. None of its writes may be under way. It passes over a group with unsaved changes.
func (g *Group) AssertStored(s *Stored) {
	if g.unsaved.head || g.unsaved.topology || len(g.unsaved.members) > 0 {
		return
	}
	assert.That(s != nil && s.head != nil && *s.head == g.head, "a saved group has the epochs of its record")
	assert.That((s.topology == nil) == (g.topology == nil), "a saved group has the topology of its record")
	assert.That(len(s.members) == len(g.members), "a saved group has the members of its records")
	for _, m := range g.members {
		stored := s.members[m.id]
		assert.That(stored != nil && stored.equal(m.profile), "a saved member is described as in its record")
		assert.That(stored.epoch == m.epoch && stored.previousEpoch == m.previousEpoch,
			"a saved member has the epochs of its record")
		assert.That(slices.Equal(stored.assigned, m.assigned) && slices.Equal(stored.revoking, m.revoking) &&
			slices.Equal(stored.target, m.target), "a saved member has the units of its record")
		assert.That(stored.storedBytes == m.storedBytes, "a saved member counts for the size of its record")
	}
}

// assertHolders checks the index of who has what against a member's own lists,
// just after they have changed from before.
func (g *Group) assertHolders(m *member, before progress) {
	for _, list := range [...]grants{before.assigned, before.revoking, m.assigned, m.revoking} {
		for _, held := range list {
			_, assigned := m.assigned.find(held.unit)
			_, revoking := m.revoking.find(held.unit)
			holders, listed := g.holders[held.unit]
			assert.That(!assigned || !revoking, "a member does not keep a unit that it is giving up")
			assert.That(slices.Contains(holders, m) == (assigned || revoking), "a unit is listed under those who have it")
			assert.That(!listed || len(holders) > 0, "a unit that nobody has is not listed")
		}
	}
}

// assertEmpty checks that nothing of a group's members outlasts them.
func (g *Group) assertEmpty() {
	assert.That(len(g.members) == 0, "only an empty group is deleted")
	assert.That(len(g.holders) == 0, "nobody has a unit in an empty group")
}
