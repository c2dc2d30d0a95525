package protocol

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The layout of a record batch.
const (
	lengthEnd   = 12
	checksumEnd = 21

	codecMask         = 0x07
	zstdCodec         = 4
	transactionalFlag = 0x10
	controlFlag       = 0x20
)

type batch struct {
	kmsg.RecordBatch
	size   int
	intact bool
	// records is nil if they are compressed.
	records []kmsg.Record
}

func (b *batch) transactional() bool { return b.Attributes&transactionalFlag != 0 }
func (b *batch) control() bool       { return b.Attributes&controlFlag != 0 }
func (b *batch) compressed() bool    { return b.Attributes&codecMask != 0 }
func (b *batch) next() int64         { return b.FirstOffset + int64(b.LastOffsetDelta) + 1 }
func (b *batch) producer() producer  { return producer{b.ProducerID, b.ProducerEpoch} }

// aborts reports whether the batch is a marker whose key has type 0.
func (b *batch) aborts() bool {
	return b.control() && len(b.records) == 1 && string(b.records[0].Key) == "\x00\x00\x00\x00"
}

// split returns the whole batches at the start of data, and the number of bytes behind them.
func split(data []byte) (batches []*batch, rest int) {
	for len(data) >= lengthEnd {
		b := &batch{size: lengthEnd + int(binary.BigEndian.Uint32(data[lengthEnd-4:]))}
		if b.size > len(data) || b.ReadFrom(data[:b.size]) != nil {
			break
		}
		b.intact = uint32(b.CRC) == crc32.Checksum(data[checksumEnd:b.size], crc32.MakeTable(crc32.Castagnoli))
		if !b.compressed() {
			b.records = splitRecords(b.Records)
		}
		batches, data = append(batches, b), data[b.size:]
	}
	return batches, len(data)
}

func splitRecords(data []byte) (records []kmsg.Record) {
	for len(data) > 0 {
		length, n := kbin.Varint(data)
		var r kmsg.Record
		if n <= 0 || length < 0 || int(length) > len(data)-n || r.ReadFrom(data[:n+int(length)]) != nil {
			break
		}
		records, data = append(records, r), data[n+int(length):]
	}
	return records
}

// numbered reports whether the records count from 0.
func (b *batch) numbered() bool {
	for i, r := range b.records {
		if int(r.OffsetDelta) != i {
			return false
		}
	}
	return true
}

// wellFormed reports whether a client may send a batch with this header.
func (b *batch) wellFormed() bool {
	counted := b.NumRecords > 0 && b.LastOffsetDelta == b.NumRecords-1 &&
		(b.compressed() || int(b.NumRecords) == len(b.records))
	return counted && b.Magic == 2 && !b.control() && (b.ProducerID < 0 || b.FirstSequence >= 0)
}
