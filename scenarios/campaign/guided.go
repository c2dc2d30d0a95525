package campaign

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/search"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// warmUpRuns pass before the first follow-up: until then every signal looks rare.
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
	pool := &search.Corpus{Version: formatVersion, Signals: map[string]*search.Tally{}}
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

// script returns the pinned script for a run, and the signal that it follows up, if any.
func (c *campaign) script(run *runID) (script *faults.Script, followed string, err error) {
	if c.corpus != nil && run.Branch {
		if script, followed, err = c.followUp(*run); err == nil && script != nil {
			return script, followed, nil
		}
	}
	// The corpus is only advice, and one of an older build may name what this one lacks.
	run.Branch = false
	script, err = c.suite.Generate(run.Scenario, run.Seed, c.state.Plan.Settings...)
	return script, "", err
}

// request asks for a run, and in a guided search for its signals.
func (c *campaign) request(script *faults.Script) worker.Request {
	// Faults go on for about this long after the work's time.
	const lastFaults = 4 * time.Second
	request := worker.Request{Script: script.String()}
	if c.corpus != nil {
		request.ObserveUntil = workload.ValuesOf(script).WorkTime() + lastFaults
	}
	return request
}

// mayFollowUp is true of half of the runs. The others keep finding new signals.
func mayFollowUp(n uint64, run runID) bool {
	return n >= warmUpRuns && xxhash.Sum64String("follow "+run.String())%2 == 0
}

// followUp returns no script if the corpus has none to offer.
func (c *campaign) followUp(run runID) (script *faults.Script, signal string, err error) {
	random := rand.New(rand.NewPCG(xxhash.Sum64String(run.String()), 0))
	c.mu.Lock()
	defer c.mu.Unlock()
	if text, ok := c.corpus.TakeInherited(run.Scenario); ok {
		if script, err = c.suite.Parse("corpus", strings.NewReader(text)); err == nil {
			script, err = c.suite.Prepare(script)
		}
		return script, "", err
	}
	miss, ok := c.corpus.Pick(run.Scenario, random)
	if !ok {
		return nil, "", nil
	}
	script, err = miss.FollowUp(c.suite, run.Seed, random)
	return script, miss.Signal, err
}

// learn adds a run that held all promises to the corpus.
func (c *campaign) learn(script *faults.Script, followed string, outcome *worker.Outcome) {
	if outcome.Observation != nil && outcome.Verdict == checker.OK {
		c.corpus.Add(script, followed, outcome.Events, outcome.Observation)
		c.state.Features = len(c.corpus.Signals)
	}
}
