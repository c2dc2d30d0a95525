package protocol

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type producer struct {
	id    int64
	epoch int16
}

// forgedID is a producer id that no cluster hands out.
const forgedID = 1 << 50

type transaction struct {
	name
	// producer is the newest that an answer has named.
	producer
}

func (t *transaction) learn(p producer) {
	if p.id > t.id || p.id == t.id && p.epoch > t.epoch {
		t.producer = p
	}
}

// claimed draws the producer that a request for t says it comes from.
func (c *caller) claimed(t *transaction) producer {
	if t.id < 0 {
		return producer{forgedID, 0}
	}
	return mostly(c, t.producer, producer{t.id, max(t.epoch-1, 0)}, producer{t.id, t.epoch + 1}, producer{forgedID, 0})
}

func (c *caller) initProducer(t *transaction, held producer) {
	response, ok := ask[kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{
		Version: c.version(kmsg.InitProducerID), TransactionalID: &t.text, ProducerID: held.id, ProducerEpoch: held.epoch,
		TransactionTimeoutMillis: mostly(c, pick[int32](c, 900_000, 600_000, 300_000, 700), 0, -1, 900_001),
	}, t.route(), &t.name)
	if ok && response.ErrorCode == 0 {
		t.learn(producer{response.ProducerID, response.ProducerEpoch})
	}
}

// dialect draws the version of a request in transaction version 1 or 2. first is the lowest that means the latter.
func (c *caller) dialect(key kmsg.Key, first int16, second bool) int16 {
	if second != c.odd() {
		return c.versionWithin(key, first, newest[key])
	}
	return c.versionWithin(key, 0, first-1)
}

// transact goes through a transaction, in either version. Other callers may be at work under the same id.
func (c *caller) transact() {
	t, second := c.anyTransaction(), c.coin()
	if t.id < 0 || c.s.Chance(15) {
		c.initProducer(t, producer{-1, -1})
	}
	for range 1 + c.upTo(1) {
		partitions := c.neighbours(c.topics[ledger], c.topics[ledger], c.topics[ledger], c.topics[scratch])
		if !second && !c.odd() {
			c.addPartitions(t, partitions, false)
		}
		c.produce(c.dialect(kmsg.Produce, 12, second), t, c.claimed(t), partitions...)
	}
	if g := c.anyGroup(); c.coin() {
		if !second && !c.odd() {
			c.addOffsets(t, g)
		}
		c.commitInTransaction(c.dialect(kmsg.TxnOffsetCommit, 5, second), t, g)
	}
	if c.s.Chance(90) {
		c.end(c.dialect(kmsg.EndTxn, 5, second), t)
		c.s.Host.Sleep(time.Duration(c.upTo(20)) * time.Millisecond)
	}
}

// meddle sends one request of a transaction, out of turn.
func (c *caller) meddle() {
	t := c.anyTransaction()
	partitions := c.neighbours(c.topics[ledger])
	pick(c,
		func() { c.initProducer(t, pick(c, c.claimed(t), producer{t.id, t.epoch - 1}, producer{-1, -1})) },
		func() { c.addPartitions(t, partitions, c.coin()) },
		func() { c.addOffsets(t, c.anyGroup()) },
		func() { c.produce(c.version(kmsg.Produce), t, c.claimed(t), partitions...) },
		func() { c.commitInTransaction(c.version(kmsg.TxnOffsetCommit), t, c.anyGroup()) },
		func() { c.end(c.dialect(kmsg.EndTxn, 5, c.coin()), t) },
	)()
}

func (c *caller) addPartitions(t *transaction, partitions []partition, verifyOnly bool) {
	p := c.claimed(t)
	request := &kmsg.AddPartitionsToTxnRequest{
		Version: c.version(kmsg.AddPartitionsToTxn), TransactionalID: t.text, ProducerID: p.id, ProducerEpoch: p.epoch,
	}
	forNodes := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: t.text, ProducerID: p.id, ProducerEpoch: p.epoch, VerifyOnly: verifyOnly,
	}
	for _, added := range partitions {
		asked := kmsg.AddPartitionsToTxnRequestTopic{Topic: added.text, Partitions: []int32{added.index}}
		request.Topics = append(request.Topics, asked)
		forNodes.Topics = append(forNodes.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(asked))
	}
	request.Transactions = append(request.Transactions, forNodes)
	c.tell(request, t.route(), &t.name)
}

func (c *caller) addOffsets(t *transaction, g *group) {
	p := c.claimed(t)
	c.tell(&kmsg.AddOffsetsToTxnRequest{
		Version: c.version(kmsg.AddOffsetsToTxn), TransactionalID: t.text, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: g.text,
	}, t.route(), &t.name)
}

func (c *caller) end(version int16, t *transaction) {
	p := c.claimed(t)
	response, ok := ask[kmsg.EndTxnResponse](c, &kmsg.EndTxnRequest{
		Version: version, TransactionalID: t.text, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: c.s.Chance(65),
	}, t.route(), &t.name)
	switch {
	case ok && response.ErrorCode == 0 && version >= 5:
		t.learn(producer{response.ProducerID, response.ProducerEpoch})
	case response.ErrorCode == kerr.ProducerFenced.Code || response.ErrorCode == kerr.InvalidProducerEpoch.Code:
		c.initProducer(t, producer{-1, -1})
	}
}

// writeMarkers ends no real transaction: that would be an operator overruling the coordinator.
func (c *caller) writeMarkers() {
	p := c.partitionOf(c.orOdd(c.topics[ledger]))
	c.tell(&kmsg.WriteTxnMarkersRequest{
		Version: c.version(kmsg.WriteTxnMarkers),
		Markers: []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: forgedID + 1, ProducerEpoch: mostly(c, int16(c.upTo(3)), -1), Committed: c.coin(),
			CoordinatorEpoch: int32(c.upTo(3)), TransactionVersion: int8(c.upTo(2)),
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.text, Partitions: []int32{p.index}}},
		}},
	}, p.route())
}

func (c *caller) describeTransactions() { c.describeTransactionsOf(some(c, c.readTransaction)...) }

func (c *caller) describeTransactionsOf(transactions ...*transaction) {
	request := &kmsg.DescribeTransactionsRequest{Version: c.version(kmsg.DescribeTransactions)}
	for _, t := range transactions {
		request.TransactionalIDs = append(request.TransactionalIDs, t.text)
	}
	c.tell(request, transactions[0].route())
}

func (c *caller) listTransactions() {
	t := c.readTransaction()
	c.tell(&kmsg.ListTransactionsRequest{
		Version:              c.version(kmsg.ListTransactions),
		StateFilters:         pick(c, nil, []string{"Ongoing", "CompleteCommit"}, []string{"Empty", "ongoing", "Lost"}),
		ProducerIDFilters:    pick(c, nil, nil, []int64{t.id, forgedID}),
		DurationFilterMillis: pick[int64](c, -1, -1, 0, 500),
	}, t.route())
}
