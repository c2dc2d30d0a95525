package wire

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/cluster"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/txn"
)

const (
	firstNodeAddPartitions = 4
	firstTV2EndTxn         = 5
)

func transactionAPIs() []api {
	loading := kerr.CoordinatorLoadInProgress
	return []api{
		serves(kmsg.InitProducerID, 0, 5, loading, (*connection).initProducerID),
		serves(kmsg.AddPartitionsToTxn, 0, 5, loading, (*connection).addPartitionsToTxn),
		serves(kmsg.AddOffsetsToTxn, 0, 4, loading, (*connection).addOffsetsToTxn),
		serves(kmsg.EndTxn, 0, 5, loading, (*connection).endTxn),
		serves(kmsg.WriteTxnMarkers, 1, 2, kerr.NotLeaderForPartition, (*connection).writeTxnMarkers),
		serves(kmsg.DescribeProducers, 0, 0, kerr.NotLeaderForPartition, (*connection).describeProducers),
		serves(kmsg.DescribeTransactions, 0, 0, loading, (*connection).describeTransactions),
		serves(kmsg.ListTransactions, 0, 1, loading, (*connection).listTransactions),
	}
}

// fencingCode spells PRODUCER_FENCED the old way for versions that do not know it.
func fencingCode(err *kerr.Error, known bool) int16 {
	if err == kerr.ProducerFenced && !known {
		return kerr.InvalidProducerEpoch.Code
	}
	return code(err)
}

// transactionCoordinator authorizes op on a transactional id, and finds its coordinator here.
func (c *connection) transactionCoordinator(op kmsg.ACLOperation, id string) (*txn.Coordinator, *kerr.Error) {
	if err := c.authorizeTransaction(op, id); err != nil {
		return nil, err
	}
	return c.coordinatorOfTransaction(id)
}

// coordinatorOfTransaction is transactionCoordinator for a request that is authorized otherwise.
func (c *connection) coordinatorOfTransaction(id string) (*txn.Coordinator, *kerr.Error) {
	if id == "" {
		return nil, kerr.InvalidRequest
	}
	return c.node.TransactionCoordinator(id)
}

func (c *connection) initProducerID(request *kmsg.InitProducerIDRequest) kmsg.Response {
	producer, err := c.initProducer(request)
	if err != nil {
		producer = txn.Producer{ID: -1, Epoch: -1}
	}
	return &kmsg.InitProducerIDResponse{ErrorCode: fencingCode(err, request.Version >= 4), ProducerID: producer.ID, ProducerEpoch: producer.Epoch}
}

func (c *connection) initProducer(request *kmsg.InitProducerIDRequest) (producer txn.Producer, err *kerr.Error) {
	held := txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
	if request.TransactionalID == nil {
		err = c.authorizeIdempotence()
	} else {
		err = c.authorizeTransaction(kmsg.ACLOperationWrite, *request.TransactionalID)
	}
	timeout := request.TransactionTimeoutMillis
	switch {
	case err != nil:
		return producer, err
	case (held.ID == -1) != (held.Epoch == -1):
		return producer, kerr.InvalidRequest
	case request.TransactionalID == nil:
		producer.ID, err = c.node.NewProducerID()
		return producer, err
	case *request.TransactionalID != "" && (timeout <= 0 || int64(timeout) > txn.MaxTimeout.Milliseconds()):
		return producer, kerr.InvalidTransactionTimeout
	}
	coordinator, err := c.transactionCoordinator(kmsg.ACLOperationWrite, *request.TransactionalID)
	if err != nil {
		return producer, err
	}
	return coordinator.InitProducer(c.conn, *request.TransactionalID, held, timeout)
}

// authorizeIdempotence lets in whoever may write to any topic.
func (c *connection) authorizeIdempotence() *kerr.Error {
	err := c.authorizeCluster(kmsg.ACLOperationIdempotentWrite)
	if err == kerr.ClusterAuthorizationFailed &&
		c.node.Metadata.ACLs().AllowsAny(c.aclClient(), kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic) {
		return nil
	}
	return err
}

