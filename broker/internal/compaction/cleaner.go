// Package compaction owns the cleaning of a compacted partition: when a pass is
// due, what it removes, and how it is split into steps of bounded size. It
// imports batch, budget, partlog, host and assert.
package compaction

import (
	"errors"
	"iter"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/budget"
	"github.com/oncesim/oncesim/broker/internal/partlog"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	probeCleaning         = "compaction.cleaning"
	probeOvertaken        = "compaction.overtaken"
	probeSwapped          = "compaction.swapped"
	probeSuperseded       = "compaction.superseded"
	probeAbortedRemoved   = "compaction.aborted-removed"
	probeTombstoneRemoved = "compaction.tombstone-removed"
	probeMarkerRemoved    = "compaction.marker-removed"
	probeEmptied          = "compaction.batch-emptied"
)

// Probes lists the package's probes.
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeCleaning, Help: "a pass of compaction has begun to read some segments", Stalls: true},
		{Name: probeOvertaken, Help: "a pass of compaction was given up, since the log changed under it"},
		{Name: probeSwapped, Help: "cleaned segments replaced old ones, ahead of the checkpoint that lists them"},
		{Name: probeSuperseded, Help: "compaction removed a record that a later one supersedes"},
		{Name: probeAbortedRemoved, Help: "compaction removed an aborted transaction's data"},
		{Name: probeTombstoneRemoved, Help: "compaction removed an expired tombstone"},
		{Name: probeMarkerRemoved, Help: "compaction removed an expired marker"},
		{Name: probeEmptied, Help: "compaction kept only the header of a batch"},
	}
}

// Policy is a topic's settings, and the limits on a pass. Times are in milliseconds.
type Policy struct {
	DeleteRetention int64
	MinLag          int64
	// MaxLag is how long a dirty segment may wait for MinDirtyRatio, if positive.
	MaxLag        int64
	MinDirtyRatio float64
	// SegmentBytes is the size up to which neighbouring segments are merged.
	SegmentBytes int64
	// OpenFrom is the offset from which even sealed segments are left alone.
	OpenFrom int64

	// MaxKeys bounds the keys that a pass holds. The next pass takes the rest.
	MaxKeys int
	// StepBytes is the work after which a step ends with its current segment.
	StepBytes int64
	// MaxDecompressedBytes bounds the records of one batch.
	MaxDecompressedBytes int
	// Work paces a step.
	Work *budget.Pacer
	// Observe may be nil.
	Observe Observer
}

// Observer is shown all that compaction has kept of the offsets in [from, to).
type Observer func(from, to int64, kept iter.Seq[batch.Batch])

// Producers is what compaction needs to know of a partition's producers.
type Producers interface {
	FirstOpenOffset() (int64, bool)
	LastWrite(id int64) (epoch int16, lastData int64, known bool)
}

// Cleaner compacts one log. It holds no memory to speak of between passes.
type Cleaner struct {
	Log       *partlog.Log
	Producers Producers
	Probe     func(name string)

	// CleanedTo is the offset below which no key has two records. It is all
	// that an image needs: a pass that was cut short simply starts again.
	CleanedTo int64
	// HoldFrom keeps tombstones at or after this offset from getting a horizon.
	HoldFrom int64

	pass *pass
}

// Busy reports whether a pass is under way, so that Step has more to do at once.
func (c *Cleaner) Busy() bool { return c.pass != nil }

// Cancel abandons the pass under way. What it has swapped in stays.
func (c *Cleaner) Cancel() { c.pass = nil }

// Step does a bounded amount of work, and no I/O unless a pass is due. It
// waits between batches, and meanwhile the log may be appended to and trimmed,
// and the pass cancelled. Only one task may call it.
func (c *Cleaner) Step(policy Policy, now int64) error {
	if c.pass == nil {
		if c.pass = c.plan(policy, now); c.pass == nil {
			return nil
		}
		c.pass.assertDue(policy, now)
	}
	p := c.pass
	p.policy, p.now, p.work = policy, now, 0
	p.assertDecided()
	for p.work == 0 || p.work < policy.StepBytes {
		before := p.work
		done, err := p.advance()
		p.assertWorked(before, done)
		switch {
		case errors.Is(err, errOvertaken):
			c.Probe(probeOvertaken)
			c.pass = nil
			return nil
		case err != nil:
			c.pass = nil
			return err
		case done:
			c.CleanedTo, c.pass = max(c.CleanedTo, p.end), nil
			return nil
		}
	}
	return nil
}

// plan returns the pass that is due, if any.
func (c *Cleaner) plan(policy Policy, now int64) *pass {
	undecided, anyOpen := c.Producers.FirstOpenOffset()
	var cleanBytes, dirtyBytes, end int64
	var overdue, expiring bool
	for _, s := range c.Log.Sealed() {
		if s.Base >= policy.OpenFrom {
			break
		}
		if s.Next <= c.CleanedTo {
			cleanBytes += s.Bytes
			expiring = expiring || c.hasExpiring(s, now)
			continue
		}
		if anyOpen && s.Next > undecided || policy.MinLag > 0 && now-s.Newest() < policy.MinLag {
			break
		}
		dirtyBytes, end = dirtyBytes+s.Bytes, s.Next
		overdue = overdue || policy.MaxLag > 0 && now-s.Created >= policy.MaxLag
	}
	switch {
	case overdue, float64(dirtyBytes) > policy.MinDirtyRatio*float64(cleanBytes+dirtyBytes) && dirtyBytes > 0:
		return &pass{Cleaner: c, end: end, mappedTo: c.CleanedTo, latest: map[keyHash]int64{}, hasData: map[int64]bool{}}
	case expiring:
		return &pass{Cleaner: c, end: c.CleanedTo, mappedTo: c.CleanedTo, expiryOnly: true}
	}
	return nil
}

// hasExpiring reports whether a clean segment has a horizon to reach or to set.
func (c *Cleaner) hasExpiring(s *partlog.Segment, now int64) bool {
	return s.Due <= now || s.Waiting < c.HoldFrom
}
