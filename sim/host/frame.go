package host

import (
	"encoding/binary"
	"errors"
	"fmt"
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
	for {
		unread := r.buf[r.start:r.end]
		if len(unread) >= framePrefix {
			size := int64(binary.BigEndian.Uint32(unread))
			if size > int64(r.Limit) {
				return nil, fmt.Errorf("%w: %d bytes, the limit is %d", ErrFrameSize, size, r.Limit)
			}
			if end := framePrefix + int(size); end <= len(unread) {
				r.start += end
				return unread[framePrefix:end:end], nil
			}
		}
		r.makeRoom()
		n, err := r.Conn.Read(r.buf[r.end:], timeout)
		r.end += n
		if err != nil {
			return nil, err
		}
	}
}

func (r *FrameReader) makeRoom() {
	unread := r.buf[r.start:r.end]
	switch {
	case len(unread) == 0 && len(r.buf) > keptBufferSize:
		r.buf = make([]byte, firstBufferSize)
	case len(unread) == len(r.buf):
		r.buf = make([]byte, max(firstBufferSize, 2*len(unread)))
	case r.start == 0:
		return
	}
	r.start, r.end = 0, copy(r.buf, unread)
}
