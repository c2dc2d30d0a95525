package app

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/app/internal/input"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// commitPatience is how long a burst that was read waits for its commit, if the next is of the same topic.
	commitPatience = 5 * time.Second
	// longestCommitInterval is beyond the 30 s that Kafka Streams waits without transactions.
	longestCommitInterval = 45 * time.Second
	// blindPause is the time that a burst gets when no commit will tell that it is done.
	blindPause = 500 * time.Millisecond
)

// feed writes each burst once the program is done with the last. On a timer, all
// would pile up behind the first crash, and leave later faults nothing to strike.
func (r *run) feed(h host.Host) {
	bursts := input.Bursts(r.records, r.Values.Int(workload.Size))
	if r.variation {
		bursts = input.Halved(bursts)
	}
	source, s := r.newSource(h, "source", client.ProducerConfig{DeliveryTimeout: workload.Day})
	const abortTimeout = 5 * time.Second
	aborter, _ := r.newSource(h, "aborting-source", client.ProducerConfig{
		TransactionalID: "oncesim-source", TransactionTimeout: abortTimeout, DeliveryTimeout: abortTimeout,
		TransactionVersion: r.Values.Int("txn-version"),
	})
	source.Ready()
	first := 0
	for i := 0; i < len(bursts) && !r.isOver(); i++ {
		if s.Chance(r.Values.Int("abort-percent")) {
			aborter.Ready()
			aborter.Send(r.batches(bursts[i], first)...)
			s.Tolerate(aborter.Flush())
			aborter.Abort()
		}
		r.write(source, s, r.batches(bursts[i], first))
		first += len(bursts[i])
		s.Await(func() bool { return r.hasRead || r.isOver() })
		r.status.Store(fmt.Sprintf("burst %d of %d", i+1, len(bursts)))
		if len(r.script.Faults) > 0 {
			h.Sleep(r.span() / time.Duration(len(bursts)))
		}
		next := bursts[min(i+1, len(bursts)-1)]
		r.awaitBurst(h, bursts[i][0].Topic, next[0].Topic)
	}
	r.fed, r.commitsPromptly = true, r.outrun <= len(bursts)/2
	r.endFaults()
}

// span is the least time that the input takes, so that no timed fault strikes an idle program.
func (r *run) span() time.Duration {
	span := r.Values.WorkTime()
	for _, f := range r.script.Faults {
		if f.Trigger.Kind == faults.AtTime && !f.Optional {
			span = max(span, f.Trigger.Time*5/4)
		}
	}
	return span
}

func (r *run) newSource(h host.Host, name string, config client.ProducerConfig) (*workload.Writer, *workload.Session) {
	s := r.env.Connect(h, &workload.Process{Name: name})
	s.Client.Watch(r.inputs...)
	config.ZeroIsATime = true
	w := s.NewWriter(config)
	w.Untagged = true // the program must get its input as the user wrote it
	return w, s
}

func (r *run) write(source *workload.Writer, s *workload.Session, batches []*client.Batch) {
	source.Send(batches...)
	if err := source.Flush(); err != nil {
		s.Complain(fmt.Errorf("writing the input: %w", err))
		return
	}
	for _, b := range batches {
		r.ledger.end[b.Partition] = max(r.ledger.end[b.Partition], b.Offset+int64(len(b.Records)))
	}
	r.moved()
}

// batches partitions by key as Java does, and otherwise by a record's place in the input.
func (r *run) batches(burst []input.Record, first int) (batches []*client.Batch) {
	const overhead, mostBytes = 32, input.MaxRecordBytes
	partitions := r.Values.Int("partitions")
	var filling []*client.Batch
	size := 0
	for i, record := range burst {
		p := client.Partition{Topic: record.Topic, Index: int32((first + i) % partitions)}
		if record.Key != nil {
			p.Index = client.PartitionOf(record.Key, partitions)
		}
		bytes := overhead + sizeOf(record.Record)
		if size+bytes > mostBytes {
			batches, filling, size = append(batches, filling...), nil, 0
		}
		filling = workload.AddToBatch(filling, p, record.Record)
		size += bytes
	}
	return append(batches, filling...)
}

func sizeOf(r model.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// awaitBurst waits until the program is ready for a burst of the next topic.
func (r *run) awaitBurst(h host.Host, topic, next string) {
	l := r.ledger
	// Some clients fetch ahead even while they are stuck, so a program that is known
	// to commit promptly is held to that for as long as faults can strike.
	held := func() bool { return r.reference != nil && r.reference.commitsPromptly && !r.healed }
	for ; !r.isOver(); h.Sleep(tick) {
		switch idle := r.idle(); {
		case len(l.behind()) == 0 && l.settles(topic):
			return
		case len(l.unread()) > 0 || idle < blindPause:
		case len(l.behind()) == 0:
			r.overlapped = r.overlapped || next != topic
			return
		case held():
		case idle >= longestCommitInterval:
			r.overlapped = true
			r.expectNoCommits()
			return
		case r.mayOutrunCommits(idle, next == topic):
			r.overlapped = r.overlapped || next != topic
			r.outrun++
			return
		}
	}
}

// mayOutrunCommits is for a program that has read a burst, and is slow to commit it.
func (r *run) mayOutrunCommits(idle time.Duration, sameTopic bool) bool {
	if !r.ledger.transacts && r.allowsRepeats() {
		return true // without transactions, commits are rare and say little
	}
	return idle >= commitPatience && (sameTopic || !r.ledger.transacts)
}

// expectNoCommits is for a program that has read everything, and long since stopped
// committing. Only a fault-free run can conclude that it never does.
func (r *run) expectNoCommits() {
	if r.reference != nil {
		return
	}
	for _, p := range r.ledger.behind() {
		r.ledger.unsettled[p.Topic] = true
	}
}

// hasLastingFault reports whether some fault holds until healing, and so may block the work until then.
func (r *run) hasLastingFault() bool {
	return slices.ContainsFunc(r.script.Faults, func(f faults.Fault) bool { return f.For == 0 && !f.Optional })
}
