package campaign

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// victimKey makes the test binary run a campaign in the folder that it names.
const victimKey = "CAMPAIGN_TEST_VICTIM"

func TestMain(m *testing.M) {
	worker.ServeIfAsked(planter{})
	if dir := os.Getenv(victimKey); dir != "" {
		options := failing(dir)
		options.OnNews = func(line string) {
			fmt.Println(line)
			time.Sleep(time.Hour) // until it is killed
		}
		_, err := Run(context.Background(), options)
		panic(fmt.Sprint("the campaign ended: ", err))
	}
	os.Exit(m.Run())
}

// A test picks what its workers plant in a run by a setting that is otherwise idle.
const (
	plantMapOrder  = "heal-seconds=101"
	plantDisasters = "heal-seconds=102"
	plantKillCrash = "heal-seconds=103"
	plantHoard     = "heal-seconds=104"

	hoardMiB = 48

	plantedAt = 700 * time.Millisecond
	// hostile is the text of a panic, which every report must keep as text.
	hostile = "<script>alert(1)</script> ``` [link](x) ]]> \x01"
)

// planter is the built-in suite, with trouble planted in its runs.
type planter struct{ scenarios.Suite }

func (planter) Run(script *faults.Script, options scenarios.Options) (*scenarios.Result, error) {
	value, _ := script.Get("heal-seconds")
	watch := options.Watch
	options.Watch = func(world *sim.World) {
		if world.Events() == 0 {
			world.At(plantedAt, func() {
				world.Machine("planted").Run(func(h host.Host) { plant("heal-seconds="+value, script, h) })
			})
		}
		watch(world)
	}
	return scenarios.Run(script, options)
}

func plant(which string, script *faults.Script, h host.Host) {
	switch {
	case which == plantMapOrder:
		waits := map[time.Duration]bool{}
		for i := range time.Duration(50) {
			waits[i*time.Millisecond] = true
		}
		for wait := range waits {
			h.Sleep(wait)
			if conn, err := h.Dial("node1:9092", time.Second); err == nil {
				_ = conn.Write([]byte{0})
			}
			break
		}
	case which == plantKillCrash && slices.ContainsFunc(script.Faults, func(f faults.Fault) bool { return f.Kind == faults.Kill }):
		crash()
	case which == plantHoard:
		leaked = append(leaked, bytes.Repeat([]byte{1}, hoardMiB<<20))
	case which == plantDisasters && script.Seed == 2:
		spin()
	case which == plantDisasters && script.Seed == 3:
		leak()
	case which == plantDisasters && script.Seed == 4:
		recurse(0)
	case which == plantDisasters && script.Seed == 5:
		panic(hostile)
	}
}

//go:noinline
func spin() {
	for n := 0; n >= 0; n++ {
	}
}

var leaked [][]byte

func leak() {
	for {
		leaked = append(leaked, make([]byte, 1<<20))
		time.Sleep(time.Millisecond)
	}
}

func recurse(depth int) int {
	var frame [4096]int
	if frame[depth%len(frame)] = depth; depth < 0 {
		return 0
	}
	return recurse(depth+1) + frame[0]
}

func crash() {
	go panic("planted, out of the simulator's reach")
	select {}
}

// small is a campaign of short runs.
func small(dir string, last uint64, more ...string) Options {
	o := Options{Dir: dir, Scenarios: []string{"pipeline"}, Seeds: &scenarios.Seeds{First: 1, Last: last}, Jobs: 2}
	for _, text := range append([]string{"transactions=6", "work-seconds=2", "nodes=3", "fault-count=2"}, more...) {
		name, value, _ := strings.Cut(text, "=")
		o.Settings = append(o.Settings, faults.Setting{Name: name, Value: value})
	}
	return o
}

// failing is a campaign in which some runs fail.
func failing(dir string) Options {
	o := small(dir, 7, "isolation=read_uncommitted", "abort-percent=15")
	o.Scenarios, o.RecheckEvery, o.SkipShrinking = []string{"pipeline", "fencing"}, 5, true
	return o
}

func mustRun(t *testing.T, options Options) *summary {
	t.Helper()
	report, err := Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return &report.summary
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

// sameResults compares all but what depends on the machine, the folder and the sharding.
func sameResults(t *testing.T, got, want *summary) {
	t.Helper()
	var texts [2]strings.Builder
	for i, r := range []summary{*got, *want} {
		r.Dir, r.Shards, r.ShardCount, r.FirstFinding, r.CPUSeconds, r.Scenarios = "", nil, 0, nil, 0, slices.Clone(r.Scenarios)
		r.Memory = memoryUse{}
		for j := range r.Scenarios {
			r.Scenarios[j].CPUSeconds = 0
		}
		if err := r.writeJSON(&texts[i]); err != nil {
			t.Fatal(err)
		}
	}
	if texts[0].String() != texts[1].String() {
		t.Errorf("got:\n%s\nwant:\n%s", &texts[0], &texts[1])
	}
}
