// Package child runs other programs so that none outlives this one, even if this
// one is killed. It imports nothing of ours.
package child

import (
	"os"
	"os/exec"
	"sync"
)

// Process is a program, and all that it starts. Any goroutine may use it.
type Process struct {
	keeper *exec.Cmd
	// lifeline is the writing end of the keeper's input.
	lifeline *os.File
	done     chan struct{}
	err      error

	mu    sync.Mutex
	ended bool
}

// Wait waits until the program has ended, and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}
