package wire

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/group"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/txn"
)

const (
	firstCommitNotFound       = 9
	firstMemberEpochs         = 9
	firstOffsetsByTopicID     = 10
	firstAbortableOffsets     = 4
	firstTV2Offsets           = 5
	firstOffsetFetchWithError = 2
	firstBatchedOffsetFetch   = 8
)

// offsetBatch gathers the offsets of a request that pass their own checks. They
// share one write, and so one outcome.
type offsetBatch struct {
	// refused is an error of the whole request, found before any offset was looked at.
	refused *kerr.Error
	// coordinator is nil if this node is not the group's, and elsewhere then says why.
	coordinator *group.Coordinator
	elsewhere   *kerr.Error

	offsets []group.Offset
	codes   []*int16
}

// newOffsetBatch waits for current metadata. An offset is filed under its topic's
// id, so with old metadata it would go to a deleted topic of the same name.
func (c *connection) newOffsetBatch(groupID string, denial *kerr.Error) offsetBatch {
	b := offsetBatch{refused: denial}
	b.coordinator, b.elsewhere = c.node.GroupCoordinator(groupID)
	if b.refused != nil || b.elsewhere != nil {
		return b
	}
	// An earlier catch-up will not do: the last coordinator may have filed offsets since.
	c.caughtUp = nil
	if !c.catchUp() {
		b.refused = c.api.unavailable
	}
	return b
}

// admitOffset adds an offset to the batch, or sets its error code. It may wait.
func (c *connection) admitOffset(b *offsetBatch, offset group.Offset, note *string, unnamed *kerr.Error, errorCode *int16) {
	err := cmp.Or(b.refused, unnamed)
	if err == nil {
		offset.TopicID, err = c.readablePartition(offset.TopicPartition)
	}
	if note != nil {
		offset.Metadata = *note
	}
	if err == nil && !group.MetadataFits(offset.Metadata) {
		err = kerr.OffsetMetadataTooLarge
	}
	if *errorCode = code(err); err == nil {
		assert.That(b.elsewhere != nil || c.caughtUp != nil && *c.caughtUp, "an offset is filed by current metadata")
		b.offsets, b.codes = append(b.offsets, offset), append(b.codes, errorCode)
	}
}

func (c *connection) readablePartition(tp group.TopicPartition) (topicID [16]byte, err *kerr.Error) {
	if err := c.authorizeTopic(kmsg.ACLOperationRead, tp.Topic); err != nil {
		return topicID, err
	}
	r, err := c.replica(tp.Topic, tp.Partition)
	if err != nil {
		return topicID, err
	}
	return r.Topic.ID, nil
}

func (b *offsetBatch) answer(err *kerr.Error, knowsNotFound bool) {
	if err == kerr.GroupIDNotFound && !knowsNotFound {
		err = kerr.IllegalGeneration
	}
	for _, errorCode := range b.codes {
		*errorCode = code(err)
	}
}

func (c *connection) offsetCommit(request *kmsg.OffsetCommitRequest) kmsg.Response {
	response := &kmsg.OffsetCommitResponse{Topics: make([]kmsg.OffsetCommitResponseTopic, len(request.Topics))}
	b := c.newOffsetBatch(request.Group, c.authorizeGroup(kmsg.ACLOperationRead, request.Group))
	for i, topic := range request.Topics {
		var unnamed *kerr.Error
		if request.Version >= firstOffsetsByTopicID {
			topic.Topic, unnamed = c.topicName(topic.TopicID)
		}
		answers := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.Partitions))
		response.Topics[i] = kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: answers}
		for j, p := range topic.Partitions {
			answers[j].Partition = p.Partition
			offset := group.Offset{TopicPartition: group.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch}
			c.admitOffset(&b, offset, p.Metadata, unnamed, &answers[j].ErrorCode)
		}
	}
	if c.conn.WasReset() {
		return nil
	}
	if len(b.offsets) > 0 {
		err := b.elsewhere
		if err == nil {
			who := group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID, Generation: request.Generation}
			who.Outdated = request.Version < firstMemberEpochs
			err = b.coordinator.Commit(request.Group, who, nil, b.offsets)
		}
		b.answer(err, request.Version >= firstCommitNotFound)
	}
	return response
}

