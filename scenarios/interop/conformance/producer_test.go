package conformance

import (
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// versions are the request versions of a producer. They decide its transaction version.
type versions struct {
	init, add, produce, commitOffsets, end int16
}

var (
	// ancient predates PRODUCER_FENCED, and old TRANSACTION_ABORTABLE.
	ancient = versions{init: 3, add: 1, produce: 7, commitOffsets: 3, end: 1}
	old     = versions{init: 4, add: 3, produce: 9, commitOffsets: 3, end: 3}
	tv1     = versions{init: 5, add: 3, produce: 11, commitOffsets: 4, end: 4}
	tv2     = versions{init: 5, add: 3, produce: 12, commitOffsets: 5, end: 5}
)

// producer keeps the id, epoch and sequences that a correct client would.
type producer struct {
	*client
	versions
	// txnID is nil for a producer that is only idempotent.
	txnID     *string
	timeout   int32
	id        int64
	epoch     int16
	sequences map[partition]int32
}

func (c *client) uninitialized(v versions, txnID *string) *producer {
	return &producer{client: c, versions: v, txnID: txnID, timeout: 600_000, id: -1, epoch: -1, sequences: map[partition]int32{}}
}

func (c *client) idempotent() *producer {
	p := c.uninitialized(tv1, nil)
	c.ok(p.initialize())
	return p
}

// transactional takes over the transactional id if it is in use.
func (c *client) transactional(v versions, suffix string) *producer {
	p := c.uninitialized(v, new(c.name(suffix)))
	resp := p.initialize()
	if errorIn(resp) == kerr.ConcurrentTransactions {
		resp = p.initialize()
	}
	c.ok(resp)
	return p
}

// at is a copy of the producer at another epoch.
func (p *producer) at(delta int16) *producer {
	other := *p
	other.epoch += delta
	other.sequences = maps.Clone(p.sequences)
	return &other
}

func (p *producer) become(id int64, epoch int16) {
	if id != p.id || epoch != p.epoch {
		p.id, p.epoch, p.sequences = id, epoch, map[partition]int32{}
	}
}

func (p *producer) coordinator() route {
	if p.txnID == nil {
		return anyNode
	}
	return transactionOf(*p.txnID)
}

func (p *producer) initRequest() *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		Version: p.init, TransactionalID: p.txnID, TransactionTimeoutMillis: p.timeout, ProducerID: p.id, ProducerEpoch: p.epoch,
	}
}

func (p *producer) initialize() *kmsg.InitProducerIDResponse {
	resp := ask[*kmsg.InitProducerIDResponse](p.client, p.coordinator(), p.initRequest())
	switch errorIn(resp) {
	case nil:
		p.become(resp.ProducerID, resp.ProducerEpoch)
	case kerr.ConcurrentTransactions:
		p.settled()
	}
	return resp
}

func (p *producer) addRequest(to ...partition) *kmsg.AddPartitionsToTxnRequest {
	req := &kmsg.AddPartitionsToTxnRequest{Version: p.add, TransactionalID: *p.txnID, ProducerID: p.id, ProducerEpoch: p.epoch}
	for _, tp := range to {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: tp.topic, Partitions: []int32{tp.index}})
	}
	return req
}

func (p *producer) addPartitions(to ...partition) *kmsg.AddPartitionsToTxnResponse {
	return ask[*kmsg.AddPartitionsToTxnResponse](p.client, p.coordinator(), p.addRequest(to...))
}

func (p *producer) addOffsetsRequest(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{Version: p.add, TransactionalID: *p.txnID, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p *producer) addOffsets(group string) kmsg.Response {
	return p.send(p.coordinator(), p.addOffsetsRequest(group))
}

func (p *producer) writeRequest(to partition, sequence int32, records ...string) *kmsg.ProduceRequest {
	b := batchOf(p.host.UnixMilli(), records...)
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = p.id, p.epoch, sequence
	if p.txnID != nil {
		b.Attributes = transactionalBit
	}
	req := produceRequest(to, seal(b))
	req.Version, req.TransactionID = p.versions.produce, p.txnID
	return req
}

func (p *producer) writeAt(to partition, sequence int32, records ...string) kmsg.ProduceResponseTopicPartition {
	resp := p.client.produce(to, p.writeRequest(to, sequence, records...))
	if resp.ErrorCode == 0 {
		p.sequences[to] = max(p.sequences[to], sequence+int32(len(records)))
	}
	return resp
}

func (p *producer) writeNext(to partition, records ...string) kmsg.ProduceResponseTopicPartition {
	return p.writeAt(to, p.sequences[to], records...)
}

// put writes in a transaction, adding the partition first if the version needs that.
func (p *producer) put(to partition, records ...string) {
	if p.versions != tv2 {
		p.ok(p.addPartitions(to))
	}
	p.ok(p.writeNext(to, records...))
}

func (p *producer) offsetsRequest(m *member, of partition, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		Version: p.commitOffsets, TransactionalID: *p.txnID, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic: of.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: of.index, Offset: offset, LeaderEpoch: -1}},
		}},
	}
}

// putOffset is put for a consumer's offset.
func (p *producer) putOffset(m *member, of partition, offset int64) kmsg.Response {
	if p.versions != tv2 {
		p.ok(p.addOffsets(m.group))
	}
	return p.send(groupOf(m.group), p.offsetsRequest(m, of, offset))
}

func (p *producer) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{Version: p.end, TransactionalID: *p.txnID, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
}

// finish ends the transaction, and waits until its markers are written.
func (p *producer) finish(commit bool) *kmsg.EndTxnResponse {
	resp := ask[*kmsg.EndTxnResponse](p.client, p.coordinator(), p.endRequest(commit))
	if resp.ErrorCode == 0 {
		if p.end >= tv2.end {
			p.become(resp.ProducerID, resp.ProducerEpoch)
		}
		p.settled()
	}
	return resp
}

func (p *producer) commit() *kmsg.EndTxnResponse { return p.finish(true) }
func (p *producer) abort() *kmsg.EndTxnResponse  { return p.finish(false) }

// settled is the coordinator's view, once it has no markers left to write.
func (p *producer) settled() (state kmsg.DescribeTransactionsResponseTransactionState) {
	p.until("the transaction's markers", func() bool {
		req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.txnID}}
		state = ask[*kmsg.DescribeTransactionsResponse](p.client, p.coordinator(), req).TransactionStates[0]
		return !strings.HasPrefix(state.State, "Prepare")
	})
	return state
}
