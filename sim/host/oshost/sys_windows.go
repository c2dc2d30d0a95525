package oshost

import (
	"os"
	"syscall"
)

const errRefused = syscall.Errno(10061) // WSAECONNREFUSED

// writeNow leaves all to the writer goroutine: these sockets have no write
// that is sure not to block.
func writeNow(syscall.RawConn, []byte) (int, error) { return 0, nil }

// syncFolder does nothing, because Windows cannot sync a folder opened for reading.
func syncFolder(func(name string) (*os.File, error), string) error { return nil }
