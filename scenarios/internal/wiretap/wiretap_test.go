package wiretap_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/wiretap"
	"github.com/oncesim/oncesim/sim/host"
)

// socket takes any write, and hands out what is in incoming a few bytes at a time.
type socket struct {
	host.Conn
	incoming bytes.Buffer
}

func (*socket) Write([]byte) error { return nil }

func (*socket) RemoteAddress() string { return "broker:9092" }

func (s *socket) Read(p []byte, _ time.Duration) (int, error) { return s.incoming.Read(p[:7]) }

// watched is one connection of a client named "app", which uses the topic "orders".
type watched struct {
	socket       socket
	conn         host.Conn
	recorder     *model.Recorder
	correlation  int32
	acknowledged int
	complaint    error
}

func watch() *watched {
	w := &watched{recorder: model.NewRecorder(model.Header{}, func() time.Duration { return 0 })}
	tap := &wiretap.Tap{Recorder: w.recorder, Topics: []string{"orders"}, Complain: func(err error) { w.complaint = err }}
	w.conn = tap.Process("app", func(*model.Op) { w.acknowledged++ }).Watch(&w.socket)
	return w
}

// exchange sends a request, and reads the response unless that is nil.
func (w *watched) exchange(request kmsg.Request, response kmsg.Response) {
	w.correlation++
	_ = w.conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, w.correlation))
	if response == nil {
		return
	}
	response.SetVersion(request.GetVersion())
	body := binary.BigEndian.AppendUint32(nil, uint32(w.correlation))
	if response.IsFlexible() {
		body = append(body, 0)
	}
	body = response.AppendTo(body)
	w.socket.incoming.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	for w.socket.incoming.Len() > 0 {
		_, _ = w.conn.Read(make([]byte, 8), 0)
	}
}

