package batch

import (
	"encoding/binary"
	"slices"
)

// Producer is who writes a batch. ID is -1 for nobody in particular.
type Producer struct {
	ID            int64
	Epoch         int16
	Transactional bool
}

// Build makes an uncompressed batch of at least one record, with sequence -1.
// The records are numbered from 0. Those with no Timestamp get timestamp.
func Build(p Producer, timestamp int64, records []Record) Batch {
	if len(records) == 0 {
		panic("batch: Build needs a record")
	}
	size := HeaderSize
	for _, r := range records {
		size += 2*minRecordSize + len(r.Key) + len(r.Value) + len(r.Headers)
	}
	if p.ID < 0 {
		p = Producer{ID: -1, Epoch: -1}
	}
	b := make(Batch, HeaderSize, size)
	b.Place(0, -1)
	b[magicAt] = magic
	if p.Transactional {
		b[attributesAt+1] = transactionalFlag
	}
	b.setInt32(lastOffsetDeltaAt, int32(len(records)-1))
	b.setInt64(baseTimestampAt, timestamp)
	b.setInt64(producerIDAt, p.ID)
	binary.BigEndian.PutUint16(b[producerEpochAt:], uint16(p.Epoch))
	b.setInt32(baseSequenceAt, -1)
	b.setInt32(countAt, int32(len(records)))

	newest := int64(-1)
	for i, r := range records {
		r.Offset = int64(i)
		if r.Timestamp == 0 {
			r.Timestamp = timestamp
		}
		newest = max(newest, r.Timestamp)
		b = appendRecord(b, b, r)
	}
	b.setInt64(maxTimestampAt, newest)
	b.seal()
	return b
}

// The types in a marker's key.
const (
	abortType  = 0
	commitType = 1
)

// BuildMarker makes the batch that ends a transaction on one partition.
func BuildMarker(producerID int64, epoch int16, coordinatorEpoch int32, commit bool, timestamp int64) Batch {
	key := []byte{0, 0, 0, abortType}
	if commit {
		key[3] = commitType
	}
	value := binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(coordinatorEpoch))
	b := Build(Producer{ID: producerID, Epoch: epoch, Transactional: true}, timestamp, []Record{{Key: key, Value: value}})
	b[attributesAt+1] |= controlFlag
	b.seal()
	return b
}

// Marker returns a marker's outcome. It reports false for a data batch, and
// for a marker that compaction has emptied.
func (b Batch) Marker() (commit, ok bool) {
	if !b.IsControl() {
		return false, false
	}
	err := b.Each(0, func(r Record) {
		if len(r.Key) >= 4 {
			kind := binary.BigEndian.Uint16(r.Key[2:])
			commit, ok = kind == commitType, kind <= commitType
		}
	})
	return commit, ok && err == nil
}

// Compressed returns a copy of an uncompressed batch, with its records compressed.
func (b Batch) Compressed(codec Codec) (Batch, error) {
	return assemble(slices.Clone(b[:HeaderSize]), codec, b[HeaderSize:])
}

// Emptied returns a copy of the header alone, which keeps the batch's place in the log.
func (b Batch) Emptied() Batch {
	header := slices.Clone(b[:HeaderSize])
	header[attributesAt+1] &^= codecMask | deleteHorizonFlag
	header.setInt64(baseTimestampAt, -1)
	header.setInt32(countAt, 0)
	header.seal()
	return header
}

// NoHorizon tells Rewrite to leave the delete horizon as it is, set or not.
const NoHorizon int64 = -1 << 63

// Rewrite returns a copy with only the records that keep accepts, and with the
// given delete horizon. Offsets, timestamps, codec and producer stay the same.
func (o Opened) Rewrite(horizon int64, keep func(Record) bool) (Batch, error) {
	b := o.batch
	header := slices.Clone(b[:HeaderSize])
	if horizon != NoHorizon {
		header[attributesAt+1] |= deleteHorizonFlag
		header.setInt64(baseTimestampAt, horizon)
	}
	body := withRoom(o.room.rewritten[:0], o.Size()+o.Size()/16) // a horizon lengthens the timestamps
	count, newest := int32(0), int64(-1)
	err := o.Each(func(r Record) {
		if keep(r) {
			body = appendRecord(body, header, r)
			count, newest = count+1, max(newest, r.Timestamp)
		}
	})
	o.room.rewritten = body
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return b.Emptied(), nil
	}
	header.setInt32(countAt, count)
	header.setInt64(maxTimestampAt, newest)
	return assemble(header, b.Codec(), body)
}

func assemble(header Batch, codec Codec, records []byte) (b Batch, err error) {
	header[attributesAt+1] |= byte(codec)
	if b, err = codec.compress(header, records); err != nil {
		return nil, err
	}
	b.seal()
	return b, nil
}
