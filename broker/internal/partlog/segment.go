package partlog

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

const (
	footerVersion = 1
	sumSize       = 4
)

// Never is later than every time and every offset.
const Never int64 = math.MaxInt64

// Segment is all that stays in memory of a segment, which is never empty.
type Segment struct {
	// Base is the first offset of its first batch, and Next follows its last.
	Base, Next int64
	// Bytes leaves out the footer.
	Bytes int64
	// MaxTimestamp is the greatest timestamp of a record, or -1.
	MaxTimestamp int64
	// Created and Written are the leader's times of its first and last appends.
	Created, Written int64
	Leftovers

	firstAborted int64 // Where the earliest transaction that it aborts began, or Never.
	file         *datadir.File
}

// Leftovers is what compaction must come back to a segment for.
type Leftovers struct {
	// Due is the earliest delete horizon of a tombstone or a marker, or Never.
	Due int64
	// Waiting is the last offset of the first batch whose tombstones still lack
	// a horizon, or Never.
	Waiting int64
}

// Newest is the time from which retention and compaction lag are counted.
func (s *Segment) Newest() int64 {
	if s.MaxTimestamp >= 0 {
		return s.MaxTimestamp
	}
	return s.Written
}

// Aborted is a transaction that aborted. It is listed in its marker's segment.
type Aborted struct {
	ProducerID   int64
	FirstOffset  int64
	MarkerOffset int64
}

// chunk is an index entry: a run of whole batches.
type chunk struct {
	offset       int64
	position     int64
	maxTimestamp int64
}

// footer is the part of a segment's description that grows with it.
type footer struct {
	chunks  []chunk
	aborted []Aborted
}

func newSegment(now int64) *Segment {
	return &Segment{MaxTimestamp: -1, Created: now, Written: now, Leftovers: Leftovers{Never, Never}, firstAborted: Never}
}

// noteBatch accounts for a batch stored at the segment's end.
func (s *Segment) noteBatch(f *footer, b batch.Batch, chunkBytes int64) {
	assert.That(b.BaseOffset() >= s.Next, "the offsets in a segment rise")
	if s.Bytes == 0 {
		s.Base = b.BaseOffset()
	}
	if n := len(f.chunks); n == 0 || s.Bytes-f.chunks[n-1].position >= chunkBytes {
		f.chunks = append(f.chunks, chunk{offset: b.BaseOffset(), position: s.Bytes, maxTimestamp: -1})
	}
	last := &f.chunks[len(f.chunks)-1]
	last.maxTimestamp = max(last.maxTimestamp, b.MaxTimestamp())
	s.MaxTimestamp = max(s.MaxTimestamp, b.MaxTimestamp())
	s.Next = b.LastOffset() + 1
	s.Bytes += int64(sumSize + len(b))
}

func (s *Segment) noteAborted(f *footer, a Aborted) {
	f.aborted = append(f.aborted, a)
	s.firstAborted = min(s.firstAborted, a.FirstOffset)
}

// checksum depends on the position, so that sound bytes in the wrong place fail too.
func checksum(position int64, p []byte) uint32 { return datadir.Checksum(uint32(position), p) }

// appendEntry appends the stored form of a batch: a checksum, then the bytes.
func appendEntry(dst []byte, position int64, p []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, checksum(position, p)), p...)
}

// cutEntry verifies the batch stored at the front of p, which was read at position.
func (s *Segment) cutEntry(p []byte, position int64) (b batch.Batch, rest []byte, err error) {
	b, rest, ok := batch.Cut(p[min(sumSize, len(p)):])
	if !ok || binary.BigEndian.Uint32(p) != checksum(position, b) {
		return nil, nil, fmt.Errorf("%w: the batch at byte %d of %s fails its checksum", datadir.ErrDamaged, position, s.file.Name())
	}
	return b, rest, nil
}

// appendFooter appends the stored form, a checksum and then the bytes, of a
// footer that follows position bytes of batches.
func appendFooter(dst []byte, position int64, f *footer) []byte {
	w := codec.Writer{Buf: append(dst, make([]byte, sumSize)...)}
	w.Byte(footerVersion)
	f.encode(&w)
	entry := w.Buf[len(dst):]
	binary.BigEndian.PutUint32(entry, checksum(position, entry[sumSize:]))
	return w.Buf
}

func (s *Segment) readFooter(dir *datadir.Dir) (*footer, error) {
	defer s.file.Close()
	p := dir.Borrow(int(s.file.Size() - s.Bytes))
	defer dir.Return(p)
	if err := s.file.ReadAt(p, s.Bytes); err != nil {
		return nil, err
	}
	if len(p) < sumSize || binary.BigEndian.Uint32(p) != checksum(s.Bytes, p[sumSize:]) {
		return nil, fmt.Errorf("%w: the footer of %s fails its checksum", datadir.ErrDamaged, s.file.Name())
	}
	r := codec.Reader{Buf: p[sumSize:]}
	if version := r.Byte(); version != footerVersion {
		return nil, fmt.Errorf("%s has format version %d, and this broker reads %d", s.file.Name(), version, footerVersion)
	}
	f := decodeFooter(&r)
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("%w: the footer of %s: %w", datadir.ErrDamaged, s.file.Name(), err)
	}
	return f, nil
}

func (f *footer) encode(w *codec.Writer) {
	w.Count(len(f.chunks))
	var previous chunk
	for _, c := range f.chunks {
		w.Int(c.offset - previous.offset)
		w.Int(c.position - previous.position)
		w.Int(c.maxTimestamp - previous.maxTimestamp)
		previous = c
	}
	w.Count(len(f.aborted))
	for _, a := range f.aborted {
		w.Int(a.ProducerID)
		w.Int(a.FirstOffset)
		w.Int(a.MarkerOffset - a.FirstOffset)
	}
}

func decodeFooter(r *codec.Reader) *footer {
	f := &footer{chunks: make([]chunk, r.Count())}
	var previous chunk
	for i := range f.chunks {
		previous = chunk{previous.offset + r.Int(), previous.position + r.Int(), previous.maxTimestamp + r.Int()}
		f.chunks[i] = previous
	}
	f.aborted = make([]Aborted, r.Count())
	for i := range f.aborted {
		producerID, first := r.Int(), r.Int()
		f.aborted[i] = Aborted{producerID, first, first + r.Int()}
	}
	return f
}
