package client

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

func placed(t *testing.T, encoded []byte, offset int64, change func(*kmsg.RecordBatch)) []byte {
	t.Helper()
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(encoded); err != nil {
		t.Fatal(err)
	}
	batch.FirstOffset, batch.PartitionLeaderEpoch = offset, 7
	if change != nil {
		change(&batch)
	}
	return seal(&batch)
}

func TestEveryCodecRoundTrips(t *testing.T) {
	sent := []Record{
		{Key: []byte("k"), Value: slices.Repeat([]byte("long "), 100), Tag: "a"},
		{Key: []byte("tombstone"), Timestamp: 7, Headers: []model.RecordHeader{{Key: "h"}, {Key: "h", Value: []byte("v")}}},
		{Value: []byte{}, Timestamp: 1 << 40},
	}
	for codec := range Mixed {
		first := encodeBatch(sent, stamp{1, 2, 3}, false, codec, 1000)
		if again := encodeBatch(sent, stamp{1, 2, 3}, false, codec, 1000); !slices.Equal(first, again) {
			t.Errorf("codec %d: a reused compressor gave other bytes", codec)
		}
		got, err := scanBatches(placed(t, first, 10, nil), 10, nil)
		want := slices.Clone(sent)
		want[0].Timestamp = 1000
		for i := range want {
			want[i].Offset = 10 + int64(i)
		}
		if err != nil || got.next != 13 || got.leaderEpoch != 7 || !reflect.DeepEqual(got.records, want) {
			t.Errorf("codec %d: got %+v, %v", codec, got, err)
		}
	}
}

func TestScan(t *testing.T) {
	data := func(offset, producer int64, records int) []byte {
		return placed(t, encodeBatch(make([]Record, records), stamp{producerID: producer}, true, Uncompressed, 0), offset, nil)
	}
	marker := func(offset, producer int64, kind byte) []byte {
		encoded := encodeBatch([]Record{{Key: []byte{0, 0, 0, kind}}}, stamp{producerID: producer}, true, Uncompressed, 0)
		return placed(t, encoded, offset, func(b *kmsg.RecordBatch) { b.Attributes |= controlFlag })
	}
	emptied := placed(t, data(0, 1, 3), 4, func(b *kmsg.RecordBatch) { b.NumRecords, b.Records = 0, nil })
	interleaved := slices.Concat(data(0, 1, 1), data(1, 2, 1), marker(2, 1, 0), data(3, 1, 1), marker(4, 2, 1), marker(5, 1, 1))

	for _, c := range []struct {
		name    string
		log     []byte
		from    int64
		aborted []abortedTransaction
		offsets []int64
		next    int64
	}{
		{"without an aborted list all data shows", interleaved, 0, nil, []int64{0, 1, 3}, 6},
		{"an abort hides its producer until its marker", interleaved, 0, []abortedTransaction{{ProducerID: 1}}, []int64{1, 3}, 6},
		{"an abort hides nothing before its first offset", slices.Concat(data(0, 1, 1), marker(1, 1, 1), data(2, 1, 1)),
			0, []abortedTransaction{{ProducerID: 1, FirstOffset: 2}}, []int64{0}, 3},
		{"a fetch may start inside a batch", data(0, 1, 3), 2, nil, []int64{2}, 3},
		{"an emptied batch moves the position", emptied, 0, nil, nil, 7},
		{"a last batch that is cut short is left for later", slices.Concat(data(0, 1, 1), data(1, 1, 1)[:30]), 0, nil, []int64{0}, 1},
	} {
		got, err := scanBatches(c.log, c.from, c.aborted)
		var offsets []int64
		for _, r := range got.records {
			offsets = append(offsets, r.Offset)
		}
		if err != nil || got.next != c.next || !slices.Equal(offsets, c.offsets) {
			t.Errorf("%s: got %v up to %d (%v), want %v up to %d", c.name, offsets, got.next, err, c.offsets, c.next)
		}
	}

	damaged := data(0, 1, 1)
	damaged[len(damaged)-1] ^= 1
	if _, err := scanBatches(damaged, 0, nil); !errors.Is(err, ErrMalformed) {
		t.Errorf("a damaged batch gave %v", err)
	}
}

func TestSequencesWrapToZero(t *testing.T) {
	if got := []int32{advance(5, 3), advance(math.MaxInt32, 1), advance(math.MaxInt32-1, 4)}; !slices.Equal(got, []int32{8, 0, 2}) {
		t.Errorf("got %v", got)
	}
}
