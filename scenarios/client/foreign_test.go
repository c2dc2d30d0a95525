package client_test

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// A change makes another broker of ours. It alters a response in place, and may return other bytes for its body.
type change func(kmsg.Response) []byte

// foreign is a host whose connections pass each response through a change.
type foreign struct {
	host.Host
	change change
}

type foreignConn struct {
	host.Conn
	changed []byte
}

func (f foreign) Dial(address string, timeout time.Duration) (host.Conn, error) {
	raw, err := f.Host.Dial(address, timeout)
	if err != nil {
		return nil, err
	}
	c := &foreignConn{}
	c.Conn = tap.Watch(raw, func(m *tap.Message) {
		if m.Dir == sim.Request {
			return
		}
		resp, _ := m.ReadResponse()
		frame := binary.BigEndian.AppendUint32(nil, uint32(m.Correlation))
		if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
			frame = append(frame, 0)
		}
		body := f.change(resp)
		if body == nil {
			body = resp.AppendTo(nil)
		}
		c.changed = binary.BigEndian.AppendUint32(c.changed, uint32(len(frame)+len(body)))
		c.changed = append(append(c.changed, frame...), body...)
	})
	return c, nil
}

func (c *foreignConn) Read(p []byte, timeout time.Duration) (int, error) {
	for len(c.changed) == 0 {
		if _, err := c.Conn.Read(p, timeout); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.changed)
	c.changed = c.changed[n:]
	return n, nil
}

var errUnfinished = errors.New("the client is still trying")

// against takes a client through every kind of call, and returns the first error. Whatever the answers, the history of
// its requests must be well formed.
func against(t *testing.T, change change) error {
	t.Helper()
	world := sim.New(1, sim.Config{})
	defer world.Close()
	node := world.Machine("node-1")
	brokers := []string{node.Address(9092)}
	cfg := broker.Config{NodeID: 1, Nodes: brokers, InternalPartitions: 1, InitialRebalanceDelay: time.Millisecond}
	if _, err := broker.Start(node.Start().Host(), cfg); err != nil {
		t.Fatal(err)
	}
	recorder, err := model.NewRecorder(model.Header{}, world.Now), errUnfinished
	world.Machine("client").Run(func(h host.Host) {
		c := client.New(foreign{h, change}, client.Config{ID: "c", Bootstrap: brokers, Recorder: recorder})
		err = useEverything(c)
	})
	for errors.Is(err, errUnfinished) && world.Now() < 5*time.Second && world.Step() {
	}
	if err := recorder.History().Validate(); err != nil {
		t.Error(err)
	}
	return err
}

func useEverything(c *client.Client) error {
	p := client.Partition{Topic: "t"}
	producer := c.NewProducer(client.ProducerConfig{TransactionalID: "id", Codec: client.Mixed})
	member := c.NewMember(client.GroupConfig{Group: "g", Partitions: []client.Partition{p}})
	consumer := c.NewConsumer(client.ConsumerConfig{MaxWait: time.Second})
	for _, step := range []func() error{
		func() error { return c.CreateTopics(client.Topic{Name: "t", Partitions: 1}) },
		func() error { return producer.Init().Err },
		func() error { _, _, err := member.Join(); return err },
		func() error { return producer.SendOffsets(member.Membership, []client.Offset{{Partition: p}}).Err },
		func() error {
			producer.Send(&client.Batch{Partition: p, Records: make([]client.Record, 2)})
			return producer.Commit().Err
		},
		func() error { _, err := c.ListOffset(p, client.LastStable); return err },
		func() error {
			return c.Retry(func() error { _, err := c.TryStableOffsets("g", []client.Partition{p}); return err })
		},
		func() error {
			consumer.Seek(p, 0)
			return consumer.Poll(time.Hour)[0].Err
		},
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// of applies a change to the responses of one type.
func of[R kmsg.Response](alter func(R)) change {
	return func(resp kmsg.Response) []byte {
		if typed, ok := resp.(R); ok {
			alter(typed)
		}
		return nil
	}
}

func upTo(key kmsg.Key, version int16) change {
	return of(func(r *kmsg.ApiVersionsResponse) {
		for i, api := range r.ApiKeys {
			if api.ApiKey == key.Int16() {
				r.ApiKeys[i].MaxVersion = version
			}
		}
	})
}

func TestForeignAnswersGetClearErrors(t *testing.T) {
	for _, c := range []struct {
		change change
		is     error
		says   string
	}{
		{upTo(kmsg.Fetch, 4), nil, ""},
		{of(func(r *kmsg.ApiVersionsResponse) {
			if r.Version > 0 {
				*r = kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code}
			}
		}), nil, ""},
		{upTo(kmsg.OffsetFetch, 6), client.ErrUnsupported, "up to version 6, and a stable offset fetch needs version 7"},
		{upTo(kmsg.EndTxn, 4), client.ErrUnsupported, "transaction version 2 needs version 5"},
		{func(r kmsg.Response) []byte {
			of(func(r *kmsg.ApiVersionsResponse) { r.FinalizedFeatures = nil })(r)
			return upTo(kmsg.TxnOffsetCommit, 2)(r)
		}, client.ErrUnsupported, "fencing by a group's generation needs version 3"},
		{of(func(r *kmsg.OffsetFetchResponse) { r.ErrorCode, r.Topics = kerr.GroupIDNotFound.Code, nil }), nil, ""},
		{of(func(r *kmsg.TxnOffsetCommitResponse) { r.Topics = nil }), client.ErrMalformed, "0 partitions of 1"},
		{of(func(r *kmsg.InitProducerIDResponse) { r.ProducerID = -1 }), client.ErrMalformed, "producer id -1"},
		{of(func(r *kmsg.ProduceResponse) { r.Topics[0].Partitions[0].BaseOffset = -5 }),
			client.ErrMalformed, "offset -5"},
		{of(func(r *kmsg.SyncGroupResponse) {
			other := []kmsg.ConsumerMemberAssignmentTopic{{Topic: "other", Partitions: []int32{0}}}
			r.MemberAssignment = (&kmsg.ConsumerMemberAssignment{Topics: other}).AppendTo(nil)
		}), client.ErrMalformed, "assigns other/0"},
	} {
		err := against(t, c.change)
		if !errors.Is(err, c.is) || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("got %v, want %v that says %q", err, c.is, c.says)
		}
	}
}

func TestDamagedAnswersNeverPanic(t *testing.T) {
	malformed := 0
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		err := against(t, func(resp kmsg.Response) []byte {
			body := resp.AppendTo(nil)
			if random.IntN(6) == 0 {
				body[random.IntN(len(body))] = []byte{0, 1, 0x7f, 0xff}[random.IntN(4)]
			}
			return body
		})
		if errors.Is(err, client.ErrMalformed) {
			malformed++
		}
	}
	if malformed < 30 {
		t.Errorf("only %d runs met a malformed answer", malformed)
	}
}
