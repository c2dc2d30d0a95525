//go:build interop

package interop

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	stallTopic = "stall"
	// The targets are the default election timeout, and a node's resident memory.
	mostSilence  = time.Second
	mostMegabyte = 500
)

// BenchmarkStalls gives three processes, with default settings, the legal
// requests that cost a node most. Meanwhile it asks each node for its versions,
// again and again. It reports the longest wait for an answer and the highest
// peak of one node's memory, and fails past the targets.
func BenchmarkStalls(b *testing.B) {
	for _, stall := range []struct {
		name string
		run  func(*cluster)
	}{
		{"produce", produceCompressed},
		{"compaction", compactCompressed},
		{"search-by-time", searchCompressed},
		{"readers", neverRead},
		{"writers", neverFinishWriting},
		{"large-requests", sendLargeRequests},
		{"partitions", useManyPartitions},
	} {
		b.Run(stall.name, func(b *testing.B) {
			c := newCluster(b, clusterOptions{})
			c.startOncesim()
			stop := c.watchSilence()
			stall.run(c)
			silence, megabytes := stop(), 0.0
			for node := 1; node <= nodeCount; node++ {
				megabytes = max(megabytes, c.nodePeakMiB(node)*(1<<20)/1e6)
				log := must(os.ReadFile(filepath.Join(c.dir, fmt.Sprintf("node-%d.log", node))))(b)
				if bytes.Contains(log, []byte("peer-silent")) {
					b.Errorf("node %d took another for dead", node)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(silence.Milliseconds()), "ms-silent")
			b.ReportMetric(megabytes, "peak-MB")
			if silence >= mostSilence || megabytes >= mostMegabyte {
				b.Errorf("a node was silent for %v, and one reached %.0f MB", silence, megabytes)
			}
		})
	}
}

// rawConn sends requests as they are, which a client library would split or refuse.
type rawConn struct {
	net.Conn
	c *cluster
}

func (c *cluster) dial(node int32) rawConn {
	conn := must(net.Dial("tcp", c.addresses[node-1]))(c.tb)
	c.tb.Cleanup(func() { _ = conn.Close() })
	return rawConn{conn, c}
}

func frameOf(request kmsg.Request) []byte {
	return new(kmsg.RequestFormatter).AppendRequest(nil, request, 1)
}

// ask takes only versions whose headers have no tags.
func (r rawConn) ask(request kmsg.Request) (kmsg.Response, error) {
	var header [8]byte // the length, and the correlation id
	_, err := r.Write(frameOf(request))
	if err = errors.Join(err, r.SetDeadline(time.Now().Add(patience))); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(header[:])-4)
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	return response, response.ReadFrom(body)
}

// askAtOnce sends a request on many connections.
func (c *cluster) askAtOnce(node int32, count int, request kmsg.Request) {
	var asking sync.WaitGroup
	for range count {
		conn := c.dial(node)
		asking.Go(func() {
			if _, err := conn.ask(request); err != nil {
				c.tb.Errorf("%s: %v", kmsg.NameForKey(request.Key()), err)
			}
		})
	}
	asking.Wait()
}

func (c *cluster) watchSilence() (stop func() time.Duration) {
	ctx, cancel := context.WithCancel(c.tb.Context())
	var watching sync.WaitGroup
	longest := make([]time.Duration, nodeCount)
	for i := range longest {
		conn := c.dial(int32(i + 1))
		watching.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				asked := time.Now()
				if _, err := conn.ask(&kmsg.ApiVersionsRequest{}); err != nil {
					longest[i] = patience
					return
				}
				longest[i] = max(longest[i], time.Since(asked))
			}
		})
	}
	return func() time.Duration {
		cancel()
		watching.Wait()
		return slices.Max(longest)
	}
}

// stallLeader creates the topic, with one partition, and returns its leader.
func (c *cluster) stallLeader(configs map[string]*string) (node int32) {
	must(c.admin.CreateTopic(c.tb.Context(), 1, -1, configs, stallTopic))(c.tb)
	c.retry("a leader", func(ctx context.Context) (err error) {
		node, err = leaderOf(stallTopic, 0).find(ctx, c.admin)
		return errors.Join(err, atLeast(int(node), 1))
	})
	return node
}

// batchOf has a record of so many zeros under a key, and a small one under the key "small".
func batchOf(key string, zeros int, compress bool) []byte {
	return batchAt(time.Now(), key, zeros, compress)
}

