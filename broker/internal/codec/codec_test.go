package codec

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

// sample has a field for each kind of value.
type sample struct {
	Uint, Fixed uint64
	Int         int64
	Byte        byte
	Bool        bool
	Text        string
	Bytes       []byte
	List        []uint64
}

func (s sample) encode() []byte {
	var w Writer
	w.Uint(s.Uint)
	w.Fixed(s.Fixed)
	w.Int(s.Int)
	w.Byte(s.Byte)
	w.Bool(s.Bool)
	w.Text(s.Text)
	w.Bytes(s.Bytes)
	w.FixedList(s.List)
	return w.Buf
}

// decode gives nil for an empty slice, as anySample does.
func decode(r *Reader) sample {
	return sample{
		Uint: r.Uint(), Fixed: r.Fixed(), Int: r.Int(), Byte: r.Byte(), Bool: r.Bool(), Text: r.Text(),
		Bytes: append([]byte(nil), r.Bytes()...), List: r.FixedList(),
	}
}

var anySample = rapid.Map(rapid.Make[sample](), func(s sample) sample {
	s.Bytes = append([]byte(nil), s.Bytes...)
	s.List = append([]uint64(nil), s.List...)
	return s
})

// Data folders hold these bytes, so they can never change.
func TestTheEncodingIsFixed(t *testing.T) {
	s := sample{Uint: 300, Fixed: 1, Int: -2, Byte: 7, Bool: true, Text: "é", Bytes: []byte{9}, List: []uint64{2}}
	want := []byte{0xac, 2, 0, 0, 0, 0, 0, 0, 0, 1, 3, 7, 1, 2, 0xc3, 0xa9, 1, 9, 1, 0, 0, 0, 0, 0, 0, 0, 2}
	if got := s.encode(); !bytes.Equal(got, want) {
		t.Errorf("got % x, want % x", got, want)
	}
}

func TestValuesComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := anySample.Draw(t, "sample")
		r := Reader{Buf: want.encode()}
		if got := decode(&r); !reflect.DeepEqual(got, want) || r.Err() != nil || r.More() {
			t.Fatalf("got %+v, %v, with %d bytes left", got, r.Err(), len(r.Buf))
		}
	})
}

func TestEveryCutIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := anySample.Draw(t, "sample").encode()
		for length := range whole {
			r := Reader{Buf: whole[:length]}
			decode(&r)
			if !errors.Is(r.Err(), ErrMalformed) {
				t.Fatalf("%d bytes of %d were taken for whole", length, len(whole))
			}
		}
	})
}

func TestAfterABadLengthAllReadsAreZero(t *testing.T) {
	var huge Writer
	huge.Uint(math.MaxUint64)
	for name, start := range map[string][]byte{
		"beyond the end": {100}, "beyond an int": huge.Buf, "beyond 64 bits": bytes.Repeat([]byte{0xff}, 11),
	} {
		r := Reader{Buf: append(start, sample{Uint: 1, Text: "x"}.encode()...)}
		if count := r.Count(); count != 0 || r.Err() == nil || !reflect.DeepEqual(decode(&r), sample{}) {
			t.Errorf("%s: got %d, %v", name, count, r.Err())
		}
	}
}

func TestAppendingToBytesSparesWhatFollows(t *testing.T) {
	r := Reader{Buf: []byte{1, 'a', 5}}
	_ = append(r.Bytes(), 'b')
	if got := r.Byte(); got != 5 {
		t.Errorf("the next byte is %d", got)
	}
}
