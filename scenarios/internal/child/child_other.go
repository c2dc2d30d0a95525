//go:build !unix

package child

import (
	"errors"
	"os/exec"
)

// Start fails, so the methods below are never called.
func Start(*exec.Cmd) (*Process, error) {
	return nil, errors.New("running another program needs process groups, as on Linux, macOS or WSL")
}

func (*Process) Freeze()    {}
func (*Process) Thaw()      {}
func (*Process) Terminate() {}
func (*Process) Kill()      {}