func batchAt(at time.Time, key string, zeros int, compress bool) []byte {
	var body []byte
	records := []kmsg.Record{{Key: []byte(key), Value: make([]byte, zeros)}, {Key: []byte("small"), Value: []byte{1}}}
	for i, r := range records {
		r.OffsetDelta = int32(i)
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		body = r.AppendTo(body)
	}
	now := at.UnixMilli()
	b := kmsg.RecordBatch{
		Magic: 2, LastOffsetDelta: 1, NumRecords: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Records: body,
	}
	if compress {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(body) // a buffer takes all
		_ = w.Close()
		b.Attributes, b.Records = 1, packed.Bytes()
	}
	const lengthEnd, checksumEnd = 12, 21
	encoded := b.AppendTo(nil)
	b.Length = int32(len(encoded) - lengthEnd)
	b.CRC = int32(crc32.Checksum(encoded[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func produceOf(batches ...[]byte) *kmsg.ProduceRequest {
	topic := kmsg.ProduceRequestTopic{Topic: stallTopic}
	for _, b := range batches {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Records: b})
	}
	return &kmsg.ProduceRequest{Version: 8, Acks: -1, Topics: []kmsg.ProduceRequestTopic{topic}}
}

func (r rawConn) produce(batches ...[]byte) {
	response := must(r.ask(produceOf(batches...)))(r.c.tb).(*kmsg.ProduceResponse)
	for _, p := range response.Topics[0].Partitions {
		check(r.c.tb, kerr.ErrorForCode(p.ErrorCode))
	}
}

// fetchOf asks for all of the partition, so many times.
func fetchOf(times int) *kmsg.FetchRequest {
	asked := kmsg.FetchRequestTopicPartition{PartitionMaxBytes: 1 << 30}
	return &kmsg.FetchRequest{Version: 4, ReplicaID: -1, MaxBytes: 1 << 30, Topics: []kmsg.FetchRequestTopic{
		{Topic: stallTopic, Partitions: slices.Repeat([]kmsg.FetchRequestTopicPartition{asked}, times)},
	}}
}

func produceCompressed(c *cluster) {
	c.dial(c.stallLeader(nil)).produce(slices.Repeat([][]byte{batchOf("a", 60<<20, true)}, 30)...)
}

// compactCompressed has every node rewrite all but the last of seven batches.
func compactCompressed(c *cluster) {
	var batches [][]byte
	for i := range 7 {
		batches = append(batches, batchOf(fmt.Sprint(i), 60<<20, true))
	}
	conn := c.dial(c.stallLeader(map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("600000")}))
	conn.produce(batches...)
	conn.produce(batchAt(time.Now().Add(20*time.Minute), "closes the segment", 0, false))
	c.await("compaction", func() error {
		var first kmsg.RecordBatch
		fetched := must(conn.ask(fetchOf(1)))(c.tb).(*kmsg.FetchResponse).Topics[0].Partitions[0]
		err := errors.Join(kerr.ErrorForCode(fetched.ErrorCode), first.ReadFrom(fetched.RecordBatches))
		return errors.Join(err, equal(first.NumRecords, 1))
	})
	c.awaitIdle() // the followers compact too
}

func searchCompressed(c *cluster) {
	leader := c.stallLeader(nil)
	c.dial(leader).produce(batchOf("a", 60<<20, true))
	c.askAtOnce(leader, 30, &kmsg.ListOffsetsRequest{Version: 1, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: stallTopic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: 1}}},
	}})
}

// filledLeader returns the leader of a topic with so many batches of a megabyte.
func (c *cluster) filledLeader(batches int) int32 {
	leader := c.stallLeader(nil)
	conn := c.dial(leader)
	for range batches {
		conn.produce(batchOf("a", 1e6, false))
	}
	return leader
}

// neverRead ends when an ordinary consumer, which comes last, has read it all.
func neverRead(c *cluster) {
	const batches = 30
	leader := c.filledLeader(batches)
	for range 100 {
		must(c.dial(leader).Write(bytes.Repeat(frameOf(fetchOf(1)), 10)))(c.tb)
	}
	consumer, read := c.client(kgo.ConsumeTopics(stallTopic)), 0
	c.retry("an ordinary consumer", func(ctx context.Context) error {
		read += consumer.PollFetches(ctx).NumRecords()
		return atLeast(read, 2*batches)
	})
	c.awaitIdle()
}

func neverFinishWriting(c *cluster) {
	leader := c.stallLeader(nil)
	ordinary := batchOf("a", 1e6, false)
	frame := frameOf(produceOf(slices.Repeat([][]byte{ordinary}, 16)...))
	for range 100 {
		conn := c.dial(leader)
		go func() { _, _ = conn.Write(frame[:len(frame)-1]) }() // until it is cut off, or the test ends
	}
	conn := c.dial(leader)
	for range 30 {
		conn.produce(ordinary)
	}
	c.awaitIdle()
}

func sendLargeRequests(c *cluster) {
	leader := c.filledLeader(2)
	configs := &kmsg.DescribeConfigsRequest{Version: 1}
	topics := &kmsg.MetadataRequest{Version: 4}
	for i := range 50_000 {
		name := fmt.Sprint("t", i)
		configs.Resources = append(configs.Resources,
			kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
		topics.Topics = append(topics.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	produce := produceOf(slices.Repeat([][]byte{batchOf("a", 1e6, false)}, 16)...)
	for _, request := range []kmsg.Request{fetchOf(60_000), configs, topics, produce} {
		c.askAtOnce(leader, 30, request)
	}
}

func useManyPartitions(c *cluster) {
	const partitions = 4096
	c.createTopics(partitions, stallTopic)
	var records []*kgo.Record
	for i := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: stallTopic, Partition: i, Value: []byte{1}})
	}
	producer := c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	check(c.tb, producer.ProduceSync(c.tb.Context(), records...).FirstErr())
	must(c.admin.DeleteTopic(c.tb.Context(), stallTopic))(c.tb)
	c.await("the topic's files to go", func() error {
		files, err := filepath.Glob(filepath.Join(c.dir, "node-*", "*", "*-data-*"))
		return errors.Join(err, atLeast(100, len(files)))
	})
}
