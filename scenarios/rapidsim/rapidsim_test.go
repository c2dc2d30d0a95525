package rapidsim_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/rapidsim"
)

// TestMain sets defaults, which -rapid.seed and -rapid.checks still replace.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func promisesHold(t *rapid.T) { rapidsim.Hold(t, rapidsim.Scripts("").Draw(t, "script")) }

func TestPromisesHold(t *testing.T) { rapid.Check(t, promisesHold) }

func FuzzPromisesHold(f *testing.F) {
	// rapid skips an input that runs out of bytes, and the fuzzer starts with none.
	for i := range byte(4) {
		input := make([]byte, 4096)
		_, _ = rand.NewChaCha8([32]byte{i}).Read(input)
		f.Add(input)
	}
	f.Fuzz(rapid.MakeFuzz(promisesHold))
}

func TestScriptsCoverTheLanguage(t *testing.T) {
	seen := map[string]bool{}
	scripts := rapidsim.Scripts("")
	for i := range 400 {
		script := scripts.Example(i)
		if again, err := faults.Parse("example", strings.NewReader(script.String())); err != nil || !strings.EqualFold(again.String(), script.String()) {
			t.Fatalf("does not read back (%v):\n%s", err, script)
		}
		seen[script.Scenario] = true
		for _, f := range script.Faults {
			seen[string(f.Kind)] = true
		}
	}
	catalog := scenarios.List()
	for _, s := range catalog.Scenarios {
		catalog.Faults = append(catalog.Faults, faults.Info{Name: s.Name})
	}
	for _, word := range catalog.Faults {
		// A lost write needs a client that writes below acks=all, and no built-in scenario has one.
		if want := word.Name != string(faults.LoseWrite); seen[word.Name] != want {
			t.Errorf("that a script has %s is %v, want %v", word.Name, seen[word.Name], want)
		}
	}
}

// listener takes the failure that is meant for a test.
type listener struct {
	*testing.T
	failure string
}

func (l *listener) Logf(string, ...any)               {}
func (l *listener) Errorf(format string, args ...any) { l.failure += fmt.Sprintf(format, args...) }

func TestHoldFailsOnAnUnsafeSetting(t *testing.T) {
	shrinkTime := flag.Lookup("rapid.shrinktime").Value
	defer shrinkTime.Set(shrinkTime.String()) //nolint:errcheck // it was valid before
	if err := shrinkTime.Set("0s"); err != nil {
		t.Fatal(err)
	}
	scripts := rapidsim.Scripts("pipeline", faults.Setting{Name: "isolation", Value: "read_uncommitted"})
	l := &listener{T: t}
	rapid.Check(l, func(t *rapid.T) { rapidsim.Hold(t, scripts.Draw(t, "script")) })
	if !strings.Contains(l.failure, "set isolation read_uncommitted") {
		t.Errorf("expected a failure that shows its script, got %q", l.failure)
	}
}

func ExampleScripts() {
	script := rapidsim.Scripts("fencing", faults.Setting{Name: "nodes", Value: "5"}).Example(1)
	nodes, _ := script.Get("nodes")
	fmt.Println(script.Scenario, nodes)
	// Output: fencing 5
}
