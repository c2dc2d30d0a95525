//go:build !unix

package remote

import (
	"errors"
	"os"
	"syscall"
)

func freeze(*os.Process, bool) error { return errors.New("this system cannot pause a process") }

func ownGroup() *syscall.SysProcAttr { return nil }
