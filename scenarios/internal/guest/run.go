package guest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/settings"
	"github.com/oncesim/oncesim/scenarios/internal/wiretap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// glance is how often a task that waits looks again.
	glance = 200 * time.Millisecond
	// afterglow is how long instances run on once the input is consumed, so that a late duplicate shows.
	afterglow = time.Second
	// stopGrace is how long an instance may take to return once its context has ended.
	stopGrace = 30 * time.Second
)

// Stage is the simulation that an application runs in.
type Stage struct {
	World    *sim.World
	Cluster  *cluster.Cluster
	Injector *faults.Injector
	Values   settings.Values
	// CheckFault says what is wrong with a fault, if anything.
	CheckFault func(faults.Fault) error
}

// Run is one execution of an application, with the phases of a workload.Run.
type Run struct {
	app      *Application
	stage    Stage
	driver   *bridge.Driver
	recorder *model.Recorder
	tap      wiretap.Tap
	// host is that of the phases, which no fault strikes.
	host host.Host

	workers   []*worker
	instances []*Instance
	stopping  bool
	// fedTo is the offset after the last input of each partition.
	fedTo    map[client.Partition]int64
	fed      bool
	awaiting string
	steering steering
	// complaint is an answer that no correct cluster gives.
	complaint error
	// misuse is the first mistake in the test, as opposed to the application.
	misuse error
}

// New prepares a run. It must be called in the bubble, whose clock it sets to the world's.
func (a *Application) New(stage Stage) *Run {
	time.Sleep(time.Until(stage.Cluster.Nodes()[0].WallClock()))
	header := model.Header{Applications: []model.Application{a.Application}, ProducerExpiryMs: int64(stage.Values.Int("producer-expiry-ms"))}
	r := &Run{
		app: a, stage: stage, driver: bridge.NewDriver(stage.World),
		recorder: model.NewRecorder(header, stage.World.Now), fedTo: map[client.Partition]int64{},
	}
	r.tap = wiretap.Tap{Recorder: r.recorder, Topics: a.Topics}
	return r
}

// Step takes the place of the world's.
func (r *Run) Step() bool {
	r.driver.Step()
	r.app.Steps.Add(1)
	return true
}

// History is what the clients have seen so far.
func (r *Run) History() *model.History { return r.recorder.History() }

// Close ends the world, and gives the application's goroutines time to finish.
// Some may not: franz-go retries a crashed instance's last batch for ever. Close
// returns what was wrong with the test.
func (r *Run) Close() error {
	const unwinding = 2 * time.Minute
	r.driver.Close()
	for _, instance := range r.instances {
		instance.run, instance.returned = nil, nil
	}
	time.Sleep(unwinding)
	return r.misuse
}

func (r *Run) blameTest(err error) {
	if r.misuse == nil {
		r.misuse = err
	}
}

// Setup creates the topics, and waits until each partition has a leader.
func (r *Run) Setup(h host.Host) error {
	r.host, r.awaiting = h, "the topics to be created"
	c := r.connect(h, "driver")
	defer c.Close()
	var topics []client.Topic
	for _, name := range r.app.Topics {
		topics = append(topics, client.Topic{
			Name: name, Partitions: int32(r.stage.Values.Int("partitions")),
			Configs: map[string]string{"retention.ms": "-1", "segment.bytes": "1048576"},
		})
	}
	if err := c.CreateTopics(topics...); err != nil {
		return err
	}
	for _, p := range r.partitions(r.app.Topics) {
		r.awaiting = "a leader of " + p.String()
		if _, err := c.ListOffset(p, client.HighWatermark); err != nil {
			return err
		}
	}
	return nil
}

// Start starts the input and the instances, and does not wait.
func (r *Run) Start() {
	r.host.Go("source", r.feed)
	for i := range r.stage.Values.Int("workers") {
		name := fmt.Sprintf("worker-%d", i+1)
		r.addWorker(name, name)
	}
	r.host.Go("supervisor", r.replaceFrozen)
	r.startSteering()
}

