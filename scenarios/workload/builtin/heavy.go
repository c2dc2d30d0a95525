package builtin

import (
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

func heavyClients() []workload.Setting {
	return []workload.Setting{{
		Name:    "heavy-client",
		Help:    "one more client, which sends highly compressed batches, leaves fetches unread, or hangs up",
		Choices: []string{"none", "compressed", "unread", "hang-ups"},
		Default: "none", Before: "none", Simplest: "none",
		Draw: func(r *rand.Rand, _ workload.Values) string {
			if r.IntN(5) > 0 {
				return "none"
			}
			return workload.Pick(r, []string{"compressed", "unread", "hang-ups"})
		},
	}}
}

// heavyClient costs the nodes as much as legal requests can. It has a topic of
// its own, and is in no history: what counts is that the others are served.
// It sends each request to every node, and so needs to know no leader.
type heavyClient struct {
	*workload.Session
	topic string
	open  []host.Conn
}

func addHeavyClient(b *workload.Builder) {
	if !b.Values.Has("heavy-client") || b.Values.Word("heavy-client") == "none" {
		return
	}
	topic := client.Topic{Name: b.Prefix + "heavy", Partitions: 1, Configs: map[string]string{
		"cleanup.policy": "compact", "segment.ms": "4000", "segment.bytes": "1048576",
	}}
	b.Plan.LaterTopics = append(b.Plan.LaterTopics, "heavy")
	b.Add(&workload.Process{Name: "heavy", Main: func(s *workload.Session) {
		if err := s.Client.CreateTopics(topic); err != nil {
			s.Tolerate(err)
			return
		}
		c := &heavyClient{Session: s, topic: topic.Name}
		switch b.Values.Word("heavy-client") {
		case "compressed":
			c.sendCompressed()
		case "unread":
			c.leaveUnread()
		default:
			c.hangUp()
		}
	}})
}

// sendCompressed writes batches that take a slow processor over a second each.
// One record of each supersedes the last batch's, so compaction rewrites them.
func (c *heavyClient) sendCompressed() {
	const batches, expanded = 3, 1100 << 10
	for i := 0; i < batches && c.Working(); i++ {
		c.Idle(c.Values.Pace(2 * batches))
		codec := workload.Pick(c.Host.Rand(), []client.Codec{client.Gzip, client.LZ4, client.Zstd})
		c.produce(codec, model.Record{Key: []byte{byte(i)}, Value: make([]byte, expanded)},
			model.Record{Key: []byte("last"), Value: []byte{byte(i)}})
		c.Idle(c.Values.Pace(2 * batches))
	}
}

// leaveUnread asks for more than a socket holds, on ever more connections.
func (c *heavyClient) leaveUnread() {
	const rounds, readers, batchBytes = 4, 12, 128 << 10
	c.produce(client.Uncompressed, model.Record{Key: []byte("large"), Value: make([]byte, batchBytes)})
	for i := 0; i < rounds && c.Working(); i++ {
		c.Idle(c.Values.Pace(rounds))
		c.fetch(readers)
	}
}

// hangUp starts long polls of the empty topic, and closes their connections.
func (c *heavyClient) hangUp() {
	const rounds, polls = 16, 20
	for i := 0; i < rounds && c.Working(); i++ {
		c.fetch(polls)
		c.Idle(c.Values.Pace(rounds))
		for _, conn := range c.open {
			conn.Close()
		}
		c.open = nil
	}
}

func (c *heavyClient) produce(codec client.Codec, records ...model.Record) {
	partition := kmsg.ProduceRequestTopicPartition{Records: client.PlainBatch(records, codec, c.Host.UnixMilli())}
	c.post(1, &kmsg.ProduceRequest{Version: 9, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: c.topic, Partitions: []kmsg.ProduceRequestTopicPartition{partition}},
	}})
}

func (c *heavyClient) fetch(connections int) {
	const everything, hourMillis = 1 << 30, 3_600_000
	partition := kmsg.FetchRequestTopicPartition{PartitionMaxBytes: everything, CurrentLeaderEpoch: -1}
	c.post(connections, &kmsg.FetchRequest{
		Version: 11, ReplicaID: -1, MaxWaitMillis: hourMillis, MinBytes: 1, MaxBytes: everything,
		Topics: []kmsg.FetchRequestTopic{{Topic: c.topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}},
	})
}

// post sends a request on so many new connections to each node, and reads no answer.
func (c *heavyClient) post(connections int, request kmsg.Request) {
	frame := new(kmsg.RequestFormatter).AppendRequest(nil, request, 1)
	for _, address := range c.Env.Bootstrap {
		for range connections {
			conn, err := c.Host.Dial(address, 200*time.Millisecond)
			if err != nil {
				break
			}
			_ = conn.Write(frame) // a fault may have broken it already
			c.open = append(c.open, conn)
		}
	}
}
