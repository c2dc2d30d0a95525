//go:build interop

package interop

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	eventInterval = 20 * time.Millisecond
	// backlogPerTopology bounds the results that are due and not yet seen, so
	// that a slow machine gets less work instead of falling ever further behind.
	backlogPerTopology = 500
)

// traffic writes events steadily, and follows what topologies make of them.
type traffic struct {
	c          *cluster
	topologies []string
	producer   *kgo.Client
	outputs    *follower
	pauseFeed  func()
	start      time.Time

	mu     sync.Mutex
	events []event
	due    int // results of those events
	err    error
}

// startTraffic creates the topologies' topics, fills the tables and starts writing events.
func (c *cluster) startTraffic(topologies ...string) *traffic {
	c.tb.Helper()
	c.createTopics(partitions, append([]string{"events", "cities", "meanings"}, topologies...)...)
	t := &traffic{c: c, topologies: topologies, producer: c.client(kgo.UnknownTopicRetries(-1)), start: time.Now()}
	// Streams joins by timestamp, so the tables must be older than every event.
	before := t.start.Add(-time.Minute)
	for _, user := range users {
		t.send(&kgo.Record{Topic: "cities", Key: []byte(user), Value: []byte(cityOf(user)), Timestamp: before})
	}
	for _, word := range vocabulary {
		t.send(&kgo.Record{Topic: "meanings", Key: []byte(word), Value: []byte(meaningOf(word)), Timestamp: before})
	}
	t.flush()
	t.outputs = c.follow(kgo.ReadCommitted(), topologies...)
	t.resume()
	return t
}

func (t *traffic) send(record *kgo.Record) {
	t.producer.Produce(context.Background(), record, func(_ *kgo.Record, err error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.err == nil {
			t.err = err
		}
	})
}

func (t *traffic) flush() {
	t.c.tb.Helper()
	t.c.retry("the input to be acknowledged", t.producer.Flush)
	t.mu.Lock()
	defer t.mu.Unlock()
	check(t.c.tb, t.err)
}

func (t *traffic) resume() {
	t.pauseFeed = t.c.every(eventInterval, func() {
		if e, ok := t.nextEvent(); ok {
			t.send(&kgo.Record{Topic: "events", Key: []byte(e.user), Value: []byte(e.value()), Timestamp: time.UnixMilli(e.millis)})
		}
	})
}

// nextEvent reports false while the application is too far behind.
func (t *traffic) nextEvent() (event, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.due-len(t.outputs.sightings()) > backlogPerTopology*len(t.topologies) {
		return event{}, false
	}
	e := newEvent(len(t.events), t.start.UnixMilli())
	t.events = append(t.events, e)
	for _, topology := range t.topologies {
		for _, values := range expected(topology, []event{e}) {
			t.due += len(values)
		}
	}
	return e, true
}

// every repeats a step in the background until it is stopped or the test ends.
func (c *cluster) every(interval time.Duration, step func()) (stop func()) {
	ctx, cancel := context.WithCancel(c.tb.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(interval); ; {
			select {
			case <-ticks:
				step()
			case <-ctx.Done():
				return
			}
		}
	})
	return func() { cancel(); running.Wait() }
}

// pause stops writing, and waits for the results of all that was written.
func (t *traffic) pause() {
	t.c.tb.Helper()
	t.pauseFeed()
	t.flush()
	t.awaitResultsOf(t.sent())
}

func (t *traffic) sent() []event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.events
}

// awaitProgress waits for the results of events that are yet to be written.
func (t *traffic) awaitProgress() {
	t.c.tb.Helper()
	target := len(t.sent()) + 25
	t.c.await("more events", func() error { return atLeast(len(t.sent()), target) })
	t.awaitResultsOf(t.sent()[:target])
}

func (t *traffic) awaitResultsOf(events []event) {
	t.c.tb.Helper()
	for _, topology := range t.topologies {
		want := expected(topology, events)
		t.c.await("the results of "+topology, func() error {
			got := t.outputs.results(topology)
			for key, values := range want {
				if len(got[key]) < len(values) {
					return fmt.Errorf("key %s has %d records of %d", key, len(got[key]), len(values))
				}
			}
			return nil
		})
	}
}

// judge compares each topology's output with the reference, once the traffic
// is paused and the application has stopped. A reader that lived through the
// faults and one that starts now must have seen the same.
func (t *traffic) judge() map[string]difference {
	t.c.tb.Helper()
	late := t.c.follow(kgo.ReadCommitted(), t.topologies...)
	late.awaitEnd()
	t.outputs.awaitEnd()
	differences := map[string]difference{}
	for _, topology := range t.topologies {
		got := t.outputs.results(topology)
		if d := compare(late.results(topology), got); d != (difference{}) {
			t.c.tb.Errorf("%s: a later reader sees other records than the first did: %v", topology, d)
		}
		differences[topology] = compare(got, expected(topology, t.sent()))
	}
	t.c.tb.Logf("judged the results of %d events", len(t.sent()))
	return differences
}

func (t *traffic) expectExact() {
	t.c.tb.Helper()
	for topology, d := range t.judge() {
		if d != (difference{}) {
			t.c.tb.Errorf("%s is not exact: %v", topology, d)
		}
	}
}
