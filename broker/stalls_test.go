package broker

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// slowNode is loneNode on a processor that takes a second over a megabyte, so
// that the simulator fails any task that does as much without waiting.
func slowNode(t *testing.T, config Config) *wireSession {
	config.InternalPartitions, config.WorkSliceBytes = 1, 4<<10
	c := newTestClusterIn(t, sim.New(1, sim.Config{WorkTime: time.Millisecond}), 1, config)
	t.Cleanup(c.world.Close)
	c.world.Machine("client").Start()
	c.run(time.Second)
	s := connect(t, c, 1, "")
	wantCode(t, "creating a topic", s.create(plainTopic(testTopic)).ErrorCode, nil)
	c.run(time.Second)
	return s
}

func zeros(t *testing.T, key string, size int, timestamp int64, codec batch.Codec) batch.Batch {
	records := []batch.Record{{Key: []byte(key), Value: make([]byte, size)}}
	b, err := batch.Build(batch.Producer{ID: -1}, timestamp, records).Compressed(codec)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func produceRequest(batches ...batch.Batch) *kmsg.ProduceRequest {
	topic := kmsg.ProduceRequestTopic{Topic: testTopic}
	for _, b := range batches {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Records: b})
	}
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{topic}}
}

func (s *wireSession) mustProduce(batches ...batch.Batch) {
	s.t.Helper()
	for _, p := range send[*kmsg.ProduceResponse](s, produceRequest(batches...)).Topics[0].Partitions {
		wantCode(s.t, "producing", p.ErrorCode, nil)
	}
}

func fetchRequest(offset int64, wait time.Duration) *kmsg.FetchRequest {
	asked := kmsg.FetchRequestTopicPartition{FetchOffset: offset, PartitionMaxBytes: 1 << 30, CurrentLeaderEpoch: -1}
	return &kmsg.FetchRequest{
		Version: 11, ReplicaID: -1, MaxWaitMillis: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: 1 << 30,
		Topics: []kmsg.FetchRequestTopic{{Topic: testTopic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}},
	}
}

// post sends a request, and does not wait for its answer.
func (s *wireSession) post(request kmsg.Request) {
	if err := s.frames.Conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, request, 1)); err != nil {
		s.t.Fatal(err)
	}
}

func TestHighlyCompressedBatchesSilenceNoNode(t *testing.T) {
	for _, codec := range []batch.Codec{batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
		s := slowNode(t, Config{
			CleanupInterval: time.Second,
			EagerSegments:   true,
			TopicDefaults:   map[string]string{"cleanup.policy": "compact", "segment.ms": "1000"},
		})
		s.mustProduce(zeros(t, "a", 2<<20, 10, codec), zeros(t, "b", 2<<20, 20, codec), zeros(t, "a", 2<<20, 30, codec))

		asked := kmsg.ListOffsetsRequestTopicPartition{Timestamp: 15, CurrentLeaderEpoch: -1}
		search := &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{
			{Topic: testTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}},
		}}
		found := send[*kmsg.ListOffsetsResponse](s, search).Topics[0].Partitions[0]
		if found.Offset != 1 {
			t.Errorf("codec %d: the search by time found %+v", codec, found)
		}

		node := s.cluster.nodes[0]
		s.cluster.until("compaction", func() bool { return node.node.Replica(testTopic, 0).Log.CleanedTo() == 3 })
		records, err := node.CommittedRecords(testTopic, 0)
		if err != nil || len(records) != 2 || records[0].Offset != 1 {
			t.Errorf("codec %d: compaction left %d records, %v", codec, len(records), err)
		}
	}
}

// midPass returns a node that is in the middle of compacting offsets 0 to 3.
func midPass(t *testing.T) *wireSession {
	s := slowNode(t, Config{CleanupInterval: 10 * time.Second, EagerSegments: true, TopicDefaults: map[string]string{
		"cleanup.policy": "compact,delete", "segment.ms": "1000", "retention.ms": "-1",
	}})
	s.mustProduce(slices.Repeat([]batch.Batch{zeros(t, "a", 256<<10, 10, batch.Zstd)}, 4)...)
	s.cluster.until("pass", s.cluster.nodes[0].node.Replica(testTopic, 0).Log.Compacting)
	s.cluster.run(1500 * time.Millisecond) // the keys are mapped, and cleaning is under way
	if !s.cluster.nodes[0].node.Replica(testTopic, 0).Log.Compacting() {
		t.Fatal("the pass is over already")
	}
	return s
}

