package partition

import (
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/partlog"
)

// openSegment is what Kafka calls the active segment, which compaction leaves
// alone. It can span several files, since those are smaller than Kafka's. No
// image holds it: after a restore it is the last file.
type openSegment struct {
	base, bytes, created int64
	// firstTimestamp is the greatest of its first batch, or is negative if unknown.
	firstTimestamp int64
}

func openSegmentOf(log *partlog.Log) openSegment {
	if active := log.Active(); active != nil {
		return openSegment{base: active.Base, bytes: active.Bytes, created: active.Created, firstTimestamp: -1}
	}
	return openSegment{base: log.End()}
}

// makeRoom closes the open segment if Kafka would before this batch, and seals a file that is full.
func (p *Partition) makeRoom(b batch.Batch, now int64) error {
	size, active := int64(len(b)), p.log.Active()
	fileFull := active != nil && active.Bytes+size > p.segmentBytes()
	age := now - p.open.created
	if p.open.firstTimestamp >= 0 && !p.cfg.Eager {
		age = max(b.MaxTimestamp(), 0) - p.open.firstTimestamp
	}
	closes := active == nil || p.tooLarge(p.open.bytes+size) || p.tooOld(age) || fileFull && p.cfg.Eager
	if active != nil && (closes || fileFull) {
		if err := p.roll(); err != nil {
			return err
		}
	}
	if closes {
		p.open = openSegment{base: p.log.End(), created: now, firstTimestamp: b.MaxTimestamp()}
	}
	p.open.bytes += size
	return nil
}

func (p *Partition) tooLarge(bytes int64) bool {
	return p.cfg.SegmentBytes > 0 && bytes > p.cfg.SegmentBytes
}

func (p *Partition) tooOld(age int64) bool {
	reaches := func(limit int64) bool { return limit > 0 && (age > limit || age == limit && p.cfg.Eager) }
	return reaches(p.cfg.SegmentMs) || p.cfg.Compact && reaches(p.cfg.MaxCompactionLagMs)
}

// rollIfIdle closes a segment that is over its size already, and an old one if the partition is eager.
func (p *Partition) rollIfIdle(now int64) error {
	active := p.log.Active()
	if active == nil {
		return nil
	}
	hurried := p.cfg.Eager && (p.tooOld(now-p.open.created) || active.Bytes > p.segmentBytes())
	if !hurried && !p.tooLarge(p.open.bytes) {
		return nil
	}
	p.open = openSegment{base: p.log.End()}
	return p.roll()
}

func (p *Partition) roll() error {
	if err := p.log.Roll(); err != nil {
		return err
	}
	p.probe(probeRolled)
	return nil
}
