package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const limit = 1 << 20

var codecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// sample has a null key, a null value, an empty value, a header and an earlier timestamp.
func sample() []Record {
	return []Record{
		{Offset: 0, Timestamp: 1000, Key: []byte("a"), Value: bytes.Repeat([]byte("value "), 900)},
		{Offset: 1, Timestamp: 1007, Value: []byte{}, Headers: []byte{2, 2, 'h', 2, 'v'}},
		{Offset: 2, Timestamp: 990, Key: []byte("c")},
	}
}

func sampleBatch() Batch {
	b := Build(Producer{ID: 7, Epoch: 3, Transactional: true}, 1000, sample())
	b.SetSequence(5)
	return b
}

func withBody(b Batch, codec Codec, body []byte) Batch {
	b = slices.Concat(b[:HeaderSize], body)
	b[attributesAt+1] |= byte(codec)
	b.seal()
	return b
}

func xerial(blocks ...[]byte) []byte {
	framed := []byte(xerialMagic + "\x00\x00\x00\x01\x00\x00\x00\x01")
	for _, block := range blocks {
		block = snappy.Encode(nil, block)
		framed = append(binary.BigEndian.AppendUint32(framed, uint32(len(block))), block...)
	}
	return framed
}

// consume decodes a batch with franz-go, which also verifies its CRC.
func consume(t *testing.T, b Batch) []*kgo.Record {
	t.Helper()
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true},
		&kmsg.FetchResponseTopicPartition{RecordBatches: b}, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		t.Fatal(fetched.Err)
	}
	return fetched.Records
}

func TestARealClientReadsWhatWeWrite(t *testing.T) {
	for _, codec := range codecs {
		b := must(sampleBatch().Compressed(codec))
		b.Place(40, 9)
		b = must(must(b.Open(new(Room), limit)).Rewrite(86_400_000, func(r Record) bool { return r.Offset > 40 }))
		if horizon, ok := b.DeleteHorizon(); !ok || horizon != 86_400_000 || b.Codec() != codec || b.BaseOffset() != 40 || b.LastSequence() != 7 {
			t.Errorf("codec %d: the rewritten header is %x", codec, b[:HeaderSize])
		}
		got := consume(t, b)
		if len(got) != 2 {
			t.Fatalf("codec %d: %d records", codec, len(got))
		}
		for i, want := range sample()[1:] {
			r := got[i]
			if r.Offset != 40+want.Offset || r.Timestamp.UnixMilli() != want.Timestamp || r.ProducerID != 7 || r.ProducerEpoch != 3 ||
				r.LeaderEpoch != 9 || !reflect.DeepEqual(r.Key, want.Key) || !reflect.DeepEqual(r.Value, want.Value) {
				t.Errorf("codec %d: got %+v, want %+v", codec, r, want)
			}
		}
		if want := []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}; !reflect.DeepEqual(got[0].Headers, want) {
			t.Errorf("codec %d: headers %v", codec, got[0].Headers)
		}
	}
}

func TestWeReadWhatRealClientsCompress(t *testing.T) {
	plain := sampleBatch()
	body := []byte(plain[HeaderSize:])
	batches := []Batch{withBody(plain, Snappy, xerial(body[:100], body[100:]))}
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressed, kind := must(kgo.DefaultCompressor(codec)).Compress(new(bytes.Buffer), body)
		batches = append(batches, withBody(plain, Codec(kind), compressed))
	}
	for _, b := range batches {
		if got, err := b.Records(len(body)); err != nil || !reflect.DeepEqual(got, sample()) {
			t.Errorf("codec %d, at the limit: %d records, %v", b.Codec(), len(got), err)
		}
		if _, err := b.Records(len(body) - 1); !errors.Is(err, ErrTooLarge) {
			t.Errorf("codec %d, a byte over the limit: %v", b.Codec(), err)
		}
		if _, err := b[:HeaderSize+(len(b)-HeaderSize)/2].Records(limit); !errors.Is(err, ErrMalformed) {
			t.Errorf("codec %d, cut short: %v", b.Codec(), err)
		}
		if _, err := b.Records(limit); err != nil {
			t.Errorf("codec %d, with a pooled decoder that had failed: %v", b.Codec(), err)
		}
	}
}

