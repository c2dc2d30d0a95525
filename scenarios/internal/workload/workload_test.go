package workload_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const prefix = "test-7."

func valuesOf(s workload.Scenario, changes workload.Values) workload.Values {
	values := workload.Values{}
	for _, setting := range s.Settings {
		values[setting.Name] = setting.Default
	}
	maps.Copy(values, changes)
	return values
}

func allPhases(run *workload.Run, h host.Host) error {
	if err := run.Setup(h); err != nil {
		return err
	}
	run.Start()
	return errors.Join(run.Finish(h), run.FinalRead(h), run.Cleanup(h))
}

// simulate runs a scenario without faults, and returns its history and the topics left behind.
func simulate(t *testing.T, name string, changes workload.Values) (*model.History, []string) {
	t.Helper()
	scenario, _ := workload.Find(name)
	values := valuesOf(scenario, changes)
	needs := scenario.Needs(values)
	world := sim.New(1, sim.Config{})
	defer world.Close()
	world.Hooks.Exit = func(p *sim.Process, cause error) { t.Errorf("%s exited: %v", p.Machine().Name(), cause) }
	nodes := cluster.New(world, 3, broker.Config{
		InitialRebalanceDelay: needs.InitialRebalanceDelay, SCRAMIterations: needs.SCRAMIterations,
		Users: needs.Users, SuperUsers: needs.SuperUsers, EnforceACLs: needs.EnforceACLs,
	}, time.Second)
	nodes.OnMachine = func(*sim.Machine) {}
	run := scenario.New(workload.Env{Bootstrap: nodes.Addresses(), Prefix: prefix, Values: values, Clock: world.Now, Processes: nodes})
	done := false
	world.Machine("driver").Run(func(h host.Host) {
		if err := allPhases(run, h); err != nil {
			t.Error(err)
		}
		h.Sleep(time.Second)
		done = true
	})
	for !done && world.Step() {
		if world.Now() > 2*time.Minute {
			t.Fatal(run.Pending())
		}
	}
	var left []string
	for line := range strings.Lines(nodes.Describe()) {
		if strings.Contains(line, prefix) {
			left = append(left, line)
		}
	}
	return run.History(), left
}

func TestWordCount(t *testing.T) {
	history, _ := simulate(t, "wordcount", workload.Values{"transactions": "1", "work-seconds": "1"})
	var lines []string
	counts := map[string]string{}
	for _, op := range history.Ops {
		for _, r := range op.Records {
			switch {
			case op.Final && op.Topic == prefix+"lines":
				lines = append(lines, string(r.Value))
			case op.Final && op.Topic == prefix+"counts-changelog":
				counts[string(r.Key)] = string(r.Value)
			}
		}
	}
	if got := strings.Join(lines, "|"); got != "hello kafka hello|kafka streams kafka" {
		t.Errorf("the input was %q", got)
	}
	if want := map[string]string{"hello": "2", "kafka": "3", "streams": "1"}; !maps.Equal(counts, want) {
		t.Errorf("got %v, want %v", counts, want)
	}
}

func TestScenariosKeepToTheirPrefixAndCleanUp(t *testing.T) {
	for _, scenario := range workload.Catalog() {
		t.Run(scenario.Name, func(t *testing.T) {
			history, left := simulate(t, scenario.Name, workload.Values{"transactions": "8", "work-seconds": "6"})
			if len(left) > 0 {
				t.Errorf("left behind: %q", left)
			}
			acknowledged := 0
			for _, op := range history.Ops {
				if op.Kind == model.Send && op.Outcome == model.OK {
					acknowledged++
				}
				for _, name := range []string{op.Topic, op.Group, op.TransactionalID} {
					if name != "" && !strings.HasPrefix(name, prefix) {
						t.Fatalf("%s by %s names %q", op.Kind, op.Client, name)
					}
				}
			}
			if acknowledged < 8 {
				t.Errorf("only %d sends were acknowledged", acknowledged)
			}
		})
	}
}

func TestSeedsDrawLegalAndSafeValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, scenario := range workload.Catalog() {
		for _, setting := range scenario.Settings {
			if err := setting.Check(setting.Default); err != nil {
				t.Errorf("%s: the default: %v", scenario.Name, err)
			}
			for range 100 {
				value := setting.Draw(random)
				if err := setting.Check(value); err != nil || value == "at-least-once" || value == "read_uncommitted" {
					t.Fatalf("%s: drew %s=%s: %v", scenario.Name, setting.Name, value, err)
				}
			}
		}
	}
}

func TestCheckSaysWhatWasExpected(t *testing.T) {
	for want, err := range map[string]error{
		`workers is "many", expected a whole number from 1 to 64`: workload.Setting{Name: "workers", Min: 1, Max: 64}.Check("many"),
		`workers is "0", expected a whole number from 1 to 64`:    workload.Setting{Name: "workers", Min: 1, Max: 64}.Check("0"),
		`sasl is "none", expected one of A, B`:                    workload.Setting{Name: "sasl", Choices: []string{"A", "B"}}.Check("none"),
	} {
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
