package scenarios_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// overhear runs a short append scenario, which must be ok, and returns the messages that arrived.
func overhear(t *testing.T, lines string) (*scenarios.Result, []*tap.Message) {
	t.Helper()
	const head = "version 1\nscenario append\nset transactions 12\nset work-seconds 4\nset nodes 3\nset exam off\n" +
		"set garble-percent 0\nset crash-percent 0\nset heavy-client none\nset readers 1\nset admin-traffic off\n"
	script, err := scenarios.Suite{}.Parse("", strings.NewReader(head+lines))
	if err != nil {
		t.Fatal(err)
	}
	var heard []*tap.Message
	r, err := scenarios.Run(script, scenarios.Options{Listen: func(*sim.World) []cluster.Listener {
		return []cluster.Listener{{Arrived: func(m *tap.Message) { heard = append(heard, m) }}}
	}})
	if err != nil {
		t.Fatal(err)
	}
	if r.Verdict != checker.OK {
		t.Fatalf("%s\n%s", r, r.Explain())
	}
	return r, heard
}

// firstReply returns the first reply of a type that matches.
func firstReply[R kmsg.Response](t *testing.T, heard []*tap.Message, matches func(R) bool) *tap.Message {
	t.Helper()
	for _, m := range heard {
		if m.Dir != sim.Reply {
			continue
		}
		response, _ := m.ReadResponse()
		if typed, ok := response.(R); ok && matches(typed) {
			return m
		}
	}
	t.Fatal("no reply shows the fault")
	return nil
}

func TestOnlyAFailedReplyLeavesItsEffect(t *testing.T) {
	for line, duplicates := range map[string]bool{
		"on request Produce 1: fail REQUEST_TIMED_OUT": false,
		"on reply Produce 1: fail REQUEST_TIMED_OUT":   true,
	} {
		r, heard := overhear(t, line)
		firstReply(t, heard, func(r *kmsg.ProduceResponse) bool {
			return r.Topics[0].Partitions[0].ErrorCode == kerr.RequestTimedOut.Code
		})
		if retried := r.Probes["producer.duplicate"]; retried > 0 != duplicates {
			t.Errorf("%s: the partition knew %d retries", line, retried)
		}
	}
}

func TestAFetchFailsInsideItsSession(t *testing.T) {
	for _, side := range []string{"request", "reply"} {
		_, heard := overhear(t, "set fetch-sessions on\non "+side+" Fetch 8: fail KAFKA_STORAGE_ERROR")
		firstReply(t, heard, func(r *kmsg.FetchResponse) bool {
			return r.SessionID != 0 && len(r.Topics) > 0 &&
				r.Topics[0].Partitions[0].ErrorCode == kerr.KafkaStorageError.Code
		})
		firstReply(t, heard, func(r *kmsg.FetchResponse) bool { return r.ErrorCode == kerr.FetchSessionIDNotFound.Code })
	}
}

func TestAThrottledConnectionWaits(t *testing.T) {
	_, heard := overhear(t, "on reply Fetch 1: throttle for 300ms")
	reply := firstReply(t, heard, func(r *kmsg.FetchResponse) bool { return r.ThrottleMillis == 300 })
	later := heard[slices.Index(heard, reply)+1:]
	next := slices.IndexFunc(later, func(m *tap.Message) bool { return m.Conn == reply.Conn })
	if next < 0 || later[next].Arrived < reply.Sent+300*time.Millisecond {
		t.Errorf("the next request, number %d, did not wait", next)
	}
}

func TestAFetchEndsInsideABatch(t *testing.T) {
	_, heard := overhear(t, "on reply Fetch 1: cut-batch")
	firstReply(t, heard, func(r *kmsg.FetchResponse) bool {
		for _, topic := range r.Topics {
			for _, p := range topic.Partitions {
				end := 0
				for len(p.RecordBatches)-end >= 12 {
					end += 12 + int(binary.BigEndian.Uint32(p.RecordBatches[end+8:]))
				}
				if end != len(p.RecordBatches) {
					return true
				}
			}
		}
		return false
	})
}

func TestStaleMetadataHidesANewTopicAndANewLeader(t *testing.T) {
	_, heard := overhear(t, "on request CreateTopics 1: stale-metadata all for 3s")
	firstReply(t, heard, func(r *kmsg.MetadataResponse) bool {
		return len(r.Topics) > 0 && r.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code
	})

	_, heard = overhear(t, "set tick-ms 50\non request Produce 2: stale-metadata all for 4s\n"+
		"on request Produce 2: kill node 1 for 6s")
	firstReply(t, heard, func(r *kmsg.MetadataResponse) bool {
		return slices.ContainsFunc(r.Topics, func(topic kmsg.MetadataResponseTopic) bool {
			return slices.ContainsFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
				return p.Leader == 1 && !slices.Contains(p.ISR, 1)
			})
		})
	})
}

// The first batch is in doubt while later ones are acknowledged. It must be retried
// before the partition forgets it, or its producer would send it again in a new epoch.
func TestABatchInDoubtIsNotOutrun(t *testing.T) {
	var lines strings.Builder
	for count := range 30 {
		fmt.Fprintf(&lines, "on reply Produce %d: fail NOT_ENOUGH_REPLICAS_AFTER_APPEND (optional)\n", 1+3*count)
	}
	overhear(t, lines.String())
}