func TestALogMayChangeInTheMiddleOfCompaction(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*wireSession) int16
		left   int
	}{
		"trimmed": {func(s *wireSession) int16 {
			request := &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
				{Topic: testTopic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 4}}},
			}}
			return exchange[*kmsg.DeleteRecordsResponse](s, request).Topics[0].Partitions[0].ErrorCode
		}, 0},
		"no longer compacted": {func(s *wireSession) int16 {
			return s.setConfig(kmsg.ConfigResourceTypeTopic, testTopic, "cleanup.policy", new("delete"))
		}, 4},
		"deleted and created": {func(s *wireSession) int16 {
			return s.deleteNamed(testTopic) | s.create(plainTopic(testTopic)).ErrorCode
		}, 0},
	} {
		s := midPass(t)
		wantCode(t, name, tc.change(s), nil)
		s.cluster.run(15 * time.Second)
		records, err := s.cluster.nodes[0].CommittedRecords(testTopic, 0)
		if len(records) != tc.left || err != nil || len(s.cluster.exits) > 0 {
			t.Errorf("%s: %d records, %v, exits %v", name, len(records), err, s.cluster.exits)
		}
	}
}

func TestASearchThatWaitedDoesNotReadADeletedTopicAsEmpty(t *testing.T) {
	s := slowNode(t, Config{})
	s.mustProduce(zeros(t, "a", 4<<20, 10, batch.Zstd))
	asked := kmsg.ListOffsetsRequestTopicPartition{Timestamp: 5, CurrentLeaderEpoch: -1}
	search := &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: testTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}},
	}}
	connect(t, s.cluster, 1, "").post(search) // which takes seconds
	admin := connect(t, s.cluster, 1, "")
	s.cluster.world.After(time.Second, func() {
		admin.post(&kmsg.DeleteTopicsRequest{Version: 4, TopicNames: []string{testTopic}, TimeoutMillis: 1000})
	})
	found := send[*kmsg.ListOffsetsResponse](s, search).Topics[0].Partitions[0]
	wantCode(t, "the second search", found.ErrorCode, kerr.NotLeaderForPartition)
}

func TestManyMarkersAreProposedInParts(t *testing.T) {
	s := slowNode(t, Config{})
	const markers = 1000
	topic := kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: testTopic, Partitions: make([]int32, markers)}
	s.post(&kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{
		{Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{topic}},
	}})
	log := s.cluster.nodes[0].node.Replica(testTopic, 0).Log
	for log.HighWatermark() == 0 && s.cluster.world.Now() < time.Minute {
		s.cluster.world.Step()
	}
	if first := log.HighWatermark(); first == 0 || first > markers/2 {
		t.Errorf("%d markers were applied in one turn", first)
	}
	s.cluster.until("the rest", func() bool { return log.HighWatermark() == markers })
}

func TestACoordinatorLoadsALongLogBitByBit(t *testing.T) {
	s := slowNode(t, Config{})
	for range 50 {
		wantCode(t, "committing", s.commit(longestString, 1), nil)
	}
	c := s.cluster
	c.machines[0].Kill()
	c.until("leader", func() bool {
		r := c.nodes[0].node.Replica(metadata.OffsetsTopic, 0)
		return c.machines[0].Up() && r != nil && r.Group.ServingTerm() != 0
	})
	s = connect(t, c, 1, "")
	wantCode(t, "during the load", s.commit("g", 1), kerr.CoordinatorLoadInProgress)
	c.run(5 * time.Second)
	if groups := exchange[*kmsg.ListGroupsResponse](s, &kmsg.ListGroupsRequest{}).Groups; len(groups) != 1 {
		t.Errorf("%d groups were loaded", len(groups))
	}
}

func TestReadersThatNeverReadHoldBoundedMemoryAndStarveNobody(t *testing.T) {
	const memory, batchBytes = 3 << 20, 200 << 10
	s := loneNode(t, Config{MemoryBytes: memory}, testTopic)
	s.mustProduce(slices.Repeat([]batch.Batch{zeros(t, "", batchBytes, 1, batch.None)}, 10)...)
	var conns []*sim.Conn
	most := 0
	s.cluster.world.Hooks.Write = func(c *sim.Conn, _ sim.Direction, _ []byte) sim.Action {
		if !slices.Contains(conns, c) {
			conns = append(conns, c)
		}
		queued := 0
		for _, c := range conns {
			queued += c.Queued(sim.Reply)
		}
		most = max(most, queued)
		return sim.Action{}
	}
	for range 50 {
		connect(t, s.cluster, 1, "").post(fetchRequest(0, 0))
	}
	s.mustProduce(zeros(t, "", batchBytes, 1, batch.None))
	for offset := range int64(3) {
		got := send[*kmsg.FetchResponse](s, fetchRequest(offset, 0)).Topics[0].Partitions[0]
		if len(got.RecordBatches) < batchBytes {
			t.Errorf("a reader that reads got %d bytes at offset %d", len(got.RecordBatches), offset)
		}
	}
	if most < batchBytes || most > memory/3 {
		t.Errorf("the node held at most %d unsent bytes, with a budget of %d for them", most, memory/3)
	}
}

