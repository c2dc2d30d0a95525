package faults_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/faults"
)

const largeScript = `version 1
scenario pipeline
seed 7
set transactions 80
set work-seconds 24
set workers 8
set codec zstd
set nodes 5
at 1s: isolate node 2 for 3s
on txn.prepared 61: power-off coordinator for 2.4s
at 9s: pause leader for 1s
on never.reached 1: kill this
on request EndTxn 63: hold for 5.7s
at 20s: reset all
`

// toyShrinker has a bug that needs three workers, five nodes, a crash, and a hold
// of a second or more. A fault that waits for more transactions than there are never fires.
func toyShrinker(lucky func(*faults.Script) bool) faults.Shrinker {
	return faults.Shrinker{
		Size: "transactions", Span: "work-seconds", Budget: 10_000,
		Knobs: []faults.Knob{{Name: "workers", Simplest: "1", Gradual: true}, {Name: "codec", Simplest: "none"}, {Name: "nodes", Simplest: "3"}},
		Try: func(s *faults.Script) (trial faults.Trial, err error) {
			var crash, hold bool
			for i, f := range s.Faults {
				if f.Trigger.Name == "never.reached" || f.Trigger.Count > uint64(numberIn(s, "transactions")) {
					trial.Unfired = append(trial.Unfired, i)
					continue
				}
				crash = crash || f.Kind == faults.Kill || f.Kind == faults.PowerOff
				hold = hold || f.Kind == faults.Hold && f.For >= time.Second
			}
			trial.Fails = crash && hold && numberIn(s, "workers") >= 3 && numberIn(s, "nodes") == 5 && lucky(s)
			return trial, nil
		},
	}
}

func numberIn(s *faults.Script, name string) int {
	value, _ := s.Get(name)
	n, _ := strconv.Atoi(value)
	return n
}

func always(*faults.Script) bool { return true }

func large(t *testing.T) *faults.Script {
	script, err := faults.Parse("large", strings.NewReader(largeScript))
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func TestShrinkKeepsOnlyWhatTheFailureNeeds(t *testing.T) {
	script := large(t)
	before := script.String()
	small, err := toyShrinker(always).Shrink(script)
	const want = `version 1
scenario pipeline
seed 7
set transactions 1
set work-seconds 1
set workers 3
set codec none
set nodes 5

on txn.prepared 1: kill coordinator for 10ms
on request EndTxn 1: hold for 1s
`
	if err != nil || small.String() != want {
		t.Errorf("error %v, script:\n%s", err, small)
	}
	if script.String() != before {
		t.Error("the original was changed")
	}
}

func TestShrinkTriesOtherSeedsAndRepeats(t *testing.T) {
	// Every change of size calls for new luck, which one seed in twenty has.
	shrinker := toyShrinker(func(s *faults.Script) bool {
		return (int(s.Seed)+numberIn(s, "transactions"))%20 == 7 && (s.Seed != 7 || numberIn(s, "transactions") == 80)
	})
	first, err := shrinker.Shrink(large(t))
	if err != nil || numberIn(first, "transactions") != 1 {
		t.Fatalf("error %v, script:\n%s", err, first)
	}
	if second, _ := shrinker.Shrink(large(t)); second.String() != first.String() {
		t.Errorf("two results:\n%s\n%s", first, second)
	}
}

func TestShrinkFindsOneFaultAmongThoseThatOnlySetItsTiming(t *testing.T) {
	script := large(t)
	script.Faults = slices.Delete(script.Faults, 3, 4)
	shrinker := faults.Shrinker{Size: "transactions", Span: "work-seconds", Budget: 10_000}
	shrinker.Try = func(s *faults.Script) (faults.Trial, error) {
		size := numberIn(s, "transactions")
		alone := len(s.Faults) == 1 && s.Faults[0].Kind == faults.Hold && size < 10
		return faults.Trial{Fails: alone || s.String() == script.String(), Cost: uint64(size)}, nil
	}
	if small, err := shrinker.Shrink(script); err != nil || len(small.Faults) != 1 || numberIn(small, "transactions") != 1 {
		t.Errorf("error %v, script:\n%s", err, small)
	}
}

func TestShrinkEndsWithAFailingScriptWhateverStopsIt(t *testing.T) {
	toy, broken := toyShrinker(always), errors.New("broken")
	for limit := 2; limit < 20; limit++ {
		for _, byError := range []bool{false, true} {
			var tried []string
			shrinker := toy
			shrinker.Try = func(s *faults.Script) (faults.Trial, error) {
				if slices.Contains(tried, s.String()) {
					t.Errorf("tried twice:\n%s", s)
				}
				if tried = append(tried, s.String()); byError && len(tried) == limit {
					return faults.Trial{}, broken
				}
				return toy.Try(s)
			}
			if !byError {
				shrinker.Budget = uint64(limit)
			}
			small, err := shrinker.Shrink(large(t))
			if trial, _ := toy.Try(small); !trial.Fails || len(tried) != limit || errors.Is(err, broken) != byError {
				t.Errorf("limit %d: %d trials, error %v, script:\n%s", limit, len(tried), err, small)
			}
		}
	}
}

func TestShrinkRefusesAScriptThatPasses(t *testing.T) {
	if _, err := toyShrinker(func(*faults.Script) bool { return false }).Shrink(large(t)); !errors.Is(err, faults.ErrPasses) {
		t.Errorf("got %v", err)
	}
}
