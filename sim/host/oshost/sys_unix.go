//go:build unix

package oshost

import (
	"errors"
	"os"
	"syscall"
)

const errRefused = syscall.ECONNREFUSED

// writeNow writes what the socket takes without blocking, which saves the
// usual reply a trip through another goroutine.
func writeNow(raw syscall.RawConn, p []byte) (n int, err error) {
	rawErr := raw.Write(func(fd uintptr) bool {
		n, err = syscall.Write(int(fd), p)
		return true
	})
	if err == syscall.EAGAIN || err == syscall.EINTR {
		err = nil
	}
	return max(n, 0), errors.Join(rawErr, err)
}

// syncFolder makes the names in a folder durable.
func syncFolder(open func(name string) (*os.File, error), name string) error {
	dir, err := open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
