package builtin

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

var errChangedMind = errors.New("aborted on purpose")

// worker consumes, transforms and produces: the loop of Kafka Streams.
type worker struct {
	s        *workload.Session
	crew     *crew
	seat     *seat
	writer   *workload.Writer
	consumer *client.Consumer
	// member is nil in a scenario whose workers have fixed partitions.
	member *client.Member
	tasks  []*task
	global map[string][]byte
	// trouble is the step of this transaction at which the worker misbehaves.
	trouble step
}

func newWorker(s *workload.Session, c *crew, place *seat) *worker {
	v, id := s.Values, transactionalID(s.Env.Prefix, place.index)
	w := &worker{s: s, crew: c, seat: place, consumer: s.NewConsumer(client.ConsumerConfig{MaxWait: time.Second})}
	if c.inGroup {
		w.member = s.Client.NewMember(c.groupConfig(s))
		if v.Word("txn-ids") == "per-life" {
			id = s.Env.Prefix + s.Name
		}
	}
	if v.Word("guarantee") == "at-least-once" {
		id = ""
	}
	w.writer = s.NewWriter(v.ProducerConfig(id))
	for _, st := range c.stages {
		s.Client.Watch(slices.Concat(st.Inputs, st.Sinks())...)
	}
	return w
}

func (w *worker) run() {
	w.followGlobalTable()
	w.writer.Ready()
	if w.member == nil {
		var owned []client.Partition
		for i, p := range w.crew.streams() {
			if i%w.s.Values.Int("workers") == w.seat.index {
				owned = append(owned, p)
			}
		}
		w.adopt(owned, nil)
	}
	for !w.s.Over() {
		w.s.Process.Resting = w.s.Env.Phase == workload.Resting
		switch {
		case w.s.Process.Resting:
			w.s.Host.Sleep(workload.Glance)
		case w.member != nil && w.member.NeedsJoin():
			w.rebalance()
		case !w.hasWork():
			w.receive(workload.Glance)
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
		w.s.Tolerate(err)
		w.s.Host.Sleep(workload.Glance)
	}
	w.adopt(owned, kept)
}

// transact runs one transaction and recovers from its failure. It reports false
// if the worker has found that it was replaced.
func (w *worker) transact() bool {
	err := w.tryTransaction()
	if err == nil {
		err = w.sometimesAbortNothing()
	}
	if err == nil {
		w.purge()
		w.takeBreak()
		return true
	}
	if !errors.Is(err, errChangedMind) {
		w.s.Tolerate(err)
		if w.member != nil {
			w.member.Rejoin()
		}
	}
	if w.writer.Abort() {
		w.s.Host.Probe(probeFenced)
		// Now and then a replaced worker takes its id back, as after a restart by mistake.
		if w.seat.holder != w.s.Process && (!w.s.Working() || w.s.Chance(80)) {
			return false
		}
	}
	w.writer.Ready()
	w.revive(w.tasks)
	return true
}

func (w *worker) tryTransaction() error {
	w.planTrouble()
	w.pass(consumed)
	room := cmp.Or(w.s.Values.Int("txn-records"), 2+w.s.Host.Rand().IntN(3))
	room -= w.transform(room)
	w.pass(sending)
	if w.abortsInHaste() {
		return errChangedMind
	}
	// A worker that is not behind keeps its transaction open, and takes in what comes meanwhile.
	// One that is does so at times too, since late requests come just after an outage.
	if !w.backlogged() || w.s.Chance(35) {
		w.s.Idle(w.openTime())
		w.receive(0)
		w.transform(room)
	}
	if err := w.writer.Flush(); err != nil {
		return err
	}
	w.pass(sent)
	aborts := w.writer.Transactional() && w.s.Working() && w.s.Chance(w.s.Values.Int("abort-percent"))
	if aborts && w.s.Chance(50) {
		return errChangedMind
	}
	if err := w.writer.SendOffsets(w.membership(), w.progress()); err != nil {
		return err
	}
	w.pass(offsetsSent)
	if !w.backlogged() {
		w.s.Idle(w.openTime() / 4)
	}
	if aborts {
		return errChangedMind
	}
	w.pass(committing)
	if err := w.writer.Commit(); err != nil {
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
	v := w.s.Values
	busyWorkers := min(v.Int("workers"), len(w.crew.streams()))
	cycle := v.Pace(v.Int(workload.Size)) * time.Duration(busyWorkers)
	return min(cycle*2/5, v.TransactionTimeout()/4)
}

func (w *worker) membership() client.Membership {
	if w.member == nil {
		return client.Outsider(w.s.Env.Group())
	}
	return w.member.Membership
}
