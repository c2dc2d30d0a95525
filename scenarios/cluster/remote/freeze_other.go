//go:build !unix

package remote

import (
	"errors"
	"os"
)

func freeze(*os.Process, bool) error { return errors.New("this system cannot pause a process") }
