// Package wiretap writes the history of a Kafka client that records nothing, by
// watching its connections. Each request is one attempt at an operation, and one
// whose response never came has an unknown outcome. It may import model, sim, the
// tap and the client, whose decoding of record batches it shares.
package wiretap

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/requests"
)

// Tap is shared by the processes of a run. Only one may use it at a time.
type Tap struct {
	Recorder *model.Recorder
	// Topics are those whose traffic belongs in the history, besides any that the processes create.
	Topics []string
	// All adds every topic that the processes are told of, since a broker may create some for them.
	All bool
	// Read, if set, hears of each fetch that gets anywhere.
	Read func(*model.Op)
	// AskedOffset, if set, hears each answer about a group's offset, which is -1 if it has none.
	AskedOffset func(p client.Partition, offset int64)
	// Complain hears of each answer that cannot be read. Its request stays unanswered in the history.
	Complain func(error)
	// SpeaksVersion1, if set, hears of each request that opens a transaction of version 1, before it leaves.
	SpeaksVersion1 func()
	Habits

	names   map[[16]byte]string
	created map[string]*createdTopic
}

// Process watches one life of one process.
type Process struct {
	tap  *Tap
	name string
	// succeeded hears of each write as it is acknowledged.
	succeeded func(*model.Op)
	producers []*producer
	// batches holds the first attempt at each batch that has a sequence number.
	batches map[batchID]*model.Op
	// ends has the end offsets that it has been told of, and has not fetched since.
	ends     map[client.Partition]int64
	sessions requests.FetchSessions
}

// Process begins to watch a process, which has that name in the history.
func (t *Tap) Process(name string, succeeded func(*model.Op)) *Process {
	return &Process{
		tap: t, name: name, succeeded: succeeded,
		batches: map[batchID]*model.Op{}, ends: map[client.Partition]int64{}, sessions: requests.FetchSessions{},
	}
}

func (p *Process) complain(err error) { p.tap.Complain(fmt.Errorf("%s: %w", p.name, err)) }

// called records a request, and returns nil if its response is of no interest.
func (p *Process) called(request kmsg.Request) answer {
	if p.tap.SpeaksVersion1 != nil && opensVersion1(request) {
		p.tap.SpeaksVersion1()
	}
	switch r := request.(type) {
	case *kmsg.MetadataRequest:
		return p.tap.learnTopics
	case *kmsg.CreateTopicsRequest:
		p.tap.createTopics(r)
	case *kmsg.AlterConfigsRequest:
		p.tap.alterConfigs(r)
	case *kmsg.IncrementalAlterConfigsRequest:
		p.tap.alterSomeConfigs(r)
	case *kmsg.DeleteTopicsRequest:
		p.tap.deleteTopics(r)
	case *kmsg.DeleteRecordsRequest:
		return p.deleteRecords(r)
	case *kmsg.ListOffsetsRequest:
		return p.listOffsets(r)
	case *kmsg.ProduceRequest:
		return p.produce(r)
	case *kmsg.OffsetFetchRequest:
		return p.tap.learnOffsets
	case *kmsg.InitProducerIDRequest:
		return p.initProducer(r)
	case *kmsg.OffsetCommitRequest:
		return p.commitOffsets(r)
	case *kmsg.TxnOffsetCommitRequest:
		return p.commitTxnOffsets(r)
	case *kmsg.EndTxnRequest:
		return p.endTxn(r)
	}
	return nil
}

// finish records the outcome of op, given an error code for each of its parts.
func (p *Process) finish(op *model.Op, codes ...int16) {
	outcome, err := requests.Outcome(codes...)
	if err != nil {
		p.tap.Recorder.Return(op, outcome, err)
		return
	}
	p.tap.Recorder.Return(op, model.OK, nil)
	p.succeeded(op)
}

// route says in whose name a request is recorded: that of its transactional id's producer, if it has one.
func (p *Process) route(request kmsg.Request, broker string) requests.Route {
	route := requests.Route{
		Recorder: p.tap.Recorder, Client: p.name, Broker: broker, TopicNames: p.tap.names, Sessions: p.sessions,
	}
	if id := requests.TransactionalID(request); id != "" {
		route.Client = p.producer(id).client
	}
	return route
}
