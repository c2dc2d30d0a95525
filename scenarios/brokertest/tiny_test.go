//go:build synctests

package brokertest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster/hosted"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// tinyBroker has three nodes and no transactions. Node 1 leads every partition. It keeps
// the records on the other two, which it reaches by a protocol that is not Kafka's.
func tinyBroker() hosted.Broker {
	bugs := []string{"none", "saves-on-stop", "panics", "panics-on-stop", "garbles", "cannot-recover"}
	return hosted.Broker{
		Nodes: 3, Start: startTiny, Probes: []string{"store.saved"},
		Settings: []workload.Setting{{Name: "bug", Choices: bugs, Default: "none"}},
		Only: map[string][]string{
			"admin-traffic": {"off"}, "recreate-topics": {"off"}, "heavy-client": {"none"}, "odd-records": {"off"},
			"garble-percent": {"0"}, "txn-version": {"1"},
		},
		Faults: []hosted.Fault{{
			Kind: "hog", Help: "hold the node's lock", Shape: faults.HasFor,
			Do: func(node *hosted.Node, _ faults.Fault) (undo func()) {
				mu := &node.State.(*tiny).mu
				mu.Lock()
				return mu.Unlock
			},
		}},
	}
}

type tiny struct {
	*hosted.Node
	ctx context.Context
	bug string

	mu        sync.Mutex
	state     State
	producers int64
}

func startTiny(ctx context.Context, node *hosted.Node) (stop func(), err error) {
	t := &tiny{Node: node, ctx: ctx, bug: node.Values.Word("bug")}
	node.State = t
	if err := t.recoverState(); err != nil {
		return nil, err
	}
	clients, err := t.serve(":0", t.serveClient)
	if err != nil {
		return nil, err
	}
	peers, err := t.serve(":7000", t.servePeer)
	if err != nil {
		return nil, err
	}
	return func() {
		_, _ = clients.Close(), peers.Close()
		if t.bug == "panics-on-stop" {
			panic("no way to stop")
		}
		t.writeFile()
	}, nil
}

func (t *tiny) serve(address string, serve func(net.Conn)) (net.Listener, error) {
	listener, err := t.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener, nil
}

func (t *tiny) serveClient(conn net.Conn) {
	defer conn.Close()
	for {
		var size uint32
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		const leastHeader = 8
		m := tap.Message{Frame: make([]byte, size)}
		if _, err := io.ReadFull(conn, m.Frame); err != nil || size < leastHeader {
			return
		}
		m.Key, m.Version = int16(binary.BigEndian.Uint16(m.Frame)), int16(binary.BigEndian.Uint16(m.Frame[2:]))
		request, err := m.ReadRequest()
		if err != nil {
			return
		}
		if fetch, ok := request.(*kmsg.FetchRequest); ok {
			time.Sleep(time.Duration(min(fetch.MaxWaitMillis, 100)) * time.Millisecond)
		}
		frame := tap.ReplyFrame(int32(binary.BigEndian.Uint32(m.Frame[4:])), t.answer(request))
		if t.bug == "garbles" && m.Key == kmsg.Produce.Int16() {
			frame = frame[:len(frame)-9]
			binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
		}
		_, _ = conn.Write(frame)
	}
}

