package campaign

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

// plan decides which runs a campaign makes. Shards of one campaign share it.
type plan struct {
	Scenarios []string         `json:"scenarios"`
	Settings  []faults.Setting `json:"settings"`
	FirstSeed uint64           `json:"first_seed,string"`
	LastSeed  uint64           `json:"last_seed,string"`
	// Open is true if no last seed was given.
	Open   bool `json:"open"`
	Guided bool `json:"guided"`
	Shards int  `json:"shards"`
	// Round has the scenarios in the order that an open plan goes through again and again.
	// It follows from the build, so it is not stored.
	Round []string `json:"-"`
}

func (p plan) equal(q plan) bool { return p.String() == q.String() }

func (p plan) seeds() string {
	if p.Open {
		return fmt.Sprintf("%d..", p.FirstSeed)
	}
	return fmt.Sprintf("%d..%d", p.FirstSeed, p.LastSeed)
}

func (p plan) search() string {
	if p.Guided {
		return "guided"
	}
	return "random"
}

func (p plan) settings() []string {
	var list []string
	for _, s := range p.Settings {
		list = append(list, s.Name+"="+s.Value)
	}
	return list
}

func (p plan) String() string {
	return fmt.Sprintf("a %s search of seeds %s in %d shards, scenarios %v, settings %v", p.search(), p.seeds(), p.Shards, p.Scenarios, p.settings())
}

// run returns the nth run of a shard, if there are so many.
func (p plan) run(shard int, n uint64) (runID, bool) {
	round, step := p.Round, n
	if !p.Open {
		round, step = p.Scenarios, n/uint64(len(p.Scenarios))
	}
	offset := step*uint64(p.Shards) + uint64(shard)
	return runID{Scenario: round[n%uint64(len(round))], Seed: p.FirstSeed + offset}, offset <= p.LastSeed-p.FirstSeed
}

// runs is about the number of runs in a shard.
func (p plan) runs() float64 {
	return (float64(p.LastSeed-p.FirstSeed) + 1) * float64(len(p.Scenarios)) / float64(p.Shards)
}

// runsLeft is how many runs of these shards remain once so many are made. An
// open plan has none to miss.
func (p plan) runsLeft(shards []int, made int) uint64 {
	if p.Open {
		return 0
	}
	// Past this a count would not survive as a number in JSON.
	const most = 1 << 53
	var runs uint64
	for _, shard := range shards {
		if span := p.LastSeed - p.FirstSeed; uint64(shard) <= span {
			seeds := min((span-uint64(shard))/uint64(p.Shards), most) + 1
			runs = min(runs+seeds*uint64(len(p.Scenarios)), most)
		}
	}
	return runs - min(runs, uint64(made))
}

// compare orders runs as one unsharded campaign meets them.
func (p plan) compare(a, b runID) int {
	return cmp.Or(cmp.Compare(a.Seed, b.Seed), cmp.Compare(slices.Index(p.Scenarios, a.Scenario), slices.Index(p.Scenarios, b.Scenario)))
}

func (o *Options) plan(suite scenarios.Suite) (plan, error) {
	p := plan{FirstSeed: o.FirstSeed, LastSeed: math.MaxUint64, Open: o.Seeds == nil, Guided: o.Guided, Shards: cmp.Or(o.Shards, 1)}
	if o.Seeds != nil {
		p.FirstSeed, p.LastSeed = o.Seeds.First, o.Seeds.Last
	}
	switch {
	case o.Dir == "":
		return p, errors.New("expected a folder for the campaign")
	case o.Seeds == nil && o.For <= 0 && o.CPU <= 0:
		return p, errors.New("expected seeds or a time limit")
	case o.Seeds != nil && o.Guided:
		return p, errors.New("a guided search makes runs that no seed stands for; expected a time limit in place of seeds")
	case p.FirstSeed > p.LastSeed:
		return p, fmt.Errorf("expected the lower seed first, found %s", p.seeds())
	case p.Shards < 1 || p.Shards > maxShards || o.Shard < 0 || o.Shard >= p.Shards:
		return p, fmt.Errorf("expected a shard I/N with I from 0 to N-1 and N at most %d, found %d/%d", maxShards, o.Shard, p.Shards)
	}
	var err error
	if p.Scenarios, err = chooseScenarios(suite, o.Scenarios, o.Settings); err != nil {
		return p, err
	}
	if p.Open {
		p.Round = roundOf(suite.List().Scenarios, p.Scenarios)
	}
	// Equal plans must be spelled alike.
	pinned, err := suite.Generate(p.Scenarios[0], 0, o.Settings...)
	if err != nil {
		return p, err
	}
	if err := o.Limits.checkSize(pinned); err != nil {
		return p, err
	}
	p.Settings = slices.DeleteFunc(pinned.Settings, func(s faults.Setting) bool {
		return !slices.ContainsFunc(o.Settings, func(given faults.Setting) bool { return given.Name == s.Name })
	})
	return p, nil
}

const maxShards = 100_000

// roundOf gives each chosen scenario its turns. All have a first before any has a second.
func roundOf(all []scenarios.ScenarioInfo, chosen []string) (round []string) {
	for turn := 1; ; turn++ {
		before := len(round)
		for _, s := range all {
			if s.Turns >= turn && slices.Contains(chosen, s.Name) {
				round = append(round, s.Name)
			}
		}
		if len(round) == before {
			return round
		}
	}
}

// chooseScenarios keeps the catalog's order, so that the order given does not matter.
func chooseScenarios(suite scenarios.Suite, given []string, settings []faults.Setting) ([]string, error) {
	for _, name := range given {
		if _, err := suite.Generate(name, 0, settings...); err != nil {
			return nil, err
		}
	}
	var chosen []string
	var refusal error
	catalog := suite.List()
	for _, s := range catalog.Scenarios {
		_, err := suite.Generate(s.Name, 0, settings...)
		if err == nil && (len(given) == 0 || slices.Contains(given, s.Name)) {
			chosen = append(chosen, s.Name)
		}
		lacksOne := slices.ContainsFunc(settings, func(set faults.Setting) bool {
			return !slices.ContainsFunc(catalog.Settings, func(info scenarios.SettingInfo) bool {
				return info.Name == set.Name && slices.Contains(info.Scenarios, s.Name)
			})
		})
		// The complaint of a scenario that has the settings is the more useful.
		if err != nil && (refusal == nil || !lacksOne) {
			refusal = err
		}
	}
	if len(chosen) == 0 {
		return nil, refusal
	}
	return chosen, nil
}
