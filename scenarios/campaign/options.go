// Package campaign searches many seeds for failures, and makes each one small.
// [Run] spreads the runs over worker processes and keeps its state in a folder,
// [Merge] joins such folders, and [Shrink] shrinks a single script. It may
// import every other package of ours.
//
// The workers are copies of the calling program, whose main or TestMain must
// begin with [ServeIfWorker].
package campaign

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Suite campaigns over your own suite: campaign.Suite(mine).Run(ctx, options).
type Suite scenarios.Suite

// ServeIfWorker returns at once, unless this process was started as a worker.
// Then it runs the suite's scripts for its parent, and never returns.
func (s Suite) ServeIfWorker() { worker.ServeIfAsked(scenarios.Suite(s)) }

// ServeIfWorker is [Suite.ServeIfWorker] for the built-in suite.
func ServeIfWorker() { Suite{}.ServeIfWorker() }

// Run is [Suite.Run] in the built-in suite.
func Run(ctx context.Context, options Options) (*Report, error) { return Suite{}.Run(ctx, options) }

// Merge is [Suite.Merge] in the built-in suite.
func Merge(out string, dirs ...string) (*Report, error) { return Suite{}.Merge(out, dirs...) }

// Shrink is [Suite.Shrink] in the built-in suite.
func Shrink(ctx context.Context, script *faults.Script, options ShrinkOptions) (*Shrunk, error) {
	return Suite{}.Shrink(ctx, script, options)
}

// Options describe a campaign. It ends with its Seeds, For or CPU, whichever
// comes first, and needs at least one of them.
type Options struct {
	// Dir is the folder of the campaign's state, findings and reports.
	Dir string
	// Scenarios default to all that have every one of the Settings.
	Scenarios []string
	Settings  []faults.Setting
	// Seeds are run in every scenario. Without them the scenarios take turns, on
	// the seeds from FirstSeed up.
	Seeds     *scenarios.Seeds
	FirstSeed uint64
	// Shard picks one of Shards equal parts of the seeds, counting from 0.
	Shard, Shards int
	// Guided makes half of the runs follow up near misses of earlier ones,
	// which the folder keeps as its corpus. It cannot be had with Seeds.
	Guided bool

	// For limits the search by the clock, and CPU by the time of all processes.
	For, CPU time.Duration
	// StopAtFirst ends the search at the first finding.
	StopAtFirst bool
	// SkipShrinking saves each finding as it was found.
	SkipShrinking bool
	// Unshrunk names settings that shrinking must leave as they are.
	Unshrunk []string
	// Afresh sets aside a finished campaign in the folder, in place of going on from it.
	Afresh bool
	// SkipReplay saves its script alone, and does not run it again at all.
	SkipReplay bool
	// RecheckEvery runs one seed in so many again in a fresh process, to check
	// determinism. Zero checks none.
	RecheckEvery int
	// Jobs is the number of workers, by default one for each core.
	Jobs   int
	Limits Limits
	// PrepareWorker, if set, may change the command that starts each worker.
	PrepareWorker func(*exec.Cmd)

	// OnProgress is called a few times a second, and OnNews with a line for each
	// finding. Either may be nil. No two calls overlap.
	OnProgress func(Progress)
	OnNews     func(line string)

	// shrinkBudget replaces [DefaultShrinkBudget] in tests.
	shrinkBudget uint64
}

// ParseShard reads I/N, as [Options.Shard] and [Options.Shards].
func ParseShard(text string) (shard, shards int, err error) {
	index, count, _ := strings.Cut(text, "/")
	shard, errIndex := strconv.Atoi(strings.TrimSpace(index))
	shards, errCount := strconv.Atoi(strings.TrimSpace(count))
	if errIndex != nil || errCount != nil || shard < 0 || shard >= shards {
		return 0, 0, fmt.Errorf("expected I/N with I from 0 to N-1, such as 0/4, found %q", text)
	}
	return shard, shards, nil
}

// Limits say when a run counts as a finding for want of ending.
type Limits struct {
	// Spin is the CPU time that one event, or the checker, may take. The default is 10s.
	Spin time.Duration
	// MemoryMiB is what a run may hold. The default is 1024.
	MemoryMiB int
}

func (l Limits) orDefaults() worker.Limits {
	return worker.Limits{Spin: cmp.Or(l.Spin, 10*time.Second), Memory: uint64(cmp.Or(l.MemoryMiB, 1024)) << 20}
}

// checkSize refuses a pinned script whose run could pass the limit on memory with nothing wrong.
func (l Limits) checkSize(script *faults.Script) error {
	needed, allowed := workload.ValuesOf(script).RunSize()/workload.SizePerMiB, int(l.orDefaults().Memory>>20)
	if needed <= allowed {
		return nil
	}
	return fmt.Errorf("a run of this size may hold %d MiB, and the memory limit is %d MiB: "+
		"raise --memory-limit, or lower transactions, txn-records or work-seconds", needed, allowed)
}

// Progress is how far a campaign has come.
type Progress struct {
	Runs, FailedRuns, Findings, ProbesUnhit int
	Elapsed                                 time.Duration
	// MemoryMiB is the resident size of the campaign and its workers.
	MemoryMiB int
	// Done is the part of the search that is over, from 0 to 1.
	Done float64
}

func (o *Options) jobs() int { return cmp.Or(max(o.Jobs, 0), runtime.GOMAXPROCS(0)) }