func (w *watched) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, op := range w.recorder.History().Ops {
		if op.Kind == model.Request {
			continue
		}
		line := fmt.Sprintf("%s txn=%d %s", op.Kind, op.Txn, op.Outcome)
		if op.RetryOf != 0 {
			line += fmt.Sprint(" retries ", op.RetryOf)
		}
		for _, r := range op.Records {
			line += " " + string(r.Value)
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the history is\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

const transactional = 0x10

func batch(attributes int16, sequence int32, value string) []byte {
	const lengthEnd, checksumEnd = 12, 21
	record := kmsg.Record{Value: []byte(value)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	b := kmsg.RecordBatch{
		Magic: 2, Attributes: attributes, ProducerID: 7, FirstSequence: sequence, NumRecords: 1,
		Records: record.AppendTo(nil),
	}
	data := b.AppendTo(nil)
	b.Length = int32(len(data) - lengthEnd)
	b.CRC = int32(crc32.Checksum(data[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func produce(topic string, sequence int32, value string) kmsg.Request {
	partitions := []kmsg.ProduceRequestTopicPartition{{Records: batch(transactional, sequence, value)}}
	return &kmsg.ProduceRequest{
		Version: 9, TransactionID: kmsg.StringPtr("t"), Acks: -1,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: partitions}},
	}
}

func produced(code int16) kmsg.Response {
	partitions := []kmsg.ProduceResponseTopicPartition{{ErrorCode: code}}
	return &kmsg.ProduceResponse{Topics: []kmsg.ProduceResponseTopic{{Topic: "orders", Partitions: partitions}}}
}

func endTxn(version int16, commit bool) kmsg.Request {
	return &kmsg.EndTxnRequest{Version: version, TransactionalID: "t", ProducerID: 7, Commit: commit}
}

func TestEachAttemptHasTheOutcomeOfItsOwnAnswer(t *testing.T) {
	w := watch()
	w.exchange(produce("orders", 0, "a"), nil)
	w.exchange(produce("orders", 0, "a"), produced(kerr.RequestTimedOut.Code))
	w.exchange(produce("orders", 0, "a"), produced(0))
	w.exchange(produce("orders", 1, "b"), produced(kerr.InvalidProducerEpoch.Code))
	w.exchange(produce("private", 0, "c"), nil)
	w.expect(t,
		"send txn=1 unknown a", "send txn=1 unknown retries 1 a", "send txn=1 ok retries 1 a", "send txn=1 failed b")
	var requests []string
	for _, op := range w.recorder.History().Ops {
		if op.Kind == model.Request {
			code := cmp.Or(op.Answer, &model.Answer{Code: "none"}).Code
			requests = append(requests, fmt.Sprintf("%s %d %s %s", op.Topic, op.Asked.Sequence, op.Outcome, code))
		}
	}
	want := []string{
		"orders 0 unknown none", "orders 0 unknown REQUEST_TIMED_OUT", "orders 0 ok ",
		"orders 1 failed INVALID_PRODUCER_EPOCH", "private 0 unknown none",
	}
	if !slices.Equal(requests, want) {
		t.Errorf("the requests are %q, want %q", requests, want)
	}
	if w.acknowledged != 1 {
		t.Errorf("%d writes were acknowledged", w.acknowledged)
	}
}

func TestAnAnswerThatCannotBeReadIsAComplaint(t *testing.T) {
	w := watch()
	w.exchange(produce("orders", 0, "a"), &kmsg.SASLHandshakeResponse{ErrorCode: 0x7f7f})
	w.expect(t, "send txn=1 unknown a")
	if !errors.Is(w.complaint, client.ErrMalformed) {
		t.Errorf("the complaint is %v", w.complaint)
	}
}

func TestTransactionsAreNumberedByTheirEnds(t *testing.T) {
	w := watch()
	w.exchange(produce("orders", 0, "a"), produced(0))
	w.exchange(endTxn(3, true), nil)
	w.exchange(endTxn(3, true), &kmsg.EndTxnResponse{})
	w.exchange(produce("orders", 1, "b"), produced(0))
	w.exchange(endTxn(3, false), &kmsg.EndTxnResponse{})
	w.expect(t, "send txn=1 ok a", "commit txn=1 unknown", "commit txn=1 ok", "send txn=2 ok b", "abort txn=2 ok")
}

func TestEndTxnShowsTheVersionOfTransactions(t *testing.T) {
	for version, want := range map[int16]int32{4: 1, 5: 2} {
		w := watch()
		init := &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: kmsg.StringPtr("t")}
		w.exchange(init, &kmsg.InitProducerIDResponse{ProducerID: 7})
		w.exchange(endTxn(version, false), nil)
		if got := w.recorder.History().Ops[0].TxnVersion; got != want {
			t.Errorf("after EndTxn v%d the version is %d, want %d", version, got, want)
		}
	}
}

func TestFetchByTopicIDIsARead(t *testing.T) {
	w, id := watch(), [16]byte{1}
	w.exchange(&kmsg.MetadataRequest{Version: 12}, &kmsg.MetadataResponse{
		Topics: []kmsg.MetadataResponseTopic{{Topic: kmsg.StringPtr("orders"), TopicID: id}},
	})
	asked := []kmsg.FetchRequestTopic{{TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{{}}}}
	found := []kmsg.FetchResponseTopicPartition{{HighWatermark: 1, LastStableOffset: 1, RecordBatches: batch(0, 0, "a")}}
	w.exchange(&kmsg.FetchRequest{Version: 13, IsolationLevel: 1, Topics: asked},
		&kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{TopicID: id, Partitions: found}}})
	w.expect(t, "read txn=0 ok a")
}

func TestACreatedTopicIsFollowedUntilItIsDeleted(t *testing.T) {
	w := watch()
	compact := []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}}
	w.exchange(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: "state", Configs: compact}, {Topic: "orders", Configs: compact},
	}}, nil)
	if got := w.recorder.History().Header.Topics; len(got) != 1 || got[0].Name != "state" || !got[0].Compact {
		t.Errorf("the header lists %+v, want only the new topic, compacted", got)
	}
	w.exchange(&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "state", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 3}}},
	}}, nil)
	w.expect(t, "delete-records txn=0 unknown")
	w.exchange(&kmsg.DeleteTopicsRequest{TopicNames: []string{"state"}}, nil)
	w.expect(t)
}

func TestAnIncrementalFetchKeepsItsReads(t *testing.T) {
	fetch := func(id, epoch int32, partitions ...int32) *kmsg.FetchRequest {
		topic := kmsg.FetchRequestTopic{Topic: "orders"}
		for _, index := range partitions {
			topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: index})
		}
		return &kmsg.FetchRequest{Version: 12, SessionID: id, SessionEpoch: epoch, Topics: []kmsg.FetchRequestTopic{topic}}
	}
	found := func(partition int32, value string) *kmsg.FetchResponse {
		answer := kmsg.FetchResponseTopicPartition{Partition: partition, RecordBatches: batch(0, 0, value)}
		return &kmsg.FetchResponse{SessionID: 5, Topics: []kmsg.FetchResponseTopic{
			{Topic: "orders", Partitions: []kmsg.FetchResponseTopicPartition{answer}},
		}}
	}
	w := watch()
	w.exchange(fetch(0, 0, 0, 1), &kmsg.FetchResponse{SessionID: 5})
	w.exchange(fetch(5, 1, 2), found(0, "a"))
	w.exchange(fetch(5, 2), found(2, "b"))
	w.exchange(fetch(5, 3), found(1, "c"))
	w.expect(t, "read txn=0 ok a", "read txn=0 ok b", "read txn=0 ok c")
	if w.complaint != nil {
		t.Fatal(w.complaint)
	}
	w.exchange(fetch(6, 1), found(0, "d"))
	if w.complaint == nil {
		t.Error("a read in an unknown session was dropped in silence")
	}
}
