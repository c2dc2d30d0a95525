//go:build interop

package interop

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A follower reads topics from their start until the test ends.
type follower struct {
	c       *cluster
	topics  []string
	started time.Duration

	mu     sync.Mutex
	values map[string]results
	seen   []sighting
	next   kadm.Offsets
}

// A sighting is a record, and when it arrived on the monotonic clock.
type sighting struct {
	*kgo.Record
	at time.Duration
}

func (c *cluster) follow(isolation kgo.IsolationLevel, topics ...string) *follower {
	f := &follower{c: c, topics: topics, started: monotonic(), values: map[string]results{}, next: kadm.Offsets{}}
	for _, topic := range topics {
		f.values[topic] = results{}
	}
	// Markers are kept because a partition usually ends with one.
	client := c.client(kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords(), kgo.FetchMaxWait(500*time.Millisecond))
	go func() {
		for ctx := c.tb.Context(); ctx.Err() == nil; {
			client.PollFetches(ctx).EachRecord(f.add)
		}
	}()
	return f
}

func (f *follower) add(record *kgo.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.next.AddOffset(record.Topic, record.Partition, record.Offset+1, -1)
	if !record.Attrs.IsControl() {
		f.values[record.Topic].add(string(record.Key), string(record.Value))
		f.seen = append(f.seen, sighting{record, monotonic()})
	}
}

func (f *follower) sightings() []sighting {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

func (f *follower) results(topic string) results {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.values[topic])
}

// awaitEnd waits until the follower reaches the high watermarks, which a
// transaction that hangs would prevent, and returns them.
func (f *follower) awaitEnd() kadm.ListedOffsets {
	f.c.tb.Helper()
	ends := f.c.endOffsets(f.topics...)
	f.c.await("a reader to reach the end", func() (err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		ends.Each(func(end kadm.ListedOffset) {
			if next, _ := f.next.Lookup(end.Topic, end.Partition); next.At < end.Offset {
				err = fmt.Errorf("it is at %d of %d in %s-%d", next.At, end.Offset, end.Topic, end.Partition)
			}
		})
		return err
	})
	return ends
}
