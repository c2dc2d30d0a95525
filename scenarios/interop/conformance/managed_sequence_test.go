package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// managedSequence is a sequence for the protocols in which the broker assigns.
//
// Consumers use the range assignor, which any broker computes alike. Which task
// goes where is a broker's own choice, so a Streams group has two tasks and two
// members, which come and go only at rest, and steps tell how many tasks, not which.
type managedSequence struct {
	*client
	rand    *rand.Rand
	streams bool
	members []*seat
	writer  *producer
	steps   []step
	// fencedInstance is true once a heartbeat was refused for its instance id.
	fencedInstance bool
}

// seat is a member, with what it knew before its last answer.
type seat struct {
	*beater
	formerEpoch int32
	former      []int32
}

func playManaged(c *client, seed uint64) []step {
	s := &managedSequence{client: c, rand: rand.New(rand.NewPCG(seed, 1)), streams: seed%2 == 0}
	partitions, ids := int32(4), []string{"a", "b", "c"}
	if s.streams {
		partitions, ids = 2, ids[:2]
	}
	topic := c.createTopic("topic", partitions)[0].topic
	for _, id := range ids {
		m := &seat{beater: c.beater(s.streams, id, topic)}
		if s.rand.IntN(3) == 0 {
			m.instance = new("static")
		}
		s.members = append(s.members, m)
	}
	s.writer = c.transactional(tv1, "id")
	s.join(s.members[0])
	for len(s.steps) < stepsPerSequence {
		pick(s.rand, s.join, s.join, s.heartbeat, s.heartbeat, s.heartbeat, s.heartbeat, s.heartbeat, s.resubscribe,
			s.leave, s.commit, s.commit, s.commitInTransaction, s.fetchOffsets, s.observe, s.observe,
		)(pick(s.rand, s.members...))
	}
	c.ok(c.send(anyNode, deleteRequest(topic)))
	return s.steps
}

func (s *managedSequence) show(partitions []int32) string {
	switch {
	case partitions == nil:
		return "unchanged"
	case s.streams:
		return fmt.Sprint(len(partitions))
	}
	return fmt.Sprint(partitions)
}

func (s *managedSequence) note(req, outcome string) { s.steps = append(s.steps, step{req, outcome}) }

func (s *managedSequence) beat(m *seat, req kmsg.Request, text string) {
	epoch, assigned := m.generation, m.assigned
	resp := m.exchange(req)
	s.fencedInstance = s.fencedInstance || errorIn(resp) == kerr.FencedInstanceID
	if m.generation != epoch {
		m.formerEpoch = epoch
	}
	if !slices.Equal(m.assigned, assigned) {
		m.former = assigned
	}
	knows := fmt.Sprintf(" epoch=%d assigned=%s statuses=%v", m.generation, s.show(m.assigned), m.statuses)
	s.note(fmt.Sprintf("%s %s static=%v %s", kmsg.NameForKey(req.Key()), m.id, m.instance != nil, text),
		nameOf(errorIn(resp))+knows)
}

// settle brings a Streams group to rest.
func (s *managedSequence) settle() {
	for round := 0; s.streams && round < 3; round++ {
		for _, m := range s.members {
			if m.generation > 0 {
				m.acknowledge()
				m.former = m.assigned
			}
		}
	}
}

func (s *managedSequence) join(m *seat) {
	s.settle()
	text := "join"
	if m.generation == -2 && s.fencedInstance {
		text += " (back after a fenced heartbeat)"
	}
	s.beat(m, m.request(0, []int32{}), text)
}

func (s *managedSequence) leave(m *seat) {
	s.settle()
	epoch := int32(-1)
	if m.instance != nil {
		epoch = pick[int32](s.rand, -1, -2, -2)
	}
	s.beat(m, m.request(epoch, nil), fmt.Sprint("leave epoch=", epoch))
}

// epoch is usually the member's own.
func (s *managedSequence) epoch(m *seat) int32 {
	return max(1, pick(s.rand, m.generation, m.generation, m.generation, m.formerEpoch, m.generation+1))
}

func (s *managedSequence) heartbeat(m *seat) {
	epoch, owned := s.epoch(m), pick(s.rand, m.assigned, m.assigned, m.former, nil)
	s.beat(m, m.request(epoch, owned), fmt.Sprintf("epoch=%d owned=%s", epoch, s.show(owned)))
}

func (s *managedSequence) resubscribe(m *seat) {
	if s.streams || m.generation <= 0 {
		return
	}
	req := m.consumerRequest(m.generation, pick(s.rand, m.assigned, nil))
	req.SubscribedTopicNames = pick(s.rand, m.topics, []string{})
	s.beat(m, req, fmt.Sprintf("subscribes=%d owned=%v", len(req.SubscribedTopicNames), req.Topics != nil))
}

// somePartition picks one by its place among those that the member has or had.
func (s *managedSequence) somePartition(m *seat) (int32, string) {
	lost := slices.DeleteFunc(slices.Clone(m.former), func(p int32) bool { return slices.Contains(m.assigned, p) })
	switch wantsLost := s.rand.IntN(2) == 0; {
	case len(lost) == 1 && wantsLost:
		return lost[0], "lost"
	case len(m.assigned) == 1 || !s.streams && len(m.assigned) > 0:
		return m.assigned[0], "assigned"
	case !s.streams:
		return 0, "first"
	}
	return -1, ""
}

func (s *managedSequence) commit(m *seat) {
	epoch := s.epoch(m)
	if index, which := s.somePartition(m); index >= 0 {
		s.note(fmt.Sprintf("OffsetCommit %s epoch=%d partition=%s", m.id, epoch, which),
			nameOf(errorIn(m.commitAt(epoch, index))))
	}
}

func (s *managedSequence) commitInTransaction(m *seat) {
	epoch := s.epoch(m)
	index, which := s.somePartition(m)
	if index < 0 {
		return
	}
	s.ok(s.send(s.writer.coordinator(), s.writer.addOffsetsRequest(m.group)))
	req := s.writer.offsetsRequest(m.inGeneration(epoch-m.generation), partition{m.topics[0], index}, 1)
	s.note(fmt.Sprintf("TxnOffsetCommit %s epoch=%d partition=%s", m.id, epoch, which),
		nameOf(errorIn(s.send(groupOf(m.group), req))))
}

func (s *managedSequence) fetchOffsets(m *seat) {
	epoch := s.epoch(m)
	s.note(fmt.Sprintf("OffsetFetch %s epoch=%d", m.id, epoch), nameOf(errorIn(m.fetchAt(epoch))))
}

func (s *managedSequence) observe(m *seat) {
	g := m.summary()
	s.note("describe", fmt.Sprintf("%s %s epoch=%d/%d %v", g.state, nameOf(g.err), g.epoch, g.assignmentEpoch, g.members))
}
