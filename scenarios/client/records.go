package client

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

// Record is the history's own type, so that what is sent and read can be
// recorded as it is. Its Tag travels in a header, and its Source not at all.
type Record = model.Record

// Layout of a record batch.
const (
	lengthEnd         = 12
	checksumStart     = 17
	checksumEnd       = 21
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	abortMarker       = 0
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// stamp is what identifies a batch to the partition's duplicate check.
type stamp struct {
	producerID int64
	epoch      int16
	sequence   int32
}

// advance adds to a sequence, which wraps from the largest int32 to 0.
func advance(sequence int32, n int) int32 {
	return int32((int64(sequence) + int64(n)) & math.MaxInt32)
}

func encodeBatch(records []Record, s stamp, transactional bool, codec Codec, unixMilli int64) []byte {
	plain, one := make([]byte, 0, roughSize(records)), make([]byte, 0, 256)
	headers := make([]kmsg.Header, 0, 4)
	first, latest := unixMilli, unixMilli
	for i, r := range records {
		timestamp := cmp.Or(r.Timestamp, unixMilli)
		if i == 0 {
			first, latest = timestamp, timestamp
		}
		latest = max(latest, timestamp)
		record := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: timestamp - first, Key: r.Key, Value: r.Value}
		record.Headers = headers
		for _, header := range r.Headers {
			record.Headers = append(record.Headers, kmsg.Header{Key: header.Key, Value: header.Value})
		}
		if r.Tag != "" {
			record.Headers = append(record.Headers, kmsg.Header{Key: model.TagHeader, Value: []byte(r.Tag)})
		}
		// The zero Length takes one byte, which is replaced by the true length.
		one = record.AppendTo(one[:0])
		plain = append(kbin.AppendVarint(plain, int32(len(one)-1)), one[1:]...)
	}
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1,
		Magic:                2,
		Attributes:           int16(codec),
		LastOffsetDelta:      int32(len(records) - 1),
		FirstTimestamp:       first,
		MaxTimestamp:         latest,
		ProducerID:           s.producerID,
		ProducerEpoch:        s.epoch,
		FirstSequence:        s.sequence,
		NumRecords:           int32(len(records)),
		Records:              codec.compress(plain),
	}
	if transactional {
		batch.Attributes |= transactionalFlag
	}
	return seal(&batch)
}

// roughSize is at least what records take in a batch, unless they have headers of their own.
func roughSize(records []Record) (size int) {
	const overhead = 32
	for i := range records {
		r := &records[i]
		size += overhead + len(r.Key) + len(r.Value) + len(model.TagHeader) + len(r.Tag)
	}
	return size
}

// seal encodes a batch with its true length and checksum.
func seal(batch *kmsg.RecordBatch) []byte {
	out := batch.AppendTo(make([]byte, 0, 64+len(batch.Records)))
	binary.BigEndian.PutUint32(out[lengthEnd-4:], uint32(len(out)-lengthEnd))
	binary.BigEndian.PutUint32(out[checksumStart:], crc32.Checksum(out[checksumEnd:], castagnoli))
	return out
}

// appendRecords decodes a batch onto the end of records.
func appendRecords(records []Record, batch *kmsg.RecordBatch) ([]Record, error) {
	if batch.NumRecords == 0 {
		return records, nil
	}
	plain, err := Codec(batch.Attributes & codecMask).decompress(batch.Records)
	if err != nil {
		return nil, err
	}
	var r kmsg.Record // its list of headers serves every record
	for range batch.NumRecords {
		length, n := kbin.Varint(plain)
		if n <= 0 || length < 0 || int(length) > len(plain)-n {
			return nil, errors.New("a record is cut short")
		}
		if err := r.UnsafeReadFrom(plain[:n+int(length)]); err != nil {
			return nil, err
		}
		plain = plain[n+int(length):]
		record := Record{Key: r.Key, Value: r.Value, Offset: batch.FirstOffset + int64(r.OffsetDelta)}
		record.Timestamp = batch.FirstTimestamp + r.TimestampDelta64
		if batch.Attributes&logAppendTimeFlag != 0 {
			record.Timestamp = batch.MaxTimestamp
		}
		for _, header := range r.Headers {
			if header.Key == model.TagHeader {
				record.Tag = string(header.Value)
			} else {
				key := strings.Clone(header.Key) // UnsafeReadFrom left it in the batch's bytes
				record.Headers = append(record.Headers, model.RecordHeader{Key: key, Value: header.Value})
			}
		}
		records = append(records, record)
	}
	return records, nil
}

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// scan is what a consumer makes of one partition's part of a fetch response.
type scan struct {
	records []Record
	// next is the offset after the last whole batch, and leaderEpoch that batch's.
	next        int64
	leaderEpoch int32

	sawAborted, sawEmpty bool
}

// scanBatches decodes the records at or after from, leaving out markers and the
// data of aborted transactions. Brokers may cut the last batch short.
func scanBatches(data []byte, from int64, aborted []abortedTransaction) (scan, error) {
	s := scan{next: from, leaderEpoch: -1}
	slices.SortStableFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	aborting := map[int64]bool{}
	for len(data) >= lengthEnd {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthEnd-4:]))
		if size > len(data) {
			break
		}
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(data[:size]); err != nil || batch.Magic != 2 {
			return s, fmt.Errorf("%w: the batch after offset %d is not of format 2", ErrMalformed, s.next)
		}
		if uint32(batch.CRC) != crc32.Checksum(data[checksumEnd:size], castagnoli) {
			return s, fmt.Errorf("%w: the batch at offset %d fails its checksum", ErrMalformed, batch.FirstOffset)
		}
		data = data[size:]
		last := batch.FirstOffset + int64(batch.LastOffsetDelta)
		if err := cmp.Or(checkOffset(batch.FirstOffset), checkOffset(last)); err != nil {
			return s, err
		}
		for len(aborted) > 0 && aborted[0].FirstOffset <= last {
			aborting[aborted[0].ProducerID] = true
			aborted = aborted[1:]
		}
		if err := s.take(&batch, from, aborting); err != nil {
			return s, fmt.Errorf("%w: the batch at offset %d: %w", ErrMalformed, batch.FirstOffset, err)
		}
		if last >= s.next {
			s.next, s.leaderEpoch = last+1, batch.PartitionLeaderEpoch
		}
	}
	if len(s.records) == 0 {
		s.records = nil // the history need not keep the room that markers took
	}
	return s, nil
}

func (s *scan) take(batch *kmsg.RecordBatch, from int64, aborting map[int64]bool) error {
	control := batch.Attributes&controlFlag != 0
	if !control && batch.Attributes&transactionalFlag != 0 && aborting[batch.ProducerID] {
		s.sawAborted = true
		return nil
	}
	earlier := len(s.records)
	all, err := appendRecords(s.records, batch)
	if err != nil {
		return err
	}
	s.sawEmpty = s.sawEmpty || len(all) == earlier
	s.records = all[:earlier]
	for _, r := range all[earlier:] {
		switch {
		case !control && r.Offset >= from:
			s.records = append(s.records, r)
		case control && len(r.Key) >= 4 && binary.BigEndian.Uint16(r.Key[2:]) == abortMarker:
			delete(aborting, batch.ProducerID)
		}
	}
	return nil
}
