package faults

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The kinds of fault that change what a cluster answers to its clients. Each has
// it say something that Apache Kafka may say, and that our broker seldom or never does.
const (
	Fail          Kind = "fail"
	Throttle      Kind = "throttle"
	CutBatch      Kind = "cut-batch"
	StaleMetadata Kind = "stale-metadata"
	LoseWrite     Kind = "lose-write"
)

// answerSpecs have no Do if they alter the message of their trigger. See [Injector.Alter].
func answerSpecs() []Spec {
	return []Spec{{
		Kind: Fail, Shape: hasError | MayLast, Draw: drawFail, Check: checkFail,
		Help: "answer with a retriable error: a request then has no effect, and that of a reply stands",
	}, {
		Kind: Throttle, Shape: HasFor, Draw: drawThrottle, Check: checkThrottle,
		Help: "have the reply tell its client to wait, and serve nothing on its connection meanwhile",
	}, {
		Kind: CutBatch, Draw: drawCutBatch, Check: onlyOn(OnReply, "reply", kmsg.Fetch),
		Help: "end the reply to a Fetch in the middle of a batch",
	}, {
		Kind: StaleMetadata, Shape: HasTarget | NodesOnly | MayLast,
		Draw: drawStaleMetadata, Do: own((*Injector).freezeMetadata),
		Help: "have the target tell clients of no new leader, and of no new topic",
	}, {
		Kind: LoseWrite, Shape: MayLast, Draw: drawLoseWrite, Check: onlyOn(OnRequest, "request", kmsg.Produce),
		Help: "have the leader accept a write at acks=1 or acks=0, and die before any other node has it",
	}}
}

// alters reports whether the fault changes the contents of its trigger's message.
func (f Fault) alters() bool {
	return f.Trigger.onMessage() && slices.Contains([]Kind{Fail, Throttle, CutBatch, LoseWrite}, f.Kind)
}

func onlyOn(kind TriggerKind, word string, api kmsg.Key) func(Fault) error {
	return func(f Fault) error {
		key, _, _ := findAPI(f.Trigger.Name)
		if f.Trigger.Kind != kind || key != api.Int16() {
			return fmt.Errorf(`expected "on %s %s" before %s`, word, api.Name(), f.Kind)
		}
		return nil
	}
}

func checkThrottle(f Fault) error {
	if f.Trigger.Kind != OnReply {
		return errors.New(`throttle needs a reply; expected "on reply API" before it`)
	}
	key, _, _ := findAPI(f.Trigger.Name)
	if _, throttles := kmsg.ResponseForKey(key).(kmsg.ThrottleResponse); !throttles {
		return fmt.Errorf("a reply to %s has no throttle time; expected hold, or another API", f.Trigger.Name)
	}
	if f.For < time.Millisecond {
		return fmt.Errorf(`expected at least 1ms after "for", found %v`, f.For)
	}
	return nil
}

// aim makes the fault wait for one of the run's requests or replies that suit it.
func (g Dice) aim(f *Fault, kind TriggerKind, suits func(Trigger) bool) {
	// Rare requests get their share, since each has errors of its own.
	const mostWeight = 8
	chosen, total := Moment{Name: kmsg.Fetch.Name()}, 0
	for _, m := range g.Moments {
		if m.Kind != OnRequest || m.Weight == 0 || !suits(Trigger{Kind: kind, Name: m.Name}) {
			continue
		}
		weight := min(m.Weight, mostWeight)
		total += weight
		if g.Rand.IntN(total) < weight {
			chosen = m
		}
	}
	f.Trigger = Trigger{Kind: kind, Name: chosen.Name, Count: uint64(1 + g.Rand.IntN(max(chosen.Last, 1)))}
}

// errorsToDraw leaves out a corrupt batch, which only a client's own mistake or its network can cause.
func (g Dice) errorsToDraw(t Trigger) []*kerr.Error {
	unwanted := []*kerr.Error{kerr.CorruptMessage}
	if !g.LaggingBrokers {
		unwanted = append(unwanted, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID,
			kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.OffsetNotAvailable)
	}
	return slices.DeleteFunc(errorsAt(t), func(err *kerr.Error) bool { return slices.Contains(unwanted, err) })
}

func drawFail(g Dice, f *Fault) {
	f.For = 0
	kind := oneOf(g.Rand, OnRequest, OnReply)
	g.aim(f, kind, func(t Trigger) bool { return len(g.errorsToDraw(t)) > 0 })
	// A client sends these when it starts, and then only if something goes wrong.
	if g.percent(15) {
		api := oneOf(g.Rand, kmsg.FindCoordinator, kmsg.FindCoordinator, kmsg.ListOffsets, kmsg.ListOffsets,
			kmsg.OffsetCommit, kmsg.OffsetCommit, kmsg.AddOffsetsToTxn, kmsg.CreateTopics)
		f.Trigger = Trigger{Kind: kind, Name: api.Name(), Count: 1 + g.Rand.Uint64N(1<<g.Rand.IntN(5))}
	}
	f.Error = errorName(oneOf(g.Rand, g.errorsToDraw(f.Trigger)...))
}

func drawThrottle(g Dice, f *Fault) {
	f.For = g.Between(5*time.Millisecond, 2*g.RequestTimeout)
	g.aim(f, OnReply, func(t Trigger) bool { return checkThrottle(Fault{Trigger: t, For: f.For}) == nil })
}

func drawCutBatch(g Dice, f *Fault) {
	g.aim(f, OnReply, func(t Trigger) bool { return t.Name == kmsg.Fetch.Name() })
	// It starts early, since it must then wait for a reader that is two batches behind.
	f.Trigger.Count = 1 + f.Trigger.Count/8
}

func drawLoseWrite(g Dice, f *Fault) {
	g.aim(f, OnRequest, func(t Trigger) bool { return t.Name == kmsg.Produce.Name() })
	f.Trigger.Name = kmsg.Produce.Name()
}

// drawStaleMetadata often aims at a new topic, which Kafka's brokers learn of within a moment.
func drawStaleMetadata(g Dice, f *Fault) {
	if g.LaggingBrokers && g.percent(35) {
		f.Trigger = Trigger{Kind: OnRequest, Name: kmsg.CreateTopics.Name(), Count: 1 + g.Rand.Uint64N(3)}
		f.Target, f.For = Target{Role: All}, g.Between(10*time.Millisecond, time.Second)
	}
}
