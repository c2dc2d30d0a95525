package faults

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

// leak is a user's fault. It acts on the workload, and only from 1s on.
func leak() Spec {
	return Spec{
		Kind: "leak", Help: "lose some handles", Shape: HasTarget | NodesOnly | HasNumber | MayLast,
		Draw: func(d Dice, f *Fault) { f.Number = 1 + d.Rand.IntN(100) },
		Check: func(f Fault) error {
			if f.Number > 100 {
				return errors.New("expected at most 100 handles")
			}
			return nil
		},
		Do: func(s *Strike) (func(), error) {
			c := s.Workload.(*toy)
			if s.World.Now() < time.Second {
				return nil, errors.New("nothing was open")
			}
			c.note("%v: %s leaks %d", s.World.Now(), s.Targets[0].Name(), s.Fault.Number)
			return func() { c.note("%v: mended", s.World.Now()) }, nil
		},
	}
}

func withLeak(t *testing.T) *Language {
	language, err := NewLanguage(leak())
	if err != nil {
		t.Fatal(err)
	}
	return language
}

func TestOwnFaultIsListedAndRefusedLikeOthers(t *testing.T) {
	language := withLeak(t)
	want := Info{"leak", "leak TARGET by N [for TIME]", "lose some handles"}
	if !slices.Contains(language.Kinds(), want) {
		t.Errorf("the kinds are %v, want %v among them", language.Kinds(), want)
	}
	for line, want := range map[string]string{
		"at 1s: leak any":         `the form is "leak TARGET by N [for TIME]"`,
		"at 1s: leak any by 101":  "line 2: expected at most 100 handles",
		"at 1s: leak client by 1": "cannot strike a client",
		"at 1s: laek any by 1":    "lose-write, leak)",
	} {
		_, err := language.Parse("", strings.NewReader("version 1\n"+line))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
	if _, err := Parse("", strings.NewReader("version 1\nat 1s: leak any by 1")); err == nil {
		t.Error("the built-in language has learned a user's fault")
	}
	stray := Fault{Kind: "leak", Target: Target{Role: Any}, Number: 1, By: time.Second}
	if language.Validate(stray) == nil {
		t.Errorf("%v is valid, but could not be read back", stray)
	}
}

func TestOwnFaultWaitsStrikesAndIsUndone(t *testing.T) {
	c := newToyIn(t, withLeak(t), 3, "at 500ms: leak node 2 by 7 for 1s", "at 1500ms: leak node 3 by 8")
	if o := c.runUntil(900 * ms).injector.Outcomes()[0]; o.Fired || o.Reason != "nothing was open" {
		t.Errorf("before there is anything to strike: %+v", o)
	}
	c.world.At(3*time.Second, func() { c.injector.Heal(func() {}) })
	c.runUntil(4 * time.Second)
	want := []string{"1s: node2 leaks 7", "1.5s: node3 leaks 8", "2s: mended", "3s: mended"}
	if !slices.Equal(c.log, want) {
		t.Errorf("got %q, want %q", c.log, want)
	}
	o := c.injector.Outcomes()[0]
	if !o.Fired || o.End != 2*time.Second || !slices.Equal(o.Machines, []string{"node2"}) {
		t.Errorf("its outcome is %+v", o)
	}
}

func TestOwnFaultIsGeneratedAndShrunk(t *testing.T) {
	language, p := withLeak(t), testProfile()
	p.Kinds = []Kind{Pause, "leak"}
	generated := &Script{Scenario: "pipeline", Faults: language.Generate(7, p)}
	script, err := language.Parse("", strings.NewReader(generated.String()))
	if err != nil || script.String() != generated.String() {
		t.Fatalf("%v\nis read back as\n%v (%v)", generated, script, err)
	}
	fails := func(f Fault) bool { return f.Kind == "leak" && f.Number >= 4 }
	try := func(s *Script) (Trial, error) { return Trial{Fails: slices.ContainsFunc(s.Faults, fails)}, nil }
	small, err := language.Shrink(Shrinker{Try: try, Budget: 1000}, script)
	if err != nil || len(small.Faults) != 1 || small.Faults[0].Number >= 8 {
		t.Errorf("shrunk to %v (%v), want one leak of 4 to 7", small, err)
	}
}

func TestUnworkableSpecsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Spec){
		"lower-case":  func(s *Spec) { s.Kind = "Leak" },
		"is taken":    func(s *Spec) { s.Kind = Kill },
		"fault-kinds": func(s *Spec) { s.Kind = "all" },
		"a Do":        func(s *Spec) { s.Do = nil },
		"a Draw":      func(s *Spec) { s.Draw = nil },
		"at most one": func(s *Spec) { s.Shape |= HasBy },
		"not both":    func(s *Spec) { s.Shape |= HasFor },
		"HasTarget":   func(s *Spec) { s.Shape &^= HasTarget },
	} {
		spec := leak()
		spoil(&spec)
		if _, err := NewLanguage(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
