package groups

import (
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// atTransaction repeats a request to the coordinator of the scene's transactional id, until that is ready for it.
func atTransaction[R any](d *scene, request kmsg.Request, errorCode func(*R) int16) *R {
	const transactionKey, attempts = 1, 50
	find := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: d.name, CoordinatorType: transactionKey}
	for attempt := 1; ; attempt++ {
		found := send[kmsg.FindCoordinatorResponse](d, d.address, find)
		response, code := new(R), found.ErrorCode
		if code == 0 {
			response = send[R](d, net.JoinHostPort(found.Host, strconv.Itoa(int(found.Port))), request)
			code = errorCode(response)
		}
		busy := code == kerr.ConcurrentTransactions.Code || kerr.IsRetriable(kerr.ErrorForCode(code))
		if !busy || attempt == attempts {
			d.succeeds(kmsg.NameForKey(request.Key()), code)
			return response
		}
		d.s.Host.Sleep(d.unit)
	}
}

// initProducer also waits for the markers of the last transaction.
func (d *scene) initProducer() *kmsg.InitProducerIDResponse {
	const longestTimeoutMillis = 900_000
	return atTransaction(d, &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: &d.name, TransactionTimeoutMillis: longestTimeoutMillis,
		ProducerID: -1, ProducerEpoch: -1,
	}, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
}

func (d *scene) commitInTransaction(who identity) {
	if !d.healed {
		return // a scene that a fault ends would leave the transaction open
	}
	if d.producer == nil {
		d.producer = d.initProducer()
		atTransaction(d, &kmsg.AddOffsetsToTxnRequest{
			Version: 3, TransactionalID: d.name, Group: d.name,
			ProducerID: d.producer.ProducerID, ProducerEpoch: d.producer.ProducerEpoch,
		}, func(r *kmsg.AddOffsetsToTxnResponse) int16 { return r.ErrorCode })
		d.catchUp()
	}
	t, indexes := d.somePartitions(who.id)
	if t == nil {
		return
	}
	d.commits++
	request := asSent(&kmsg.TxnOffsetCommitRequest{
		Version: d.version(0, 4), TransactionalID: d.name, Group: d.name,
		ProducerID: d.producer.ProducerID, ProducerEpoch: d.producer.ProducerEpoch,
		MemberID: who.id, InstanceID: orNil(who.instance), Generation: who.generation,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic:      t.name,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: indexes[0], Offset: d.commits}},
		}},
	})
	got := ask[kmsg.TxnOffsetCommitResponse](d, request)
	who = identity{request.MemberID, orEmpty(request.InstanceID), request.Generation}
	err := d.fence(committer{identity: who, transactional: true, knowsEpochs: true}, t, indexes[:1])
	if p := request.Topics[0].Partitions[0]; err == nil {
		d.put(partition{t.name, p.Partition}, &position{t.id, p.Offset, p.LeaderEpoch, "", d.at}, true)
	}
	d.expect(got, &kmsg.TxnOffsetCommitResponse{Topics: []kmsg.TxnOffsetCommitResponseTopic{{
		Topic:      t.name,
		Partitions: []kmsg.TxnOffsetCommitResponseTopicPartition{{Partition: indexes[0], ErrorCode: code(err)}},
	}}})
}

// endTransaction does so even if the scene has stopped, so that none is left open.
func (d *scene) endTransaction(commit bool) {
	if d.producer == nil {
		return
	}
	if stopped := d.err; stopped != nil {
		d.err = nil
		defer func() { d.err = stopped }()
	}
	if commit {
		atTransaction(d, &kmsg.EndTxnRequest{
			Version: 3, TransactionalID: d.name, Commit: true,
			ProducerID: d.producer.ProducerID, ProducerEpoch: d.producer.ProducerEpoch,
		}, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
	}
	d.initProducer()
	d.producer = nil
	for _, s := range d.slots {
		if commit && s.pending != nil && (s.committed == nil || s.committed.offset < s.pending.offset) {
			s.committed, s.atRisk = s.pending, false
		}
		s.pending = nil
	}
	d.dropEmptySlots()
}
