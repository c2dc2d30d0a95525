package partition

import (
	"cmp"

	"github.com/oncesim/oncesim/broker/internal/compaction"
)

// Whatever a topic asks for, these bound the index that an image holds, and the
// time and memory of a step of compaction.
const (
	maxSegmentBytes          = 64 << 20
	maxCompactedSegmentBytes = 8 << 20
	maxStepBytes             = 8 << 20
	maxPassKeys              = 1 << 18
)

func (p *Partition) segmentBytes() int64 {
	limit := cmp.Or(p.cfg.FileBytes, maxSegmentBytes)
	if p.cfg.Compact {
		limit = min(limit, maxCompactedSegmentBytes)
	}
	if p.cfg.SegmentBytes > 0 {
		return min(limit, p.cfg.SegmentBytes)
	}
	return limit
}

// Compact does a bounded step of compaction if the topic is compacted and any
// is due. The step waits.
func (p *Partition) Compact(now int64) error {
	if err := p.rollIfIdle(now); err != nil || !p.cfg.Compact || p.scans > 0 {
		return err
	}
	// Small segments get small limits, so that small logs meet them too.
	segment := p.segmentBytes()
	return p.cleaner.Step(compaction.Policy{
		DeleteRetention:      p.cfg.DeleteRetentionMs,
		MinLag:               p.cfg.MinCompactionLagMs,
		MaxLag:               p.cfg.MaxCompactionLagMs,
		MinDirtyRatio:        p.cfg.MinDirtyRatio,
		SegmentBytes:         segment,
		OpenFrom:             p.open.base,
		MaxKeys:              min(cmp.Or(p.cfg.PassKeys, maxPassKeys), int(max(8, segment/32))),
		StepBytes:            min(cmp.Or(p.cfg.StepBytes, maxStepBytes), 256*segment),
		MaxDecompressedBytes: p.recordsLimit,
		Work:                 p.cfg.Work,
		Observe:              p.ObserveCompaction,
	}, now)
}

// Compacting reports whether Compact stopped in the middle of a pass, and
// should be called again as soon as other work has had its turn.
func (p *Partition) Compacting() bool {
	p.assertCleanerIdle()
	return p.cleaner.Busy()
}

// CleanedTo is the offset below which this replica holds no superseded record.
func (p *Partition) CleanedTo() int64 { return p.cleaner.CleanedTo }

// HoldTombstonesFrom keeps tombstones at or after an offset from starting to
// expire. Given the least CleanedTo of all replicas, it ensures that a consumer
// cannot read a value on one replica and then miss its tombstone on another.
// Until it is called, nothing is held.
func (p *Partition) HoldTombstonesFrom(offset int64) { p.cleaner.HoldFrom = offset }

// RetentionPoint is the offset to Trim to, if retention has whole segments to drop.
func (p *Partition) RetentionPoint(now int64) (before int64, ok bool) {
	if !p.cfg.Delete {
		return 0, false
	}
	remaining := p.Bytes()
	for _, s := range p.log.Segments() {
		remaining -= s.Bytes
		tooOld := p.cfg.RetentionMs >= 0 && now-s.Newest() > p.cfg.RetentionMs
		surplus := p.cfg.RetentionBytes >= 0 && remaining >= p.cfg.RetentionBytes
		if !tooOld && !surplus {
			break
		}
		before, ok = s.Next, true
	}
	return before, ok
}

// HasIdleProducers reports whether ExpireProducers would forget anyone.
func (p *Partition) HasIdleProducers(idleSince int64) bool { return p.producers.HasIdle(idleSince) }
