package partition

import (
	"fmt"
	"testing"
	"time"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/sim"
)

const retention = 100

// compacted gives each batch its own segment, and cleans whatever is dirty.
func compacted() Config {
	return Config{Compact: true, Eager: true, SegmentBytes: 100, SegmentMs: 1, DeleteRetentionMs: retention}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// leaves compacts after a wait, and checks what is left.
func (r *replica) leaves(t *testing.T, wait int64, want string) {
	t.Helper()
	r.compactAfter(wait)
	expect(t, "the log", r.contents(), want)
}

func (r *replica) forgetProducers() { r.apply(ExpireProducers{IdleSince: r.now + 1}.Encode()) }

func TestCompactionRules(t *testing.T) {
	for name, story := range map[string]func(*testing.T, *replica){
		"a later record supersedes, and null keys go": func(t *testing.T, r *replica) {
			r.put("a=1 b=1 =x")
			r.put("a=2 c=1 c=2")
			r.leaves(t, 1, "1:b=1 3:a=2 5:c=2")
		},
		"the active segment neither loses nor supersedes": func(t *testing.T, r *replica) {
			r.put("a=1")
			r.put("a=2 a=3")
			r.leaves(t, 0, "0:a=1 1:a=2 2:a=3")
		},
		"cleaning stops at the last stable offset": func(t *testing.T, r *replica) {
			r.put("a=1")
			r.send(1, "a=2")
			r.put("a=3")
			r.leaves(t, 1, "0:a=1 1:a=2 2:a=3")
		},
		"aborted data goes and supersedes nothing": func(t *testing.T, r *replica) {
			r.put("a=1")
			r.send(1, "a=2")
			r.abort(1)
			r.forgetProducers()
			r.leaves(t, 1, "0:a=1 2:ABORT")
		},
		"an abort is known straight after a restart (redpanda#7143)": func(t *testing.T, r *replica) {
			r.put("a=1")
			r.send(1, "a=2")
			r.abort(1)
			r.forgetProducers()
			r.checkpoint()
			r.powerCut()
			r.leaves(t, 0, "0:a=1 1:EMPTY 2:ABORT")
		},
		"a tombstone is stamped, and goes at its horizon with nothing dirty": func(t *testing.T, r *replica) {
			r.put("a=1")
			r.put("a b=1")
			r.leaves(t, 5*retention, "1:a 2:b=1*")
			r.leaves(t, retention-1, "1:a 2:b=1*")
			r.leaves(t, 1, "2:b=1*")
			expect(t, "the timestamp", r.committedRecords()[0].Timestamp, 1000)
		},
		"a held tombstone waits for the other replicas": func(t *testing.T, r *replica) {
			r.HoldTombstonesFrom(1)
			r.put("a=1")
			r.put("a")
			r.put("b=1")
			r.leaves(t, 1, "1:a 2:b=1")
			r.leaves(t, 2*retention, "1:a 2:b=1")
			r.HoldTombstonesFrom(r.CleanedTo())
			r.leaves(t, 1, "1:a* 2:b=1")
			r.leaves(t, retention, "2:b=1")
		},
		"the last batch of the range keeps its header": func(t *testing.T, r *replica) {
			r.put("a")
			r.leaves(t, 1, "0:a*")
			r.leaves(t, retention, "0:EMPTY")
			r.put("b=1")
			r.leaves(t, 1, "1:b=1")
		},
		"a marker outlives its data, segments away (KAFKA-8351)": func(t *testing.T, r *replica) {
			r.send(1, "a=1")
			r.put("b=1")
			r.commit(1)
			r.forgetProducers()
			r.leaves(t, 1, "0:a=1 1:b=1 2:COMMIT")
			r.put("b")
			r.leaves(t, 2*retention, "0:a=1 2:COMMIT 3:b*")
			r.leaves(t, 2*retention, "0:a=1 2:COMMIT 3:EMPTY")
			r.put("a=2")
			r.leaves(t, 1, "2:COMMIT 4:a=2")
			r.put("a=3")
			r.leaves(t, 1, "2:COMMIT* 5:a=3")
			r.leaves(t, retention, "5:a=3")
		},
		"a pass that only expires tombstones stamps no marker": func(t *testing.T, r *replica) {
			r.cfg.SegmentBytes = 1000
			r.send(1, "a=1")
			r.commit(1)
			r.put("b")
			r.leaves(t, 1, "0:a=1 1:COMMIT 2:b*")
			r.leaves(t, retention, "0:a=1 1:COMMIT 2:EMPTY")
		},
		"a marker's key is no record's key (KAFKA-14055)": func(t *testing.T, r *replica) {
			r.put("\x00\x00\x00\x00=1")
			r.send(1, "a=1")
			r.commit(1)
			r.abort(2)
			r.put("\x00\x00\x00\x01=1")
			r.leaves(t, 1, "0:\x00\x00\x00\x00=1 1:a=1 2:COMMIT 3:ABORT* 4:\x00\x00\x00\x01=1")
		},
		"a known producer's last data batch keeps its header": func(t *testing.T, r *replica) {
			r.send(1, "a=1")
			r.send(1, "a=2")
			r.commit(1)
			r.put("a=3")
			r.leaves(t, 1, "1:EMPTY 2:COMMIT 3:a=3")
			r.forgetProducers()
			r.put("a=4")
			r.leaves(t, 1, "2:COMMIT 4:a=4")
		},
		"so does the marker of an epoch with no data, which then hides nothing": func(t *testing.T, r *replica) {
			r.send(1, "a=1")
			r.apply(Marker{ProducerID: 1, Epoch: 1, TV2: true}.Encode())
			r.leaves(t, 1, "1:ABORT")
			r.put("b=1")
			r.leaves(t, 1, "1:ABORT* 2:b=1")
			r.leaves(t, retention, "1:EMPTY 2:b=1")
			expect(t, "aborted transactions", len(must(r.Read(0, noLimit, true)).Aborted), 0)
		},
		"a power cut in the middle of a swap loses nothing (kafka#5169)": func(t *testing.T, r *replica) {
			r.put("a=1 b=1")
			r.put("a=2")
			r.checkpoint()
			r.leaves(t, 1, "1:b=1 2:a=2")
			r.powerCut()
			expect(t, "the log", r.contents(), "0:a=1 1:b=1 2:a=2")
			r.leaves(t, 1, "1:b=1 2:a=2")
		},
		"young segments wait for the minimum lag": func(t *testing.T, r *replica) {
			r.cfg.MinCompactionLagMs = 50
			r.put("a=1 a=2")
			r.leaves(t, 49, "0:a=1 1:a=2")
			r.leaves(t, 1, "1:a=2")
		},
		"little dirt waits for the maximum lag": func(t *testing.T, r *replica) {
			r.cfg.MinDirtyRatio, r.cfg.MaxCompactionLagMs, r.cfg.SegmentMs = 0.5, 50, 0
			r.put("a=1")
			r.put("b=1")
			r.leaves(t, 50, "0:a=1 1:b=1")
			r.put("a=2")
			r.put("c=1")
			r.leaves(t, 49, "0:a=1 1:b=1 2:a=2 3:c=1")
			r.leaves(t, 1, "1:b=1 2:a=2 3:c=1")
		},
		"a topic that is not compacted is left alone": func(t *testing.T, r *replica) {
			r.Configure(Config{SegmentMs: 1, Eager: true})
			r.put("a=1 a=2")
			r.leaves(t, 1, "0:a=1 1:a=2")
		},
	} {
		t.Run(name, func(t *testing.T) { story(t, newReplica(t, 1, compacted())) })
	}
}

func TestCompactionKeepsTheCodec(t *testing.T) {
	for codec := batch.Gzip; codec <= batch.Zstd; codec++ {
		r := newReplica(t, 1, compacted())
		r.apply(Append{Batch: must(batch.Build(batch.Producer{ID: -1}, 7, records("a=1 b a=2")).Compressed(codec))}.Encode())
		r.leaves(t, 1, "1:b 2:a=2*")
		expect(t, "the codec", batch.Batch(must(r.Read(0, 0, false)).Batches).Codec(), codec)
	}
}

func TestCompactionTouchesNoFileUnlessDue(t *testing.T) {
	r := newReplica(t, 1, compacted())
	r.put("a b=1")
	r.leaves(t, 1, "0:a 1:b=1*")
	r.leaves(t, retention, "1:b=1*")
	r.machine.Disk().Fail(time.Hour, sim.Reads|sim.Writes)
	if err := r.Compact(r.now + 10*retention); err != nil {
		t.Error(err)
	}
}

func TestAPassIsBoundedInKeysAndInWork(t *testing.T) {
	r := newReplica(t, 1, compacted())
	text := "gone=1"
	for i := range 100 {
		text += fmt.Sprintf(" k%d=1", i)
	}
	r.put(text + " gone")
	r.compactAfter(1)
	expect(t, "where 8 keys end", r.CleanedTo(), 8)
	for r.CleanedTo() < 96 {
		r.compactAfter(1)
	}
	r.compactAfter(2 * retention)
	expect(t, "the tombstone that has only now been reached", show(r.committedRecords()[100:]), "101:gone")
	r.compactAfter(2 * retention)
	expect(t, "keys left", len(r.committedRecords()), 100)

	for range 1000 {
		r.put("k0=2")
	}
	r.now++
	steps := 1
	for check(r.Compact(r.now)); r.Compacting(); steps++ {
		r.send(1, "k0=undecided")
		check(r.Compact(r.now))
	}
	left := r.committedRecords()
	if steps < 5 || len(left) != 100 || show(left[99:]) != "1101:k0=2" {
		t.Errorf("%d steps left %s", steps, show(left))
	}
}