func TestWritersThatNeverFinishStarveNobody(t *testing.T) {
	s := loneNode(t, Config{MemoryBytes: 300 << 10}, testTopic)
	frame := new(kmsg.RequestFormatter).AppendRequest(nil, produceRequest(zeros(t, "", 60<<10, 1, batch.None)), 1)
	var stalled []host.Conn
	for range 20 {
		conn := connect(t, s.cluster, 1, "").frames.Conn
		if err := conn.Write(frame[:len(frame)-1]); err != nil {
			t.Fatal(err)
		}
		stalled = append(stalled, conn)
	}
	began := s.cluster.world.Now()
	s.mustProduce(zeros(t, "", 10<<10, 1, batch.None))
	if took := s.cluster.world.Now() - began; took > 100*time.Millisecond {
		t.Errorf("an ordinary write took %v", took)
	}
	s.mustProduce(zeros(t, "", 500<<10, 1, batch.None)) // larger than the whole budget
	if kept := slices.DeleteFunc(stalled, host.Conn.WasReset); len(kept) > 0 {
		t.Errorf("%d unfinished requests were not cut off", len(kept))
	}
}

func TestAClosedConnectionFreesItsSlot(t *testing.T) {
	join := &kmsg.JoinGroupRequest{
		Version: 3, Group: "g", SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	}
	for _, request := range []kmsg.Request{fetchRequest(0, time.Hour), join} {
		s := loneNode(t, Config{MaxConnections: 2, InitialRebalanceDelay: time.Minute}, testTopic)
		waiter := connect(t, s.cluster, 1, "")
		waiter.post(request)
		s.cluster.run(time.Second)
		served := func() bool {
			_, err := connect(t, s.cluster, 1, "").try(&kmsg.MetadataRequest{})
			return err == nil
		}
		if served() {
			t.Fatal("the limit on connections does not hold")
		}
		waiter.frames.Conn.Close()
		s.cluster.run(time.Second)
		if !served() {
			t.Errorf("%s still holds its slot", kmsg.NameForKey(request.Key()))
		}
	}
}

func TestAMessageSizeThatNoFrameCanCarryIsRefused(t *testing.T) {
	const name, tooLarge = "max.message.bytes", 16 << 20
	s := loneNode(t, Config{MaxFrameBytes: 2 * tooLarge}, testTopic)
	set := func(size int) int16 {
		return s.setConfig(kmsg.ConfigResourceTypeTopic, testTopic, name, new(fmt.Sprint(size)))
	}
	wantCode(t, "with larger frames", set(tooLarge), nil)

	c := s.cluster
	c.machines[0].Kill()
	c.config.MaxFrameBytes = 0
	c.until("leader", func() bool { return c.leader() >= 0 })
	s = connect(t, c, 1, "")
	s.mustProduce(zeros(t, "", 10, 1, batch.None))
	wantCode(t, "another config of the stored topic",
		s.setConfig(kmsg.ConfigResourceTypeTopic, testTopic, "retention.ms", new("-1")), nil)
	wantCode(t, "altering", set(tooLarge), kerr.InvalidConfig)
	wantCode(t, "altering to what fits", set(15<<20), nil)
	topic := plainTopic("large")
	topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: new(fmt.Sprint(tooLarge))}}
	wantCode(t, "creating", s.create(topic).ErrorCode, kerr.InvalidConfig)

	config := c.config
	config.NodeID, config.TopicDefaults = 1, map[string]string{name: fmt.Sprint(tooLarge)}
	if _, err := Start(s.host, config); !errors.Is(err, metadata.ErrBeyondFrame) {
		t.Errorf("starting with it as a default: %v", err)
	}
}

func TestWritersWaitForASlowCheckpoint(t *testing.T) {
	s := loneNode(t, Config{MemoryBytes: 600 << 10, CheckpointBytes: 100 << 10}, testTopic)
	world := s.cluster.world
	world.Hooks.Probe = func(hit sim.ProbeHit) time.Duration {
		if hit.Name == "checkpoint.begun" {
			return 5 * time.Second
		}
		return 0
	}
	began, written := world.Now(), 0
	for ; written < 20 && world.Now()-began < 5*time.Second; written++ {
		s.mustProduce(zeros(t, "", 60<<10, 1, batch.None))
	}
	if written < 5 || written > 8 {
		t.Errorf("%d batches were taken until the checkpoint ended, expected about 400 KiB of them", written)
	}
}
