package broker

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/txn"
)

// loneNode connects to a cluster of one node, which so leads the topics and coordinates all.
func loneNode(t *testing.T, config Config, topics ...string) *wireSession {
	config.InternalPartitions = 1
	c := newTestCluster(t, 1, 1, config)
	t.Cleanup(c.world.Close)
	c.world.Machine("client").Start()
	c.run(time.Second)
	s := connect(t, c, 1, "")
	for _, name := range topics {
		wantCode(t, "creating a topic", s.create(plainTopic(name)).ErrorCode, nil)
	}
	c.run(time.Second)
	return s
}

func send[Response kmsg.Response](s *wireSession, request kmsg.Request) Response {
	s.t.Helper()
	response, err := s.try(request)
	if err != nil {
		s.t.Fatalf("%s: %v", kmsg.NameForKey(request.Key()), err)
	}
	return response.(Response)
}

func (s *wireSession) commit(group string, times int) int16 {
	return send[*kmsg.OffsetCommitResponse](s, &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: testTopic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, times)},
	}}).Topics[0].Partitions[0].ErrorCode
}

func (s *wireSession) initProducer(id string) *kmsg.InitProducerIDResponse {
	return send[*kmsg.InitProducerIDResponse](s, &kmsg.InitProducerIDRequest{Version: 1, TransactionalID: &id, TransactionTimeoutMillis: 60_000})
}

// Whole batches rarely add up to a limit exactly, so a consumer whose minimum is
// its maximum would wait out every fetch, however far behind it is.
func TestFetchDoesNotWaitForBytesThatItsLimitsExclude(t *testing.T) {
	s := loneNode(t, Config{}, testTopic)
	records := batch.Build(batch.Producer{ID: -1}, 1, []batch.Record{{Value: make([]byte, 330)}})
	for range 5 {
		send[*kmsg.ProduceResponse](s, &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: testTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
		}})
	}
	for _, tc := range []struct {
		offset                   int64
		least, most, ofPartition int32
		waits                    bool
	}{
		{0, 1000, 9000, 1000, false},
		{0, 1000, 1000, 9000, false},
		{0, 5000, 1000, 9000, false},
		{0, 5000, 9000, 1000, true},
		{3, 1000, 1000, 1000, true},
	} {
		began := s.cluster.world.Now()
		got := send[*kmsg.FetchResponse](s, &kmsg.FetchRequest{Version: 11, ReplicaID: -1, MaxWaitMillis: 500, MinBytes: tc.least, MaxBytes: tc.most, Topics: []kmsg.FetchRequestTopic{
			{Topic: testTopic, Partitions: []kmsg.FetchRequestTopicPartition{{FetchOffset: tc.offset, PartitionMaxBytes: tc.ofPartition, CurrentLeaderEpoch: -1}}},
		}}).Topics[0].Partitions[0].RecordBatches
		if took := s.cluster.world.Now() - began; len(got) != 2*len(records) || took >= 500*time.Millisecond != tc.waits {
			t.Errorf("%+v: %d bytes after %v", tc, len(got), took)
		}
	}
}

// A client adds partitions in many small requests, and their markers travel in one.
func TestMarkersAreNotBoundByTheLimitsOnClients(t *testing.T) {
	c := loneNode(t, Config{MaxFrameBytes: 1 << 10}).cluster
	var partitions []txn.Partition
	for i := range 5000 {
		partitions = append(partitions, txn.Partition{Topic: fmt.Sprintf("%0249d", i)})
	}
	var got []*kerr.Error
	n := c.nodes[0].node
	n.Host.Go("markers", func() {
		for range 2 { // on a new connection, and on a used one
			got = append(got, n.WriteMarker(1, txn.Marker{}, partitions)[0])
		}
	})
	c.run(10 * time.Second)
	if want := kerr.UnknownTopicOrPartition; !slices.Equal(got, []*kerr.Error{want, want}) {
		t.Errorf("got %v, want the node's own answer twice", got)
	}
}

// Or a request of a megabyte could claim gigabytes.
func TestWhatARequestRepeatsIsDescribedOnce(t *testing.T) {
	s := loneNode(t, Config{}, testTopic)
	wantCode(t, "committing", s.commit("g", 1), nil)
	wantCode(t, "initialising", s.initProducer("g").ErrorCode, nil)
	ids, indexes := slices.Repeat([]string{"g"}, 3), make([]int32, 3)
	allOffsets := &kmsg.OffsetFetchRequest{Version: 8, Groups: slices.Repeat([]kmsg.OffsetFetchRequestGroup{{Group: "g"}}, 3)}
	oneOffset := &kmsg.OffsetFetchRequest{Version: 7, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: testTopic, Partitions: indexes}}}
	producers := 0
	for _, topic := range exchange[*kmsg.DescribeProducersResponse](s, &kmsg.DescribeProducersRequest{
		Topics: slices.Repeat([]kmsg.DescribeProducersRequestTopic{{Topic: testTopic, Partitions: indexes}}, 3),
	}).Topics {
		producers += len(topic.Partitions)
	}
	for what, got := range map[string]int{
		"groups":       len(exchange[*kmsg.DescribeGroupsResponse](s, &kmsg.DescribeGroupsRequest{Groups: ids}).Groups),
		"transactions": len(exchange[*kmsg.DescribeTransactionsResponse](s, &kmsg.DescribeTransactionsRequest{TransactionalIDs: ids}).TransactionStates),
		"producers":    producers,
		"all offsets":  len(send[*kmsg.OffsetFetchResponse](s, allOffsets).Groups),
		"one offset":   len(send[*kmsg.OffsetFetchResponse](s, oneOffset).Topics[0].Partitions),
	} {
		if got != 1 {
			t.Errorf("%s: %d answers", what, got)
		}
	}
}

// Each offset's record repeats the group's name.
func TestACommitThatWouldBeHugeInTheLogIsRefused(t *testing.T) {
	s := loneNode(t, Config{}, testTopic)
	wantCode(t, "a few offsets", s.commit(longestString, 2), nil)
	wantCode(t, "many offsets", s.commit(longestString, 600), kerr.InvalidCommitOffsetSize)
}

func TestAutomaticCreationSaysWhyItCannotSucceed(t *testing.T) {
	s := loneNode(t, Config{AutoCreateTopics: true}, "a.b")
	for name, want := range map[string]*kerr.Error{"a_b": kerr.InvalidTopicException, "c": kerr.LeaderNotAvailable} {
		request := &kmsg.MetadataRequest{AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
		wantCode(t, name, exchange[*kmsg.MetadataResponse](s, request).Topics[0].ErrorCode, want)
	}
}
