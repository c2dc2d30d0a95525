package campaign

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
)

// meter is a worker that adds up its runs and their CPU time.
type meter struct {
	suite  scenarios.Suite
	worker *worker.Worker
	// unshrunk names the settings that shrinking leaves alone.
	unshrunk []string
	runs     int
	cpu      time.Duration
}

func (m *meter) run(ctx context.Context, request worker.Request) (*worker.Outcome, error) {
	return m.count(m.worker.Run(ctx, request))
}

func (m *meter) runFresh(ctx context.Context, request worker.Request) (*worker.Outcome, error) {
	return m.count(m.worker.RunFresh(ctx, request))
}

func (m *meter) count(outcome *worker.Outcome, err error) (*worker.Outcome, error) {
	if err == nil {
		m.runs++
		m.cpu += outcome.CPU
	}
	return outcome, err
}

// study writes a finding's folder.
func (c *campaign) study(ctx context.Context, w *worker.Worker, f *finding) error {
	c.mu.Lock()
	studied := *f
	c.mu.Unlock()
	m := &meter{suite: c.suite, worker: w, unshrunk: c.Unshrunk}
	budget := cmp.Or(c.shrinkBudget, DefaultShrinkBudget)
	if c.SkipShrinking {
		budget = 0
	}
	if err := studied.study(ctx, m, c.folder.path(f.Dir), budget); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	studied.Runs, studied.Examples, studied.Studied = f.Runs, f.Examples, true
	*f = studied
	c.chargeCPU(m.cpu)
	if err := c.save(); err != nil {
		return err
	}
	c.news("saved %s: %s", c.folder.path(f.Dir), f.status())
	return nil
}

func (f *finding) study(ctx context.Context, m *meter, dir string, shrinkBudget uint64) error {
	script, err := m.suite.Parse(stateFile, strings.NewReader(f.Script))
	if err == nil {
		script, err = m.suite.Prepare(script)
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	outcome := &worker.Outcome{Signature: f.Signature, Digest: f.Digest, Died: f.Died}
	if err := writeScript(filepath.Join(dir, originalFile), script, outcome); err != nil {
		return err
	}
	if shrinkBudget > 0 && f.Check != checkDeterminism {
		small, smallOutcome, err := shrink(ctx, m, script, f.Signature, shrinkBudget)
		switch {
		case err == nil:
			script, outcome, f.Shrunk = small, smallOutcome, sizeOf(small, smallOutcome)
			f.Summary, f.Explanation = outcome.Summary, outcome.Explanation
		case !errors.Is(err, faults.ErrPasses):
			return err
		}
	}
	if err := writeScript(filepath.Join(dir, scenarios.ScriptFile), script, outcome); err != nil {
		return err
	}
	f.ScriptText = script.String()
	if f.Check != checkDeterminism {
		replay, err := m.runFresh(ctx, worker.Request{Script: f.ScriptText, SaveTo: dir})
		if err != nil {
			return err
		}
		f.Confirmed = replay.Signature == outcome.Signature && replay.Digest == outcome.Digest
		f.HasReport = replay.Digest != ""
	}
	if f.Confirmed || outcome.Died {
		return nil
	}
	if f.Divergence, err = findDivergence(ctx, m, f.ScriptText, dir); f.Divergence != nil {
		f.Explanation += f.Divergence.String()
		f.Confirmed = f.Check == checkDeterminism
	}
	return err
}

func writeScript(path string, script *faults.Script, outcome *worker.Outcome) error {
	record(script, outcome)
	return os.WriteFile(path, []byte(script.String()), 0o666)
}

// record notes in a script which run it gave, if that ever ended.
func record(script *faults.Script, outcome *worker.Outcome) {
	script.Recorded = faults.Recording{}
	if outcome.Digest != "" {
		script.Recorded = faults.Recording{Build: scenarios.Build(), Digest: outcome.Digest}
	}
}
