//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A process is a program that a test started. It takes orders on stdin and
// reports events on stdout, each a line whose first word is its kind.
type process struct {
	c      *cluster
	name   string
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	exited chan struct{}

	// mayFail and stopped excuse a "failed" event and an exit.
	mayFail, stopped bool

	mu     sync.Mutex
	events map[string][]string
}

// start runs a program until the test ends. All it prints goes to NAME.log.
func (c *cluster) start(name string, argv []string) *process {
	c.tb.Helper()
	log := must(os.OpenFile(filepath.Join(c.dir, name+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))(c.tb)
	p := &process{c: c, name: name, cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{}), events: map[string][]string{}}
	p.cmd.Stderr = log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.stdin = must(p.cmd.StdinPipe())(c.tb)
	stdout := must(p.cmd.StdoutPipe())(c.tb)
	check(c.tb, p.cmd.Start())
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(io.TeeReader(stdout, log)); lines.Scan(); {
			kind, rest, _ := strings.Cut(lines.Text(), " ")
			p.mu.Lock()
			kind = strings.TrimSuffix(kind, ":")
			p.events[kind] = append(p.events[kind], rest)
			p.mu.Unlock()
		}
		_ = p.cmd.Wait()
		_ = log.Close()
	}()
	c.processes = append(c.processes, p)
	c.tb.Cleanup(func() {
		p.kill()
		for _, note := range p.seen("note") {
			c.tb.Logf("%s: %s", name, note)
		}
	})
	return p
}

// seen returns the events of one kind so far, without their first word.
func (p *process) seen(kind string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.events[kind]
}

// awaitEvent waits for the nth event of a kind, counted from 1.
func (p *process) awaitEvent(kind string, n int) string {
	p.c.tb.Helper()
	p.c.await(p.name+" to report "+kind, func() error { return atLeast(len(p.seen(kind)), n) })
	return p.seen(kind)[n-1]
}

// ask gives an order and waits for its answer.
func (p *process) ask(order string) string {
	p.c.tb.Helper()
	answered := len(p.seen("answer"))
	must(fmt.Fprintln(p.stdin, order))(p.c.tb)
	return p.awaitEvent("answer", answered+1)
}

// kill is kill -9.
func (p *process) kill() {
	p.stopped = true
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// stop closes stdin, which asks the program to finish, and expects a clean exit.
func (p *process) stop() {
	p.c.tb.Helper()
	p.stopped = true
	check(p.c.tb, p.stdin.Close())
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.c.tb.Fatalf("%s did not stop within %v", p.name, patience)
	}
	check(p.c.tb, p.trouble())
	if !p.cmd.ProcessState.Success() {
		p.c.tb.Fatalf("%s stopped with %v", p.name, p.cmd.ProcessState)
	}
}

// trouble reports a failure or an exit that the test did not ask for.
func (p *process) trouble() error {
	if failures := p.seen("failed"); len(failures) > 0 && !p.mayFail {
		return fmt.Errorf("%s failed: %s", p.name, failures[0])
	}
	select {
	case <-p.exited:
		if !p.stopped {
			return fmt.Errorf("%s ended by itself with %v", p.name, p.cmd.ProcessState)
		}
	default:
	}
	return nil
}

// await polls until a condition returns nil. It gives up at once when any
// process is in trouble, since the condition may then never hold.
func (c *cluster) await(what string, condition func() error) {
	c.tb.Helper()
	began := time.Now()
	for {
		for _, p := range c.processes {
			if err := p.trouble(); err != nil {
				c.tb.Fatalf("while waiting for %s: %v", what, err)
			}
		}
		err := condition()
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			c.tb.Fatalf("waited %v for %s: %v", patience, what, err)
		}
		time.Sleep(min(5*time.Millisecond+time.Since(began)/20, 200*time.Millisecond))
	}
}

func atLeast[N int | int64](have, want N) error {
	if have < want {
		return fmt.Errorf("have %d of %d", have, want)
	}
	return nil
}

func equal[T comparable](have, want T) error {
	if have != want {
		return fmt.Errorf("have %v, want %v", have, want)
	}
	return nil
}
