//go:build synctests

package kfake_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/brokertest"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Each bug of docs/findings.md, in as few steps as show it. Seeds found them all.
var bugs = []struct {
	name, kind, script string
	steps              func(steps)
}{
	{"kill-leaves-no-marker", "lost", "at 1s: kill node 1 for 100ms", func(s steps) {
		s.put(log, "open at the kill")
		s.wait(2)
		s.CommitOrAbort()
		s.put(log, "committed")
		s.CommitOrAbort()
	}},
	{"kill-aborts-transaction", "wrong-refusal", "at 1s: kill node 1 for 100ms", func(s steps) {
		s.put(log, "open at the kill")
		s.wait(2)
		s.CommitOrAbort()
	}},
	{
		"kill-forgets-sequences", "duplicate", "on reply Produce 1: drop for 1s\nat 500ms: kill node 1 for 100ms",
		func(s steps) {
			s.plain().put(log, "sent twice")
		},
	},
	{
		"kill-forgets-commit", "wrong-refusal", "on reply EndTxn 1: drop for 1s\nat 500ms: kill node 1 for 100ms",
		func(s steps) {
			s.put(log, "committed")
			s.CommitOrAbort()
		},
	},
	{"restart-does-not-fence", "lost", "at 1s: restart node 1 for 6s", func(s steps) {
		s.put(log, "first half")
		s.wait(8)
		s.put(log, "second half")
		s.CommitOrAbort()
	}},
	{"restart-reuses-offsets", "lost", "at 1s: restart node 1 for 100ms", func(s steps) {
		s.plain().put(log, "deleted")
		s.deleteBefore(1)
		s.wait(2)
		s.plain().put(log, "next")
	}},
	{
		"restart-then-kill-hangs", "stuck", "at 1s: restart node 1 for 100ms\nat 2s: kill node 1 for 100ms",
		func(s steps) {
			s.put(log, "open at the restart")
			s.wait(3)
			s.Abort()
		},
	},
	{"compaction-passes-open-transaction", "lost", "", func(s steps) {
		s.plain().put(table, "other", "key")
		s.put(table, "key", "last")
		s.wait(3)
		s.Abort()
	}},
	{"compaction-drops-marker", "lost", "", func(s steps) {
		s.plain().put(table, "first")
		s.put(table, "aborted")
		s.Abort()
		s.plain().put(table, "last")
		s.wait(3)
		s.put(table, "committed")
		s.CommitOrAbort()
	}},
	{"compaction-moves-start", "wrong-answer", "", func(s steps) {
		s.plain().put(table, "key", "key", "last")
		s.wait(3)
		if start, _ := s.session.Client.ListOffset(table, client.LogStart); start != 0 {
			s.session.Complain(fmt.Errorf("the log starts at %d, expected 0", start))
		}
	}},
	{
		"late-write-opens-transaction", "wrong-refusal", "set late-requests on\non request Produce 1: hold for 2s",
		func(s steps) {
			s.put(log, "late")
			s.CommitOrAbort()
			s.wait(8)
			s.put(log, "next")
			s.CommitOrAbort()
		},
	},
	{"zombie-takes-its-id-back", "wrong-answer", "", func(s steps) {
		id := "writer"
		var first *kmsg.InitProducerIDResponse
		start := func(producer int64, epoch int16) error {
			request := &kmsg.InitProducerIDRequest{
				Version: 4, TransactionalID: &id, TransactionTimeoutMillis: 5000,
				ProducerID: producer, ProducerEpoch: epoch,
			}
			return client.TryAtTransaction(s.session.Client, id, request, func(r *kmsg.InitProducerIDResponse) error {
				first = cmp.Or(first, r)
				return kerr.ErrorForCode(r.ErrorCode)
			})
		}
		s.session.Tolerate(errors.Join(start(-1, -1), start(-1, -1), start(-1, -1)))
		if start(first.ProducerID, first.ProducerEpoch) == nil {
			s.session.Complain(errors.New("the first of three producers was not fenced"))
		}
	}},
	{"epoch-ends-at-zero", "wrong-answer", "at 1s: shuffle-leaders node 1", func(s steps) {
		s.plain().put(log, "deleted")
		s.deleteBefore(1)
		s.wait(2)
		request := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1}
		request.Topics = []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: log.Topic}}
		request.Topics[0].Partitions = []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}
		s.session.Tolerate(s.session.Client.Retry(func() error {
			return client.TryAtLeader(s.session.Client, log, request, func(r *kmsg.OffsetForLeaderEpochResponse) error {
				answer := r.Topics[0].Partitions[0]
				if answer.ErrorCode == 0 && answer.EndOffset != 1 {
					return fmt.Errorf("epoch 0 ends at %d, expected 1", answer.EndOffset)
				}
				return kerr.ErrorForCode(answer.ErrorCode)
			})
		}))
	}},
	{"new-group-not-found", "wrong-answer", "", func(s steps) {
		request := &kmsg.OffsetFetchRequest{Version: 7, Group: "new"}
		r, err := client.TryAtGroup[*kmsg.OffsetFetchResponse](s.session.Client, "new", request, 0)
		if err == nil && r.ErrorCode != 0 {
			s.session.Complain(kerr.ErrorForCode(r.ErrorCode))
		}
	}},
	{"restored-session-panics", "assertion", "at 1s: restart node 1 for 100ms", func(s steps) {
		request, address := &kmsg.FetchRequest{Version: 13, ReplicaID: -1}, s.session.Env.Bootstrap[0]
		opened, _ := s.session.Client.TryAt(address, request, 0)
		s.wait(2)
		request.SessionID, request.SessionEpoch = opened.(*kmsg.FetchResponse).SessionID, 1
		request.Topics = []kmsg.FetchRequestTopic{{TopicID: [16]byte{1}, Partitions: []kmsg.FetchRequestTopicPartition{{}}}}
		_ = s.session.Client.Retry(func() error {
			_, err := s.session.Client.TryAt(address, request, 0)
			return err
		})
	}},
	{"static-member-gets-epoch-zero", "wrong-answer", "", func(s steps) {
		s.beat(kmsg.ConsumerGroupHeartbeatRequest{MemberID: "old", SubscribedTopicNames: []string{log.Topic}})
		s.beat(kmsg.ConsumerGroupHeartbeatRequest{MemberID: "old", MemberEpoch: -2}) // away for a while
		if s.beat(kmsg.ConsumerGroupHeartbeatRequest{MemberID: "new", SubscribedTopicNames: []string{table.Topic}}) == 0 {
			s.session.Complain(errors.New("a member that has joined has epoch 0"))
		}
	}},
	{"unknown-request-panics", "assertion", "", func(s steps) {
		s.sendRaw(32767, 0, nil)
	}},
	{"long-name-panics", "assertion", "", func(s steps) {
		const noTags, oneGroup = 0, 2
		body := kbin.AppendUvarint([]byte{noTags, oneGroup}, 1+40_000)
		s.sendRaw(kmsg.DeleteGroups.Int16(), 2, append(body, make([]byte, 40_000+1)...))
	}},
}

