package campaign

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/search"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
)

// Run carries out a campaign, and writes its reports into its folder.
//
// A folder that holds the same campaign of the same build is resumed. If that
// campaign had finished, the time limits start afresh and the search goes on to
// new seeds. Any other campaign in the folder is first moved under earlier/.
//
// If ctx ends, Run saves its work and returns a report that is not Finished.
func (s Suite) Run(ctx context.Context, options Options) (*Report, error) {
	suite := scenarios.Suite(s)
	p, err := options.plan(suite)
	if err != nil {
		return nil, err
	}
	folder, old, err := openFolder(options.Dir)
	if err != nil {
		return nil, err
	}
	defer folder.close()
	c := &campaign{
		Options: options, suite: suite, folder: folder, probes: len(suite.List().Probes),
		clock: time.Now(), ownCPU: worker.CPUTime(), workerMemory: map[*worker.Worker]uint64{},
	}
	if err := c.takeUp(old, p); err != nil {
		return nil, err
	}
	if p.Guided {
		if c.corpus, err = poolCorpora(c.state, options.Dir); err != nil {
			return nil, fmt.Errorf("%w; delete it to start with an empty corpus", err)
		}
	}
	err = c.work(ctx)
	c.state.Finished = err == nil
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	if err = errors.Join(err, c.save(), folder.saveCorpus(c.state, c.corpus)); err != nil {
		return nil, err
	}
	return folder.writeReports(suite, c.state)
}

// campaign is a campaign in progress.
type campaign struct {
	Options
	suite  scenarios.Suite
	folder *folder
	probes int

	mu    sync.Mutex
	state *state
	// corpus is nil unless the search is guided.
	corpus *search.Corpus
	// redo has the runs that were under way when the campaign last stopped.
	redo []uint64
	// clock and ownCPU are the readings up to which time has been charged.
	clock  time.Time
	ownCPU time.Duration

	workerMemory map[*worker.Worker]uint64
}

func (c *campaign) takeUp(old *state, p plan) error {
	build := scenarios.Build()
	same := old != nil && old.Build == build && old.Plan.equal(p) && !old.Merged && old.Covered[0] == c.Shard
	if same && (!old.Finished || !c.Afresh) {
		c.state, c.redo = old, slices.Clone(old.Pending)
		old.Plan = p
		if old.Finished {
			old.Finished, old.Stint.Wall, old.Stint.CPU, old.Stint.Memory = false, 0, 0, memoryUse{}
		}
		c.news("resuming %s after %d runs", c.Dir, old.sum().runs())
		return c.save()
	}
	if old != nil {
		dir, err := c.folder.setAside()
		if err != nil {
			return err
		}
		c.news("%s held another campaign, or one of another build, which is now in %s", c.Dir, dir)
	}
	c.state = newState(build, p)
	c.state.Covered = []int{c.Shard}
	return c.save()
}

func (c *campaign) news(format string, args ...any) {
	if c.OnNews != nil {
		c.OnNews(fmt.Sprintf(format, args...))
	}
}

// work returns when all jobs have, with the first error of any.
func (c *campaign) work(parent context.Context) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	var jobs sync.WaitGroup
	for range c.jobs() {
		jobs.Go(func() {
			if err := c.job(ctx); err != nil {
				fail(err)
			}
		})
	}
	done := make(chan struct{})
	go func() { jobs.Wait(); close(done) }()
	progress, saveState, saveCorpus := time.Tick(250*time.Millisecond), time.Tick(2*time.Second), time.Tick(30*time.Second)
	locked := func(save func() error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err := save(); err != nil {
			fail(err)
		}
	}
	for {
		select {
		case <-done:
			if err := parent.Err(); err != nil {
				return err
			}
			return context.Cause(ctx)
		case <-progress:
			c.showProgress()
		case <-saveState:
			locked(c.save)
		case <-saveCorpus:
			locked(func() error { return c.folder.saveCorpus(c.state, c.corpus) })
		}
	}
}

func (c *campaign) save() error {
	c.chargeTime()
	return c.folder.save(c.state)
}

func (c *campaign) chargeTime() {
	now, used := time.Now(), worker.CPUTime()
	c.state.Stint.Wall += now.Sub(c.clock)
	c.chargeCPU(used - c.ownCPU)
	c.clock, c.ownCPU = now, used
}

func (c *campaign) chargeCPU(d time.Duration) {
	c.state.CPU += d
	c.state.Stint.CPU += d
}

// timeSpent is the larger of the parts of the two limits that are used up.
func (c *campaign) timeSpent() (part float64) {
	c.chargeTime()
	if c.For > 0 {
		part = float64(c.state.Stint.Wall) / float64(c.For)
	}
	if c.CPU > 0 {
		part = max(part, float64(c.state.Stint.CPU)/float64(c.CPU))
	}
	return part
}

func (c *campaign) showProgress() {
	if c.OnProgress == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	sum := c.state.sum()
	done := min(max(c.timeSpent(), float64(sum.runs())/c.state.Plan.runs()), 1)
	c.OnProgress(Progress{
		Runs: sum.runs(), FailedRuns: sum.Verdicts[checker.Violated], Findings: len(c.state.Findings),
		ProbesUnhit: max(c.probes-len(c.state.Probes), 0), Elapsed: c.state.Stint.Wall, Done: done, MemoryMiB: c.measureMemory(),
	})
}
