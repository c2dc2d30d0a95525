package wire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/txn"
)

func (c *connection) describeProducers(request *kmsg.DescribeProducersRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeProducersResponse()
	asked := seen[txn.Partition]{}
	for _, topic := range request.Topics {
		answered := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			if asked.repeats(txn.Partition{Topic: topic.Topic, Index: index}) {
				continue
			}
			p, err := c.leadNow(kmsg.ACLOperationRead, topic.Topic, index, anyEpoch)
			described := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: code(err)}
			if err == nil {
				for _, producer := range p.Log.Producers() {
					described.ActiveProducers = append(described.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
						ProducerID: producer.ID, ProducerEpoch: int32(producer.Epoch), LastSequence: producer.LastSequence,
						LastTimestamp: producer.LastTimestamp, CoordinatorEpoch: producer.CoordinatorEpoch, CurrentTxnStartOffset: producer.TransactionStart,
					})
				}
			}
			answered.Partitions = append(answered.Partitions, described)
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

func (c *connection) describeTransactions(request *kmsg.DescribeTransactionsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeTransactionsResponse()
	asked := seen[string]{}
	for _, id := range request.TransactionalIDs {
		if asked.repeats(id) {
			continue
		}
		described := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id}
		coordinator, err := c.transactionCoordinator(kmsg.ACLOperationDescribe, id)
		if err == nil {
			err = coordinator.Confirm()
		}
		if err == nil && coordinator.Entry(id) == nil {
			err = kerr.TransactionalIDNotFound
		}
		if described.ErrorCode = code(err); err == nil {
			e := coordinator.Entry(id)
			described.State, described.TimeoutMillis, described.StartTimestamp = e.State.String(), e.TimeoutMs, e.StartedAt
			described.ProducerID, described.ProducerEpoch = e.ID, e.Epoch
			txn.ByTopic(e.Partitions, func(topic string, indexes []int32) {
				if c.authorizeTopic(kmsg.ACLOperationDescribe, topic) == nil {
					described.Topics = append(described.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: indexes})
				}
			})
		}
		response.TransactionStates = append(response.TransactionStates, described)
	}
	return response
}

func (c *connection) listTransactions(request *kmsg.ListTransactionsRequest) kmsg.Response {
	response := kmsg.NewPtrListTransactionsResponse()
	for _, filter := range request.StateFilters {
		if state, err := kmsg.ParseTransactionState(filter); err != nil || state.String() != filter {
			response.UnknownStateFilters = append(response.UnknownStateFilters, filter)
		}
	}
	for _, r := range c.node.TopicReplicas(metadata.TransactionsTopic) {
		if c.rulesUnknown || r.Transactions == nil && r.Group.Leadership().Node == c.node.Config.NodeID {
			return &kmsg.ListTransactionsResponse{ErrorCode: c.api.unavailable.Code}
		}
		coordinator := r.Transactions // the term may end during a long list
		if coordinator == nil {
			continue
		}
		for _, id := range coordinator.IDs() {
			c.pace(len(request.StateFilters) + len(request.ProducerIDFilters))
			e := coordinator.Entry(id)
			if e != nil && c.selects(request, e) && c.authorizeTransaction(kmsg.ACLOperationDescribe, id) == nil {
				response.TransactionStates = append(response.TransactionStates,
					kmsg.ListTransactionsResponseTransactionState{TransactionalID: id, ProducerID: e.ID, TransactionState: e.State.String()})
			}
		}
	}
	return response
}

func (c *connection) selects(request *kmsg.ListTransactionsRequest, e *txn.Entry) bool {
	return (len(request.StateFilters) == 0 || slices.Contains(request.StateFilters, e.State.String())) &&
		(len(request.ProducerIDFilters) == 0 || slices.Contains(request.ProducerIDFilters, e.ID)) &&
		(request.DurationFilterMillis < 0 || c.host.UnixMilli()-e.StartedAt > request.DurationFilterMillis)
}