func (c *connection) txnOffsetCommit(request *kmsg.TxnOffsetCommitRequest) kmsg.Response {
	response := &kmsg.TxnOffsetCommitResponse{Topics: make([]kmsg.TxnOffsetCommitResponseTopic, len(request.Topics))}
	b := c.newOffsetBatch(request.Group, cmp.Or(
		c.authorizeTransaction(kmsg.ACLOperationWrite, request.TransactionalID),
		c.authorizeGroup(kmsg.ACLOperationRead, request.Group),
	))
	for i, topic := range request.Topics {
		answers := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.Partitions))
		response.Topics[i] = kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic, Partitions: answers}
		for j, p := range topic.Partitions {
			answers[j].Partition = p.Partition
			offset := group.Offset{TopicPartition: group.TopicPartition{Topic: topic.Topic, Partition: p.Partition}, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch}
			c.admitOffset(&b, offset, p.Metadata, nil, &answers[j].ErrorCode)
		}
	}
	if len(b.offsets) > 0 {
		b.answer(c.commitInTransaction(request, &b), false)
	}
	return response
}

func (c *connection) commitInTransaction(request *kmsg.TxnOffsetCommitRequest, b *offsetBatch) *kerr.Error {
	if request.Group == "" {
		return kerr.InvalidGroupID
	}
	err := b.elsewhere
	if err != nil {
		return err
	}
	transaction := group.Transaction{ProducerID: request.ProducerID, Epoch: request.ProducerEpoch, TV2: request.Version >= firstTV2Offsets}
	transaction.CheckedAt, err = c.enlistOffsets(c.node.CoordinatorPartition(metadata.OffsetsTopic, request.Group), request.TransactionalID,
		txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, transaction.TV2, request.Version >= firstAbortableOffsets)
	if err != nil {
		return err
	}
	// The member is checked only now, since it may have been replaced during that wait.
	who := group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID, Generation: request.Generation}
	return b.coordinator.Commit(request.Group, who, &transaction, b.offsets)
}

// groupPartition is where a group keeps one offset.
type groupPartition struct {
	group, topic string
	index        int32
}