func (t *tiny) answer(request kmsg.Request) kmsg.Response {
	t.mu.Lock()
	defer t.mu.Unlock()
	response := request.ResponseKind()
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		for key, version := range map[kmsg.Key]int16{
			kmsg.Metadata: 4, kmsg.CreateTopics: 4, kmsg.InitProducerID: 3,
			kmsg.Produce: 7, kmsg.Fetch: 4, kmsg.ListOffsets: 2,
		} {
			r.ApiKeys = append(r.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: version})
		}
	case *kmsg.MetadataResponse:
		t.describe(request.(*kmsg.MetadataRequest), r)
	case *kmsg.CreateTopicsResponse:
		for _, topic := range request.(*kmsg.CreateTopicsRequest).Topics {
			answer := kmsg.CreateTopicsResponseTopic{Topic: topic.Topic}
			if t.ID != 1 {
				answer.ErrorCode = kerr.NotController.Code
			}
			r.Topics = append(r.Topics, answer)
		}
	case *kmsg.InitProducerIDResponse:
		t.producers++
		r.ProducerID = t.state.Life<<32 | int64(t.ID)<<24 | t.producers
	case *kmsg.ProduceResponse:
		t.produce(request.(*kmsg.ProduceRequest), r)
	case *kmsg.FetchResponse:
		t.fetch(request.(*kmsg.FetchRequest), r)
	case *kmsg.ListOffsetsResponse:
		topic := request.(*kmsg.ListOffsetsRequest).Topics[0]
		answer := kmsg.ListOffsetsResponseTopicPartition{Partition: topic.Partitions[0].Partition}
		if topic.Partitions[0].Timestamp == -1 {
			_, answer.Offset = t.log(topic.Topic, answer.Partition)
		}
		r.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic.Topic}}
		r.Topics[0].Partitions = append(r.Topics[0].Partitions, answer)
	}
	return response
}

// describe says that every topic exists.
func (t *tiny) describe(request *kmsg.MetadataRequest, r *kmsg.MetadataResponse) {
	r.ControllerID = 1
	for i, host := range t.Hosts {
		r.Brokers = append(r.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(i + 1), Host: host, Port: hosted.Port})
	}
	for _, asked := range request.Topics {
		topic := kmsg.MetadataResponseTopic{Topic: asked.Topic}
		for p := range int32(t.Values.Int("partitions")) {
			topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{Partition: p, Leader: 1})
		}
		r.Topics = append(r.Topics, topic)
	}
}

func (t *tiny) log(topic string, partition int32) (batches []kmsg.RecordBatch, end int64) {
	for _, e := range t.state.Entries {
		if e.Topic == topic && e.Partition == partition {
			batches = append(batches, e.Batch)
			end += int64(e.Batch.NumRecords)
		}
	}
	return batches, end
}

func (t *tiny) produce(request *kmsg.ProduceRequest, r *kmsg.ProduceResponse) {
	if t.bug == "panics" {
		time.AfterFunc(time.Millisecond, func() { panic("a timer went wrong") })
	}
	for _, asked := range request.Topics {
		topic := kmsg.ProduceResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			e := Entry{Topic: asked.Topic, Partition: p.Partition}
			_ = e.Batch.ReadFrom(p.Records)
			answer := kmsg.ProduceResponseTopicPartition{Partition: p.Partition, LogAppendTime: -1}
			answer.BaseOffset, answer.ErrorCode = t.append(e)
			topic.Partitions = append(topic.Partitions, answer)
		}
		r.Topics = append(r.Topics, topic)
	}
}

func (t *tiny) append(e Entry) (offset int64, code int16) {
	batches, end := t.log(e.Topic, e.Partition)
	var next int32
	for _, b := range batches {
		if b.ProducerID != e.Batch.ProducerID || b.ProducerEpoch != e.Batch.ProducerEpoch {
			continue
		}
		if b.FirstSequence == e.Batch.FirstSequence {
			return b.FirstOffset, 0
		}
		next = b.FirstSequence + b.NumRecords
	}
	if e.Batch.FirstSequence != next {
		return -1, kerr.OutOfOrderSequenceNumber.Code
	}
	e.Batch.FirstOffset = end
	t.state.Entries = append(t.state.Entries, e)
	t.replicate()
	return end, 0
}

func (t *tiny) fetch(request *kmsg.FetchRequest, r *kmsg.FetchResponse) {
	for _, asked := range request.Topics {
		topic := kmsg.FetchResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			batches, end := t.log(asked.Topic, p.Partition)
			answer := kmsg.FetchResponseTopicPartition{Partition: p.Partition, HighWatermark: end, LastStableOffset: end}
			read := func(b kmsg.RecordBatch) bool { return b.FirstOffset+int64(b.NumRecords) <= p.FetchOffset }
			for _, b := range slices.DeleteFunc(batches, read) {
				answer.RecordBatches = b.AppendTo(answer.RecordBatches)
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		r.Topics = append(r.Topics, topic)
	}
}
