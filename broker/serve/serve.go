// Package serve runs brokers on the real machine: it checks addresses and
// secrets, guards the data folder, and restarts a node that exits. Unlike the
// rest of broker it is never simulated, and so may import oshost.
package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/broker/internal/cluster"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

// twoNodes is why that size is served only for a folder that has it already.
const twoNodes = "a cluster of two stops when either node does, and cannot rebuild one that loses its data"

// Run serves until ctx ends, then stops every node cleanly and returns nil. It
// calls ready once, with the addresses of its own nodes, when all of them serve.
//
// A node that exits, as one does after a disk error or to be rebuilt, is started
// again. Run fails on bad options, on a node that cannot start at all, and on a
// failed assertion.
func Run(ctx context.Context, o Options, ready func(addresses []string)) (err error) {
	configs, err := o.configs()
	if err != nil {
		return err
	}
	if err := checkBroker(configs[0]); err != nil {
		return err
	}
	serverTLS, clientTLS, err := o.loadTLS(configs)
	if err != nil {
		return err
	}
	log := o.Logger
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	if address := exposed(configs); address != "" && serverTLS == nil {
		log.Warn("listening beyond loopback without TLS: records and PLAIN passwords travel in the clear", "address", address)
	}
	if o.Broker.UnsafeNoSync {
		log.Warn("writes are acknowledged before they are synced: a power cut may lose them")
	}
	want := label{Format: folderFormat, Nodes: o.Nodes, Node: o.Node}
	if labelled, err := checkFolder(o.Dir, want); err == nil && !labelled {
		if o.Nodes == 2 {
			return errors.New("--nodes is 2, expected 1, or 3 or more: " + twoNodes)
		}
		if err := checkPorts(configs); err != nil {
			return err
		}
	}
	if o.Nodes == 2 {
		log.Warn(twoNodes)
	}
	lock, err := claimFolder(o.Dir, want)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()

	var nodes []*supervisor
	var addresses []string
	for _, config := range configs {
		nodes = append(nodes, &supervisor{
			config: config, dir: nodeFolder(o.Dir, config.NodeID), serverTLS: serverTLS, clientTLS: clientTLS,
			log: log.With("node", config.NodeID), wholeCluster: o.Node == 0, serving: make(chan struct{}),
			stopOnDamage: o.StopOnDamage,
		})
		addresses = append(addresses, config.Nodes[config.NodeID-1])
	}
	return runAll(ctx, nodes, func() { ready(addresses) })
}

// checkBroker finds a bad configuration before any folder is made for it.
func checkBroker(config broker.Config) error {
	h, err := oshost.New(oshost.Options{})
	if err != nil {
		return err
	}
	defer h.Stop()
	_, err = cluster.New(h, config)
	return err
}

// checkPorts keeps a start that cannot listen from fixing the size of a new folder.
func checkPorts(configs []broker.Config) error {
	for _, config := range configs {
		listener, err := net.Listen("tcp", config.Listen)
		if err != nil {
			return fmt.Errorf("node %d: listening on %s: %w", config.NodeID, config.Listen, err)
		}
		listener.Close()
	}
	return nil
}

// runAll stops all nodes when one of them fails, and returns the first failure.
func runAll(ctx context.Context, nodes []*supervisor, ready func()) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	failures := make(chan error, len(nodes))
	var running sync.WaitGroup
	for _, node := range nodes {
		running.Go(func() {
			if err := node.run(ctx); err != nil {
				failures <- err
				stop()
			}
		})
	}
	if !slices.ContainsFunc(nodes, func(node *supervisor) bool { return !node.awaitServing(ctx) }) {
		ready()
	}
	running.Wait()
	close(failures)
	return <-failures
}
