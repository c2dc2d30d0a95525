package checker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

func mustCheck(t testing.TB, h *model.History) *checker.Result {
	t.Helper()
	r, err := checker.Check(h, checker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// These histories span several of the search's windows, with operations under
// way at every cut.
func TestLongConcurrentHistories(t *testing.T) {
	for seed := range uint64(6) {
		h := generate(seed, 4000, 1+int(seed)*3)
		if r := mustCheck(t, h); r.Verdict != checker.OK || r.Txns.Unknown == 0 {
			t.Fatalf("seed %d: %+v %s", seed, r.Txns, explain(r))
		}
		stale := rewind(h, 0.2+float64(seed)/8)
		r := mustCheck(t, h)
		i := slices.IndexFunc(r.Violations, func(v checker.Violation) bool { return v.Check == "exactly-once" })
		if i < 0 || !slices.ContainsFunc(r.Violations[i].Evidence, func(e checker.Evidence) bool { return e.ID == stale.ID }) {
			t.Fatalf("seed %d: the model should blame operation %d: %s", seed, stale.ID, explain(r))
		}
		if again := mustCheck(t, h); !reflect.DeepEqual(again.Violations, r.Violations) {
			t.Fatalf("seed %d: a second check differs", seed)
		}
	}
}

// Which of two overlapping changes came last may show only windows later.
func TestAChoiceInAnEarlierWindowIsUndone(t *testing.T) {
	for _, tc := range []struct {
		granted bool
		overlap bool
		want    checker.Verdict
	}{{true, true, checker.OK}, {false, true, checker.OK}, {true, false, checker.Violated}} {
		s := newStory()
		s.change(model.Grant, rule("read", "other"))
		grant, revoke := s.change(model.Grant, rule("read", "t")), s.change(model.Revoke, rule("read", "t"))
		if tc.overlap {
			grant.Return = revoke.Return
		}
		for range 1000 {
			s.access(rule("read", "other"), true)
		}
		s.access(rule("read", "t"), tc.granted)
		if r := s.check(t); r.Verdict != tc.want {
			t.Errorf("%+v: %s", tc, explain(r))
		}
	}
}

func TestLateZombieInALongHistory(t *testing.T) {
	s := newStory()
	s.init("old", "id")
	s.init("new", "id")
	for i := range 21_000 {
		client := "new"
		if i == 20_990 {
			client = "old"
		}
		s.offsets(client, int64(i))
		s.commit(client)
	}
	if r := mustCheck(t, &s.History); verdictOf(r, "fencing") != checker.Violated {
		t.Error(explain(r))
	}
}

// A producer's batches in flight must not make the search try their subsets.
func TestManySendsInFlight(t *testing.T) {
	s := newStory()
	for i := range 600 {
		s.send("p"+strconv.Itoa(i), "t", "a=1")
	}
	for i, op := range s.Ops {
		op.Call, op.Return = s.now-op.Call, s.now+op.Return
		op.Records[0].Tag = strconv.Itoa(i)
	}
	s.now *= 3
	s.look()
	if r := s.check(t); r.Verdict != checker.OK {
		t.Error(explain(r))
	}
}

func BenchmarkCheck2000(b *testing.B) {
	h := generate(1, 2000, 3)
	b.ReportAllocs()
	for b.Loop() {
		if r := mustCheck(b, h); r.Verdict != checker.OK {
			b.Fatal(explain(r))
		}
	}
}

// BenchmarkCheckMillion reads and judges a file, as oncesim check does. The
// memory is what the process took from the system, generation included. With
// -artifacts the files are kept.
func BenchmarkCheckMillion(b *testing.B) {
	for _, want := range []checker.Verdict{checker.OK, checker.Violated} {
		b.Run(string(want), func(b *testing.B) {
			path := writeMillion(b, want)
			runtime.GC()
			for b.Loop() {
				h, err := model.ReadFile(path)
				if err != nil {
					b.Fatal(err)
				}
				if r := mustCheck(b, h); r.Verdict != want || verdictOf(r, "exactly-once") != want {
					b.Fatal(explain(r))
				}
			}
			var mem runtime.MemStats
			runtime.ReadMemStats(&mem)
			b.ReportMetric(float64(mem.Sys)/1e6, "peak-MB")
		})
	}
}

func writeMillion(b *testing.B, verdict checker.Verdict) string {
	h := generate(1, 1_000_000, 8)
	if verdict == checker.Violated {
		rewind(h, 0.99)
	}
	path := filepath.Join(b.ArtifactDir(), fmt.Sprint(verdict, ".jsonl"))
	f, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	if err := h.Encode(f); err != nil {
		b.Fatal(err)
	}
	if err := f.Close(); err != nil {
		b.Fatal(err)
	}
	return path
}
