//go:build unix

package remote

import (
	"os"
	"syscall"
)

func freeze(p *os.Process, frozen bool) error {
	if frozen {
		return p.Signal(syscall.SIGSTOP)
	}
	return p.Signal(syscall.SIGCONT)
}

// ownGroup keeps a Ctrl-C from a command, and from the brokers that it starts.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
