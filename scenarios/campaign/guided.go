package campaign

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/scenarios/internal/search"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
)

// warmUpRuns pass before the first branch: until then every feature looks rare.
const warmUpRuns = 18

// corpusFile differs with the settings, so that the runs of a campaign with an
// unsafe one never turn up in a campaign without it.
func (p plan) corpusFile() string {
	if len(p.Settings) == 0 {
		return "corpus.json"
	}
	return fmt.Sprintf("corpus-%08x.json", uint32(xxhash.Sum64String(strings.Join(p.settings(), " "))))
}

// poolCorpora joins the corpora that some folders hold for a campaign.
func poolCorpora(s *state, dirs ...string) (*search.Corpus, error) {
	pool := &search.Corpus{Version: formatVersion, Build: s.Build, Seen: map[string]int{}}
	var problems error
	for _, dir := range dirs {
		var corpus search.Corpus
		if err := readJSON(filepath.Join(dir, s.Plan.corpusFile()), &corpus); err == nil {
			pool.Pool(&corpus)
		} else if !errors.Is(err, fs.ErrNotExist) {
			problems = errors.Join(problems, err)
		}
	}
	return pool, problems
}

func (f *folder) saveCorpus(s *state, corpus *search.Corpus) error {
	if corpus == nil {
		return nil
	}
	data, err := json.Marshal(corpus)
	if err != nil {
		return err
	}
	return replaceFile(f.path(s.Plan.corpusFile()), append(data, '\n'))
}

// request returns the script for a run. In a guided search half are branches.
func (c *campaign) request(n uint64, run *runID) (worker.Request, error) {
	if c.corpus != nil {
		if request, ok := c.branch(n, *run); ok {
			run.Branch = true
			return request, nil
		}
	}
	script, err := c.suite.Generate(run.Scenario, run.Seed, c.state.Plan.Settings...)
	if err != nil {
		return worker.Request{}, err
	}
	return worker.Request{Script: script.String(), Observe: c.corpus != nil}, nil
}

func (c *campaign) branch(n uint64, run runID) (worker.Request, bool) {
	random := rand.New(rand.NewPCG(xxhash.Sum64String(run.String()), 0))
	if n < warmUpRuns || random.IntN(2) == 0 {
		return worker.Request{}, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if script, ok := c.corpus.TakeInherited(run.Scenario); ok {
		return worker.Request{Script: script, Observe: true}, true
	}
	entry, ok := c.corpus.Pick(run.Scenario, random)
	if !ok {
		return worker.Request{}, false
	}
	script, err := entry.Branch(c.suite, run.Seed, c.state.Plan.Settings, random)
	if err != nil {
		return worker.Request{}, false // a corpus is only advice
	}
	return worker.Request{Script: script.String(), Observe: true, ObserveFrom: entry.Event + 1}, true
}
