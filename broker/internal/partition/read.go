package partition

import (
	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/broker/internal/partlog"
	"github.com/oncesim/oncesim/broker/internal/producer"
)

// MaxTimestamp asks OffsetForTime for the record with the greatest timestamp.
const MaxTimestamp = -3

// Slice is the answer to a fetch.
type Slice struct {
	// Batches is whole batches, as on the wire.
	Batches []byte
	// Aborted is the aborted transactions that overlap them, in a committed-only read.
	Aborted []Aborted
}

// Aborted tells a consumer to drop a producer's data from FirstOffset to its next marker.
type Aborted struct{ ProducerID, FirstOffset int64 }

// ProducerInfo is a producer as DescribeProducers shows it.
type ProducerInfo = producer.Info

// LogStart is the first offset that may be read.
func (p *Partition) LogStart() int64 { return p.log.Start() }

// HighWatermark is the log's end, since all that is applied is committed.
func (p *Partition) HighWatermark() int64 { return p.log.End() }

// LastStableOffset is the first offset that a committed-only read stops short of.
func (p *Partition) LastStableOffset() int64 {
	if first, ok := p.producers.FirstOpenOffset(); ok {
		return max(first, p.log.Start())
	}
	return p.log.End()
}

func (p *Partition) readableEnd(committedOnly bool) int64 {
	if committedOnly {
		return p.LastStableOffset()
	}
	return p.log.End()
}

// Read returns batches from the one that holds offset, or from the next if
// compaction removed that: up to maxBytes, but at least one if any is readable.
// The caller refuses offsets outside the log.
func (p *Partition) Read(offset int64, maxBytes int, committedOnly bool) (Slice, error) {
	offset = max(offset, p.log.Start())
	batches, next, err := p.log.Read(offset, p.readableEnd(committedOnly), maxBytes)
	slice := Slice{Batches: batches}
	if err != nil || !committedOnly || len(batches) == 0 {
		return slice, err
	}
	aborted, err := p.log.Aborted(offset, next)
	if err != nil {
		return Slice{}, err
	}
	p.assertDecided(next)
	for _, a := range aborted {
		slice.Aborted = append(slice.Aborted, Aborted{a.ProducerID, a.FirstOffset})
	}
	return slice, nil
}

// Scan visits every batch from the log start, markers and undecided or aborted
// data included, for as long as visit wants more. visit may keep the batch. Scan
// waits between batches, but not after the last: when it returns, visit has seen
// all that was applied meanwhile.
func (p *Partition) Scan(visit partlog.Visitor) error {
	// Compaction could remove a tombstone or a marker whose data visit has seen.
	p.cleaner.Cancel()
	p.scans++
	defer func() { p.scans-- }()
	return p.log.Walk(p.log.Start(), partlog.Never, func(b batch.Batch) (bool, error) {
		p.cfg.Work.Pause()
		p.cfg.Work.Spend(len(b))
		p.assertCleanerIdle()
		return visit(b)
	})
}

// EachCommitted visits all that a read_committed consumer would get. visit must keep none of it.
func (p *Partition) EachCommitted(visit func(batch.Record)) error {
	from := p.log.Start()
	return p.eachCommittedBatch(func(b batch.Batch) error {
		return b.Peek(p.recordsLimit, func(r batch.Record) {
			if r.Offset >= from {
				visit(r)
			}
		})
	})
}

// CommittedDigest is a hash of the bytes that EachCommitted would decode.
func (p *Partition) CommittedDigest() (uint64, error) {
	digest := observe.Mix(0, p.log.Start())
	err := p.eachCommittedBatch(func(b batch.Batch) error {
		digest = observe.Mix(digest, int64(xxhash.Sum64(b)))
		return nil
	})
	return digest, err
}

func (p *Partition) eachCommittedBatch(visit func(batch.Batch) error) error {
	from, to := p.log.Start(), p.LastStableOffset()
	aborted, err := p.log.AbortedSet(from, to)
	if err != nil {
		return err
	}
	return p.log.Scan(from, to, func(b batch.Batch) (bool, error) {
		if _, isAborted := aborted.Find(b); isAborted || b.IsControl() {
			return true, nil
		}
		return true, visit(b)
	})
}

// OffsetForTime finds the first readable record at or after a timestamp, or
// with the MaxTimestamp. As in Kafka, markers and aborted records count. If
// there is none, the results are -1. It waits, and answers as of the call.
func (p *Partition) OffsetForTime(timestamp int64, committedOnly bool) (offset, foundTimestamp int64, epoch int32, err error) {
	var search *partlog.Search
	if to := p.readableEnd(committedOnly); timestamp == MaxTimestamp {
		search, err = p.log.Latest(to)
	} else {
		search, err = p.log.FirstAtOrAfter(max(0, timestamp), to)
	}
	if err != nil {
		return -1, -1, -1, err
	}
	searched := p.bounds()
	found, err := search.Finish(p.cfg.Work.Open, p.recordsLimit)
	searched.assertFound(found, timestamp, committedOnly)
	return found.Offset, found.Timestamp, found.LeaderEpoch, err
}

// HasOpenTransaction reports whether a producer has one here, at that epoch.
func (p *Partition) HasOpenTransaction(producerID int64, epoch int16) bool {
	return p.producers.HasOpenTransaction(producerID, epoch)
}

// MayHaveForgotten reports whether a producer is unknown here, and may have expired.
func (p *Partition) MayHaveForgotten(producerID int64) bool {
	return p.producers.MayHaveForgotten(producerID)
}

// Producers describes the known producers, in order of id.
func (p *Partition) Producers() []ProducerInfo { return p.producers.List() }

// KnowsProducer reports whether the partition remembers a write or a marker of this producer.
func (p *Partition) KnowsProducer(id int64) bool {
	_, _, known := p.producers.LastWrite(id)
	return known
}

// Bytes is the size of the batches in the partition's files.
func (p *Partition) Bytes() (bytes int64) {
	for _, s := range p.log.Segments() {
		bytes += s.Bytes
	}
	return bytes
}
