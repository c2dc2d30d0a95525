//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

// keeperScript leads the child's process group. Its input ends when this program
// does, however that happens, and it then kills the group. A kernel's own signal
// on a parent's death would miss the child's children, and macOS has none.
const keeperScript = `trap '' HUP INT TERM; echo; read -r line; kill -s KILL 0`

// Start starts cmd in a process group of its own, with an input that stays open
// and empty. When cmd ends, so does whatever it has started in that group.
func Start(cmd *exec.Cmd) (*Process, error) {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	p := &Process{lifeline: lifeline, done: make(chan struct{})}
	if err := p.startKeeper(input); err != nil {
		_ = lifeline.Close()
		return nil, err
	}
	cmd.Stdin = input
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: p.keeper.Process.Pid}
	if err := cmd.Start(); err != nil {
		p.end()
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		p.end()
	}()
	return p, nil
}

func (p *Process) startKeeper(input *os.File) error {
	p.keeper = exec.Command("/bin/sh", "-c", keeperScript)
	p.keeper.Stdin = input
	p.keeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	ready, err := p.keeper.StdoutPipe()
	if err != nil {
		return err
	}
	if err := p.keeper.Start(); err != nil {
		return err
	}
	// It prints a line once signals to the group can no longer end it.
	_, _ = ready.Read(make([]byte, 1))
	return nil
}

func (p *Process) end() {
	p.signal(syscall.SIGKILL)
	p.mu.Lock()
	p.ended = true
	p.mu.Unlock()
	_ = p.keeper.Wait()
	_ = p.lifeline.Close()
	// The child's children cannot be waited for, and may hold locks that a successor needs.
	const tries, pause = 100, 10 * time.Millisecond
	for i := 0; i < tries && syscall.Kill(-p.keeper.Process.Pid, 0) == nil; i++ {
		time.Sleep(pause)
	}
	close(p.done)
}

// signal does nothing once the keeper is reaped, since its id may then be another's.
func (p *Process) signal(s syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return
	}
	_ = syscall.Kill(-p.keeper.Process.Pid, s)
	if s == syscall.SIGSTOP {
		_ = p.keeper.Process.Signal(syscall.SIGCONT)
	}
}

// Freeze stops the group until Thaw.
func (p *Process) Freeze() { p.signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// Terminate asks the group to end.
func (p *Process) Terminate() { p.signal(syscall.SIGTERM) }

// Kill ends the group, and waits until it has gone.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.done
}
