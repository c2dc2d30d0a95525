package sweep

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/oncesim/oncesim/scenarios"
)

func TestResultsDoNotDependOnJobs(t *testing.T) {
	t.Parallel()
	catalog := scenarios.List().Scenarios
	sweep := func(jobs int) (lines, digests []string) {
		for result, err := range InOrder((scenarios.Seeds{First: 1, Last: uint64(len(catalog))}).All(), jobs, 8, func(seed uint64) (*scenarios.Result, error) {
			script, err := scenarios.Generate(catalog[seed-1].Name, seed)
			if err != nil {
				return nil, err
			}
			return scenarios.Run(script, scenarios.Options{})
		}) {
			if err != nil {
				t.Fatal(err)
			}
			line, _ := json.Marshal(result)
			lines, digests = append(lines, string(line)), append(digests, result.Digest)
		}
		return lines, digests
	}
	alone, digests := sweep(1)
	together, _ := sweep(8)
	for i := range alone {
		if alone[i] != together[i] {
			t.Errorf("with one job and with eight:\n%s\n%s", alone[i], together[i])
		}
	}
	if slices.Sort(digests); len(slices.Compact(digests)) != len(catalog) {
		t.Errorf("two seeds share a digest: %v", digests)
	}
}

func TestSweepKeepsOrderAndStopsEarly(t *testing.T) {
	echo := func(seed uint64) (*scenarios.Result, error) { return &scenarios.Result{Seed: seed}, nil }
	var got []uint64
	for result, err := range InOrder((scenarios.Seeds{First: math.MaxUint64 - 2, Last: math.MaxUint64}).All(), 8, 8, echo) {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, math.MaxUint64-result.Seed)
	}
	for result, err := range InOrder((scenarios.Seeds{First: 7, Last: math.MaxUint64}).All(), 8, 8, echo) {
		if got = append(got, result.Seed); result.Seed == 9 || err != nil {
			break
		}
	}
	if want := []uint64{2, 1, 0, 7, 8, 9}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTimelinesAreKeptWhileManyRunsAreSaved(t *testing.T) {
	var f Forecast
	for _, stretch := range []struct {
		runs        int
		saved, want bool
	}{{0, false, true}, {10, false, false}, {1, true, false}, {4, true, true}, {20, false, false}} {
		for range stretch.runs {
			f.Add(stretch.saved)
		}
		if f.TimelinePays() != stretch.want {
			t.Errorf("after %+v: got the opposite", stretch)
		}
	}
}
