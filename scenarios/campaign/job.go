package campaign

import (
	"context"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/scenarios/internal/worker"
)

// job keeps one worker busy until there is nothing left for it. A finding
// becomes ready for study when some job counts a run, so none is left over.
func (c *campaign) job(ctx context.Context) error {
	w := &worker.Worker{Limits: c.Limits.orDefaults(), Prepare: c.PrepareWorker}
	defer w.Close()
	for {
		var err error
		if f := c.nextFinding(); f != nil {
			err = c.study(ctx, w, f)
		} else if n, run, ok := c.nextRun(); ok {
			run.Branch = mayFollowUp(n, run)
			err = c.makeRun(ctx, w, n, run)
		} else {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (c *campaign) nextRun() (n uint64, run runID, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.state
	if len(c.redo) > 0 {
		n, c.redo = c.redo[0], c.redo[1:]
		run, _ = s.Plan.run(c.Shard, n)
		return n, run, true
	}
	run, ok = s.Plan.run(c.Shard, s.Next)
	// However short the time, a campaign makes one run.
	if !ok || s.Next > 0 && c.timeSpent() >= 1 || len(s.Findings) >= mostFindings || c.StopAtFirst && len(s.Findings) > 0 {
		return 0, run, false
	}
	s.Pending = append(s.Pending, s.Next)
	s.Next++
	return s.Next - 1, run, true
}

// nextFinding claims a finding that no earlier run can still replace, so that
// the result does not depend on which worker was quicker.
func (c *campaign) nextFinding() *finding {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.state.Findings {
		earlier := func(n uint64) bool {
			run, _ := c.state.Plan.run(c.Shard, n)
			return c.state.Plan.compare(run, f.runID) < 0
		}
		if !c.SkipReplay && !f.Studied && !f.claimed && !slices.ContainsFunc(c.state.Pending, earlier) {
			f.claimed = true
			return f
		}
	}
	return nil
}

// makeRun makes one run, and counts it.
func (c *campaign) makeRun(ctx context.Context, w *worker.Worker, n uint64, run runID) error {
	script, followed, err := c.script(&run)
	if err != nil {
		return err
	}
	request := c.request(script)
	outcome, err := w.Run(ctx, request)
	if err != nil {
		return err
	}
	if outcome.Refused != "" && run.Branch {
		// The script of an older build may name what this one lacks.
		return c.makeRun(ctx, w, n, runID{Scenario: run.Scenario, Seed: run.Seed})
	} else if outcome.Refused != "" {
		return fmt.Errorf("%s: %s", run, outcome.Refused)
	}
	var again *worker.Outcome
	if c.rechecks(run) && !outcome.Died {
		if again, err = w.RunFresh(ctx, worker.Request{Script: request.Script, Traced: true}); err != nil {
			return err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.state
	c.chargeCPU(outcome.CPU)
	c.workerMemory[w] = outcome.Memory
	c.measureMemory()
	if again != nil {
		s.Rechecked++
		c.chargeCPU(again.CPU)
		if !again.SameRun(outcome) {
			markMismatch(outcome, again)
		}
	}
	s.Pending = slices.DeleteFunc(s.Pending, func(pending uint64) bool { return pending == n })
	c.learn(script, followed, outcome)
	f := s.count(run, request.Script, outcome)
	if f == nil {
		return nil
	}
	if s.FirstFinding == nil {
		c.chargeTime()
		s.FirstFinding = &effort{Runs: s.sum().runs(), CPUSeconds: seconds(s.CPU)}
	}
	// Whatever has been announced is on disk.
	if err := c.save(); err != nil {
		return err
	}
	c.news("found %s in %s", f.Signature, run)
	return nil
}
