package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// ErrTooLarge reports compressed records that expand beyond the caller's limit.
var ErrTooLarge = errors.New("records expand beyond the limit")

// Codec is a kind of compression, numbered as in a batch's attributes.
type Codec byte

// The codecs.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// Coders are costly to set up. None starts a goroutine, and none's output
// depends on what it did before.
var gzipReaders, gzipWriters, lz4Readers, lz4Writers, zstdDecoders, zstdEncoders sync.Pool

func pooled[T any](pool *sync.Pool, create func() (T, error)) T {
	if coder, ok := pool.Get().(T); ok {
		return coder
	}
	coder, err := create()
	if err != nil {
		panic(fmt.Sprintf("batch: a codec refused its fixed options: %v", err))
	}
	return coder
}

// compress appends the compressed form of src to dst.
func (c Codec) compress(dst, src []byte) ([]byte, error) {
	switch c {
	case None:
		return append(dst, src...), nil
	case Gzip:
		w := pooled(&gzipWriters, func() (*gzip.Writer, error) { return gzip.NewWriterLevel(nil, gzip.BestSpeed) })
		defer gzipWriters.Put(w)
		return writeAll(w, dst, src)
	case Snappy:
		return append(dst, snappy.Encode(nil, src)...), nil
	case LZ4:
		w := pooled(&lz4Writers, func() (*lz4.Writer, error) {
			w := lz4.NewWriter(nil)
			return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
		})
		defer lz4Writers.Put(w)
		return writeAll(w, dst, src)
	case Zstd:
		e := pooled(&zstdEncoders, func() (*zstd.Encoder, error) {
			return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
				zstd.WithWindowSize(128<<10), zstd.WithLowerEncoderMem(true))
		})
		defer zstdEncoders.Put(e)
		return e.EncodeAll(src, dst), nil
	}
	return nil, fmt.Errorf("unknown codec %d", c)
}

type streamWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

func writeAll(w streamWriter, dst, src []byte) ([]byte, error) {
	out := bytes.NewBuffer(dst)
	w.Reset(out)
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

// decompress returns src itself if it is not compressed, whatever the limit.
// Otherwise it uses buf, as far as that goes.
func (c Codec) decompress(buf, src []byte, limit int) (out []byte, err error) {
	switch c {
	case None:
		return src, nil
	case Gzip:
		r := pooled(&gzipReaders, func() (*gzip.Reader, error) { return new(gzip.Reader), nil })
		defer gzipReaders.Put(r)
		if err = r.Reset(bytes.NewReader(src)); err == nil {
			out, err = readAll(buf, r, limit)
		}
	case Snappy:
		out, err = decompressSnappy(buf, src, limit)
	case LZ4:
		r := pooled(&lz4Readers, func() (*lz4.Reader, error) { return lz4.NewReader(nil), nil })
		defer lz4Readers.Put(r)
		r.Reset(bytes.NewReader(src))
		out, err = readAll(buf, r, limit)
	case Zstd:
		out, err = decompressZstd(buf, src, limit)
	default:
		err = fmt.Errorf("unknown codec %d", c)
	}
	if err != nil && !errors.Is(err, ErrTooLarge) {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return out, err
}

// readAll is not io.ReadAll, which cannot reuse a buffer, and needs twice the memory of its result.
func readAll(buf []byte, r io.Reader, limit int) ([]byte, error) {
	for buf = buf[:0]; len(buf) <= limit; {
		if len(buf) == cap(buf) {
			buf = withRoom(buf, min(nextSize(len(buf)), limit)+1-len(buf))
		}
		n, err := r.Read(buf[len(buf) : min(cap(buf)-1, limit)+1])
		buf = buf[:len(buf)+n]
		switch {
		case len(buf) > limit:
		case err == io.EOF:
			return buf, nil
		case err != nil:
			return nil, err
		}
	}
	return nil, ErrTooLarge
}

// nextSize is the next power of four, so that a buffer meets the usual limit of
// 64 MiB exactly, and leaves little garbage on its way there.
func nextSize(outgrown int) int {
	size := 1 << 10
	for size <= outgrown && size < math.MaxInt/4 {
		size *= 4
	}
	return size
}

// decompressZstd tries ever larger buffers, so that memory follows what the
// input really holds and not the window or size that its header claims.
func decompressZstd(buf, src []byte, limit int) ([]byte, error) {
	d := pooled(&zstdDecoders, func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
	})
	defer zstdDecoders.Put(d)
	for size := min(limit, max(cap(buf), 8*len(src)+256)); ; size = min(limit, nextSize(size)) {
		out, err := d.DecodeAll(src, withRoom(buf[:0], size)[:0:size])
		if !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return out, err
		}
		if size == limit {
			return nil, ErrTooLarge
		}
	}
}

// Java clients frame snappy in xerial's way: this magic, two version numbers,
// then blocks that each follow their length. Other clients send one bare block.
const (
	xerialMagic      = "\x82SNAPPY\x00"
	xerialHeaderSize = len(xerialMagic) + 8
)

func decompressSnappy(buf, src []byte, limit int) (out []byte, err error) {
	out = buf[:0]
	if len(src) < xerialHeaderSize || string(src[:len(xerialMagic)]) != xerialMagic {
		return appendSnappyBlock(out, src, limit)
	}
	for src = src[xerialHeaderSize:]; len(src) > 0 && err == nil; {
		if len(src) < 4 || int64(binary.BigEndian.Uint32(src)) > int64(len(src)-4) {
			return nil, io.ErrUnexpectedEOF
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		out, err = appendSnappyBlock(out, src[4:end], limit)
		src = src[end:]
	}
	return out, err
}

func appendSnappyBlock(dst, block []byte, limit int) ([]byte, error) {
	const maxExpansion = 22 // A copy of 64 bytes takes 3.
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return nil, err
	case size > limit-len(dst):
		return nil, ErrTooLarge
	case size/maxExpansion > len(block):
		return nil, snappy.ErrCorrupt
	}
	start := len(dst)
	if start+size > cap(dst) {
		dst = withRoom(dst, max(size, min(nextSize(start), limit)-start))
	}
	dst = dst[:start+size]
	_, err = snappy.DecodeStrict(dst[start:], block)
	return dst, err
}
