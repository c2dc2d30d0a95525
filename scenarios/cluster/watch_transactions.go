package cluster

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker"
)

// transactionLog is what the coordinators have logged. Partitions must keep in step with it.
type transactionLog struct {
	byKey      map[string]*kmsg.TxnMetadataValue
	byProducer map[int64]*kmsg.TxnMetadataValue
	// overruled has the producers for which a client has sent a marker.
	overruled map[int64]bool
	// lateRequests lets a version 1 marker arrive in its producer's next transaction.
	lateRequests bool
}

func newTransactionLog(lateRequests bool) transactionLog {
	return transactionLog{
		byKey: map[string]*kmsg.TxnMetadataValue{}, byProducer: map[int64]*kmsg.TxnMetadataValue{},
		overruled: map[int64]bool{}, lateRequests: lateRequests,
	}
}

func unfinished(logged *kmsg.TxnMetadataValue) bool {
	return logged != nil && (logged.State == kmsg.TransactionStateOngoing ||
		logged.State == kmsg.TransactionStatePrepareCommit || logged.State == kmsg.TransactionStatePrepareAbort)
}

func includes(logged *kmsg.TxnMetadataValue, p broker.TopicPartition) bool {
	return slices.ContainsFunc(logged.Topics, func(topic kmsg.TxnMetadataValueTopic) bool {
		return topic.Topic == p.Topic && slices.Contains(topic.Partitions, p.Partition)
	})
}

func (w *watcher) Overruled(producerID int64) { w.transactions.overruled[producerID] = true }

func (w *watcher) logTransaction(record broker.ObservedRecord) {
	log := &w.transactions
	before := log.byKey[string(record.Key)]
	var next *kmsg.TxnMetadataValue
	if before != nil {
		delete(log.byProducer, before.ProducerID)
	}
	if record.Value != nil {
		next = new(kmsg.TxnMetadataValue)
		if err := next.ReadFrom(record.Value); err != nil {
			w.fail("The transaction log is in Kafka's format.", "its record %d does not decode: %v", record.Offset, err)
		}
		if log.byProducer[next.ProducerID] != nil {
			w.fail("A producer id is given out once.", "two transactional ids have the producer id %d", next.ProducerID)
		}
		log.byProducer[next.ProducerID] = next
	}
	log.byKey[string(record.Key)] = next
	if !unfinished(before) || unfinished(next) {
		return
	}
	for _, g := range w.groups {
		if !g.dropped && g.ledger.open[before.ProducerID] != nil {
			w.fail("A transaction completes only after its marker is on every partition.",
				"the transaction of producer %d is logged as over, and is still open on %s", before.ProducerID, g.ledger.name)
		}
	}
}

// judgeTransactional holds a batch or a marker, before the ledger has it, to its coordinator's log.
func (w *watcher) judgeTransactional(l *ledger, b broker.ObservedBatch) {
	log, producerID := &w.transactions, b.ProducerID()
	logged, open := log.byProducer[producerID], l.open[producerID]
	if !b.IsControl() {
		if !unfinished(logged) || !includes(logged, l.partition) {
			w.fail("A transaction writes only to partitions that its coordinator will send a marker to.",
				"producer %d wrote offset %d of %s, which is in no transaction of its", producerID, b.BaseOffset(), l.name)
		}
		return
	}
	if open == nil || log.overruled[producerID] || log.lateRequests && b.ProducerEpoch() == open.epoch {
		return
	}
	decision := kmsg.TransactionStatePrepareAbort
	if commit, _ := b.Marker(); commit {
		decision = kmsg.TransactionStatePrepareCommit
	}
	if logged == nil || logged.State != decision {
		w.fail("A marker ends a transaction as its coordinator has decided.",
			"the marker at offset %d of %s ends a transaction of producer %d that is not logged as %s",
			b.BaseOffset(), l.name, producerID, decision)
	}
}
