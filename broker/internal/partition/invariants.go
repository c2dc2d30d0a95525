package partition

import (
	"bytes"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/broker/internal/partlog"
)

// bounds are the offsets that clients are told.
type bounds struct{ start, stable, end int64 }

func (p *Partition) bounds() bounds { return bounds{p.log.Start(), p.LastStableOffset(), p.log.End()} }

// assertApplied holds a command's result to what the command did to the log.
func (p *Partition) assertApplied(before bounds, result Result) {
	after := p.bounds()
	assert.That(after.start <= after.stable && after.stable <= after.end, "the last stable offset is within the log")
	assert.That(after.start >= before.start && after.stable >= before.stable, "a partition's offsets never fall")
	assert.That(result.Err == nil || after == before, "a refusal changes nothing")
	p.assertEpochs()
	b := result.Appended
	if b == nil {
		assert.That(after.end == before.end, "the log grows only by what is reported as appended")
		assert.That(result.BaseOffset <= after.end, "an acknowledged offset is in the log")
		return
	}
	assert.That(result.BaseOffset == before.end && b.BaseOffset() == before.end, "a batch goes to the end of the log")
	assert.That(after.end == b.LastOffset()+1, "the log ends with its last batch")
	assert.That(p.EpochAt(b.BaseOffset()) == b.LeaderEpoch(), "a batch lies in its leader's epoch")
	// Whether a batch fits is judged without its checksum.
	const checksumBytes = 4
	s := p.log.Active()
	assert.That(s.Base == b.BaseOffset() || s.Bytes <= p.segmentBytes()+checksumBytes, "a full file takes no more")
	assert.That(p.open.base <= s.Base && p.open.bytes >= int64(len(b)), "the open segment has the last batch")
	if b.IsTransactional() {
		open := p.producers.HasOpenTransaction(b.ProducerID(), b.ProducerEpoch())
		assert.That(open != b.IsControl(), "a transaction is open from its first batch to its marker")
		assert.That(!open || after.stable <= b.BaseOffset(), "undecided data is not stable")
	}
}

// assertEpochs looks at the two ends of the list, which is where it changes.
func (p *Partition) assertEpochs() {
	e, n := p.epochs, len(p.epochs)
	assert.That(n == 0 || e[0].offset == p.log.Start(), "the first leader epoch begins at the log start")
	if n > 1 {
		assert.That(e[0].offset < e[1].offset, "no leader epoch lies before the log start")
		assert.That(e[n-2].epoch < e[n-1].epoch && e[n-2].offset < e[n-1].offset, "leader epochs and their offsets rise")
	}
}

// assertEndOfEpoch holds an answer to OffsetForLeaderEpoch to the epochs on either side of its offset.
func (p *Partition) assertEndOfEpoch(asked, found int32, end int64) {
	current := p.EpochAt(p.log.End())
	switch {
	case asked < 0 || asked > current:
		assert.That(found == -1 && end == -1, "an epoch that is yet to come has no end")
	case asked == current:
		assert.That(found == asked && end == p.log.End(), "the current epoch ends with the log")
	default:
		assert.That(p.EpochAt(end) > asked && p.EpochAt(end-1) <= asked, "an epoch ends where a later one begins")
		assert.That(found == p.EpochAt(end-1) || end == p.log.Start() && found == asked, "the epoch that ended is named")
	}
}

// assertRestored checks that an image leaves nothing out: the restored partition gives the same one.
func (p *Partition) assertRestored(image datadir.Image, recordsLimit int) {
	assert.That(p.recordsLimit >= recordsLimit, "the limit on stored batches never falls")
	if p.recordsLimit == recordsLimit {
		assert.That(bytes.Equal(p.Image().State, image.State), "an image restores as it was")
	}
}

// assertCleanerIdle holds whenever compaction would do harm, or could never finish.
func (p *Partition) assertCleanerIdle() {
	assert.That(p.cfg.Compact || !p.cleaner.Busy(), "only a compacted topic has a pass under way")
	assert.That(p.scans == 0 || p.scans > 0 && !p.cleaner.Busy(), "no pass is under way during a scan")
}

// HoldsFileOpen reports whether the partition has a descriptor.
func (p *Partition) HoldsFileOpen() bool { return p.log.HoldsFileOpen() }

// assertDecided checks the end of what a committed-only reader is given.
func (p *Partition) assertDecided(next int64) {
	first, open := p.producers.FirstOpenOffset()
	assert.That(next <= p.log.End() && (!open || next <= first), "a committed-only read stops at an open transaction")
}

// assertFound checks a search by time against the bounds at its start.
func (b bounds) assertFound(found partlog.Found, timestamp int64, committedOnly bool) {
	if found.Offset >= 0 {
		assert.That(b.start <= found.Offset && found.Offset < b.end, "a search by time stays within the log")
		assert.That(!committedOnly || found.Offset < b.stable, "a committed-only search finds a stable record")
		assert.That(found.Timestamp >= timestamp, "a search by time finds nothing earlier than was asked")
	}
}

// Digest is a hash of all in which replicas must agree. Segments are not part of that.
func (p *Partition) Digest() uint64 {
	digest := observe.Mix(p.producers.Digest(), p.log.Start(), p.log.End())
	for _, start := range p.epochs {
		digest = observe.Mix(digest, int64(start.epoch), start.offset)
	}
	return digest
}
