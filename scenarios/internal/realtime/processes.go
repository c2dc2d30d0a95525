package realtime

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

// processes runs a workload's clients as hosts of this program. They take turns
// in one group, as workload.Processes demands.
type processes struct {
	ctx     context.Context
	cancel  context.CancelFunc
	dir     string
	options oshost.Options
	// fail hears of a client that panicked or could not be started.
	fail    func(error)
	running sync.WaitGroup

	mu  sync.Mutex
	all []*process
}

type process struct {
	name string
	// host is nil while the process is down, and after it has ended.
	host *oshost.Host
	// crash is set if the present life was ended by Crash.
	crash *crash
}

type crash struct {
	down time.Duration
	wipe bool
}

// newProcesses gives each client a folder inside dir.
func newProcesses(dir string, options oshost.Options, fail func(error)) *processes {
	ctx, cancel := context.WithCancel(context.Background())
	return &processes{ctx: ctx, cancel: cancel, dir: dir, options: options, fail: fail}
}

func (ps *processes) Start(name string, main func(host.Host)) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.ctx.Err() != nil {
		return
	}
	p, options := &process{name: name}, ps.options
	options.Dir = filepath.Join(ps.dir, "client-"+strconv.Itoa(len(ps.all)))
	ps.all = append(ps.all, p)
	ps.running.Go(func() {
		if err := ps.supervise(p, options, main); err != nil {
			ps.fail(err)
		}
	})
}

func (ps *processes) supervise(p *process, options oshost.Options, main func(host.Host)) error {
	for {
		h, err := oshost.New(options)
		if err != nil {
			return err
		}
		ps.mu.Lock()
		p.host, p.crash = h, nil
		ps.mu.Unlock()
		release := context.AfterFunc(ps.ctx, h.Kill)
		h.Go(p.name, func() {
			main(h)
			h.Kill()
		})
		err = h.Wait()
		release()

		ps.mu.Lock()
		crashed := p.crash
		p.host = nil
		ps.mu.Unlock()
		if err != nil || crashed == nil || !sleep(ps.ctx, crashed.down) {
			return err
		}
		if crashed.wipe {
			if err := os.RemoveAll(options.Dir); err != nil {
				return err
			}
		}
	}
}

func (ps *processes) Crash(name string, down time.Duration, wipe bool) {
	ps.ifUp(name, func(p *process) {
		p.host.Kill()
		p.host, p.crash = nil, &crash{down, wipe}
	})
}

func (ps *processes) Pause(name string, d time.Duration) {
	ps.ifUp(name, func(p *process) { p.host.Pause(d) })
}

func (ps *processes) ifUp(name string, do func(*process)) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if i := slices.IndexFunc(ps.all, func(p *process) bool { return p.name == name && p.host != nil }); i >= 0 {
		do(ps.all[i])
	}
}

// up lists the processes that are running.
func (ps *processes) up() []string {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var names []string
	for _, p := range ps.all {
		if p.host != nil {
			names = append(names, p.name)
		}
	}
	return names
}

// stop ends every process for good, and waits.
func (ps *processes) stop() {
	ps.mu.Lock()
	ps.cancel()
	ps.mu.Unlock()
	ps.running.Wait()
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
