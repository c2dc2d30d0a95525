package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrFrameSize is returned for a frame whose length is over the reader's limit.
var ErrFrameSize = errors.New("frame too large")

const (
	framePrefix     = 4
	firstBufferSize = 1 << 10
	keptBufferSize  = 1 << 20
)

// FrameReader reads frames that start with a 32-bit big-endian length. Its
// buffer grows only as bytes arrive, so a false length claims no memory.
type FrameReader struct {
	Conn Conn
	// Limit is the largest frame accepted, in bytes.
	Limit int

	buf        []byte
	start, end int
}

// Next waits for a frame and returns it without its length. The bytes are
// valid until the next call. The timeout bounds each silence, and after
// ErrTimeout Next may be called again.
func (r *FrameReader) Next(timeout time.Duration) ([]byte, error) {
	size, _, err := r.Peek(0, timeout)
	if err != nil {
		return nil, err
	}
	if err := r.fill(framePrefix+size, timeout); err != nil {
		return nil, err
	}
	return r.take(size), nil
}

func (r *FrameReader) take(size int) []byte {
	start := r.start + framePrefix
	r.start = start + size
	return r.buf[start:r.start:r.start]
}

func (r *FrameReader) nextSize() (int, error) {
	claimed := int64(binary.BigEndian.Uint32(r.buf[r.start:]))
	if claimed > int64(r.Limit) {
		return 0, fmt.Errorf("%w: %d bytes, the limit is %d", ErrFrameSize, claimed, r.Limit)
	}
	return int(claimed), nil
}

// Peek waits for the next frame's size and up to n of its first bytes, and
// leaves the frame to Next. It ends the life of the frame before, as Next does.
func (r *FrameReader) Peek(n int, timeout time.Duration) (size int, first []byte, err error) {
	if err := r.fill(framePrefix, timeout); err != nil {
		return 0, nil, err
	}
	size, err = r.nextSize()
	if err != nil {
		return 0, nil, err
	}
	n = min(n, size)
	if err := r.fill(framePrefix+n, timeout); err != nil {
		return 0, nil, err
	}
	return size, r.buf[r.start+framePrefix:][:n], nil
}

// Each passes frames to handle as they arrive, until it or the connection fails.
// handle must not wait, and its bytes are valid only during the call.
func (r *FrameReader) Each(handle func(frame []byte) error) error {
	need, err := r.handleWhole(handle)
	if err != nil {
		return err
	}
	Dispatch(r.Conn, func() bool {
		err = r.read(need, Forever)
		if err == nil {
			need, err = r.handleWhole(handle)
		}
		return err == nil
	})
	return err
}

// handleWhole passes on the frames that have arrived whole, and returns the bytes that the next needs.
func (r *FrameReader) handleWhole(handle func([]byte) error) (need int, err error) {
	for r.end-r.start >= framePrefix {
		size, err := r.nextSize()
		if err != nil || r.end-r.start < framePrefix+size {
			return framePrefix + size, err
		}
		if err := handle(r.take(size)); err != nil {
			return 0, err
		}
	}
	return framePrefix, nil
}

// Shrink lets go of a buffer that has grown beyond size.
func (r *FrameReader) Shrink(size int) {
	if len(r.buf) > size {
		r.buf = slices.Clone(r.buf[r.start:r.end])
		r.start, r.end = 0, len(r.buf)
	}
}

// fill waits until need bytes are unread.
func (r *FrameReader) fill(need int, timeout time.Duration) error {
	for r.end-r.start < need {
		if err := r.read(need, timeout); err != nil {
			return err
		}
	}
	return nil
}

func (r *FrameReader) read(need int, timeout time.Duration) error {
	r.makeRoom(need)
	n, err := r.Conn.Read(r.buf[r.end:], timeout)
	r.end += n
	return err
}

func (r *FrameReader) makeRoom(need int) {
	unread := r.buf[r.start:r.end]
	switch {
	case len(unread) == 0 && len(r.buf) > keptBufferSize:
		r.buf = make([]byte, firstBufferSize)
	case len(unread) == len(r.buf):
		r.buf = make([]byte, min(max(firstBufferSize, 4*len(unread)), need+firstBufferSize))
	case r.start == 0:
		return
	}
	r.start, r.end = 0, copy(r.buf, unread)
}
