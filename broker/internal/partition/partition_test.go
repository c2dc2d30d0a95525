package partition

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

func TestReadCommitted(t *testing.T) {
	r := newReplica(t, 1, Config{SegmentBytes: 100})
	r.put("a=1")
	r.send(1, "b=1")
	r.put("c=1")
	// The stable offset is an exclusive bound (redpanda#3036).
	expect(t, "while open", show(r.consume(0, noLimit)), "0:a=1")
	expect(t, "bytes from the stable offset", len(must(r.Read(1, noLimit, true)).Batches), 0)
	expect(t, "open", [2]bool{r.HasOpenTransaction(1, 0), r.HasOpenTransaction(1, 1)}, [2]bool{true, false})

	r.abort(1)
	r.send(1, "d=1")
	r.commit(1)
	// Each read that overlaps the abort lists it (KAFKA-5376), and no other does.
	for offset, want := range []string{"[]", "[{1 1}]", "[{1 1}]", "[{1 1}]", "[]"} {
		expect(t, fmt.Sprint("aborted at ", offset), fmt.Sprint(must(r.Read(int64(offset), 0, true)).Aborted), want)
	}
	expect(t, "once decided", show(r.consume(0, noLimit)), "0:a=1 2:c=1 4:d=1")
}

func TestARetryGetsTheOriginalOffsetAndTimeEvenAfterASnapshot(t *testing.T) { // redpanda#15127
	leader, follower := newReplica(t, 1, Config{}), newReplica(t, 2, Config{})
	leader.put("a=1")
	b := batch.Build(batch.Producer{ID: 4, Epoch: 2}, 7, records("b=1 c=1"))
	b.SetSequence(0)
	first := leader.apply(Append{Batch: b, Now: 50, StampTime: true}.Encode())
	expect(t, "the stamp", first.Appended.MaxTimestamp(), 50)
	leader.apply(Trim{Before: 3}.Encode())

	follower.installSnapshotOf(leader)
	retry := follower.apply(Append{Batch: b, Now: 60, StampTime: true}.Encode())
	expect(t, "the retry", outcome(retry), outcome(Result{BaseOffset: 1, LogAppendTime: 50}))
	expect(t, "the producer", follower.Producers()[0], ProducerInfo{ID: 4, Epoch: 2, LastSequence: 1, LastTimestamp: 50, CoordinatorEpoch: -1, TransactionStart: -1})
}

func TestTrim(t *testing.T) {
	r := newReplica(t, 1, Config{SegmentBytes: 100})
	expect(t, "files before an append", len(r.machine.Disk().Names()), 0)
	r.send(1, "a=1")
	r.send(1, "b=1 c=1")
	expect(t, "past the end", r.apply(Trim{Before: 4}.Encode()).Err, kerr.OffsetOutOfRange)
	expect(t, "into a transaction", r.apply(Trim{Before: 2}.Encode()).BaseOffset, 2)
	expect(t, "backwards", r.apply(Trim{Before: 1}.Encode()).BaseOffset, 2)
	expect(t, "the stable offset", r.LastStableOffset(), 2)
	r.commit(1)
	expect(t, "what is left", show(r.committedRecords()), "2:c=1")
	r.Retire()
	r.checkpoint()
	expect(t, "files after deletion", len(r.machine.Disk().Names()), 0)
}

func TestRetentionPoint(t *testing.T) {
	r := newReplica(t, 1, Config{SegmentBytes: 100})
	for ; r.now <= 3000; r.now += 1000 {
		r.put("a=1")
	}
	size := r.log.Active().Bytes
	for _, c := range []struct {
		delete          bool
		ms, bytes, want int64
	}{
		{true, -1, -1, 0},
		{true, 3000, -1, 0},
		{true, 2999, -1, 1},
		{true, 999, -1, 3},
		{true, -1, 2*size + 1, 0},
		{true, -1, 2 * size, 1},
		{true, 2999, size, 2},
		{false, 0, 0, 0},
	} {
		r.Configure(Config{Delete: c.delete, RetentionMs: c.ms, RetentionBytes: c.bytes})
		if before, ok := r.RetentionPoint(4000); before != c.want || ok != (c.want > 0) {
			t.Errorf("%+v: got %d, %v", c, before, ok)
		}
	}
}

func TestOffsetForTimeSharesTheReadBound(t *testing.T) {
	r := newReplica(t, 1, Config{})
	r.put("a=1")
	r.now, r.term = 2000, 2
	r.send(1, "b=1")
	expect(t, "uncommitted", fmt.Sprint(r.OffsetForTime(1001, false)), "1 2000 2 <nil>")
	expect(t, "committed", fmt.Sprint(r.OffsetForTime(1001, true)), "-1 -1 -1 <nil>")
	expect(t, "greatest uncommitted", fmt.Sprint(r.OffsetForTime(MaxTimestamp, false)), "1 2000 2 <nil>")
	expect(t, "greatest committed", fmt.Sprint(r.OffsetForTime(MaxTimestamp, true)), "0 1000 1 <nil>")
}

func TestLeaderEpochs(t *testing.T) {
	r := newReplica(t, 1, Config{})
	r.term = 2
	r.put("a=1 b=1")
	r.BeginEpoch(3) // Writes nothing.
	r.term = 5
	r.put("c=1")
	r.BeginEpoch(6)
	for epoch, want := range map[int32]string{-1: "-1 -1", 1: "1 0", 2: "2 2", 3: "2 2", 4: "2 2", 5: "5 3", 6: "6 3", 7: "-1 -1"} {
		expect(t, fmt.Sprint("the end of epoch ", epoch), fmt.Sprint(r.EndOfEpoch(epoch)), want)
	}
	r.apply(Trim{Before: 1}.Encode())
	for offset, want := range []int32{-1, 2, 5, 6} {
		expect(t, fmt.Sprint("the epoch at ", offset), r.EpochAt(int64(offset)), want)
	}
}

func TestBadImagesAndCommandsGetErrors(t *testing.T) {
	r := newReplica(t, 1, Config{})
	r.send(1, "a=1")
	image, command := r.Image(), r.since[0].command
	for n := range image.State {
		if err := r.Restore(datadir.Image{State: image.State[:n], Files: image.Files}); !errors.Is(err, datadir.ErrDamaged) {
			t.Errorf("an image cut to %d bytes: %v", n, err)
		}
	}
	for n := range command {
		if _, err := r.Apply(1, command[:n]); !errors.Is(err, datadir.ErrDamaged) {
			t.Errorf("a command cut to %d bytes: %v", n, err)
		}
	}
	image.State[0]++
	if err := r.Restore(image); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("an image from a later version: %v", err)
	}
}

// BenchmarkAppendAndRead applies a batch of ten 100-byte records, and fetches it.
func BenchmarkAppendAndRead(b *testing.B) {
	r := newReplica(b, 1, Config{SegmentBytes: 64 << 10})
	command := Append{Batch: batch.Build(batch.Producer{ID: -1}, 1, records(strings.Repeat("k="+strings.Repeat("v", 99)+" ", 10)))}.Encode()
	b.ReportAllocs()
	for b.Loop() {
		must(r.Read(must(r.Apply(1, command)).BaseOffset, noLimit, true))
		if len(r.log.Segments()) > 8 {
			r.apply(Trim{Before: r.HighWatermark()}.Encode())
			r.checkpoint()
		}
	}
}
