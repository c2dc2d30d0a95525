package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

var errNoAnswer = errors.New("the response leaves out what was asked")

// addRecreator plans a process that creates a topic, commits an offset for it at
// once, reads that back, and deletes the topic, again and again under one name.
// A history has no deleted topics, so the process judges the answers itself.
func addRecreator(b *workload.Builder) {
	if !b.Values.On("recreate-topics") {
		return
	}
	names := 0
	b.Add(&workload.Process{Name: "recreator", Main: func(s *workload.Session) {
		for s.Working() {
			names++
			name := fmt.Sprintf("%srecreated-%d", s.Env.Prefix, names)
			r := recreator{s: s, name: name}
			r.run()
			s.Tolerate(s.Client.DeleteTopics(name))
			s.Idle(time.Second)
		}
	}})
}

// recreator has one name, for a topic and for a group. It tries each change once,
// and gives the name up if one fails: that request may still arrive, and undo a later one.
type recreator struct {
	s    *workload.Session
	name string
}

func (r recreator) run() {
	const none = -1
	if r.create() != nil {
		return
	}
	for offset := int64(1); r.s.Working(); offset++ {
		if r.delete() != nil || r.create() != nil {
			return
		}
		// A read would bring the coordinator up to date, so most commits go first.
		if r.s.Chance(20) {
			r.expect(none)
		}
		if r.commit(offset) != nil {
			return
		}
		r.s.Host.Probe(probeRecreated)
		r.expect(offset)
		r.s.Idle(time.Second)
	}
}

func (r recreator) timeoutMillis() int32 { return int32(r.s.Env.Plan.RequestTimeout.Milliseconds()) }

func (r recreator) create() error {
	resp, err := client.TryAny[*kmsg.CreateTopicsResponse](r.s.Client, &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: r.timeoutMillis(),
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: r.name, NumPartitions: 1, ReplicationFactor: -1}},
	})
	if err != nil || len(resp.Topics) != 1 {
		return cmp.Or(err, errNoAnswer)
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

func (r recreator) delete() error {
	resp, err := client.TryAny[*kmsg.DeleteTopicsResponse](r.s.Client, &kmsg.DeleteTopicsRequest{
		Version: 5, TimeoutMillis: r.timeoutMillis(), TopicNames: []string{r.name},
	})
	if err != nil || len(resp.Topics) != 1 {
		return cmp.Or(err, errNoAnswer)
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

func (r recreator) commit(offset int64) error {
	positions := []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}
	resp, err := client.TryAtGroup[*kmsg.OffsetCommitResponse](r.s.Client, r.name, &kmsg.OffsetCommitRequest{
		Version: 8, Group: r.name, Generation: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: r.name, Partitions: positions}},
	}, 0)
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return cmp.Or(err, errNoAnswer)
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

// expect reads the group's offset, if the coordinator answers at once.
func (r recreator) expect(want int64) {
	got, err := r.s.Client.TryStableOffsets(r.name, []client.Partition{{Topic: r.name}})
	if err == nil && got[0].Offset != want {
		r.s.Complain(fmt.Errorf("the offset for %s, which was deleted and created again, is %d, expected %d",
			r.name, got[0].Offset, want))
	}
}