func (c *connection) offsetFetch(request *kmsg.OffsetFetchRequest) kmsg.Response {
	response, named := kmsg.NewPtrOffsetFetchResponse(), seen[groupPartition]{}
	if request.Version >= firstBatchedOffsetFetch {
		whole := seen[string]{}
		for _, wanted := range request.Groups {
			if wanted.Topics == nil && whole.repeats(wanted.Group) {
				continue
			}
			topics, err := c.fetchOffsets(wanted, request, named)
			if err != nil {
				topics = nil
			}
			response.Groups = append(response.Groups, kmsg.OffsetFetchResponseGroup{Group: wanted.Group, Topics: topics, ErrorCode: code(err)})
		}
		return response
	}
	wanted := kmsg.OffsetFetchRequestGroup{Group: request.Group}
	if request.Topics != nil || request.Version < firstOffsetFetchWithError {
		wanted.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(request.Topics))
	}
	for i, topic := range request.Topics {
		wanted.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions}
	}
	topics, err := c.fetchOffsets(wanted, request, named)
	if response.ErrorCode = code(err); err != nil && request.Version >= firstOffsetFetchWithError {
		return response
	}
	for _, topic := range topics {
		answered := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

// fetchOffsets answers for one group. The group's error is also in each named partition.
func (c *connection) fetchOffsets(wanted kmsg.OffsetFetchRequestGroup, request *kmsg.OffsetFetchRequest, named seen[groupPartition]) ([]kmsg.OffsetFetchResponseGroupTopic, *kerr.Error) {
	coordinator, err := c.groupCoordinator(kmsg.ACLOperationDescribe, wanted.Group)
	// With old metadata, a topic's offsets could pass for those of a deleted one, or the reverse.
	if err == nil && !c.catchUp() {
		err = c.api.unavailable
	}
	if err == nil && request.Version >= firstMemberEpochs {
		err = coordinator.AllowFetch(wanted.Group, wanted.MemberID, wanted.MemberEpoch)
	}
	if err == nil && wanted.Topics == nil {
		return c.fetchAllOffsets(coordinator, wanted.Group, request.RequireStable)
	}
	topics := make([]kmsg.OffsetFetchResponseGroupTopic, len(wanted.Topics))
	var partitions []group.TopicPartition
	var answers []*kmsg.OffsetFetchResponseGroupTopicPartition
	for i, topic := range wanted.Topics {
		refused := err
		if refused == nil && request.Version >= firstOffsetsByTopicID {
			topic.Topic, refused = c.topicName(topic.TopicID)
		}
		refused = cmp.Or(refused, c.authorizeTopic(kmsg.ACLOperationDescribe, topic.Topic))
		topics[i] = kmsg.OffsetFetchResponseGroupTopic{
			Topic: topic.Topic, TopicID: topic.TopicID, Partitions: make([]kmsg.OffsetFetchResponseGroupTopicPartition, 0, len(topic.Partitions)),
		}
		for _, index := range topic.Partitions {
			if refused == nil && named.repeats(groupPartition{wanted.Group, topic.Topic, index}) {
				continue
			}
			j := len(topics[i].Partitions)
			if topics[i].Partitions = append(topics[i].Partitions, noOffset(index, refused)); refused == nil {
				partitions = append(partitions, group.TopicPartition{Topic: topic.Topic, Partition: index})
				answers = append(answers, &topics[i].Partitions[j])
			}
		}
	}
	var fetched []group.Fetched
	if err == nil {
		fetched, err = coordinator.Fetch(wanted.Group, partitions, request.RequireStable)
	}
	for i, answer := range answers {
		if answer.ErrorCode = code(err); err == nil {
			*answer = fetchedOffset(fetched[i])
		}
	}
	return topics, err
}

func (c *connection) fetchAllOffsets(coordinator *group.Coordinator, id string, requireStable bool) (topics []kmsg.OffsetFetchResponseGroupTopic, _ *kerr.Error) {
	all, err := coordinator.FetchAll(id, requireStable)
	for _, f := range all {
		if c.authorizeTopic(kmsg.ACLOperationDescribe, f.Topic) != nil {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != f.Topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: f.Topic, TopicID: f.TopicID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, fetchedOffset(f))
	}
	return topics, err
}

func noOffset(index int32, err *kerr.Error) kmsg.OffsetFetchResponseGroupTopicPartition {
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: code(err)}
}

func fetchedOffset(f group.Fetched) kmsg.OffsetFetchResponseGroupTopicPartition {
	if f.Unstable {
		return noOffset(f.Partition, kerr.UnstableOffsetCommit)
	}
	return kmsg.OffsetFetchResponseGroupTopicPartition{Partition: f.Partition, Offset: f.Offset.Offset, LeaderEpoch: f.LeaderEpoch, Metadata: &f.Metadata}
}

func (c *connection) offsetDelete(request *kmsg.OffsetDeleteRequest) kmsg.Response {
	coordinator, err := c.groupCoordinator(kmsg.ACLOperationDelete, request.Group)
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: err.Code}
	}
	response := &kmsg.OffsetDeleteResponse{Topics: make([]kmsg.OffsetDeleteResponseTopic, len(request.Topics))}
	var partitions []group.TopicPartition
	var codes []*int16
	for i, topic := range request.Topics {
		answers := make([]kmsg.OffsetDeleteResponseTopicPartition, len(topic.Partitions))
		response.Topics[i] = kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic, Partitions: answers}
		for j, p := range topic.Partitions {
			tp := group.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
			_, err := c.readablePartition(tp)
			if answers[j].Partition, answers[j].ErrorCode = p.Partition, code(err); err == nil {
				partitions, codes = append(partitions, tp), append(codes, &answers[j].ErrorCode)
			}
		}
	}
	errs, err := coordinator.DeleteOffsets(request.Group, partitions)
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: err.Code}
	}
	for i, err := range errs {
		*codes[i] = code(err)
	}
	return response
}
