package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// ErrMalformed reports records that do not parse, or disagree with their header.
var ErrMalformed = errors.New("malformed records")

// minRecordSize is one byte for each field of a record.
const minRecordSize = 7

// Record is one record. Its slices may alias the batch it came from.
type Record struct {
	Offset    int64
	Timestamp int64
	// Key and Value are nil when null. A null value makes a tombstone.
	Key, Value []byte
	// Headers is the encoded list, which the broker only carries, or nil for none.
	Headers []byte
}

// Opened is a batch with its records expanded.
type Opened struct {
	batch Batch
	body  []byte
	room  *Room
}

// Open expands compressed records, or returns ErrTooLarge if they exceed limit
// bytes. They are good until the room is next used.
func (b Batch) Open(room *Room, limit int) (Opened, error) {
	body, err := b.Codec().decompress(room.expanded, b[HeaderSize:], limit)
	if b.Codec() != None && cap(body) > cap(room.expanded) {
		room.expanded = body
	}
	return Opened{b, body, room}, err
}

// Opener opens a batch and runs a job on it, which must keep none of its
// records. A few kilobytes can expand to many megabytes, so a node does that
// beside its other work.
type Opener func(b Batch, limit int, job func(Opened) error) error

// OpenNow is the Opener that never waits.
func OpenNow(b Batch, limit int, job func(Opened) error) error {
	room := BorrowRoom()
	defer room.Return()
	opened, err := b.Open(room, limit)
	if err != nil {
		return err
	}
	return job(opened)
}

// Each opens the batch, and calls visit on the records in order. They last as long as the batch.
func (b Batch) Each(limit int, visit func(Record)) error {
	body, err := b.Codec().decompress(nil, b[HeaderSize:], limit)
	if err != nil {
		return err
	}
	return Opened{batch: b, body: body}.Each(visit)
}

// Peek is Each for a visitor that keeps nothing, which saves the memory for compressed records.
func (b Batch) Peek(limit int, visit func(Record)) error {
	if b.Codec() == None {
		return b.Each(limit, visit)
	}
	return OpenNow(b, limit, func(o Opened) error { return o.Each(visit) })
}

// Size is the number of bytes that the records take.
func (o Opened) Size() int { return len(o.body) }

// Each calls visit on the records in order.
func (o Opened) Each(visit func(Record)) error {
	b, in := o.batch, fields{rest: o.body}
	for i := range b.Count() {
		record, ok := b.parseRecord(in.bytes())
		if !ok {
			return fmt.Errorf("%w: record %d of %d", ErrMalformed, i+1, b.Count())
		}
		visit(record)
	}
	if len(in.rest) > 0 {
		return fmt.Errorf("%w: %d bytes follow the last record", ErrMalformed, len(in.rest))
	}
	return nil
}

// Records collects what Each visits.
func (b Batch) Records(limit int) ([]Record, error) {
	records := make([]Record, 0, max(0, min(b.Count(), len(b)/minRecordSize)))
	if err := b.Each(limit, func(r Record) { records = append(records, r) }); err != nil {
		return nil, err
	}
	return records, nil
}

func (b Batch) parseRecord(encoded []byte) (r Record, ok bool) {
	if len(encoded) == 0 {
		return r, false
	}
	in := fields{rest: encoded[1:]} // A record's attributes are unused.
	r.Timestamp = b.int64(baseTimestampAt) + in.varlong()
	if b.HasLogAppendTime() {
		r.Timestamp = b.MaxTimestamp()
	}
	r.Offset = b.BaseOffset() + int64(in.varint())
	r.Key, r.Value = in.bytes(), in.bytes()

	headers := in.rest
	count := in.varint()
	if count > 0 {
		r.Headers = headers
	}
	for range count {
		if name := in.bytes(); name == nil {
			return r, false
		}
		in.bytes()
	}
	return r, count >= 0 && !in.failed && len(in.rest) == 0
}

// appendRecord encodes r relative to the base offset and timestamp of header.
func appendRecord(dst []byte, header Batch, r Record) []byte {
	var scratch [1 + 2*binary.MaxVarintLen64]byte
	deltas := binary.AppendVarint(scratch[:1], r.Timestamp-header.int64(baseTimestampAt))
	deltas = binary.AppendVarint(deltas, r.Offset-header.BaseOffset())

	size := len(deltas) + encodedSize(r.Key) + encodedSize(r.Value) + max(1, len(r.Headers))
	dst = append(binary.AppendVarint(dst, int64(size)), deltas...)
	dst = appendBytes(appendBytes(dst, r.Key), r.Value)
	if len(r.Headers) == 0 {
		return append(dst, 0)
	}
	return appendInPieces(dst, r.Headers)
}

func encodedSize(p []byte) int {
	var scratch [binary.MaxVarintLen64]byte
	return binary.PutVarint(scratch[:], int64(len(p))) + len(p)
}

func appendBytes(dst, p []byte) []byte {
	if p == nil {
		return binary.AppendVarint(dst, -1)
	}
	return appendInPieces(binary.AppendVarint(dst, int64(len(p))), p)
}

// fields takes Kafka's variable-length fields off rest. After a failure it returns zeros.
type fields struct {
	rest   []byte
	failed bool
}

func (f *fields) fail() { f.rest, f.failed = nil, true }

func (f *fields) varlong() int64 {
	v, n := binary.Varint(f.rest)
	if n <= 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[n:]
	return v
}

// varint is as strict as Kafka's consumers, which one padded number would stop for good.
func (f *fields) varint() int {
	before := len(f.rest)
	v := f.varlong()
	if before-len(f.rest) > binary.MaxVarintLen32 || v < math.MinInt32 || v > math.MaxInt32 {
		f.fail()
		return 0
	}
	return int(v)
}

func (f *fields) bytes() []byte {
	n := f.varint()
	if n < -1 || n > len(f.rest) {
		f.fail()
	}
	if f.failed || n == -1 {
		return nil
	}
	p := f.rest[:n:n]
	f.rest = f.rest[n:]
	return p
}
