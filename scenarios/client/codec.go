package client

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a compression codec, numbered as in a batch's attributes.
type Codec int8

// The codecs. Mixed has a producer draw one of the others for each batch.
const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
	Mixed
)

// Setting up a codec costs far more than running it on a small batch. None of
// them carries state from one use into the next. franz-go's compressor is not
// used: it has no small buffers, and frames snappy otherwise than Java does.
var (
	gzipWriters = sync.Pool{New: func() any { return must(gzip.NewWriterLevel(nil, gzip.StatelessCompression)) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	lz4Writers  = sync.Pool{New: func() any { return lz4.NewWriter(nil) }}
	lz4Readers  = sync.Pool{New: func() any { return lz4.NewReader(nil) }}
	zstdWriters = sync.Pool{New: func() any {
		return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithWindowSize(64<<10), zstd.WithLowerEncoderMem(true)))
	}}
	zstdReaders = sync.Pool{New: func() any {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxResponseBytes)))
	}}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (c Codec) compress(plain []byte) []byte {
	var out bytes.Buffer
	through := func(w io.WriteCloser) ([]byte, error) {
		_, err := w.Write(plain)
		err = errors.Join(err, w.Close())
		return out.Bytes(), err
	}
	switch c {
	case Gzip:
		w := gzipWriters.Get().(*gzip.Writer)
		defer gzipWriters.Put(w)
		w.Reset(&out)
		return must(through(w))
	case Snappy:
		return xerial.Encode(nil, plain)
	case LZ4:
		w := lz4Writers.Get().(*lz4.Writer)
		defer lz4Writers.Put(w)
		w.Reset(&out)
		return must(through(must(w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb)))))
	case Zstd:
		w := zstdWriters.Get().(*zstd.Encoder)
		defer zstdWriters.Put(w)
		return w.EncodeAll(plain, nil)
	default:
		return plain
	}
}

func (c Codec) decompress(packed []byte) ([]byte, error) {
	switch c {
	case Uncompressed:
		return packed, nil
	case Gzip:
		r := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(r)
		if err := r.Reset(bytes.NewReader(packed)); err != nil {
			return nil, err
		}
		return io.ReadAll(io.LimitReader(r, maxResponseBytes))
	case Snappy:
		return xerial.Decode(packed)
	case LZ4:
		r := lz4Readers.Get().(*lz4.Reader)
		defer lz4Readers.Put(r)
		r.Reset(bytes.NewReader(packed))
		return io.ReadAll(io.LimitReader(r, maxResponseBytes))
	case Zstd:
		r := zstdReaders.Get().(*zstd.Decoder)
		defer zstdReaders.Put(r)
		return r.DecodeAll(packed, nil)
	default:
		return nil, fmt.Errorf("unknown compression codec %d", c)
	}
}
