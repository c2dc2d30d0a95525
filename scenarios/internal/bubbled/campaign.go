package bubbled

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Campaign runs the seeds in copies of the test's process, and does not stop at the first failure.
func (s *Test) Campaign(options campaign.Options) {
	t := s.t
	t.Helper()
	if s.hasScript() {
		s.Run()
		return
	}
	report, err := s.Search(options)
	switch {
	case err != nil:
		t.Fatal(err)
	case report == nil:
	case report.Verdict == checker.OK:
		t.Logf("\n%s", report)
	default:
		t.Errorf("\n%s", report)
	}
}

// wantsCampaign reports whether the environment makes a campaign of [Test.Run].
func (s *Test) wantsCampaign() bool {
	asked := cmp.Or(os.Getenv("ONCESIM_FOR"), os.Getenv("ONCESIM_SHARD"), os.Getenv("ONCESIM_JOBS")) != ""
	return asked && !s.hasScript()
}

// Search runs the campaign. It has no report in a process that is there for another of the test's suites.
func (s *Test) Search(options campaign.Options) (*campaign.Report, error) {
	s.Suite.Replay = s.replayCommand
	if s.passedOver() {
		return nil, nil
	}
	worker.ServeIfAsked(served{s})
	if err := s.complete(&options); err != nil {
		return nil, err
	}
	return campaign.Suite(s.Suite).Run(s.t.Context(), options)
}

func (s *Test) replayCommand(script string) string {
	return fmt.Sprintf("ONCESIM_SCRIPT=%s oncesim test -run %s %s",
		scenarios.ShellWord(script), scenarios.ShellWord(gotest.RunPattern(s.t.Name())), scenarios.ShellWord(startDir))
}

// complete adds to the options what the environment and the subject say.
func (s *Test) complete(o *campaign.Options) (err error) {
	if err := readEnvironment(o); err != nil {
		return err
	}
	if deadline, limited := s.t.Deadline(); limited && o.For >= time.Until(deadline) {
		return fmt.Errorf("go test would stop the campaign before its %v are up; add -timeout 0", o.For)
	}
	givenSeeds := cmp.Or(os.Getenv("ONCESIM_SEED"), os.Getenv("ONCESIM_SEEDS")) != ""
	if givenSeeds || o.Seeds == nil && o.For == 0 && o.CPU == 0 {
		seeds, err := gotest.Seeds("Seeds", cmp.Or(s.Seeds, "1..50"))
		if err != nil {
			return err
		}
		o.Seeds = &seeds
	}
	// The subject may depend on more than the build, so an earlier verdict on these seeds need not hold.
	o.Afresh = o.Afresh || o.Seeds != nil
	o.FirstSeed = cmp.Or(o.FirstSeed, 1)
	o.Settings = slices.Concat(s.settings, o.Settings)
	for _, given := range o.Settings {
		o.Unshrunk = append(o.Unshrunk, given.Name)
	}
	if s.KeepsSize {
		o.Unshrunk = append(o.Unshrunk, workload.Size)
	}
	if len(o.Scenarios) == 0 {
		o.Scenarios = s.Scenarios
	}
	if len(o.Scenarios) == 0 {
		s.logRefusals(o.Settings)
	}
	o.SkipShrinking = o.SkipShrinking || os.Getenv("ONCESIM_SHRINK") == "0"
	o.RecheckEvery = recheckEvery(o.RecheckEvery)
	if o.OnNews == nil {
		o.OnNews = func(line string) { fmt.Fprintln(s.t.Output(), line) }
	}
	o.PrepareWorker = s.prepareWorker(s.t.TempDir())
	o.Dir, err = filepath.Abs(cmp.Or(o.Dir, s.campaignFolder(o)))
	return err
}

// logRefusals names the scenarios that a campaign leaves out.
func (s *Test) logRefusals(settings []faults.Setting) {
	for _, scenario := range s.Suite.List().Scenarios {
		if _, err := s.Suite.Generate(scenario.Name, 0, settings...); err != nil {
			fmt.Fprintf(s.t.Output(), "skipped %s: %v\n", scenario.Name, err)
		}
	}
}

func readEnvironment(o *campaign.Options) (err error) {
	if text := os.Getenv("ONCESIM_FOR"); text != "" {
		o.For, err = time.ParseDuration(text)
		if err != nil || o.For <= 0 {
			return fmt.Errorf("ONCESIM_FOR is %q, expected a time such as 10m", text)
		}
	}
	if text := os.Getenv("ONCESIM_JOBS"); text != "" {
		const most = 1024
		o.Jobs, err = strconv.Atoi(text)
		if err != nil || o.Jobs < 1 || o.Jobs > most {
			return fmt.Errorf("ONCESIM_JOBS is %q, expected 1 to %d", text, most)
		}
	}
	if text := os.Getenv("ONCESIM_SHARD"); text != "" {
		o.Shard, o.Shards, err = campaign.ParseShard(text)
		if err != nil {
			return fmt.Errorf("ONCESIM_SHARD: %w", err)
		}
	}
	return nil
}

// recheckEvery says how many runs share one self-check, or 0 for none.
func recheckEvery(given int) int {
	const usual = 50
	switch mode := os.Getenv("ONCESIM_SELFCHECK"); {
	case !seeded.Runtime || mode == "off":
		return 0
	case mode == "all":
		return 1
	}
	return cmp.Or(given, usual)
}

func (s *Test) campaignFolder(o *campaign.Options) string {
	name := FolderName(s.t.Name()) + "-campaign"
	if s.number > 1 {
		name += "-" + strconv.Itoa(s.number)
	}
	if o.Shards > 1 {
		name += "-shard" + strconv.Itoa(o.Shard)
	}
	return filepath.Join(outputRoot(), name)
}

// prepareWorker has a worker run this test up to this suite. Its temporary files go
// into scratch, since one that crashes cannot remove them.
func (s *Test) prepareWorker(scratch string) func(*exec.Cmd) {
	arguments := childArguments(s.t.Name())
	return func(cmd *exec.Cmd) {
		cmd.Args = append([]string{cmd.Args[0]}, arguments...)
		cmd.Env = append(cmd.Env, childVariable+"="+strconv.Itoa(s.number), "TMPDIR="+scratch)
		cmd.Dir = startDir
	}
}

// served is a suite as a campaign's worker runs it.
type served struct{ test *Test }

func (w served) Parse(name string, text io.Reader) (*faults.Script, error) {
	return w.test.Suite.Parse(name, text)
}

func (w served) Run(script *faults.Script, options scenarios.Options) (*scenarios.Result, error) {
	r, err := w.test.Simulate(w.test.t, options, script)
	if errors.Is(err, errHung) {
		// No later run could be had in this process. Its crash is a finding, and another takes its place.
		panic(err)
	}
	return r, err
}

func (w served) Save(r *scenarios.Result, dir string) error {
	return w.test.withTimeline(w.test.t, r).Save(dir)
}