// Finish waits until the input is consumed, and then asks the instances to stop.
func (r *Run) Finish(h host.Host) error {
	c := r.connect(h, "driver")
	defer c.Close()
	for r.awaiting = "the input to be written"; !r.fed && r.complaint == nil; {
		h.Sleep(glance)
	}
	for r.complaint == nil && !r.consumed(c) {
		h.Sleep(glance)
	}
	h.Sleep(afterglow)
	r.stopping, r.awaiting = true, "the instances to stop"
	for _, w := range r.workers {
		w.stop()
	}
	running := func(w *worker) bool { return w.machine.Up() }
	for deadline := h.Now() + stopGrace; h.Now() < deadline && slices.ContainsFunc(r.workers, running); {
		h.Sleep(glance)
	}
	r.stage.Cluster.EndClients()
	return r.complaint
}

func (r *Run) consumed(c *client.Client) bool {
	r.awaiting = "stable offsets of group " + r.app.Group
	offsets, err := r.stableOffsets(c)
	if err != nil {
		r.complaint = err
	}
	for _, committed := range offsets {
		if end := r.fedTo[committed.Partition]; max(committed.Offset, 0) < end {
			r.awaiting = fmt.Sprintf("group %s to get from offset %d of %s to %d", r.app.Group, committed.Offset, committed.Partition, end)
			return false
		}
	}
	return true
}

func (r *Run) stableOffsets(c *client.Client) (offsets []client.Offset, err error) {
	err = c.Retry(func() error {
		offsets, err = c.TryStableOffsets(r.app.Group, r.partitions(r.app.Inputs))
		return err
	})
	return offsets, err
}

// FinalRead reads every partition up to its high watermark, and then the stable offsets.
func (r *Run) FinalRead(h host.Host) error {
	const name = "audit"
	c := r.connect(h, name)
	defer c.Close()
	for _, p := range r.partitions(r.app.Topics) {
		call := r.recorder.Now()
		read, err := r.readAll(c, p)
		if err != nil {
			return err
		}
		read.Client = name
		r.recorder.Done(call, read)
	}
	r.awaiting = "stable offsets of group " + r.app.Group
	call, fetch := r.recorder.Now(), model.Op{Kind: model.FetchOffsets, Client: name, Group: r.app.Group, Final: true}
	offsets, err := r.stableOffsets(c)
	if err != nil {
		return err
	}
	for _, o := range offsets {
		fetch.Offsets = append(fetch.Offsets, model.Position{Topic: o.Topic, Partition: o.Index, Offset: o.Offset})
	}
	r.recorder.Done(call, fetch)
	return nil
}

func (r *Run) readAll(c *client.Client, p client.Partition) (model.Op, error) {
	r.awaiting = "the end of " + p.String()
	end, err := c.ListOffset(p, client.HighWatermark)
	read := model.Op{Kind: model.Read, Final: true, Topic: p.Topic, Partition: p.Index, End: end}
	r.awaiting = fmt.Sprintf("%s to be readable up to offset %d", p, end)
	consumer := c.NewConsumer(client.ConsumerConfig{MaxWait: 2 * time.Second})
	consumer.Seek(p, 0)
	for err == nil && read.Next < end {
		for _, f := range consumer.Poll(time.Minute) {
			read.Next, err = min(f.Next, end), f.Err
			read.Records = append(read.Records, slices.DeleteFunc(f.Records, func(r model.Record) bool { return r.Offset >= end })...)
		}
	}
	return read, err
}

// Pending says what the current phase is waiting for, to explain a missed deadline.
func (r *Run) Pending() string {
	parts := []string{"waiting for " + r.awaiting}
	for _, w := range r.workers {
		if w.lastError != nil {
			parts = append(parts, fmt.Sprintf("%s started %d times, and last returned %q", w.machine.Name(), w.lives, w.lastError))
		}
	}
	return strings.Join(parts, "; ")
}

func (r *Run) connect(h host.Host, name string) *client.Client {
	c := client.New(h, client.Config{ID: name, Bootstrap: r.stage.Cluster.Addresses(), RequestTimeout: 3 * time.Second, Clock: r.stage.World.Now})
	c.Watch(r.app.Topics...)
	return c
}

func (r *Run) partitions(topics []string) []client.Partition {
	var all []client.Partition
	for _, topic := range topics {
		for i := range int32(r.stage.Values.Int("partitions")) {
			all = append(all, client.Partition{Topic: topic, Index: i})
		}
	}
	return all
}