var log, table = client.Partition{Topic: "log"}, client.Partition{Topic: "table"}

func TestBugs(t *testing.T) {
	for _, bug := range bugs {
		scenario := workload.Build(workload.Scenario{Name: bug.name}, func(b *workload.Builder) {
			b.AddTopicOf(1, model.Topic{Name: log.Topic})
			b.AddTopicOf(1, model.Topic{Name: table.Topic, Compact: true, DeleteRetentionMs: 1e6})
			b.Add(&workload.Process{Name: "client", Main: func(s *workload.Session) {
				bug.steps(steps{s.NewWriter(b.Values.ProducerConfig("writer")), s})
			}})
		})
		t.Run(bug.name, func(t *testing.T) {
			brokertest.Run(t, broker, brokertest.Options{
				Suite:  scenarios.Suite{Scenarios: []workload.Scenario{scenario}},
				Script: fmt.Sprintf("version 1\nexpect violation %s\n%s", bug.kind, bug.script),
				Settings: strings.Fields("txn-version=2 garble-percent=0 request-timeout-ms=1000 " +
					"delivery-timeout-ms=120000 work-seconds=1 net-latency-us=100"),
			})
		})
	}
	// Both workers die, and their sessions run out while the broker is down.
	t.Run("restart-keeps-owners", func(t *testing.T) {
		brokertest.Run(t, broker, brokertest.Options{Script: `version 1
scenario rebalance
expect violation stuck
set group-protocol consumer
set static-members off
set work-seconds 10
at 3s: kill client worker-1 for 7s
at 3s: kill client worker-2 for 7s
at 3.1s: restart node 1 for 6s`,
			Settings: strings.Fields("workers=2 transactions=10 crash-percent=0 stall-percent=0 leave-percent=0 " +
				"admin-traffic=off recreate-topics=off odd-records=off heavy-client=none heal-seconds=30"),
		})
	})
}

// steps is a transactional writer, whose transactions time out after 5 s.
type steps struct {
	*workload.Writer
	session *workload.Session
}

// plain is a new writer without transactions.
func (s steps) plain() steps {
	return steps{s.session.NewWriter(s.session.Values.ProducerConfig("")), s.session}
}

// put writes a batch for each key, and waits for its answer.
func (s steps) put(p client.Partition, keys ...string) {
	for _, key := range keys {
		s.Ready()
		s.Put(p, []byte(key), fmt.Append(nil, s.session.Host.Now()))
		s.session.Tolerate(s.Flush())
	}
}

func (s steps) wait(seconds int) { s.session.Host.Sleep(time.Duration(seconds) * time.Second) }

// beat is a heartbeat of a static member. It returns the member's epoch, or -1 if it is refused.
func (s steps) beat(r kmsg.ConsumerGroupHeartbeatRequest) (epoch int32) {
	r.Version, r.Group, r.InstanceID, r.RebalanceTimeoutMillis = 1, "group", new("instance"), 5000
	r.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	answer, err := client.TryAtGroup[*kmsg.ConsumerGroupHeartbeatResponse](s.session.Client, r.Group, &r, 0)
	if err != nil || answer.ErrorCode != 0 {
		return -1
	}
	return answer.MemberEpoch
}

func (s steps) sendRaw(key, version int16, body []byte) {
	header := kbin.AppendInt32(kbin.AppendInt16(kbin.AppendInt16(nil, key), version), 1)
	conn, _ := s.session.Host.Dial(s.session.Env.Bootstrap[0], time.Second)
	_ = conn.Write(kbin.AppendBytes(nil, append(kbin.AppendString(header, "raw"), body...)))
	s.wait(1)
}

func (s steps) deleteBefore(offset int64) {
	op := model.Op{Kind: model.DeleteRecords, Topic: log.Topic, Offset: offset}
	s.session.Tolerate(s.session.Record(op, func(*model.Op) client.Result {
		return workload.Once(s.session.Client.TryDeleteRecords(client.Offset{Partition: log, Offset: offset}))
	}))
}
