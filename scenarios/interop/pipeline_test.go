//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/oncesim/oncesim/model"
)

const pipelineGroup = "pipeline"

// Three programs do the same job, and each writes its own part of the history.
var workerCommands = map[string]func(c *cluster) []string{
	"java": func(c *cluster) []string { return c.java(kafka4(c.tb), "Pipeline") },
	"python": func(c *cluster) []string {
		return []string{installed(c.tb, "python") + "/bin/python", "python/pipeline.py", "bootstrap.servers=" + c.bootstrap()}
	},
	"franz-go": func(c *cluster) []string {
		binary := filepath.Join(c.dir, "franz")
		must(output("", "go", "build", "-tags", "interop", "-o", binary, "./franz"))(c.tb)
		return []string{binary, "bootstrap.servers=" + c.bootstrap()}
	},
}

func TestPipeline(t *testing.T) {
	t.Parallel()
	for name, command := range workerCommands {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, clusterOptions{})
			p := newPipeline(c, command(c))
			first, second := p.work("classic", leaderOf("out", 0), transactionCoordinator("worker"), groupCoordinator(pipelineGroup))
			first.stop()
			second.stop()
			t.Log("the group goes on from its offsets on the consumer protocol")
			first, second = p.work("consumer", leaderOf("out", 0), groupCoordinator(pipelineGroup))

			p.stopFeed()
			c.retry("the input to be acknowledged", p.feeder.Flush)
			c.awaitConsumed(pipelineGroup, "in")
			first.stop()
			second.stop()
			p.mergeParts()
			watched := p.recorder.History()

			got := p.judge("history", watched, p.finalLook(kgo.ReadCommitted()))
			t.Logf("%+v", got)
			if got.Verdict != "ok" || got.Txns.Committed == 0 || got.Txns.Aborted == 0 {
				t.Error("want the verdict ok, over both commits and aborts")
			}
			// The control: had the broker shown the aborted records, the checker would have said so.
			if got := p.judge("dirty-history", watched, p.finalLook(kgo.ReadUncommitted())); got.Verdict != "violation" {
				t.Errorf("a final look that includes aborted records gives %+v, want a violation", got)
			}
		})
	}
}

// A pipeline feeds workers, reads their output and gathers the history.
type pipeline struct {
	c        *cluster
	command  []string
	recorder *model.Recorder
	feeder   *kgo.Client
	stopFeed func()
	reader   *follower
	parts    []string
}

// monotonic reads the clock that the machine's processes share.
func monotonic() time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &t); err != nil {
		panic(err)
	}
	return time.Duration(t.Nano())
}

func newPipeline(c *cluster, command []string) *pipeline {
	c.createTopics(partitions, "in", "out")
	p := &pipeline{c: c, command: command, reader: c.follow(kgo.ReadCommitted(), "out")}
	p.recorder = model.NewRecorder(model.Header{Applications: []model.Application{
		{Name: "shout", Group: pipelineGroup, Inputs: []string{"in"}, Outputs: []string{"out"}, Reference: "upper"},
	}}, monotonic)
	p.feeder = c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	number := 0
	p.stopFeed = c.every(eventInterval, func() {
		p.feed(newEvent(number, 0))
		number++
	})
	return p
}

func (p *pipeline) feed(e event) {
	record := &kgo.Record{Topic: "in", Partition: int32(e.number % partitions), Key: []byte(e.user), Value: []byte(e.value())}
	op := p.recorder.Call(model.Op{
		Kind: model.Send, Client: "feeder", Topic: record.Topic, Partition: record.Partition,
		Records: []model.Record{{Key: record.Key, Value: record.Value}},
	})
	p.feeder.Produce(context.Background(), record, func(written *kgo.Record, err error) {
		if err == nil {
			op.Offset = written.Offset
			p.recorder.Return(op, model.OK, nil)
		}
	})
}

// work starts two workers, and kills the victims and then one of the workers.
func (p *pipeline) work(protocol string, victims ...role) (first, second *process) {
	p.c.tb.Helper()
	p.c.awaitGroup(pipelineGroup, "")
	first, second = p.startWorker("worker-1", protocol), p.startWorker("worker-2", protocol)
	first.awaitEvent("aborted", 1)
	second.awaitEvent("aborted", 1)
	p.c.awaitGroup(pipelineGroup, protocol)
	p.c.crash(p.awaitProgress, victims...)
	second.kill()
	second = p.startWorker("worker-2", protocol)
	second.awaitEvent("aborted", 1)
	return first, second
}

// awaitGroup waits until a group has members on a protocol, or for "" until it has
// none. A client may fall back to the classic protocol in silence.
func (c *cluster) awaitGroup(group, protocol string) {
	c.tb.Helper()
	lister := c.client()
	c.retry(fmt.Sprintf("the members of %s to speak %q", group, protocol), func(ctx context.Context) error {
		listed, err := kmsg.NewPtrListGroupsRequest().RequestWith(ctx, lister)
		if err != nil {
			return err
		}
		spoken := ""
		for _, g := range listed.Groups {
			if g.Group == group && g.GroupState != "Empty" {
				spoken = strings.ToLower(g.GroupType)
			}
		}
		return errors.Join(kerr.ErrorForCode(listed.ErrorCode), equal(spoken, protocol))
	})
}

