package wiretap

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/requests"
)

// identity is a producer id and epoch.
type identity struct {
	id    int64
	epoch int16
}

// producer follows one transactional id of a process. Nothing on the wire names
// a transaction, so it numbers them: each identity has one at a time.
type producer struct {
	transactionalID string
	// client is its name in the history.
	client  string
	inits   []*model.Op
	count   int64
	current map[identity]*transaction
}

type transaction struct {
	number int64
	// ends are the attempts to commit or abort it.
	ends []*model.Op
}

func (p *Process) producer(transactionalID string) *producer {
	if i := slices.IndexFunc(p.producers, func(x *producer) bool { return x.transactionalID == transactionalID }); i >= 0 {
		return p.producers[i]
	}
	added := &producer{transactionalID: transactionalID, client: p.name, current: map[identity]*transaction{}}
	if len(p.producers) > 0 {
		// A client of the history has one transactional id.
		added.client += "/" + transactionalID
	}
	p.producers = append(p.producers, added)
	return added
}

// write returns the number of the transaction that a write belongs to.
func (p *producer) write(by identity) int64 {
	return p.transaction(by, func(end *model.Op) bool { return end.Outcome != model.Failed }).number
}

// transaction begins a new one if some attempt to end the last is over.
func (p *producer) transaction(by identity, over func(end *model.Op) bool) *transaction {
	if t := p.current[by]; t == nil || slices.ContainsFunc(t.ends, over) {
		p.count++
		p.current[by] = &transaction{number: p.count}
	}
	return p.current[by]
}

func (p *Process) initProducer(r *kmsg.InitProducerIDRequest) answer {
	if r.TransactionalID == nil || *r.TransactionalID == "" {
		return nil
	}
	producer := p.producer(*r.TransactionalID)
	op := p.tap.Recorder.Call(model.Op{Kind: model.Init, Client: producer.client, TransactionalID: producer.transactionalID})
	producer.inits = append(producer.inits, op)
	return func(response kmsg.Response) { p.finish(op, response.(*kmsg.InitProducerIDResponse).ErrorCode) }
}

func (p *Process) endTxn(r *kmsg.EndTxnRequest) answer {
	const firstOfVersion2 = 5
	producer := p.producer(r.TransactionalID)
	// Only EndTxn shows which version of transactions a producer speaks.
	txnVersion := int32(1)
	if r.Version >= firstOfVersion2 {
		txnVersion = 2
	}
	for _, init := range producer.inits {
		init.TxnVersion = txnVersion
	}
	t := producer.transaction(identity{r.ProducerID, r.ProducerEpoch}, func(end *model.Op) bool { return end.Outcome == model.OK })
	kind := model.Abort
	if r.Commit {
		kind = model.Commit
	}
	op := p.tap.Recorder.Call(model.Op{Kind: kind, Client: producer.client, Txn: t.number})
	t.ends = append(t.ends, op)
	return func(response kmsg.Response) { p.finish(op, response.(*kmsg.EndTxnResponse).ErrorCode) }
}

func (p *Process) commitTxnOffsets(r *kmsg.TxnOffsetCommitRequest) answer {
	producer := p.producer(r.TransactionalID)
	op := model.Op{Client: producer.client, Group: r.Group, Txn: producer.write(identity{r.ProducerID, r.ProducerEpoch})}
	for _, t := range r.Topics {
		for _, part := range t.Partitions {
			p.addOffset(&op, t.Topic, t.TopicID, part.Partition, part.Offset)
		}
	}
	return p.offsets(op)
}

func (p *Process) commitOffsets(r *kmsg.OffsetCommitRequest) answer {
	op := model.Op{Client: p.name, Group: r.Group}
	for _, t := range r.Topics {
		for _, part := range t.Partitions {
			p.addOffset(&op, t.Topic, t.TopicID, part.Partition, part.Offset)
		}
	}
	return p.offsets(op)
}

func (p *Process) addOffset(op *model.Op, name string, id [16]byte, partition int32, offset int64) {
	if topic, ok := p.tap.watched(name, id); ok && partition >= 0 {
		op.Offsets = append(op.Offsets, model.Position{Topic: topic, Partition: partition, Offset: max(offset, -1)})
	}
}

func (p *Process) offsets(op model.Op) answer {
	if len(op.Offsets) == 0 || op.Group == "" {
		return nil
	}
	op.Kind = model.CommitOffsets
	pending := p.tap.Recorder.Call(op)
	return func(response kmsg.Response) { p.finish(pending, requests.Codes(response)...) }
}

// learnOffsets takes both forms of the answer: for one group, and for several.
func (t *Tap) learnOffsets(response kmsg.Response) {
	tell := func(name string, id [16]byte, index int32, offset int64, code int16) {
		if topic, ok := t.watched(name, id); ok && code == 0 && t.AskedOffset != nil {
			t.AskedOffset(client.Partition{Topic: topic, Index: index}, offset)
		}
	}
	r := response.(*kmsg.OffsetFetchResponse)
	for _, topic := range r.Topics {
		for _, part := range topic.Partitions {
			tell(topic.Topic, [16]byte{}, part.Partition, part.Offset, part.ErrorCode)
		}
	}
	for _, group := range r.Groups {
		for _, topic := range group.Topics {
			for _, part := range topic.Partitions {
				tell(topic.Topic, topic.TopicID, part.Partition, part.Offset, part.ErrorCode)
			}
		}
	}
}
