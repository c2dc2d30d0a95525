package realtime

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
)

// injector carries out a script's faults on real nodes and on the clients.
type injector struct {
	operator  operator
	scout     *scout
	clients   *processes
	addresses map[int32]string
	clock     func() time.Duration
	progress  func(format string, args ...any)
	fail      func(error)

	mu sync.Mutex
	// struck holds the nodes under a fault, which no second one may strike.
	struck  map[int32]bool
	fired   map[string]int
	unfired []faults.Fault
	events  []checker.Event
}

// run returns when ctx has ended and every fault is undone.
func (in *injector) run(ctx context.Context, script []faults.Fault) {
	in.struck, in.fired = map[int32]bool{}, map[string]int{}
	var running sync.WaitGroup
	for _, f := range script {
		running.Go(func() {
			fired := sleep(ctx, f.Trigger.Time) && in.strike(ctx, f)
			in.mu.Lock()
			defer in.mu.Unlock()
			if fired {
				in.fired[string(f.Kind)]++
			} else {
				in.unfired = append(in.unfired, f)
			}
		})
	}
	<-ctx.Done()
	running.Wait()
	slices.SortFunc(in.unfired, func(a, b faults.Fault) int { return a.Line - b.Line })
}

// strike waits for a target that is up, as during an election it may have to.
func (in *injector) strike(ctx context.Context, f faults.Fault) bool {
	for {
		if f.Target.Role == faults.Client {
			if in.strikeClient(ctx, f) {
				return true
			}
		} else if targets := in.choose(f.Target); ctx.Err() == nil && in.claim(targets) {
			var running sync.WaitGroup
			for _, node := range targets {
				running.Go(func() { in.strikeNode(ctx, f, node) })
			}
			running.Wait()
			return true
		}
		if !sleep(ctx, scoutRetry) {
			return false
		}
	}
}

func (in *injector) choose(t faults.Target) []int32 {
	in.mu.Lock()
	healthy := maps.Clone(in.addresses)
	maps.DeleteFunc(healthy, func(node int32, _ string) bool { return in.struck[node] })
	in.mu.Unlock()
	switch {
	case len(healthy) == 0:
		return nil
	case t.Role == faults.Node:
		return []int32{int32(t.Index)}
	case t.Role == faults.All:
		return slices.Collect(maps.Keys(in.addresses))
	case t.Role == faults.Any:
		return pickOne(slices.Collect(maps.Keys(healthy)))
	}
	return pickOne(in.scout.candidates(t, healthy))
}

func (in *injector) claim(targets []int32) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(targets) == 0 || slices.ContainsFunc(targets, func(node int32) bool { return in.struck[node] }) {
		return false
	}
	for _, node := range targets {
		in.struck[node] = true
	}
	return true
}

func (in *injector) strikeNode(ctx context.Context, f faults.Fault, node int32) {
	harm, cure := kill, restart
	switch f.Kind {
	case faults.Pause:
		harm, cure = pause, resume
	case faults.Restart:
		harm = stop
	}
	start := in.clock()
	in.progress("%s node %d (%s)", harm, node, f)
	err := in.operator.do(harm, node, in.addresses[node])
	if err == nil {
		sleep(ctx, duration(ctx, f))
		err = in.operator.do(cure, node, in.addresses[node])
	}
	if err != nil {
		in.fail(err)
	}
	in.record(f, fmt.Sprintf("node %d", node), start, in.clock())
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.struck, node)
}

func (in *injector) strikeClient(ctx context.Context, f faults.Fault) bool {
	names := pickOne(slices.DeleteFunc(in.clients.up(), func(name string) bool {
		return name != f.Target.Name && (f.Target.Name != "" || !strings.HasPrefix(name, "worker"))
	}))
	for _, name := range names {
		d := duration(ctx, f)
		in.progress("%s %s (%s)", f.Kind, name, f)
		if f.Kind == faults.Pause {
			in.clients.Pause(name, d)
		} else {
			in.clients.Crash(name, d, false)
		}
		in.record(f, name, in.clock(), in.clock()+d)
	}
	return len(names) > 0
}

func (in *injector) record(f faults.Fault, lane string, start, end time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.events = append(in.events, checker.Event{
		Kind: checker.FaultEvent, Lane: lane, Start: start, End: end, Label: string(f.Kind), Detail: f.String(),
	})
}

// duration is how long a fault that starts now lasts: until healing at most.
func duration(ctx context.Context, f faults.Fault) time.Duration {
	healing, _ := ctx.Deadline()
	left := max(0, time.Until(healing))
	if f.For == 0 && f.Kind != faults.Restart {
		return left
	}
	return min(f.For, left)
}
