package group

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/observe"
)

// assertSound holds after each rule.
func (m *membership) assertSound() {
	formed := m.state == completingRebalance || m.state == stable
	assert.That(m.state != empty || len(m.members) == 0, "an empty group has no members")
	assert.That(m.leader == nil || slices.Contains(m.members, m.leader), "a group's leader is a member")
	assert.That(!formed || m.leader != nil, "a generation has a leader")
	assert.That(!m.gathering || m.state == preparingRebalance, "a group gathers only in its join phase")
	assert.That(!m.assigning || m.state == completingRebalance, "a group stores an assignment only in its sync phase")
	for _, mem := range m.members {
		assert.That(mem.syncing == nil || m.state == completingRebalance, "a SyncGroup waits only in the sync phase")
		assert.That(!mem.owesSync || formed, "only a member of a generation owes a SyncGroup")
	}
}

// assertLogged holds a live group to its record, which a later coordinator would load.
func (m *membership) assertLogged(stored *kmsg.GroupMetadataValue) {
	if m.state != stable {
		return
	}
	assert.That(stored != nil && stored.Generation == m.generation, "a stable generation is in the log")
	assert.That(stored.ProtocolType == m.protocolType && stored.Protocol != nil && *stored.Protocol == m.protocol,
		"the log has a stable generation's protocol")
	assert.That(len(stored.Members) == len(m.members), "the log has every member of a stable generation")
	for i, mem := range m.members {
		assert.That(bytes.Equal(stored.Members[i].Assignment, mem.assignment), "the log has each member's assignment")
		if mem.joining == nil { // A static member's next instance waits for its record.
			assert.That(stored.Members[i].MemberID == mem.id, "the log has each member's id")
			assert.That((*stored.Leader == mem.id) == (mem == m.leader), "the log has a stable generation's leader")
		}
	}
}

// assertSaved holds a consumer or Streams group to its records, unless the log is behind it.
func (c *Coordinator) assertSaved(g *managedGroup) {
	if c.closed || c.managed[g.id] != g || g.lastWrite != nil && (!g.lastWrite.done || g.lastWrite.err != nil) {
		return
	}
	g.AssertStored(c.store.managed[g.id])
	assert.That(g.replacesClassic || c.store.metadata[g.id] == nil, "a group is stored under one protocol")
	assert.That(g.lastWrite == nil || !g.replacesClassic, "a group's first write deletes its classic record")
	classic := c.active[g.id]
	assert.That(classic == nil || classic.idle() && !classic.saveDue, "a converted classic group has nothing left to do")
}

// assertSettled checks, before a request parks or returns, that its rule's timeouts are being watched.
func (c *Coordinator) assertSettled(g *group) {
	if !c.closed {
		g.alarm.assertRingsBy(g.nextDeadline())
	}
}

func (a *alarm) assertRingsBy(deadline time.Duration) {
	assert.That(deadline == never || a.timer != nil && a.at <= deadline, "a timer is set for a group's next deadline")
}

// assertTidy checks that nothing is kept for what is over. It goes through all groups, so it is called seldom.
func (c *Coordinator) assertTidy() {
	if c.closed {
		return
	}
	for _, g := range c.active {
		assert.That(g.writes > 0 || g.writes == 0 && !g.idle(), "an idle group is kept only while it is being saved")
		assert.That(len(g.events) == 0 || g.writes > 0, "a group's events are reported once")
	}
	for _, count := range c.committing {
		assert.That(count > 0, "a group is listed as committing only while it is")
	}
	for _, stored := range c.store.managed {
		assert.That(!stored.Empty(), "a deleted group is forgotten")
	}
	for _, keys := range c.store.open {
		assert.That(len(keys) > 0, "a transaction without offsets is forgotten")
	}
}

// assertMayExpire holds an offset to the times in the log, since a client cannot tell just when a sweep comes.
func (c *Coordinator) assertMayExpire(id string, at *slot, now int64) {
	latest := now - c.cfg.OffsetsRetention.Milliseconds()
	assert.That(len(at.pending) == 0 && at.committed.CommitTimestamp <= latest, "an offset is kept for its retention")
	if stored := c.store.metadata[id]; stored != nil && c.active[id] == nil && c.managed[id] == nil {
		deserted := len(stored.Members) == 0 && stored.CurrentStateTimestamp <= latest
		assert.That(deserted, "a classic group's offsets outlast its members by their retention")
	}
}

// assertIndexed checks a slot against the index of open transactions.
func (s *store) assertIndexed(key slotKey, at *slot) {
	for _, p := range at.pending {
		_, listed := s.open[p.producerID][key]
		assert.That(listed, "a pending offset is listed under its transaction")
	}
}

func assertListedInOrder(groups []kmsg.ListGroupsResponseGroup) {
	for i := 1; i < len(groups); i++ {
		assert.That(groups[i-1].Group < groups[i].Group, "groups are listed once each, in order")
	}
}

// Held implements [observe.Coordinator]. It has the offsets and the classic
// groups, which are the records in Kafka's formats.
func (c *Coordinator) Held() iter.Seq[observe.Held] {
	var all []observe.Held
	for group, value := range c.store.metadata {
		all = append(all, observe.Held{Key: metadataRecord(group, nil, 0).Key, Value: value.AppendTo(nil), PendingFor: -1})
	}
	for group, slots := range c.store.offsets {
		for tp, at := range slots {
			key := offsetRecord(group, tp, nil, 0).Key
			if at.committed != nil {
				all = append(all, observe.Held{Key: key, Value: at.committed.AppendTo(nil), PendingFor: -1})
			}
			for _, p := range at.pending {
				all = append(all, observe.Held{Key: key, Value: p.AppendTo(nil), PendingFor: p.producerID})
			}
		}
	}
	return slices.Values(all)
}
