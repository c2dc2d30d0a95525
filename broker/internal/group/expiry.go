package group

import (
	"time"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// expiryInterval is Kafka's offsets.retention.check.interval.ms.
const expiryInterval = 10 * time.Minute

// groupsPerTurn is how many a scan looks at before it lets the node's other tasks run.
const groupsPerTurn = 256

func (c *Coordinator) scheduleExpiry() {
	if c.closed || c.cfg.OffsetsRetention == 0 {
		return
	}
	c.expiry.setNoLaterThan(c.host, c.host.Now()+min(expiryInterval, c.cfg.OffsetsRetention), func() {
		c.host.Go("expire-offsets", func() {
			c.expireAll()
			c.scheduleExpiry()
		})
	})
}

func (c *Coordinator) expireAll() {
	c.assertTidy()
	for i, id := range c.groupIDs() {
		if (i+1)%groupsPerTurn == 0 {
			c.host.Sleep(0)
		}
		c.expire(id)
	}
}

// expire deletes the offsets that nobody has used for the retention time, and the
// group itself if it then has neither members nor offsets. If the write fails,
// the next scan tries again.
func (c *Coordinator) expire(id string) {
	// A commit on its way into the log is not in the store yet, and a tombstone
	// written now would follow it and delete it.
	if c.closed || c.committing[id] > 0 {
		return
	}
	use, known := c.usage(id)
	if !known {
		return
	}
	now := c.host.UnixMilli()
	var tombstones []batch.Record
	partitions := c.store.partitions(id)
	for _, tp := range partitions {
		at := c.store.offsets[id][tp]
		inUse := len(at.pending) > 0 || use.reads(tp.Topic)
		if !inUse && now-use.last(at.committed) >= c.cfg.OffsetsRetention.Milliseconds() {
			c.assertMayExpire(id, at, now)
			tombstones = append(tombstones, offsetRecord(id, tp, nil, now))
		}
	}
	switch {
	case use.empty && len(tombstones) == len(partitions):
		_ = c.remove(id, tombstones)
	case len(tombstones) > 0:
		_ = c.log.Append(tombstones)
	}
}

// usage is what a group's members mean for its offsets.
type usage struct {
	empty bool
	// reads reports whether a member may be reading a topic.
	reads func(topic string) bool
	// emptySince is when a classic group lost its last member, or 0.
	emptySince int64
}

// last is the time from which an offset's retention counts.
func (u usage) last(offset *storedOffset) int64 { return max(u.emptySince, offset.CommitTimestamp) }

func (c *Coordinator) usage(id string) (usage, bool) {
	if g := c.managed[id]; g != nil {
		return usage{empty: g.Size() == 0, reads: g.Subscribes}, true
	}
	if g := c.active[id]; g != nil {
		reads, err := c.subscription(id)
		return usage{reads: reads}, err == nil && g.state == stable
	}
	use := usage{empty: true, reads: func(string) bool { return false }}
	// If the write of its emptying failed, the store does not know since when it is empty.
	if stored := c.store.metadata[id]; stored != nil {
		use.emptySince = stored.CurrentStateTimestamp
		return use, len(stored.Members) == 0
	}
	return use, c.store.has(id)
}
