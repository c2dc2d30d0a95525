// Package codec is the compact binary encoding of the broker's own formats:
// commands, images, log records and peer messages. It imports nothing of ours.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports bytes that a Writer did not produce.
var ErrMalformed = errors.New("malformed encoding")

// Writer appends values to Buf.
type Writer struct{ Buf []byte }

// Uint appends an unsigned varint.
func (w *Writer) Uint(v uint64) { w.Buf = binary.AppendUvarint(w.Buf, v) }

// Int appends a signed varint.
func (w *Writer) Int(v int64) { w.Buf = binary.AppendVarint(w.Buf, v) }

// Fixed appends eight bytes, which suits hashes and random ids.
func (w *Writer) Fixed(v uint64) { w.Buf = binary.BigEndian.AppendUint64(w.Buf, v) }

// Byte appends one byte.
func (w *Writer) Byte(v byte) { w.Buf = append(w.Buf, v) }

// Bool appends one byte.
func (w *Writer) Bool(v bool) {
	if v {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Count appends the length of a list.
func (w *Writer) Count(n int) { w.Uint(uint64(n)) }

// Bytes appends a length and the bytes.
func (w *Writer) Bytes(v []byte) {
	w.Count(len(v))
	w.Buf = append(w.Buf, v...)
}

// Text appends a length and the string.
func (w *Writer) Text(v string) {
	w.Count(len(v))
	w.Buf = append(w.Buf, v...)
}

// Reader takes values off the front of Buf. After the first failure it returns
// zeros, so a caller checks Err once at the end.
type Reader struct {
	Buf    []byte
	failed bool
}

// Err is ErrMalformed if any read failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// More reports whether bytes are left.
func (r *Reader) More() bool { return len(r.Buf) > 0 }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.Buf, r.failed = nil, true }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	if b := r.Buf; len(b) > 0 && b[0] < 0x80 { // most are one byte
		r.Buf = b[1:]
		return uint64(b[0])
	}
	v, n := binary.Uvarint(r.Buf)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.Buf = r.Buf[n:]
	return v
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Fixed reads eight bytes.
func (r *Reader) Fixed() uint64 {
	if b := r.take(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

// Bool reads one byte.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Count reads the length of a list. It is never more than the bytes left, so a
// caller may allocate by it.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.Buf)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a length and the bytes, which alias Buf.
func (r *Reader) Bytes() []byte { return r.take(r.Count()) }

// Text reads a length and the string.
func (r *Reader) Text() string { return string(r.Bytes()) }

func (r *Reader) take(n int) []byte {
	if n > len(r.Buf) {
		r.Fail()
		return nil
	}
	b := r.Buf[:n:n]
	r.Buf = r.Buf[n:]
	return b
}

// FixedList appends a count and that many Fixed values.
func (w *Writer) FixedList(values []uint64) {
	w.Count(len(values))
	for _, v := range values {
		w.Fixed(v)
	}
}

// FixedList reads a count and that many Fixed values.
func (r *Reader) FixedList() []uint64 {
	var values []uint64
	for n := r.Count(); n > 0 && !r.failed; n-- {
		values = append(values, r.Fixed())
	}
	return values
}
