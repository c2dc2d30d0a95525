// Package apachekafka starts Apache Kafka for tests, through the script
// scenarios/interop/kafka. That needs Java and Maven, so its users sit behind
// the build tag interop. It may import loopback.
package apachekafka

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/scenarios/internal/loopback"
)

// Cluster is a running KRaft cluster on loopback.
type Cluster struct {
	// Addresses holds node N's address for clients at N-1.
	Addresses []string
	// Dir holds the nodes' settings, logs and data.
	Dir string

	tb testing.TB
}

// Script returns the launcher's path, for tests that hand a command to another program.
func Script() string {
	// Its users are the tests of scenarios/interop, which run in that folder.
	path, _ := filepath.Abs("kafka")
	return path
}

// Start founds a cluster on free ports and waits until it serves. A setting
// reads KEY=VALUE. The cluster stops when the test ends.
func Start(tb testing.TB, nodes int, settings ...string) *Cluster {
	tb.Helper()
	c := &Cluster{Dir: tb.TempDir(), tb: tb}
	port := loopback.Reserve(tb)
	c.stopWithTest()
	addresses := c.run("start", append([]string{strconv.Itoa(nodes), strconv.Itoa(port)}, settings...)...)
	c.Addresses = strings.Split(addresses, ",")
	return c
}

// stopWithTest leaves a watcher that stops the cluster when its stdin closes.
// That also happens when a timeout or a signal ends the test without cleanup.
func (c *Cluster) stopWithTest() {
	c.tb.Helper()
	watcher := exec.Command("sh", "-c", `trap '' INT TERM; cat; exec "$0" stop "$1"`, Script(), c.Dir)
	stdin, err := watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		c.tb.Fatal(err)
	}
	c.tb.Cleanup(func() {
		if err := errors.Join(stdin.Close(), watcher.Wait()); err != nil {
			c.tb.Errorf("kafka stop %s: %v", c.Dir, err)
		}
	})
}

// Kill sends SIGKILL to a node and waits until it is gone.
func (c *Cluster) Kill(node int) { c.run("kill", strconv.Itoa(node)) }

// Restart starts a node again on its folder and waits until it serves.
func (c *Cluster) Restart(node int) { c.run("restart", strconv.Itoa(node)) }

// Stop kills every node.
func (c *Cluster) Stop() { c.run("stop") }

// PID returns the process id of a node's latest start.
func (c *Cluster) PID(node int) int {
	c.tb.Helper()
	text, err := os.ReadFile(filepath.Join(c.Dir, strconv.Itoa(node)+".pid"))
	if err != nil {
		c.tb.Fatal(err)
	}
	pid, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		c.tb.Fatal(err)
	}
	return pid
}

func (c *Cluster) run(verb string, args ...string) string {
	c.tb.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(Script(), append([]string{verb, c.Dir}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		c.tb.Fatalf("kafka %s %s: %v\n%s", verb, strings.Join(args, " "), err, &stderr)
	}
	return string(bytes.TrimSpace(out))
}
