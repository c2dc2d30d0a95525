package remote

import (
	"bufio"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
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

	"github.com/oncesim/oncesim/scenarios/workload"
)

// processes is a cluster of "oncesim serve" processes on loopback.
type processes struct {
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
	state   *os.ProcessState // once ended is closed
}

// nodeBroke is a failure of a node that no fault accounts for.
type nodeBroke struct{ error }

func newProcesses(o Options, needs workload.Needs, dir string, fail func(error)) (*processes, error) {
	addresses, err := freeAddresses(o.Nodes)
	if err != nil {
		return nil, err
	}
	p := &processes{executable: o.Executable, dir: dir, addresses: addresses, fail: fail, lives: map[int32]*life{}}
	// Clients would never notice a repair, but a killed process must recover from its own disk.
	p.args = []string{"serve", "--stop-on-damage"}
	p.args = append(p.args, "--nodes", strconv.Itoa(o.Nodes), "--advertise", strings.Join(addresses, ","))
	if needs.TransactionVersion > 0 {
		p.args = append(p.args, "--transaction-version", strconv.Itoa(needs.TransactionVersion))
	}
	if needs.MinSessionTimeout > 0 {
		p.args = append(p.args, "--min-session-timeout", needs.MinSessionTimeout.String())
	}
	if needs.InitialRebalanceDelay > 0 {
		p.args = append(p.args, "--initial-rebalance-delay", needs.InitialRebalanceDelay.String())
	}
	if needs.EnforceACLs {
		p.args = append(p.args, "--acls")
	}
	if needs.GroupWriteGrantsRead {
		p.args = append(p.args, "--group-write-grants-read")
	}
	for _, user := range needs.SuperUsers {
		p.args = append(p.args, "--super-user", user)
	}
	// Often enough that a run of half a minute meets them all.
	p.args = append(p.args, "--cleanup-interval", "2s", "--checkpoint-bytes", strconv.Itoa(256<<10))

	p.env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "ONCESIM_USERS=") })
	p.env = append(p.env, "ONCESIM_CLUSTER_SECRET="+cryptorand.Text())
	var users strings.Builder
	for name, password := range needs.Users {
		fmt.Fprintf(&users, "%s=%s\n", name, password)
	}
	if users.Len() > 0 {
		p.env = append(p.env, "ONCESIM_USERS="+users.String())
	}
	return p, nil
}

// freeAddresses stays below the ports that the kernel gives to outgoing
// connections, which could otherwise take that of a node while it is down.
func freeAddresses(count int) ([]string, error) {
	const firstPort, ports = 10_000, 9000
	var addresses []string
	for _, offset := range rand.Perm(ports)[:200] {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+offset))
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			addresses = append(addresses, address)
		}
		if len(addresses) == count {
			return addresses, nil
		}
	}
	return nil, fmt.Errorf("found no %d free loopback ports from %d to %d", count, firstPort, firstPort+ports-1)
}

// startAll founds the cluster.
func (p *processes) startAll(ctx context.Context) error {
	for i := range p.addresses {
		if err := p.start(int32(i + 1)); err != nil {
			return err
		}
	}
	return p.awaitServing(ctx)
}

func (p *processes) awaitServing(ctx context.Context) error {
	deadline := time.After(actionTimeout)
	for i := range p.addresses {
		node := int32(i + 1)
		select {
		case <-p.life(node).ready:
		case <-p.life(node).ended:
			return p.endedUnasked(node)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-deadline:
			return p.broke(node, fmt.Sprintf("did not serve within %v", actionTimeout))
		}
	}
	return nil
}

func (p *processes) broke(node int32, how string) error {
	return nodeBroke{fmt.Errorf("node %d %s:\n%s", node, how, tail(p.logPath(node)))}
}

func (p *processes) endedUnasked(node int32) error {
	return p.broke(node, fmt.Sprintf("ended by itself (%v)", p.life(node).state))
}

func (p *processes) logPath(node int32) string {
	return filepath.Join(p.dir, fmt.Sprintf("node-%d.log", node))
}

func (p *processes) life(node int32) *life {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lives[node]
}

func (p *processes) start(node int32) error {
	log, err := os.OpenFile(p.logPath(node), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	id := strconv.Itoa(int(node))
	args := slices.Concat(p.args, []string{"--node", id, "--dir", filepath.Join(p.dir, "data-"+id)})
	cmd := exec.Command(p.executable, args...)
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = p.env, log, childAttributes()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("starting node %d: %w", node, err)
	}
	l := &life{process: cmd.Process, ready: make(chan struct{}), ended: make(chan struct{})}
	p.mu.Lock()
	p.lives[node] = l
	p.mu.Unlock()
	go func() {
		defer close(l.ended)
		if line, _ := bufio.NewReader(stdout).ReadString('\n'); strings.HasPrefix(line, "ready") {
			close(l.ready)
		}
		_ = cmd.Wait() // the state says more
		l.state = cmd.ProcessState
		if !l.doomed.Load() {
			p.fail(p.endedUnasked(node))
		}
	}()
	return nil
}

func (p *processes) do(a action, node int32, _ string) error {
	l := p.life(node)
	switch a {
	case restart:
		return p.start(node)
	case pause, resume:
		return freeze(l.process, a == pause)
	case kill:
		return l.end(os.Kill)
	default:
		if err := l.end(syscall.SIGTERM); err != nil {
			return err
		}
		// A signal ends a process that has not yet begun to listen for it.
		if l.state.Exited() && !l.state.Success() {
			return p.broke(node, fmt.Sprintf("did not stop cleanly (%v)", l.state))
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

func (p *processes) killAll() {
	for i := range p.addresses {
		if l := p.life(int32(i + 1)); l != nil {
			_ = l.end(os.Kill)
		}
	}
}

// logs returns the nodes' logs by file name.
func (p *processes) logs() map[string][]byte {
	logs := map[string][]byte{}
	for i := range p.addresses {
		path := p.logPath(int32(i + 1))
		if text, err := os.ReadFile(path); err == nil {
			logs[filepath.Base(path)] = text
		}
	}
	return logs
}
