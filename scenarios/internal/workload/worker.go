package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/scenarios/client"
)

var errChangedMind = errors.New("aborted on purpose")

// slot is a place for one worker, and a transactional id. Its process changes
// when a frozen worker is replaced.
type slot struct {
	index  int
	holder *process
}

// worker consumes, transforms and produces: the loop of Kafka Streams.
type worker struct {
	writer
	slot     *slot
	consumer *client.Consumer
	// member is nil in a scenario whose workers have fixed partitions.
	member *client.Member
	tasks  []*task
	global map[string][]byte
	// trouble is the step of this transaction at which the worker misbehaves.
	trouble step
}

func (r *Run) transactionalID(slot int) string {
	return fmt.Sprintf("%sworker-%d", r.env.Prefix, slot+1)
}

// addWorkers plans the workers that run the stages.
func (r *Run) addWorkers(stages ...*stage) {
	r.stages = stages
	for _, st := range stages {
		st.Group = r.group()
		r.header.Applications = append(r.header.Applications, st.Application)
	}
	for i := range r.number("workers") {
		r.addWorker(&slot{index: i}, 0)
	}
}

// addWorker gives a slot a new process, which starts work after a delay.
func (r *Run) addWorker(place *slot, delay time.Duration) {
	r.workers++
	p := &process{name: fmt.Sprintf("worker-%d", r.workers), follows: true}
	p.main = func(s *session) {
		s.logIn(r.appLogin)
		if p.lives == 1 {
			s.h.Sleep(delay)
		}
		if place.holder == p {
			newWorker(s, place).run()
		}
	}
	place.holder = p
	r.add(p)
}

func newWorker(s *session, place *slot) *worker {
	w := &worker{writer: writer{session: s, id: s.transactionalID(place.index)}, slot: place}
	w.consumer = s.client.NewConsumer(client.ConsumerConfig{MaxWait: time.Second, ReadUncommitted: s.readsUncommitted()})
	v := s.env.Values
	if s.hasGroup {
		cfg := client.GroupConfig{
			Group: s.group(), Partitions: s.streams(), Cooperative: v["assignor"] == "cooperative",
			SessionTimeout: v.millis("session-timeout-ms"), RebalanceTimeout: 2 * v.millis("session-timeout-ms"),
		}
		if v.on("static-members") {
			cfg.InstanceID = s.process.name
		}
		w.member = s.client.NewMember(cfg)
		if v["txn-ids"] == "per-life" {
			w.id = s.env.Prefix + s.name
		}
	}
	if v["guarantee"] == "at-least-once" {
		w.id = ""
	}
	for _, st := range s.stages {
		s.client.Watch(slices.Concat(st.Inputs, st.Sinks())...)
	}
	return w
}

// streams lists the partitions that each stand for one task.
func (r *Run) streams() []client.Partition {
	var topics []string
	for _, st := range r.stages {
		topics = append(topics, st.Inputs[0])
	}
	return r.partitionsOf(topics...)
}

func (w *worker) run() {
	w.followGlobalTable()
	w.ready()
	if w.member == nil {
		var owned []client.Partition
		for i, p := range w.streams() {
			if i%w.number("workers") == w.slot.index {
				owned = append(owned, p)
			}
		}
		w.adopt(owned, nil)
	}
	for w.phase != over {
		w.process.resting = w.phase == resting
		switch {
		case w.process.resting:
			w.h.Sleep(glance)
		case w.member != nil && w.member.NeedsJoin():
			w.rebalance()
		case !w.hasWork():
			w.receive(glance)
		case !w.transact():
			return
		}
	}
	if w.member != nil {
		w.member.Leave()
	}
}

func (w *worker) rebalance() {
	owned, kept, err := w.member.Join()
	if err != nil {
		w.tolerate(err)
		w.h.Sleep(glance)
	}
	w.adopt(owned, kept)
}

// transact runs one transaction and recovers from its failure. It reports false
// if the worker has found that it was replaced.
func (w *worker) transact() bool {
	err := w.tryTransaction()
	if err == nil {
		w.purge()
		w.takeBreak()
		return true
	}
	if !errors.Is(err, errChangedMind) {
		w.tolerate(err)
		if w.member != nil {
			w.member.Rejoin()
		}
	}
	if w.abort() {
		w.h.Probe(probeFenced)
		// Now and then a replaced worker takes its id back, as after a restart by mistake.
		if w.slot.holder != w.process && (w.phase != working || w.chance(80)) {
			return false
		}
	}
	w.ready()
	w.revive(w.tasks)
	return true
}

func (w *worker) tryTransaction() error {
	w.planTrouble()
	w.pass(consumed)
	room := cmp.Or(w.number("txn-records"), 2+w.h.Rand().IntN(3))
	room -= w.transform(room)
	w.pass(sending)
	if w.abortsInHaste() {
		return errChangedMind
	}
	// A worker that is not behind keeps its transaction open, and takes in what comes meanwhile.
	// One that is does so at times too, since late requests come just after an outage.
	if !w.backlogged() || w.chance(35) {
		w.idle(w.openTime())
		w.receive(0)
		w.transform(room)
	}
	if err := w.flush(); err != nil {
		return err
	}
	w.pass(sent)
	aborts := w.id != "" && w.phase == working && w.chance(w.number("abort-percent"))
	if aborts && w.chance(50) {
		return errChangedMind
	}
	if err := w.sendOffsets(w.membership(), w.progress()); err != nil {
		return err
	}
	w.pass(offsetsSent)
	if !w.backlogged() {
		w.idle(w.openTime() / 4)
	}
	if aborts {
		return errChangedMind
	}
	w.pass(committing)
	if err := w.commit(); err != nil {
		return err
	}
	for _, t := range w.tasks {
		t.settle()
	}
	w.pass(committed)
	return nil
}

// openTime is about how long a transaction waits for more input.
func (w *worker) openTime() time.Duration {
	cycle := w.pace(w.number("transactions")) * time.Duration(min(w.number("workers"), len(w.streams())))
	return min(cycle*2/5, w.txnTimeout()/4)
}

func (w *worker) membership() client.Membership {
	if w.member == nil {
		return client.Outsider(w.group())
	}
	return w.member.Membership
}
