// Package batch owns Kafka's record batch, format version 2: its header, its
// records, their compression, and the checks on a batch from a client. It
// imports nothing of ours.
package batch

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// Positions of the header's fields.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	crcAt             = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	countAt           = 57

	// HeaderSize is the size of a batch with no records.
	HeaderSize = 61
)

// Bits of the attributes field.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

const magic = 2

// Batch is one record batch as on the wire. Its methods need a whole header.
type Batch []byte

// Cut splits the first batch off p. It reports false if p does not hold all of it.
func Cut(p []byte) (first Batch, rest []byte, ok bool) {
	if len(p) < HeaderSize {
		return nil, p, false
	}
	size := leaderEpochAt + int64(Batch(p).int32(lengthAt))
	if size < HeaderSize || size > int64(len(p)) {
		return nil, p, false
	}
	return p[:size:size], p[size:], true
}

// BaseOffset is the offset that the first record had when it was appended.
func (b Batch) BaseOffset() int64 { return b.int64(baseOffsetAt) }

// LastOffset is the offset that the last record had when it was appended.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.int32(lastOffsetDeltaAt)) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32(leaderEpochAt) }

// MaxTimestamp is the greatest timestamp of a record, or -1.
func (b Batch) MaxTimestamp() int64 { return b.int64(maxTimestampAt) }

// ProducerID is -1 unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64(producerIDAt) }

// ProducerEpoch is the producer's epoch.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence is the first record's sequence number, or -1.
func (b Batch) BaseSequence() int32 { return b.int32(baseSequenceAt) }

// LastSequence is the last record's sequence number, or -1. Sequences wrap to 0.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.int32(lastOffsetDeltaAt)) & math.MaxInt32
}

// Count is the number of records, which compaction may bring down to 0.
func (b Batch) Count() int { return int(b.int32(countAt)) }

// Codec is the compression of the records.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// IsTransactional is true of a transaction's data and of its markers.
func (b Batch) IsTransactional() bool { return b.attributes()&transactionalFlag != 0 }

// IsControl is true of markers.
func (b Batch) IsControl() bool { return b.attributes()&controlFlag != 0 }

// HasLogAppendTime reports whether MaxTimestamp stands for every record's timestamp.
func (b Batch) HasLogAppendTime() bool { return b.attributes()&logAppendTimeFlag != 0 }

// DeleteHorizon is the time from which compaction may remove the batch's
// tombstones or its marker, if it has been given one.
func (b Batch) DeleteHorizon() (int64, bool) {
	return b.int64(baseTimestampAt), b.attributes()&deleteHorizonFlag != 0
}

// Place sets the fields that the log decides. The CRC does not cover them.
func (b Batch) Place(baseOffset int64, leaderEpoch int32) {
	b.setInt64(baseOffsetAt, baseOffset)
	b.setInt32(leaderEpochAt, leaderEpoch)
}

// SetLogAppendTime gives every record the same timestamp.
func (b Batch) SetLogAppendTime(now int64) {
	b[attributesAt+1] |= logAppendTimeFlag
	b.setInt64(maxTimestampAt, now)
	b.seal()
}

// SetSequence numbers the records from first on.
func (b Batch) SetSequence(first int32) {
	b.setInt32(baseSequenceAt, first)
	b.seal()
}

// seal makes the length and the CRC agree with the contents.
func (b Batch) seal() {
	b.setInt32(lengthAt, int32(len(b)-leaderEpochAt))
	binary.BigEndian.PutUint32(b[crcAt:], b.checksum())
}

func (b Batch) checksum() uint32 {
	return crc32.Checksum(b[attributesAt:], castagnoli)
}

// attributes is the low byte of the field. The high one is unused.
func (b Batch) attributes() byte { return b[attributesAt+1] }

func (b Batch) int32(at int) int32       { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64(at int) int64       { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) setInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) setInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)
