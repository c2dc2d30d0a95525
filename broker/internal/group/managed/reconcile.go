package managed

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/assert"
)

func (g *Group) reconciled(m *member) bool {
	// In the target epoch, what is assigned lies within the target.
	return m.epoch == g.targetEpoch && len(m.revoking) == 0 && len(m.assigned) == len(m.target)
}

// reconcile takes a member one step towards its target. A member first gives up
// what is not in the target, and stays in its epoch meanwhile. Only then does it
// enter the target epoch, where it gets each unit once nobody else has it.
func (g *Group) reconcile(m *member, owned ownership, now time.Duration) {
	if g.reconciled(m) || owned.mayIncludeAny(m.revoking) {
		return
	}
	kept, lost := m.assigned.split(m.target.has)
	if owned.mayIncludeAny(lost) {
		g.advance(m, progress{epoch: m.epoch, previousEpoch: m.epoch, assigned: kept, revoking: lost})
		m.revokeBy = now + m.rebalanceTimeout
		g.probe(probeRevoking)
		return
	}
	var gained grants
	for _, u := range m.target {
		_, has := kept.find(u)
		switch {
		case has:
		case g.heldByAnother(m, u):
			g.probe(probeWithheld)
		default:
			gained = append(gained, grant{u, g.targetEpoch})
		}
	}
	if slices.ContainsFunc(m.revoking, func(held grant) bool { return m.target.has(held.unit) }) {
		g.probe(probeRegained)
	}
	if len(gained) > 0 {
		g.probe(probeGranted)
	}
	g.advance(m, progress{epoch: g.targetEpoch, previousEpoch: m.epoch, assigned: kept.with(gained)})
}

// heldByAnother reports whether m must wait for a unit. An active one has a single
// holder. A process has a task in one role only, since both use the same folder.
func (g *Group) heldByAnother(m *member, u unit) bool {
	for _, standby := range [...]bool{false, true} {
		for _, other := range g.holders[u.as(standby)] {
			bothActive := !standby && !u.standby
			if other != m && (bothActive || other.processID == m.processID) {
				return true
			}
		}
	}
	return false
}

// advance is the only way in which a member's epoch or units change.
func (g *Group) advance(m *member, next progress) {
	sameAssignment := slices.Equal(m.assigned, next.assigned)
	sameUnits := sameAssignment && slices.Equal(m.revoking, next.revoking)
	if sameUnits && m.epoch == next.epoch && m.previousEpoch == next.previousEpoch {
		return
	}
	defer g.assertHolders(m, m.progress)
	assert.That(next.epoch <= g.targetEpoch, "no member is ahead of the target epoch")
	g.release(m)
	m.progress = next
	g.hold(m)
	g.unsaved.addMember(m.id)
	if m.endpoint.set && !sameAssignment {
		g.endpointsChanged()
	}
}

func (g *Group) hold(m *member) {
	for _, held := range slices.Concat(m.assigned, m.revoking) {
		assert.That(held.standby || len(g.holders[held.unit]) == 0, "a partition or an active task has one owner")
		g.holders[held.unit] = append(g.holders[held.unit], m)
	}
}

func (g *Group) release(m *member) {
	for _, held := range slices.Concat(m.assigned, m.revoking) {
		others := slices.DeleteFunc(g.holders[held.unit], func(holder *member) bool { return holder == m })
		if len(others) == 0 {
			delete(g.holders, held.unit)
		} else {
			g.holders[held.unit] = others
		}
	}
}

// retarget makes targets, one for each member in order, those of the group's epoch.
func (g *Group) retarget(targets []units) {
	for i, m := range g.members {
		if !slices.Equal(m.target, targets[i]) {
			m.target = targets[i]
			g.unsaved.addMember(m.id)
		}
	}
	g.targetEpoch, g.unsaved.head = g.epoch, true
	g.probe(probeRetargeted)
}

// Commit is who commits offsets, and how.
type Commit struct {
	MemberID string
	Epoch    int32
	// Anonymous is set for a transaction that names no member, as before KIP-447.
	Anonymous bool
	// Outdated is set for a version of OffsetCommit that has no member epochs.
	Outdated bool
}

// Position is a partition whose offset is committed.
type Position struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
}

// AllowCommit is the fence that keeps a member from committing offsets of
// partitions that it has lost.
func (g *Group) AllowCommit(c Commit, positions []Position) *kerr.Error {
	if c.Anonymous || c.Epoch < 0 && len(g.members) == 0 {
		return nil
	}
	m := g.memberByID(c.MemberID)
	switch {
	case m == nil:
		return kerr.UnknownMemberID
	case c.Outdated:
		return kerr.UnsupportedVersion
	case c.Epoch == m.epoch:
		return nil
	case c.Epoch > m.epoch:
		return kerr.StaleMemberEpoch
	}
	// Epochs move in the background, so a healthy member often commits in an old
	// one. That is safe for what nobody else can have had since.
	for _, at := range positions {
		if !m.hasHeldSince(g.unitOf(at), c.Epoch) {
			g.probe(probeOldEpochRefused)
			return kerr.StaleMemberEpoch
		}
	}
	g.probe(probeOldEpochCommitted)
	return nil
}

func (m *member) hasHeldSince(u unit, epoch int32) bool {
	held, found := m.assigned.find(u)
	if !found {
		held, found = m.revoking.find(u)
	}
	return found && held.since <= epoch
}

// unitOf returns a unit that nobody holds if no task reads the topic.
func (g *Group) unitOf(at Position) unit {
	if g.protocol == Consumer {
		return unit{source: string(at.TopicID[:]), index: at.Partition}
	}
	if reader := g.topology.readerOf(at.Topic); reader != nil {
		return unit{source: reader.SubtopologyID, index: at.Partition}
	}
	return unit{index: -1}
}

// AllowFetch checks the member that an OffsetFetch names, if it names one.
func (g *Group) AllowFetch(memberID *string, epoch int32) *kerr.Error {
	if memberID == nil && epoch < 0 {
		return nil
	}
	var m *member
	if memberID != nil {
		m = g.memberByID(*memberID)
	}
	switch {
	case m == nil:
		return kerr.UnknownMemberID
	case m.epoch != epoch:
		return kerr.StaleMemberEpoch
	}
	return nil
}
