package remote

import "syscall"

// childAttributes keeps Ctrl-C from a node, and ends it if this program is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
