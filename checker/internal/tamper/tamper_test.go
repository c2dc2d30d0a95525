package tamper

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
)

var (
	firstRun = flag.Uint64("first-run", 1, "the seed of the first simulated run")
	runs     = flag.Int("runs", 1, "how many runs of each scenario and guarantee to take histories from")
)

// TestMain sets defaults, which -rapid.seed and -rapid.checks still replace.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// corpus has histories of every scenario under each guarantee that it has.
var corpus = sync.OnceValues(func() (all []*model.History, err error) {
	catalog := scenarios.List()
	guarantees := catalog.Settings[slices.IndexFunc(catalog.Settings, func(s scenarios.SettingInfo) bool {
		return s.Name == "guarantee"
	})]
	for _, scenario := range catalog.Scenarios {
		choices := []model.Guarantee{model.ExactlyOnce}
		if slices.Contains(guarantees.Scenarios, scenario.Name) {
			choices = append(choices, model.AtLeastOnce)
		}
		for _, guarantee := range choices {
			histories, err := legalRuns(scenario.Name, guarantee)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", scenario.Name, guarantee, err)
			}
			all = append(all, histories...)
		}
	}
	return all, nil
})

// legalRuns simulates small runs. A scenario always expects exactly once, so the header is set to what the workers do.
func legalRuns(scenario string, guarantee model.Guarantee) (histories []*model.History, err error) {
	settings := []faults.Setting{
		{Name: "transactions", Value: "16"}, {Name: "work-seconds", Value: "6"}, {Name: "exam", Value: "off"},
	}
	if guarantee == model.AtLeastOnce {
		settings = append(settings, faults.Setting{Name: "guarantee", Value: string(guarantee)},
			faults.Setting{Name: "crash-percent", Value: "15"})
	}
	for seed := *firstRun; len(histories) < *runs; seed++ {
		script, err := scenarios.Generate(scenario, seed, settings...)
		if err != nil {
			return nil, err
		}
		run, err := scenarios.Run(script, scenarios.Options{})
		if err != nil {
			return nil, err
		}
		h := run.History
		// Nothing fences a plain commit, so a zombie's can set the offsets back for good. That run is not legal.
		gaveUp := slices.ContainsFunc(h.Ops, func(op *model.Op) bool { return op.Kind == model.Stuck })
		if guarantee == model.AtLeastOnce && gaveUp && seed < *firstRun+uint64(5+2**runs) {
			continue
		}
		for i := range h.Header.Applications {
			h.Header.Applications[i].Guarantee = guarantee
		}
		result, err := checker.Check(h, checker.Options{})
		if err != nil {
			return nil, err
		}
		// At least once, state that expired leaves a legal run undecided.
		if result.Verdict == checker.Violated || result.Verdict != checker.OK && guarantee == model.ExactlyOnce {
			return nil, fmt.Errorf("seed %d: %s", seed, result.Explain())
		}
		histories = append(histories, h)
	}
	return histories, nil
}

// A change alters a copy of a history. It reports false, and has altered nothing, if it finds no place to.
type change struct {
	name  string
	apply func(*copied) bool
}

// tamper has try change a history for each of rapid's cases, and logs the score.
func tamper(t *testing.T, try func(c *copied) (done []string), forbidden checker.Verdict) {
	histories, err := corpus()
	if err != nil {
		t.Fatal(err)
	}
	verdicts, used := map[checker.Verdict]int{}, map[string]int{}
	distinct := map[[2]uint64]bool{}
	rapid.Check(t, func(rt *rapid.T) {
		// rapid leans to small values, so its draws only seed the choices, which are then even.
		draws := rapid.SliceOfN(rapid.Uint64(), 4, 4).Draw(rt, "seed")
		seed := [2]uint64{draws[0]*0x9e3779b97f4a7c15 + draws[1], draws[2]*0x9e3779b97f4a7c15 + draws[3]}
		random := rand.New(rand.NewPCG(seed[0], seed[1]))
		c := copyOf(histories[random.IntN(len(histories))], random)
		done := try(c)
		result, err := checker.Check(&c.History, checker.Options{})
		if err != nil {
			rt.Fatalf("%s after %q: %v", c, done, err)
		}
		if result.Verdict == forbidden {
			rt.Fatalf("%s is %s after %q\n%s%s", c, result.Verdict, done, result.Explain(), c.save(t))
		}
		if result.Verdict == checker.Undecided {
			t.Logf("%s after %q: %s", c, done, result.Explain())
		}
		distinct[seed] = true
		verdicts[result.Verdict]++
		used[done[len(done)-1]]++
	})
	t.Logf("%d seeds on %d histories: %v; last changes: %v", len(distinct), len(histories), verdicts, used)
}

func TestCorruptedHistoriesNeverPass(t *testing.T) {
	tamper(t, func(c *copied) (done []string) {
		// A legal change first takes away evidence that would make the fault easy to see.
		if c.IntN(2) == 0 {
			done = append(done, c.applyOne(legalChanges))
		}
		return append(done, c.applyOne(corruptions))
	}, checker.OK)
}

func TestLegalChangesAreNoViolation(t *testing.T) {
	tamper(t, func(c *copied) (done []string) {
		for range 1 + c.IntN(3) {
			done = append(done, c.applyOne(legalChanges))
		}
		return done
	}, checker.Violated)
}

func (c *copied) applyOne(changes []change) string {
	for _, i := range c.Perm(len(changes)) {
		if changes[i].apply(c) {
			return changes[i].name
		}
	}
	panic("no change applies to " + c.String())
}

func (c *copied) save(t *testing.T) string {
	var text bytes.Buffer
	path := filepath.Join(t.ArtifactDir(), "history.jsonl")
	if err := errors.Join(c.Encode(&text), os.WriteFile(path, text.Bytes(), 0o644)); err != nil {
		return err.Error()
	}
	return "-artifacts keeps it as " + path
}
