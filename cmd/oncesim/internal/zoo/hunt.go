package zoo

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// startsApart is the distance between starting seeds. No search gets that far.
const startsApart = 1_000_000_000

// Options say how to hunt.
type Options struct {
	// Dir gets a new folder for each build, with its sources and its campaigns.
	Dir string
	// Budget is the CPU time of each search. Building is not counted.
	Budget time.Duration
	// Starts is the number of searches, at least one. The first begins at FirstSeed.
	Starts    int
	FirstSeed uint64
	// Search is guided or random, or empty for the campaign's default.
	Search string
	// Shrink has each finding shrunk and replayed, which is not counted either.
	Shrink bool
	// FailsAnyway, if set, reports whether a script fails without the change too.
	FailsAnyway func(script string) bool
}

// Result is the outcome of a hunt. As JSON it is a line of "oncesim zoo --json".
type Result struct {
	Name string `json:"name"`
	// Search is the median of Searches. One that found nothing counts as the slowest.
	Search
	Searches []Search `json:"searches"`
	// Overlay is the argument of go build -overlay that gives the same build.
	Overlay string `json:"overlay"`
}

// Search is one campaign, up to its first finding or the end of its budget.
type Search struct {
	FirstSeed  uint64  `json:"first_seed,string"`
	Found      bool    `json:"found"`
	CPUSeconds float64 `json:"cpu_seconds"`
	Runs       int     `json:"runs"`
	// These describe the first violation of the run that failed.
	Kind     string `json:"kind,omitempty"`
	Check    string `json:"check,omitempty"`
	Scenario string `json:"scenario,omitempty"`
	Summary  string `json:"summary,omitempty"`
	// CaughtBy is "client" for a check of what clients saw, and "assertion" for
	// one that looks inside the nodes.
	CaughtBy string `json:"caught_by,omitempty"`
	// Script is the file that replays the run.
	Script string `json:"script,omitempty"`
	// FailsAnyway is true if that script fails without the change too. Then the
	// bug is another, and Found is false.
	FailsAnyway bool `json:"fails_anyway,omitempty"`
}

// target is what to hunt in a build.
type target struct {
	name, dir   string
	environment []string
}

func (b *build) hunt(ctx context.Context, q target, options Options) (Result, error) {
	if options.Budget <= 0 {
		return Result{}, errors.New("expected a budget above zero")
	}
	r := Result{Name: q.name, Overlay: filepath.Join(b.dir, overlayFile)}
	for i := range uint64(max(options.Starts, 1)) {
		s, err := b.search(ctx, q, options.FirstSeed+i*startsApart, options)
		if err != nil {
			return Result{}, fmt.Errorf("hunting %s: %w", q.name, err)
		}
		r.Searches = append(r.Searches, s)
	}
	r.Search = median(r.Searches)
	return r, nil
}

func median(searches []Search) Search {
	cost := func(s Search) float64 {
		if !s.Found {
			return math.Inf(1)
		}
		return s.CPUSeconds
	}
	sorted := slices.SortedFunc(slices.Values(searches), func(a, b Search) int { return cmp.Compare(cost(a), cost(b)) })
	return sorted[len(sorted)/2]
}

type effort struct {
	Runs       int     `json:"runs"`
	CPUSeconds float64 `json:"cpu_seconds"`
}

// report is the part of "oncesim campaign --json" that a hunt needs.
type report struct {
	effort
	FirstFinding effort `json:"first_finding"`
	Findings     []struct {
		Signature, Check, Kind, Scenario, Summary, Dir string
		Script                                         string `json:"script_text"`
	}
}

func (b *build) search(ctx context.Context, q target, firstSeed uint64, options Options) (Search, error) {
	seed := strconv.FormatUint(firstSeed, 10)
	dir := filepath.Join(q.dir, "from-"+seed)
	args := []string{"campaign", "--json", "--stop-at-first", "--jobs", "1", "--cpu", options.Budget.String(), "--first-seed", seed, "--out", dir}
	if options.Search != "" {
		args = append(args, "--search", options.Search)
	}
	if !options.Shrink {
		args = append(args, "--no-replay") // replaying a livelock costs more than most hunts
	}
	cmd := exec.CommandContext(ctx, b.program, args...)
	cmd.Env = append(os.Environ(), q.environment...)
	r, err := runCampaign(cmd)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return Search{}, err
	}
	if len(r.Findings) == 0 {
		return Search{FirstSeed: firstSeed, CPUSeconds: r.CPUSeconds, Runs: r.Runs}, nil
	}
	f := r.Findings[0]
	s := Search{
		FirstSeed: firstSeed, CPUSeconds: r.FirstFinding.CPUSeconds, Runs: r.FirstFinding.Runs,
		Kind: f.Kind, Check: f.Check, Scenario: f.Scenario, Summary: f.Summary, CaughtBy: "client",
		Script:      filepath.Join(dir, filepath.FromSlash(f.Dir), "script.sim"),
		FailsAnyway: options.FailsAnyway != nil && options.FailsAnyway(f.Script),
	}
	s.Found = !s.FailsAnyway
	if slices.Contains([]string{"assertions", "replicas", "process", "determinism"}, f.Check) || strings.HasSuffix(f.Signature, "replica comparison") {
		s.CaughtBy = "assertion"
	}
	return s, nil
}

// runCampaign reads a campaign's report.
func runCampaign(cmd *exec.Cmd) (r report, err error) {
	var stdout, said bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &said
	exit := cmd.Run() // the code repeats the verdict
	if json.Unmarshal(stdout.Bytes(), &r) != nil {
		return r, fmt.Errorf("the campaign gave no report (%v): %s", exit, bytes.TrimSpace(said.Bytes()))
	}
	return r, nil
}
