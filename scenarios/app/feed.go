package app

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/app/internal/input"
	"github.com/oncesim/oncesim/scenarios/internal/feeder"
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
	source := feeder.New(r.env, h, r.Values, r.inputs)
	for i := 0; i < len(bursts) && !r.isOver(); i++ {
		r.write(source, bursts[i])
		source.Await(func() bool { return r.hasRead || r.isOver() })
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

func (r *run) write(source *feeder.Feeder, burst []input.Record) {
	var records []feeder.Record
	for _, record := range burst {
		records = append(records, feeder.Record{Record: record.Record, Topic: record.Topic})
	}
	batches, _ := source.Write(records)
	for _, b := range batches {
		r.ledger.end[b.Partition] = max(r.ledger.end[b.Partition], b.Offset+int64(len(b.Records)))
	}
	r.moved()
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
