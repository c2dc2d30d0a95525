package app

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/scenarios/app/internal/compare"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// lateDuplicateTime is how long instances run on once the output is right, so that a late duplicate shows.
	lateDuplicateTime = time.Second
	// firstOutputPatience allows for a punctuator that fires once a minute.
	firstOutputPatience = 70 * time.Second
	// usualSettleUnderFaults is how long output that is not right must hold still.
	usualSettleUnderFaults = 10 * time.Second
	// restlessPeriods is how many times its settling time an output may go on changing.
	restlessPeriods = 4
)

// view is an output topic, as a committed reader has seen it so far.
type view struct {
	output
	*compare.Tally
	// changedAt is by the run's working time, and longestGap the most that passed before a change.
	changedAt, longestGap time.Duration
}

func (r *run) readOutput() {
	s := r.env.Connect(r.host, &workload.Process{Name: "reader"})
	var topics []string
	for _, o := range r.outputs {
		topics = append(topics, o.topic)
	}
	s.Client.Watch(topics...)
	config := client.ConsumerConfig{MaxWait: 500 * time.Millisecond}
	consumer := s.NewConsumer(config, r.env.Plan.Partitions(topics...)...)
	for !r.ended && r.env.Complaint == nil {
		for _, f := range s.Poll(consumer, time.Second) {
			v := r.views[slices.Index(topics, f.Topic)]
			for _, record := range f.Records {
				if v.Add(f.Index, record) {
					v.longestGap = max(v.longestGap, r.worked-max(v.changedAt, r.firstReadAt))
					v.changedAt = r.worked
				}
			}
		}
	}
}

// longestGap is how long the program has been seen to hold output back, as a punctuator or a cache does.
func (r *run) longestGap() (gap time.Duration) {
	for _, v := range r.views {
		gap = max(gap, v.longestGap)
	}
	return gap
}

// quiet is how long neither the program's position nor its output has changed.
func (r *run) quiet() time.Duration {
	quiet := min(r.idle(), r.worked-r.startedAt)
	for _, v := range r.views {
		quiet = min(quiet, r.worked-v.changedAt)
	}
	return quiet
}

// settleTime is how long the output must hold still to count as complete.
func (r *run) settleTime() time.Duration {
	switch {
	case r.isAsExpected():
		return lateDuplicateTime
	case r.reference != nil && r.mayOweOutput():
		return max(r.patience()/2, 2*r.reference.longestGap)
	case r.reference != nil:
		return max(min(2*r.seconds("settle-seconds"), usualSettleUnderFaults), 2*r.reference.longestGap)
	case slices.ContainsFunc(r.views, func(v *view) bool { return v.Records == 0 }):
		return max(r.seconds("settle-seconds"), min(firstOutputPatience, r.patience()))
	}
	return max(r.seconds("settle-seconds"), 2*r.longestGap())
}

// mayOweOutput reports whether committed input need not mean complete output. The
// rest may then wait for a rebalance and a restore, which the wire does not announce.
func (r *run) mayOweOutput() bool {
	l := r.ledger
	unsettled := slices.ContainsFunc(r.inputs, func(topic string) bool { return !l.settles(topic) })
	later := r.reference.writesLater || l.writesLater
	sums := slices.ContainsFunc(r.outputs, func(o output) bool { return o.rule == compare.Sum })
	return unsettled || later && !r.reference.commitsApart || sums
}

func (r *run) isAsExpected() bool {
	return r.reference != nil && !slices.ContainsFunc(r.views, func(v *view) bool {
		return len(v.Differences(r.reference.tallies[v.topic], r.allowsRepeats())) > 0
	})
}

// isDone reports whether the program has put out all that it will.
func (r *run) isDone() bool {
	l := r.ledger
	if !r.fed || len(l.unread()) > 0 || r.isStarting() && !r.isAsExpected() {
		return false
	}
	if len(l.behind()) > 0 {
		if r.idle() >= longestCommitInterval {
			r.expectNoCommits()
		}
		// A commit outside a transaction may be lost, and never made up for.
		return !l.transacts && r.quiet() >= commitPatience && r.isAsExpected()
	}
	settle := r.settleTime()
	return r.quiet() >= settle || min(r.idle(), r.worked-r.startedAt) >= restlessPeriods*settle
}

// Drain waits until the program has finished, and ends its instances.
func (r *run) Drain(h host.Host) error {
	r.healed = true
	r.moved() // it has all of its patience from here on
	s := r.env.Drive(h, "the program to finish")
	s.Await(func() bool { return r.fed || r.isOver() })
	r.status.Store("waiting for the last output")
	if r.reference != nil {
		// A dead instance's transaction can hide output, or keep its successor from starting.
		s.Await(func() bool { return len(r.ledger.behind()) == 0 || r.isDone() || r.isOver() })
		if !r.isAsExpected() {
			r.awaitTransactions(s)
			r.moved()
		}
	}
	s.Await(func() bool { return r.isDone() || r.isOver() })
	r.status.Store("checking")
	r.finished, r.ended = !r.isOver(), true
	for _, w := range r.workers {
		w.machine.Kill()
	}
	h.Sleep(time.Second) // their last requests may still be at work in a node
	return r.env.Complaint
}

// awaitTransactions waits until those that are open have ended.
func (r *run) awaitTransactions(s *workload.Session) {
	for _, p := range append(r.env.Plan.Partitions(), r.tap.Created()...) {
		end, err := s.Client.ListOffset(p, client.HighWatermark)
		s.Await(func() bool {
			stable, stableErr := s.Client.ListOffset(p, client.LastStable)
			return stable >= end || err != nil || stableErr != nil || r.isOver()
		})
	}
}
