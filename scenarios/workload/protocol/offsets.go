package protocol

import (
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// committedPartitions are few, so that commits meet. None comes twice, since brokers differ in which copy wins.
func (c *caller) committedPartitions() []partition {
	partitions := []partition{c.partitionOf(c.orOdd(c.topics[plain]))}
	if c.s.Chance(30) {
		partitions = append(partitions, c.partitionOf(c.topics[scratch]))
	}
	return partitions
}

func (c *caller) drawCommit(p partition) kmsg.OffsetCommitRequestTopicPartition {
	offset := c.unique()
	note := mostly(c, strconv.Itoa(offset),
		strings.Repeat("x", 4096), strings.Repeat("x", 4097), strings.Repeat("é", 4096))
	return kmsg.OffsetCommitRequestTopicPartition{
		Partition: p.index, Offset: int64(offset), LeaderEpoch: int32(c.upTo(3) - 1), Metadata: pick(c, &note, &note, nil),
	}
}

// committer draws a member of the group, or a client outside it.
func (c *caller) committer(g *group) member {
	if len(g.members) == 0 || c.s.Chance(30) {
		return member{generation: mostly[int32](c, -1, 1)}
	}
	return c.posing(pick(c, g.members...))
}

func (c *caller) commitOffsets() {
	g := c.anyGroup()
	m := c.committer(g)
	request := &kmsg.OffsetCommitRequest{
		Version: c.version(kmsg.OffsetCommit), Group: g.text, RetentionTimeMillis: -1,
		Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
	}
	if m.protocol != classic && !c.odd() {
		request.Version = c.versionWithin(kmsg.OffsetCommit, 9, 10)
	}
	for _, p := range c.committedPartitions() {
		request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{
			Topic: p.text, TopicID: p.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{c.drawCommit(p)},
		})
	}
	c.tell(request, g.route(), &g.name)
}

func (c *caller) commitInTransaction(version int16, t *transaction, g *group) {
	by, m := c.claimed(t), c.committer(g)
	request := &kmsg.TxnOffsetCommitRequest{
		Version: version, TransactionalID: t.text, ProducerID: by.id, ProducerEpoch: by.epoch,
		Group: g.text, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
	}
	for _, p := range c.committedPartitions() {
		drawn := c.drawCommit(p)
		request.Topics = append(request.Topics, kmsg.TxnOffsetCommitRequestTopic{
			Topic: p.text, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
				{Partition: p.index, Offset: drawn.Offset, LeaderEpoch: drawn.LeaderEpoch, Metadata: drawn.Metadata},
			},
		})
	}
	c.tell(request, g.route(), &g.name, &t.name)
}

func (c *caller) fetchOffsets() {
	c.fetchOffsetsOf(c.readGroup(), pick(c, nil, c.committedPartitions(), c.committedPartitions()))
}

// fetchOffsetsOf asks for all offsets if it is given no partitions.
func (c *caller) fetchOffsetsOf(g *group, partitions []partition) {
	request := &kmsg.OffsetFetchRequest{Version: c.version(kmsg.OffsetFetch), Group: g.text, RequireStable: c.coin()}
	asked := kmsg.OffsetFetchRequestGroup{Group: g.text, MemberEpoch: -1}
	if m := c.committer(g); m.id != "" && c.s.Working() && c.coin() {
		asked.MemberID, asked.MemberEpoch = &m.id, m.generation
	}
	for _, p := range partitions {
		indexes := mostly(c, []int32{p.index}, []int32{p.index, p.index}, []int32{0, 1})
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: p.text, Partitions: indexes})
		asked.Topics = append(asked.Topics,
			kmsg.OffsetFetchRequestGroupTopic{Topic: p.text, TopicID: p.id, Partitions: indexes})
	}
	request.Groups = append(request.Groups, asked)
	if other := c.anyGroup(); c.odd() && (other != g || partitions == nil && asked.MemberID == nil) {
		request.Groups = append(request.Groups, kmsg.OffsetFetchRequestGroup{Group: other.text, MemberEpoch: -1})
	}
	c.tell(request, g.route())
}

func (c *caller) deleteOffsets() {
	g := c.orNameless(c.anyGroup())
	request := &kmsg.OffsetDeleteRequest{Version: c.version(kmsg.OffsetDelete), Group: g.text}
	for _, p := range c.committedPartitions() {
		request.Topics = append(request.Topics, kmsg.OffsetDeleteRequestTopic{
			Topic: p.text, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: p.index}},
		})
	}
	c.tell(request, g.route(), &g.name)
}
