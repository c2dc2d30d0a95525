//go:build interop

package workload_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/internal/apachekafka"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

// realProcesses runs each client on a host of real sockets and files.
type realProcesses struct {
	t     *testing.T
	dir   string
	group oshost.Group
	live  map[string]*oshost.Host
	mains map[string]func(host.Host)
	// driver times the restarts.
	driver *oshost.Host
	all    []*oshost.Host
}

func (p *realProcesses) newHost(name string) *oshost.Host {
	h, err := oshost.New(oshost.Options{Dir: filepath.Join(p.dir, name), Group: &p.group})
	if err != nil {
		panic(err)
	}
	p.all = append(p.all, h)
	return h
}

func (p *realProcesses) Start(name string, main func(host.Host)) {
	h := p.newHost(name)
	p.live[name], p.mains[name] = h, main
	h.Go("main", func() {
		main(h)
		delete(p.live, name)
		h.Kill()
	})
}

func (p *realProcesses) Crash(name string, down time.Duration, wipe bool) {
	if h := p.live[name]; h != nil {
		delete(p.live, name)
		p.driver.After(down, func() {
			if wipe {
				if err := os.RemoveAll(filepath.Join(p.dir, name)); err != nil {
					p.t.Error(err)
				}
			}
			p.Start(name, p.mains[name])
		})
		h.Kill()
	}
}

func (p *realProcesses) Pause(name string, d time.Duration) {
	if h := p.live[name]; h != nil {
		h.Pause(d)
	}
}

// The client and the broker could share a misreading of the protocol, which
// only another broker can show.
func TestAgainstApacheKafka(t *testing.T) {
	kafka := apachekafka.Start(t, 1)
	var runs sync.WaitGroup
	for _, scenario := range workload.Catalog() {
		if scenario.Needs(nil).EnforceACLs {
			continue
		}
		for _, version := range []string{"1", "2"} {
			runs.Go(func() {
				t.Run(scenario.Name+"-"+version, func(t *testing.T) { runForReal(t, scenario, version, kafka.Addresses) })
			})
		}
	}
	runs.Wait()
}

func runForReal(t *testing.T, scenario workload.Scenario, version string, addresses []string) {
	p := &realProcesses{t: t, dir: t.TempDir(), live: map[string]*oshost.Host{}, mains: map[string]func(host.Host){}}
	p.driver = p.newHost("driver")
	run := scenario.New(workload.Env{
		Bootstrap: addresses, Prefix: scenario.Name + "-" + version + "-", Clock: p.driver.Now, Processes: p,
		Values: valuesOf(scenario, workload.Values{"txn-version": version, "transactions": "30", "work-seconds": "20"}),
	})
	p.driver.After(4*time.Minute, func() {
		t.Error(run.Pending())
		p.driver.Kill()
	})
	var failure error
	err := p.driver.Do(func() { failure = allPhases(run, p.driver) })
	p.driver.Stop()
	for _, h := range p.all {
		h.Stop()
		if err := h.Wait(); err != nil {
			t.Error(err)
		}
	}
	if err != nil || failure != nil {
		t.Fatal(err, failure)
	}
	result, err := checker.Check(run.History(), checker.Options{})
	if err != nil || result.Verdict != checker.OK {
		t.Fatalf("%+v, %v", result, err)
	}
	t.Logf("%+v", result.Txns)
}