func (c *connection) addPartitionsToTxn(request *kmsg.AddPartitionsToTxnRequest) kmsg.Response {
	response := kmsg.NewPtrAddPartitionsToTxnResponse()
	if request.Version >= firstNodeAddPartitions {
		if response.ErrorCode = code(c.authorizeCluster(kmsg.ACLOperationClusterAction)); response.ErrorCode == 0 {
			for _, transaction := range request.Transactions {
				response.Transactions = append(response.Transactions, c.addPartitions(transaction, request.Version))
			}
		}
		return response
	}
	transaction := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: request.TransactionalID, ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch,
	}
	for _, topic := range request.Topics {
		transaction.Topics = append(transaction.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	for _, topic := range c.addPartitions(transaction, request.Version).Topics {
		answered := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

func (c *connection) addPartitions(request kmsg.AddPartitionsToTxnRequestTransaction, version int16) kmsg.AddPartitionsToTxnResponseTransaction {
	var partitions []txn.Partition
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			partitions = append(partitions, txn.Partition{Topic: topic.Topic, Index: index})
		}
	}
	errs := c.addOrVerify(request, partitions, version < firstNodeAddPartitions)
	response := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: request.TransactionalID}
	for _, topic := range request.Topics {
		answered := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			answered.Partitions = append(answered.Partitions,
				kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{Partition: index, ErrorCode: fencingCode(errs[0], version >= 2)})
			errs = errs[1:]
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

// addOrVerify returns an error for each partition. It adds all of them or none.
func (c *connection) addOrVerify(request kmsg.AddPartitionsToTxnRequestTransaction, partitions []txn.Partition, fromClient bool) []*kerr.Error {
	id, producer := request.TransactionalID, txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
	errs := make([]*kerr.Error, len(partitions))
	var err *kerr.Error
	if fromClient {
		err = c.authorizeTransaction(kmsg.ACLOperationWrite, id)
	}
	if err == nil {
		for i, p := range partitions {
			if errs[i] = c.admitPartition(p, fromClient); errs[i] != nil {
				err = kerr.OperationNotAttempted
			}
		}
	}
	var coordinator *txn.Coordinator
	if err == nil {
		coordinator, err = c.coordinatorOfTransaction(id)
	}
	if err == nil && request.VerifyOnly {
		return coordinator.Verify(id, producer, partitions)
	} else if err == nil {
		err = coordinator.Add(c.conn, id, producer, partitions)
	}
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}

func (c *connection) admitPartition(p txn.Partition, fromClient bool) *kerr.Error {
	if fromClient {
		if err := c.authorizeTopic(kmsg.ACLOperationWrite, p.Topic); err != nil {
			return err
		}
	}
	r, err := c.replica(p.Topic, p.Index)
	if err == nil && fromClient && r.Topic.Internal || p.Topic == metadata.TransactionsTopic {
		return kerr.TopicAuthorizationFailed
	}
	return err
}

func (c *connection) addOffsetsToTxn(request *kmsg.AddOffsetsToTxnRequest) kmsg.Response {
	id := request.TransactionalID
	err := cmp.Or(c.authorizeTransaction(kmsg.ACLOperationWrite, id), c.authorizeGroup(kmsg.ACLOperationRead, request.Group))
	coordinator, notHere := c.transactionCoordinator(kmsg.ACLOperationWrite, id)
	offsets := c.node.CoordinatorPartition(metadata.OffsetsTopic, request.Group)
	switch {
	case err != nil || notHere != nil:
		err = cmp.Or(err, notHere)
	case offsets == nil:
		err = kerr.CoordinatorLoadInProgress
	default:
		producer := txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
		err = coordinator.Add(c.conn, id, producer, []txn.Partition{{Topic: metadata.OffsetsTopic, Index: offsets.Index}})
	}
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: fencingCode(err, request.Version >= 2)}
}

// enlistOffsets is Produce's check with the coordinator, for a group's partition
// of __consumer_offsets. It may wait, and returns the offset from which a marker
// voids the check.
func (c *connection) enlistOffsets(offsets *cluster.Replica, id string, producer txn.Producer, tv2, knowsAbortable bool) (checkedAt int64, err *kerr.Error) {
	checkedAt = offsets.Log.HighWatermark()
	if !offsets.Log.HasOpenTransaction(producer.ID, producer.Epoch) {
		partitions := []txn.Partition{{Topic: metadata.OffsetsTopic, Index: offsets.Index}}
		err = enlistError(c.node.Enlist(id, producer, tv2, partitions)[0], knowsAbortable)
	}
	if err == kerr.CoordinatorNotAvailable || err == kerr.ConcurrentTransactions && !tv2 || c.conn.WasReset() {
		// The group's coordinator is fine, so the client should only try again.
		err = kerr.CoordinatorLoadInProgress
	}
	return checkedAt, err
}

func (c *connection) endTxn(request *kmsg.EndTxnRequest) kmsg.Response {
	next := txn.Producer{ID: -1, Epoch: -1}
	coordinator, err := c.transactionCoordinator(kmsg.ACLOperationWrite, request.TransactionalID)
	if err == nil {
		producer := txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}
		next, err = coordinator.End(c.conn, request.TransactionalID, producer, request.Commit, request.Version >= firstTV2EndTxn)
	}
	return &kmsg.EndTxnResponse{ErrorCode: fencingCode(err, request.Version >= 2), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}