// Coders are pooled, and a replay must not notice which one it gets.
func TestCompressionDoesNotDependOnEarlierWork(t *testing.T) {
	other := Build(Producer{ID: -1}, 1, []Record{{Value: bytes.Repeat([]byte("value alue "), 30_000)}})
	for _, codec := range codecs {
		first := must(sampleBatch().Compressed(codec))
		if got := must(must(other.Compressed(codec)).Records(limit)); len(got[0].Value) != 330_000 {
			t.Errorf("codec %d: a value of %d bytes came back", codec, len(got[0].Value))
		}
		if again := must(sampleBatch().Compressed(codec)); !bytes.Equal(first, again) {
			t.Errorf("codec %d gave different bytes the second time", codec)
		}
	}
}

func TestValidate(t *testing.T) {
	edit := func(change func(Batch)) []byte {
		b := sampleBatch()
		change(b)
		b.seal()
		return b
	}
	flag := func(bits byte) []byte { return edit(func(b Batch) { b[attributesAt+1] |= bits }) }
	good := sampleBatch()
	flipped := sampleBatch()
	flipped[100] ^= 1
	one := Build(Producer{ID: -1}, 1, []Record{{}})
	for _, c := range []struct {
		name    string
		records []byte
		rules   Rules
		want    *kerr.Error
	}{
		{"a good batch", good, Rules{MaxBytes: len(good)}, nil},
		{"no producer", one, Rules{}, nil},
		{"nothing", nil, Rules{}, kerr.InvalidRecord},
		{"cut short", good[:len(good)-1], Rules{}, kerr.CorruptMessage},
		{"wrong CRC", flipped, Rules{}, kerr.CorruptMessage},
		{"several batches", slices.Concat(good, good), Rules{}, kerr.InvalidRecord},
		{"magic 1", edit(func(b Batch) { b[magicAt] = 1 }), Rules{}, kerr.InvalidRecord},
		{"too large", good, Rules{MaxBytes: len(good) - 1}, kerr.MessageTooLarge},
		{"expands too far", must(good.Compressed(Zstd)), Rules{MaxDecompressedBytes: 1000}, kerr.MessageTooLarge},
		{"unknown codec", flag(5), Rules{}, kerr.UnsupportedCompressionType},
		{"not really compressed", flag(byte(Gzip)), Rules{}, kerr.InvalidRecord},
		{"control batch", flag(controlFlag), Rules{}, kerr.InvalidRecord},
		{"delete horizon", flag(deleteHorizonFlag), Rules{}, kerr.InvalidRecord},
		{"log append time", flag(logAppendTimeFlag), Rules{}, kerr.InvalidTimestamp},
		{"no records", good.Emptied(), Rules{}, kerr.InvalidRecord},
		{"count against offsets", edit(func(b Batch) { b.setInt32(lastOffsetDeltaAt, 3) }), Rules{}, kerr.InvalidRecord},
		{"fewer records than counted", edit(func(b Batch) { b.setInt32(lastOffsetDeltaAt, 3); b.setInt32(countAt, 4) }), Rules{}, kerr.InvalidRecord},
		{"more records than counted", edit(func(b Batch) { b.setInt32(lastOffsetDeltaAt, 1); b.setInt32(countAt, 2) }), Rules{}, kerr.InvalidRecord},
		{"a record's offset skips", withBody(one, None, []byte{12, 0, 0, 2, 1, 1, 0}), Rules{}, kerr.InvalidRecord},
		{"a header with no name", withBody(one, None, []byte{16, 0, 0, 0, 1, 1, 2, 1, 1}), Rules{}, kerr.InvalidRecord},
		{"base offset", edit(func(b Batch) { b.Place(1, 0) }), Rules{}, kerr.InvalidRecord},
		{"producer with no sequence", edit(func(b Batch) { b.SetSequence(-1) }), Rules{}, kerr.InvalidRecord},
		{"transaction with no producer", edit(func(b Batch) { b.setInt64(producerIDAt, -1) }), Rules{}, kerr.InvalidRecord},
		{"null key on a compacted topic", good, Rules{RequireKeys: true}, kerr.InvalidRecord},
	} {
		if _, got := Validate(c.records, c.rules, OpenNow); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

func TestValidateCorrectsTheGreatestTimestampInACopy(t *testing.T) {
	sent := sampleBatch()
	sent.setInt64(maxTimestampAt, -1)
	sent.seal()
	got, refusal := Validate(sent, Rules{}, OpenNow)
	if refusal != nil || !bytes.Equal(got, sampleBatch()) || sent.MaxTimestamp() != -1 {
		t.Errorf("refusal %v, stored %d, sent %d", refusal, got.MaxTimestamp(), sent.MaxTimestamp())
	}
}

func TestMarker(t *testing.T) {
	for kind, commit := range []bool{false, true} {
		b := BuildMarker(7, 3, 258, commit, 1000)
		r := consume(t, b)[0]
		if !r.Attrs.IsControl() || !r.Attrs.IsTransactional() || b.BaseSequence() != -1 ||
			!bytes.Equal(r.Key, []byte{0, 0, 0, byte(kind)}) || !bytes.Equal(r.Value, []byte{0, 0, 0, 0, 1, 2}) {
			t.Errorf("a client sees %+v", r)
		}
		if got, ok := b.Marker(); got != commit || !ok {
			t.Errorf("Marker() = %v, %v", got, ok)
		}
		if _, ok := b.Emptied().Marker(); ok {
			t.Error("an emptied marker has an outcome")
		}
		if _, ok := Build(Producer{ID: 7}, 1, []Record{{Key: r.Key}}).Marker(); ok {
			t.Error("data with a marker's key is a marker")
		}
	}
}

func TestLogAppendTimeAndSequenceWrap(t *testing.T) {
	b := sampleBatch()
	b.SetSequence(math.MaxInt32 - 1)
	b.SetLogAppendTime(5000)
	if got := b.LastSequence(); got != 0 {
		t.Errorf("the last sequence is %d", got)
	}
	if ours, theirs := must(b.Records(0))[2].Timestamp, consume(t, b)[2].Timestamp.UnixMilli(); ours != 5000 || theirs != 5000 {
		t.Errorf("we see time %d and a client sees %d", ours, theirs)
	}
}

// FuzzValidate checks that whatever is accepted can be read and compacted.
func FuzzValidate(f *testing.F) {
	small := Build(Producer{ID: -1}, 1000, sample()[1:])
	for _, codec := range codecs {
		f.Add([]byte(must(small.Compressed(codec))))
	}
	f.Add([]byte(withBody(small, Snappy, xerial(small[HeaderSize:]))))
	f.Fuzz(func(t *testing.T, data []byte) {
		rules := Rules{MaxDecompressedBytes: limit}
		if _, refusal := Validate(data, rules, OpenNow); refusal != nil && len(data) >= HeaderSize {
			data = slices.Clone(data)
			Batch(data).seal() // Or the CRC would stop nearly every input.
		}
		b, refusal := Validate(data, rules, OpenNow)
		if refusal != nil {
			return
		}
		records := must(b.Records(limit))
		rewritten := must(must(b.Open(new(Room), limit)).Rewrite(1<<40, func(Record) bool { return true }))
		if got := must(rewritten.Records(3 * limit)); !reflect.DeepEqual(got, records) {
			t.Errorf("rewriting turned %v into %v", records, got)
		}
	})
}
