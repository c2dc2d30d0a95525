// Package host is the small interface that a node or a client lives on: a
// clock, tasks, sockets and one folder of files. The simulator implements it,
// and so does package oshost on the real machine. It imports nothing of ours.
//
// A host runs one task or timer callback at a time, so code on it needs no
// locks. Control passes to another task only inside a call documented as one
// that waits.
//
// These interfaces will not gain methods, so others may implement or wrap them.
// A new ability comes as a separate interface, found by a type assertion.
package host

import (
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// Forever is the timeout that never expires. A timeout of zero or less has
// already expired.
const Forever time.Duration = math.MaxInt64

// Errors that callers tell apart with errors.Is. A missing file is fs.ErrNotExist.
var (
	ErrTimeout = errors.New("timed out")
	ErrClosed  = errors.New("use of a closed connection")
	ErrReset   = errors.New("connection reset")
	ErrRefused = errors.New("connection refused")
)

// Host is one process's view of the world.
type Host interface {
	// Now is a monotonic clock with an arbitrary origin. It may drift.
	Now() time.Duration
	// UnixMilli is the wall clock. It may jump either way.
	UnixMilli() int64
	// Rand is the process's only source of randomness. On a real machine it is
	// unpredictable enough for nonces.
	Rand() *rand.Rand

	// Go starts a task, which first runs after the caller waits or returns.
	Go(name string, task func())
	// After calls fn once d has passed. fn must not wait.
	After(d time.Duration, fn func()) Timer
	// Self is the running task.
	Self() Task
	// Park waits until the running task is woken, and reports false if the
	// timeout came first. Callers check their condition again in a loop.
	Park(timeout time.Duration) bool
	// Sleep waits for d. Wake does not cut it short.
	Sleep(d time.Duration)
	// Exit ends the process, as a crash would. It does not return.
	Exit(cause error)

	Listen(address string) (Listener, error)
	// Dial waits for a connection.
	Dial(address string, timeout time.Duration) (Conn, error)
	// Disk is the process's folder. It outlives the process.
	Disk() Disk

	// Probe marks a moment that counts toward coverage and at which a script
	// can strike. It never waits.
	Probe(name string)
	// ProbeStall is Probe at a point where a script may also make the task wait.
	ProbeStall(name string)
	// Tracing reports whether Trace has a listener. Check it before building
	// Trace's arguments.
	Tracing() bool
	// Trace records an event, with alternating keys and values as in log/slog.
	Trace(event string, attrs ...any)
}

// Task is a thread of control that can wait.
type Task interface {
	// Wake makes the task runnable if it is in Park, and otherwise does nothing.
	Wake()
}

// Timer is a pending After call.
type Timer interface {
	// Stop cancels the call if it has not happened yet.
	Stop()
}

// Listener accepts connections on one address.
type Listener interface {
	// Accept waits for a connection, and returns ErrClosed after Close.
	Accept() (Conn, error)
	Close()
}

// Conn is an ordered byte stream. One task at a time may read it.
type Conn interface {
	// Read waits for at least one byte. It returns io.EOF after the peer's
	// orderly close, ErrReset after an abrupt one, and ErrTimeout, which leaves
	// the connection usable, when nothing came in time.
	Read(p []byte, timeout time.Duration) (int, error)
	// Write copies p to the send queue. It never waits.
	Write(p []byte) error
	// Queued is the size of the send queue, which grows when the peer is slow.
	Queued() int
	// Flush waits until the send queue is empty.
	Flush(timeout time.Duration) error
	// WasReset reports whether the connection is known to have ended abruptly,
	// so that nobody awaits the work it asked for.
	WasReset() bool
	RemoteAddress() string
	// Close wakes a waiting reader with ErrClosed. It may be called twice.
	Close()
}

// Disk is one flat folder. A create, rename or remove survives a power cut
// only after SyncDir, and a file's contents only after its Sync.
type Disk interface {
	// Create makes an empty file, replacing any of that name.
	Create(name string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// List returns the file names in sorted order.
	List() ([]string, error)
	Rename(from, to string) error
	// Remove unlinks a file. Handles that are open stay usable.
	Remove(name string) error
	// SyncDir waits until earlier changes to the folder are durable.
	SyncDir() error
}

// SpaceMeter is a Disk that can tell its size.
type SpaceMeter interface {
	// Space is the bytes that the process may still write, and the size of the
	// whole disk, which others may share. It fails if they are not known.
	Space() (free, total int64, err error)
}

// File is an open file. Only Sync waits.
type File interface {
	// ReadAt fills p, or returns the shorter count with io.EOF.
	ReadAt(p []byte, offset int64) (int, error)
	WriteAt(p []byte, offset int64) (int, error)
	Truncate(size int64) error
	Size() (int64, error)
	// Sync waits until writes made before the call are durable.
	Sync() error
	Close()
}

// ProbeInfo describes a probe for listings and for the script generator.
type ProbeInfo struct {
	Name string
	Help string
	// Stalls is true of probes marked with ProbeStall.
	Stalls bool
}
