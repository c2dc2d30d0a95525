package client

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// ConsumerConfig configures a consumer.
type ConsumerConfig struct {
	ReadUncommitted bool
	// MaxWait is how long a broker may hold a fetch that finds too little.
	MaxWait time.Duration
	// MinBytes is what counts as enough (1).
	MinBytes int32
	// PartitionBytes bounds one partition's part of a response (1 MiB).
	PartitionBytes int32
}

// Fetched is what one fetch found in one partition: all the visible records
// from offset From up to, but not including, Next.
type Fetched struct {
	Partition
	From, Next int64
	Records    []Record
	// Pass is the same from one seek to the next, and belongs in the read that is recorded.
	Pass int64

	LogStart, LastStable, HighWatermark int64
	// Call and Return are the times of the request, by Config.Clock.
	Call, Return time.Duration
	// Err is set, and nothing else but Partition, if the fetch failed for good.
	Err error
}

// Consumer reads the partitions that it was given. It does not rewind by itself
// after an abort. One task at a time may call it.
type Consumer struct {
	c       *Client
	cfg     ConsumerConfig
	cursors []*cursor
	routing bool
	changed host.Signal
	// sessions has those that no fetch is using, by broker.
	sessions map[string]fetchSession
}

// cursor is a position in a partition. A seek replaces it, so that the answer
// to an earlier fetch goes nowhere.
type cursor struct {
	partition Partition
	position  int64
	pass      int64
	// readEpoch is the leader epoch of the last batch read, and checkedEpoch that
	// of the last leader known to have that batch.
	readEpoch, checkedEpoch int32

	busyAt    string
	result    *Fetched
	failures  int
	notBefore time.Duration
}

// NewConsumer returns a consumer of no partitions.
func (c *Client) NewConsumer(cfg ConsumerConfig) *Consumer {
	cfg.MinBytes = max(cfg.MinBytes, 1)
	if cfg.PartitionBytes == 0 {
		cfg.PartitionBytes = 1 << 20
	}
	return &Consumer{c: c, cfg: cfg, sessions: map[string]fetchSession{}}
}

func (co *Consumer) find(p Partition) (int, bool) {
	return slices.BinarySearchFunc(co.cursors, p, func(cu *cursor, p Partition) int { return cu.partition.Compare(p) })
}

// Seek starts or continues reading a partition at an offset. One below the log's
// start means its start.
func (co *Consumer) Seek(p Partition, offset int64) {
	co.c.Watch(p.Topic)
	co.c.passes++
	fresh := &cursor{partition: p, position: offset, pass: co.c.passes, readEpoch: -1}
	if i, found := co.find(p); !found {
		co.cursors = slices.Insert(co.cursors, i, fresh)
	} else if co.cursors[i].position != offset {
		co.cursors[i] = fresh
	}
}

// Drop stops reading a partition.
func (co *Consumer) Drop(p Partition) {
	if i, found := co.find(p); found {
		co.cursors = slices.Delete(co.cursors, i, i+1)
	}
}

// Poll waits until some partition has moved on, and returns nothing if the
// timeout comes first.
func (co *Consumer) Poll(timeout time.Duration) []Fetched {
	h := co.c.h
	for deadline := h.Now() + timeout; ; {
		var results []Fetched
		for _, cu := range co.cursors {
			if cu.result != nil {
				cu.result.Pass = cu.pass
				results = append(results, *cu.result)
				cu.position, cu.result = cu.result.Next, nil
			}
		}
		left := deadline - h.Now()
		if len(results) > 0 || left <= 0 {
			return results
		}
		co.changed.Wait(h, min(left, co.startFetches()))
	}
}

// startFetches keeps one fetch under way at each leader, and returns the time
// until a backoff ends.
func (co *Consumer) startFetches() time.Duration {
	now, wait := co.c.h.Now(), host.Forever
	for _, cu := range co.cursors {
		l, known := co.c.leaders[cu.partition]
		switch {
		case cu.busyAt != "":
		case now < cu.notBefore:
			wait = min(wait, cu.notBefore-now+time.Millisecond)
		case !known && !co.routing:
			co.routing = true
			co.c.h.Go("route", co.route)
		case known && !slices.ContainsFunc(co.cursors, func(other *cursor) bool { return other.busyAt == l.address }):
			co.startFetch(l.address, now)
		}
	}
	return wait
}

func (co *Consumer) startFetch(address string, now time.Duration) {
	var parts []fetchPart
	for _, cu := range co.cursors {
		if l := co.c.leaders[cu.partition]; l.address == address && cu.busyAt == "" && now >= cu.notBefore {
			cu.busyAt = address
			parts = append(parts, fetchPart{cu, l})
		}
	}
	co.c.h.Go("fetch", func() {
		co.fetch(address, parts)
		for _, part := range parts {
			part.busyAt = ""
		}
		co.changed.Broadcast()
	})
}

func (co *Consumer) route() {
	err := co.c.refresh()
	for _, cu := range co.cursors {
		if _, known := co.c.leaders[cu.partition]; !known && cu.busyAt == "" && cu.result == nil {
			co.setBack(cu, co.c.whyLeaderless(cu.partition, err))
		}
	}
	co.routing = false
	co.changed.Broadcast()
}

// setBack delays a cursor's next fetch, and reports an error that is final.
func (co *Consumer) setBack(cu *cursor, err error) {
	cu.failures++
	cu.notBefore = co.c.h.Now() + co.c.backoff(cu.failures)
	if Retriable(err) {
		co.c.noteRetry(err)
		return
	}
	cu.result = &Fetched{Partition: cu.partition, From: cu.position, Next: cu.position, Err: err}
}
