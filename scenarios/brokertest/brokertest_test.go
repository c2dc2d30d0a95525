//go:build synctests

package brokertest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/cluster/hosted"
	"github.com/oncesim/oncesim/scenarios/internal/bubbled"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
)

// small keeps the tiny broker's state small, since it sends all of that with each write.
var small = []string{"transactions=6", "work-seconds=4"}

func TestSeveralNodesBearSeedsAndReplay(t *testing.T) {
	t.Setenv("ONCESIM_SELFCHECK", "all")
	Run(t, tinyBroker(), Options{Scenarios: []string{"append"}, Seeds: "1..8", Settings: small})
}

func TestSeedsFindABrokerThatSavesOnlyOnStop(t *testing.T) {
	settings := append([]string{"bug=saves-on-stop", "fault-kinds=kill", "fault-count=12"}, small...)
	Catch(t, tinyBroker(), Options{Scenarios: []string{"append"}, Seeds: "1..30", Settings: settings})
}

func simulate(t *testing.T, broker hosted.Broker, lines string) (*scenarios.Result, error) {
	t.Helper()
	test := bubbled.New(t, Options{Script: "version 1\n" + lines, Settings: small}.subject(t, broker))
	script, err := test.WrittenScript()
	if err != nil {
		return nil, err
	}
	return test.Simulate(t, scenarios.Options{Timeline: true}, script)
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct{ lines, want string }{
		"a kill keeps what was written": {"at 3s: kill all for 100ms", ": ok"},
		"a kill is no clean stop":       {"set bug saves-on-stop\nat 3s: kill all for 100ms", "violation (lost)"},
		"a restart is one":              {"set bug saves-on-stop\nat 3s: restart all for 100ms", ": ok"},
		"so are two, of a paused node": {
			"set bug saves-on-stop\nat 2.9s: pause all for 20s\nat 3s: restart all\nat 3s: restart all for 100ms", ": ok",
		},
		"faults between nodes": {
			"on request Peer 5: hold for 2s\non reply Peer 9: drop\nat 3s: partition node 2 for 1s", "faults=3/3",
		},
		"own probes":   {"on store.saved 5: stall for 1s\non store.saved 8: kill this for 1s", "faults=2/2"},
		"roles":        {"at 1s: pause leader events/0 for 1s\nat 3s: kill controller for 1s", "faults=2/2"},
		"own faults":   {"at 1s: hog node 1 for 200s", "simulated=20"},
		"a panic":      {"set bug panics", "node1: panic in a goroutine: a timer went wrong"},
		"a bad stop":   {"set bug panics-on-stop\nat 1s: restart node 2", "node2: panic in a goroutine: no way to stop"},
		"a dead panic": {"set bug panics-on-stop\nat 1s: kill node 2 for 1s", ": ok"},
		"a bad answer": {"set bug garbles", "malformed response to Produce"},
		"a failed start": {
			"set bug cannot-recover\nat 1s: kill node 3 for 1s",
			"node3 did not start, in its life 2: DIR" + string(filepath.Separator) + "state.json is in the way",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := simulate(t, tinyBroker(), "scenario append\n"+c.lines)
			if err != nil {
				t.Fatal(err)
			}
			said := r.String() + "\n" + r.Explain()
			if !strings.Contains(said, c.want) || !strings.Contains(c.lines, "set bug") && !r.AsExpected() {
				t.Errorf("expected %q in:\n%s", c.want, said)
			}
			if err := r.Save(t.TempDir()); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestFoldersAreRemoved(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	_, err := simulate(t, tinyBroker(), "scenario append\nat 1s: kill all for 1s")
	if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v: %v", left, err)
	}
}

func TestWhatTheBrokerCannotTakeIsRefused(t *testing.T) {
	broker := tinyBroker()
	broker.Without = []faults.Kind{faults.Restart}
	for lines, want := range map[string]string{
		"scenario pipeline":                            "does not offer FindCoordinator",
		"scenario acl":                                 "Broker.ACLs is not set",
		"scenario append\nset admin-traffic on":        "admin-traffic is on, and the broker supports only off",
		"scenario append\nat 1s: power-off node 1":     "expected kill",
		"scenario append\nat 1s: jump node 1 by 1s":    "one clock",
		"scenario append\nat 1s: move-leader node 1":   "Broker.Faults",
		"scenario append\nat 1s: roll every 1s":        "Broker.Without spares its nodes restart",
		"scenario append\nat 1s: hog client for 100ms": "client",
	} {
		_, err := simulate(t, broker, lines)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: expected %q, got %v", lines, want, err)
		}
		if !strings.Contains(lines, "at 1s") && !errors.Is(err, client.ErrUnsupported) {
			t.Errorf("%q: %v is not ErrUnsupported", lines, err)
		}
	}
	if r, err := simulate(t, broker, "scenario append\nat 1s: restart client"); err != nil || !r.AsExpected() {
		t.Errorf("a client is not spared: %v, %v", r, err)
	}
}

// inChild runs test in a process of its own, and returns what that printed.
func inChild(t *testing.T, test func()) (output string, passed bool) {
	const variable = "BROKERTEST_CHILD"
	if os.Getenv(variable) != "" {
		test()
		t.SkipNow()
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run="+gotest.RunPattern(t.Name()))
	child.Env = append(os.Environ(), variable+"=1", "ONCESIM_OUT="+t.TempDir())
	printed, err := child.CombinedOutput()
	return string(printed), err == nil
}

func panicking() Options {
	return Options{Scenarios: []string{"append"}, Seeds: "1..3", Settings: append([]string{"bug=panics"}, small...)}
}

func TestWhatARunPrints(t *testing.T) {
	for name, c := range map[string]struct {
		options Options
		passes  bool
		wants   []string
	}{
		"all": {Options{Settings: small}, true, []string{
			"--- PASS: TestWhatARunPrints/all/append ", "--- SKIP: TestWhatARunPrints/all/pipeline ",
			"pipeline, seed 1: ", "does not offer", "--- SKIP: TestWhatARunPrints/all/acl ",
		}},
		"named": {Options{Scenarios: []string{"acl"}}, false, []string{"acl: unsupported broker"}},
		"none":  {Options{Settings: []string{"admin-traffic=on"}}, false, []string{"no scenario could run"}},
		"shrunk": {panicking(), false, []string{
			"a timer went wrong", "tiny_test.go", "faults: 0, of the", "report.html", "replay: ONCESIM_SCRIPT=",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Seeds = "1"
			output, passed := inChild(t, func() { Run(t, tinyBroker(), c.options) })
			for _, want := range c.wants {
				if !strings.Contains(output, want) || passed != c.passes {
					t.Fatalf("expected %q, and to pass: %t, in:\n%s", want, c.passes, output)
				}
			}
		})
	}
}

func TestACampaignFindsAPanicOnce(t *testing.T) {
	test := bubbled.New(t, panicking().subject(t, tinyBroker()))
	report, err := test.Search(campaign.Options{Dir: t.TempDir(), Jobs: 1, SkipShrinking: true})
	if err != nil {
		t.Fatal(err)
	}
	if report.FailedRuns != 3 || strings.Count(report.String(), "replay: ") != 1 {
		t.Errorf("expected one finding in three runs:\n%s", report)
	}
}

func TestABadBrokerIsRefused(t *testing.T) {
	start := func(context.Context, *hosted.Node) (func(), error) { return nil, nil }
	do := func(*hosted.Node, faults.Fault) func() { return nil }
	for want, broker := range map[string]hosted.Broker{
		"needs Start":             {},
		"expected 1 to 9":         {Start: start, Nodes: -1},
		"kafka or strict":         {Start: start, Profile: "lax"},
		"a built-in kind":         {Start: start, Without: []faults.Kind{"crash"}},
		"no scenario has such":    {Start: start, Only: map[string][]string{"colour": {"red"}}},
		"no value for codec":      {Start: start, Only: map[string][]string{"codec": nil}},
		`has "3" for txn-version`: {Start: start, Only: map[string][]string{"txn-version": {"3"}}},
		"a Do function":           {Start: start, Faults: []hosted.Fault{{Kind: "idle"}}},
		"the name is taken":       {Start: start, Faults: []hosted.Fault{{Kind: "kill", Do: do}}},
	} {
		if _, err := broker.Suite(scenarios.Suite{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("expected %q, got %v", want, err)
		}
	}
	suite, _ := hosted.Broker{Start: start}.Suite(scenarios.Suite{})
	script, _ := suite.Generate("append", 1)
	if _, err := suite.Run(script, scenarios.Options{}); err == nil || !strings.Contains(err.Error(), "oncesim test") {
		t.Errorf("a run outside a bubble: %v", err)
	}
}