func (p *pipeline) startWorker(transactionalID, protocol string) *process {
	name := fmt.Sprintf("%s-process-%d", transactionalID, len(p.parts)+1)
	part := filepath.Join(p.c.dir, name+".jsonl")
	p.parts = append(p.parts, part)
	return p.c.start(name, slices.Concat(p.command, []string{
		"transactional.id=" + transactionalID, "group.protocol=" + protocol, "name=" + name, "history=" + part,
	}))
}

// awaitProgress waits for the output of input that is yet to be written.
func (p *pipeline) awaitProgress() {
	p.c.tb.Helper()
	target := 25
	p.c.endOffsets("in").Each(func(end kadm.ListedOffset) { target += int(end.Offset) })
	p.c.await("the pipeline's output", func() error { return atLeast(len(p.reader.sightings()), target) })
}

// mergeParts joins the workers' operations, and what the reader saw when.
func (p *pipeline) mergeParts() {
	for _, path := range p.parts {
		part := must(os.Open(path))(p.c.tb)
		check(p.c.tb, errors.Join(p.recorder.Merge(part), part.Close()))
	}
	p.reader.awaitEnd()
	next := map[int32]int64{}
	for _, seen := range p.reader.sightings() {
		op := p.recorder.Call(model.Op{
			Kind: model.Read, Client: "reader", Topic: seen.Topic, Partition: seen.Partition,
			From: next[seen.Partition], Next: seen.Offset + 1, Records: []model.Record{historyRecord(seen.Record)},
		})
		op.Call, op.Return, op.Outcome = p.reader.started, seen.at, model.OK
		next[seen.Partition] = op.Next
	}
}

// finalLook reads both topics to their ends, and the group's offsets. It
// claims read_committed, whatever the isolation.
func (p *pipeline) finalLook(isolation kgo.IsolationLevel) []*model.Op {
	look := model.NewRecorder(model.Header{}, monotonic)
	audit := p.c.follow(isolation, "in", "out")
	audit.awaitEnd().Each(func(end kadm.ListedOffset) {
		read := model.Op{Kind: model.Read, Client: "audit", Final: true, Topic: end.Topic, Partition: end.Partition, Next: end.Offset, End: end.Offset}
		for _, seen := range audit.sightings() {
			if seen.Topic == end.Topic && seen.Partition == end.Partition {
				read.Records = append(read.Records, historyRecord(seen.Record))
			}
		}
		look.Done(audit.started, read)
	})
	asker := p.c.client()
	p.c.retry("the group's stable offsets", func(ctx context.Context) error {
		call := monotonic()
		request := &kmsg.OffsetFetchRequest{Group: pipelineGroup, RequireStable: true}
		committed, err := request.RequestWith(ctx, asker)
		if err != nil {
			return err
		}
		err = kerr.ErrorForCode(committed.ErrorCode)
		fetch := model.Op{Kind: model.FetchOffsets, Client: "audit", Final: true, Group: pipelineGroup}
		for _, topic := range committed.Topics {
			for _, at := range topic.Partitions {
				err = errors.Join(err, kerr.ErrorForCode(at.ErrorCode))
				position := model.Position{Topic: topic.Topic, Partition: at.Partition, Offset: at.Offset}
				fetch.Offsets = append(fetch.Offsets, position)
			}
		}
		if err != nil {
			return err
		}
		look.Done(call, fetch)
		return nil
	})
	return look.History().Ops
}

func historyRecord(record *kgo.Record) model.Record {
	r := model.Record{Offset: record.Offset, Key: record.Key, Value: record.Value}
	for _, header := range record.Headers {
		if header.Key == model.TagHeader {
			r.Tag = string(header.Value)
		}
	}
	return r
}

type judgement struct {
	Verdict    string
	Txns       struct{ Committed, Aborted, Unknown int }
	Violations []struct{ Kind, Summary string }
}

// judge writes a history file and has oncesim check read it.
func (p *pipeline) judge(name string, history *model.History, finalLook []*model.Op) (got judgement) {
	tb := p.c.tb
	whole := model.History{Header: history.Header, Ops: slices.Concat(history.Ops, finalLook)}
	file := must(os.Create(filepath.Join(p.c.dir, name+".jsonl")))(tb)
	check(tb, errors.Join(whole.Encode(file), file.Close()))
	printed, err := output("", must(oncesimBinary())(tb), "check", "--json", "--report", filepath.Join(p.c.dir, name+".html"), file.Name())
	if json.Unmarshal([]byte(printed), &got) != nil || (err == nil) != (got.Verdict == "ok") {
		tb.Fatalf("oncesim check printed %q: %v", printed, err)
	}
	return got
}
