package scenarios

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// sabotaged runs a script in which node 2 runs mischief after two seconds.
func sabotaged(t *testing.T, lines string, mischief func(host.Host)) *Result {
	t.Helper()
	script, err := faults.Parse("", strings.NewReader("version 1\nset transactions 10\nset work-seconds 3\n"+lines))
	if err != nil {
		t.Fatal(err)
	}
	r, err := Suite{}.start(script, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.close()
	r.world.At(2*time.Second, func() {
		h := r.supervisor.Nodes()[1].Process().Host()
		h.Go("mischief", func() { mischief(h) })
	})
	r.run(0)
	return r.result()
}

func TestAPanicIsAnAssertionWithASteadySignature(t *testing.T) {
	r := sabotaged(t, "", func(h host.Host) { _ = []int{}[h.Now()] })
	const want = "assertions/assertion: runtime error: index out of range [N] with length N"
	if r.Verdict != checker.Violated || r.Signature != want {
		t.Errorf("got %v with signature %q", r, r.Signature)
	}
	if text := r.Explain(); !strings.Contains(text, "node2") || !strings.Contains(text, "failure_test.go:") || strings.Contains(text, "0x") {
		t.Errorf("explained as\n%s", text)
	}
}

func TestOnlyANodeWithAHurtDiskMayExit(t *testing.T) {
	exit := func(h host.Host) { h.Exit(errors.New("bad checksum")) }
	if r := sabotaged(t, "", exit); r.Signature != "assertions/assertion: bad checksum" {
		t.Errorf("with a sound disk: %v\n%s", r, r.Explain())
	}
	if r := sabotaged(t, "at 1s: fill-disk node 2 for 1ns", exit); r.Verdict != checker.OK {
		t.Errorf("with a hurt disk: %v\n%s", r, r.Explain())
	}
}

func TestAFullDiskExcusesNoDamage(t *testing.T) {
	for _, probe := range []string{"recovery.damage-found", "disk.damage-found"} {
		r := sabotaged(t, "at 1s: fill-disk node 2 for 1ns", func(h host.Host) { h.Probe(probe) })
		if r.Verdict != checker.Violated || !strings.Contains(r.Signature, "damaged") {
			t.Errorf("%s: %v with signature %q", probe, r, r.Signature)
		}
	}
}

func TestAUsersMistakeIsNamed(t *testing.T) {
	suite := planning(workload.Values{"work-seconds": "1", "heal-seconds": "10"}, idler)
	suite.Faults = []faults.Spec{{Kind: "jam", Help: "jams", Do: func(s *faults.Strike) (func(), error) {
		*s.Workload.(*bool) = true
		return nil, nil
	}}}
	for want, script := range map[string]*faults.Script{
		"waiting for clerk to finish": {Scenario: "mine"},
		"the plan has set no State":   {Scenario: "mine", Faults: []faults.Fault{{Kind: "jam"}}},
	} {
		r, err := suite.Run(script, Options{})
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(r.Explain(), want) {
			t.Errorf("want %q, got %s", want, r.Explain())
		}
	}
}
