package conformance

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/scenarios/internal/loopback"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

const nodeCount = 3

// cluster is some brokers, and a host for their clients.
type cluster struct {
	nodes []string
	// prefix starts every name that a test makes up.
	prefix string
	// do runs a task on the clients' host to its end.
	do func(task func(host.Host))
}

// baseConfig shortens every period that a test has to wait for.
func baseConfig() broker.Config {
	return broker.Config{
		MinSessionTimeout: 100 * time.Millisecond, InitialRebalanceDelay: time.Millisecond,
		TransactionScanInterval: 50 * time.Millisecond, CleanupInterval: 200 * time.Millisecond,
		// A busy machine must not look like a dead node.
		Tick: 50 * time.Millisecond, ElectionTicks: 40,
	}
}

func startWorld(t *testing.T, cfg broker.Config, epoch time.Time) (*sim.World, []string) {
	world := sim.New(1, sim.Config{SplitChance: 0.2, Epoch: epoch})
	t.Cleanup(world.Close)
	world.Hooks.Exit = func(p *sim.Process, cause error) {
		if panicked, ok := errors.AsType[*sim.PanicError](cause); ok {
			t.Logf("%s", panicked.Stack)
		}
		t.Errorf("%s ended: %v", p.Machine().Name(), cause)
	}
	for i := range nodeCount {
		cfg.Nodes = append(cfg.Nodes, world.Machine(fmt.Sprint("node", i+1)).Address(9092))
	}
	for i, machine := range world.Machines() {
		cfg.NodeID = int32(i + 1)
		if _, err := broker.Start(machine.Start().Host(), cfg); err != nil {
			t.Fatal(err)
		}
	}
	return world, cfg.Nodes
}

func simulatedCluster(t *testing.T, cfg broker.Config) cluster {
	world, nodes := startWorld(t, cfg, time.Time{})
	// A machine's name is its address, which ACLs see.
	process := world.Machine("127.0.0.1").Start()
	return cluster{nodes: nodes, do: func(task func(host.Host)) {
		done := false
		process.Host().Go("test", func() {
			task(process.Host())
			done = true
		})
		for !done && process.Alive() && world.Step() {
		}
	}}
}

func realHost(t *testing.T, dir string) *oshost.Host {
	h, err := oshost.New(oshost.Options{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		h.Stop()
		if err := h.Wait(); err != nil {
			if panicked, ok := errors.AsType[*oshost.PanicError](err); ok {
				t.Logf("%s", panicked.Stack)
			}
			t.Errorf("a host ended: %v", err)
		}
	})
	return h
}

func clientsOf(t *testing.T, nodes []string) cluster {
	h := realHost(t, "")
	return cluster{nodes: nodes, do: func(task func(host.Host)) {
		if err := h.Do(func() { task(h) }); err != nil {
			t.Fatal(err)
		}
	}}
}

func realCluster(t *testing.T, cfg broker.Config) cluster {
	port := loopback.Reserve(t)
	for i := range nodeCount {
		cfg.Nodes = append(cfg.Nodes, loopback.Address(port+i))
	}
	for i := range nodeCount {
		cfg.NodeID = int32(i + 1)
		h := realHost(t, t.TempDir())
		var invalid error
		if err := errors.Join(h.Do(func() { _, invalid = broker.Start(h, cfg) }), invalid); err != nil {
			t.Fatal(err)
		}
	}
	return clientsOf(t, cfg.Nodes)
}

func kafkaCluster(t *testing.T) cluster {
	bootstrap := os.Getenv("ONCESIM_KAFKA")
	if bootstrap == "" {
		t.Skip("ONCESIM_KAFKA does not name an Apache Kafka cluster")
	}
	kafka := clientsOf(t, strings.Split(bootstrap, ","))
	kafka.prefix = fmt.Sprintf("oncesim-%d-", time.Now().UnixMilli())
	return kafka
}

// each runs count bodies, at most width at a time, each with a client of its own.
func (cl cluster) each(count, width int, body func(c *client, i int)) []failure {
	failures := make([]failure, count)
	for i := range failures {
		failures[i] = "it did not run to its end"
	}
	cl.do(func(h host.Host) {
		var finished host.Signal
		next, running := 0, min(width, count)
		for range running {
			h.Go("client", func() {
				for next < count {
					i := next
					next++
					c := &client{host: h, nodes: cl.nodes, prefix: fmt.Sprint(cl.prefix, i, "-")}
					failures[i] = c.run(func(c *client) { body(c, i) })
				}
				running--
				finished.Broadcast()
			})
		}
		for running > 0 {
			finished.Wait(h, host.Forever)
		}
	})
	return failures
}

func (cl cluster) one(t *testing.T, body func(*client)) {
	t.Helper()
	if failed := cl.each(1, 1, func(c *client, _ int) { body(c) })[0]; failed != "" {
		t.Fatal(failed)
	}
}

// awaitCluster waits until every node has joined its peers and answers.
func (c *client) awaitCluster() {
	for _, node := range c.nodes {
		c.until(node, func() bool {
			probe := &client{host: c.host, nodes: []string{node}, user: c.user}
			return probe.run(func(c *client) {
				c.ok(c.send(groupOf("any"), &kmsg.OffsetFetchRequest{Version: 7, Group: "any"}))
			}) == ""
		})
	}
}
