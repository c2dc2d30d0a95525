package realtime

import (
	"bufio"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

// nodes is a cluster of "oncesim serve" processes on loopback.
type nodes struct {
	executable string
	dir        string
	addresses  []string
	args, env  []string
	// fail hears of a node that ended unasked.
	fail func(error)

	mu    sync.Mutex
	lives map[int32]*life
}

// life is one start of a node.
type life struct {
	process *os.Process
	doomed  atomic.Bool
	ready   chan struct{}
	ended   chan struct{}
	err     error // of the exit, once ended is closed
}

// nodeBroke is a failure of a node that no fault accounts for.
type nodeBroke struct{ error }

func newNodes(c Config, needs workload.Needs, dir string, fail func(error)) (*nodes, error) {
	addresses, err := freeAddresses(c.Nodes)
	if err != nil {
		return nil, err
	}
	n := &nodes{executable: c.Executable, dir: dir, addresses: addresses, fail: fail, lives: map[int32]*life{}}
	n.args = []string{"serve", "--nodes", strconv.Itoa(c.Nodes), "--advertise", strings.Join(addresses, ",")}
	if needs.TransactionVersion > 0 {
		n.args = append(n.args, "--transaction-version", strconv.Itoa(needs.TransactionVersion))
	}
	if needs.MinSessionTimeout > 0 {
		n.args = append(n.args, "--min-session-timeout", needs.MinSessionTimeout.String())
	}
	if needs.InitialRebalanceDelay > 0 {
		n.args = append(n.args, "--initial-rebalance-delay", needs.InitialRebalanceDelay.String())
	}
	if needs.EnforceACLs {
		n.args = append(n.args, "--acls")
	}
	for _, user := range needs.SuperUsers {
		n.args = append(n.args, "--super-user", user)
	}
	// Often enough that a run of half a minute meets them all.
	n.args = append(n.args, "--cleanup-interval", "2s", "--checkpoint-bytes", strconv.Itoa(256<<10))

	n.env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "ONCESIM_USERS=") })
	n.env = append(n.env, "ONCESIM_CLUSTER_SECRET="+cryptorand.Text())
	var users strings.Builder
	for name, password := range needs.Users {
		fmt.Fprintf(&users, "%s=%s\n", name, password)
	}
	if users.Len() > 0 {
		n.env = append(n.env, "ONCESIM_USERS="+users.String())
	}
	return n, nil
}

// freeAddresses stays below the ports that the kernel gives to outgoing
// connections, which could otherwise take that of a node while it is down.
func freeAddresses(count int) ([]string, error) {
	const firstPort, ports = 10_000, 9000
	var addresses []string
	for _, offset := range rand.Perm(ports)[:200] {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+offset))
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			if addresses = append(addresses, address); len(addresses) == count {
				return addresses, nil
			}
		}
	}
	return nil, fmt.Errorf("found no %d free loopback ports from %d to %d", count, firstPort, firstPort+ports-1)
}

// startAll founds the cluster, and waits until every node serves.
func (n *nodes) startAll(ctx context.Context) error {
	for i := range n.addresses {
		if err := n.start(int32(i + 1)); err != nil {
			return err
		}
	}
	deadline := time.After(actionTimeout)
	for i := range n.addresses {
		select {
		case <-n.life(int32(i + 1)).ready:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return fmt.Errorf("node %d did not serve within %v:\n%s", i+1, actionTimeout, tail(n.logPath(int32(i+1))))
		}
	}
	return nil
}

func (n *nodes) logPath(node int32) string {
	return filepath.Join(n.dir, fmt.Sprintf("node-%d.log", node))
}

func (n *nodes) life(node int32) *life {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lives[node]
}

func (n *nodes) start(node int32) error {
	log, err := os.OpenFile(n.logPath(node), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	id := strconv.Itoa(int(node))
	cmd := exec.Command(n.executable, slices.Concat(n.args, []string{"--node", id, "--dir", filepath.Join(n.dir, "data-"+id)})...)
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = n.env, log, childAttributes()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("starting node %d: %w", node, err)
	}
	l := &life{process: cmd.Process, ready: make(chan struct{}), ended: make(chan struct{})}
	n.mu.Lock()
	n.lives[node] = l
	n.mu.Unlock()
	go func() {
		defer close(l.ended)
		if line, _ := bufio.NewReader(stdout).ReadString('\n'); strings.HasPrefix(line, "ready") {
			close(l.ready)
		}
		if l.err = cmd.Wait(); !l.doomed.Load() {
			n.fail(nodeBroke{fmt.Errorf("node %d ended by itself (%v):\n%s", node, cmd.ProcessState, tail(n.logPath(node)))})
		}
	}()
	return nil
}

func (n *nodes) do(a action, node int32, _ string) error {
	l := n.life(node)
	switch a {
	case restart:
		return n.start(node)
	case pause, resume:
		return freeze(l.process, a == pause)
	case kill:
		return l.end(os.Kill)
	default:
		if err := l.end(syscall.SIGTERM); err != nil {
			return err
		}
		// A signal ends a process that has not yet begun to listen for it.
		if exit, ok := errors.AsType[*exec.ExitError](l.err); ok && exit.Exited() {
			return nodeBroke{fmt.Errorf("node %d did not stop cleanly (%w):\n%s", node, exit, tail(n.logPath(node)))}
		}
		return nil
	}
}

func (l *life) end(signal os.Signal) error {
	l.doomed.Store(true)
	if err := l.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-l.ended
	return nil
}

func (n *nodes) killAll() {
	for i := range n.addresses {
		if l := n.life(int32(i + 1)); l != nil {
			_ = l.end(os.Kill)
		}
	}
}

// logs returns the nodes' logs by file name.
func (n *nodes) logs() map[string][]byte {
	logs := map[string][]byte{}
	for i := range n.addresses {
		path := n.logPath(int32(i + 1))
		if text, err := os.ReadFile(path); err == nil {
			logs[filepath.Base(path)] = text
		}
	}
	return logs
}

// foundDamage reports a node that had to be rebuilt. Clients would never notice,
// but a killed process must recover from its own disk.
func foundDamage(logs map[string][]byte) error {
	for _, name := range slices.Sorted(maps.Keys(logs)) {
		for line := range strings.Lines(string(logs[name])) {
			if strings.Contains(line, " msg=rebuilding ") {
				return nodeBroke{fmt.Errorf("a node found its data damaged, though no fault touched its disk: %s: %s", name, strings.TrimSpace(line))}
			}
		}
	}
	return nil
}
