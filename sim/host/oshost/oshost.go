// Package oshost implements package host on the real machine: TCP sockets,
// files in one folder and the system's clocks. Of our packages it imports only
// host.
//
// The methods of host.Host are for the host's own tasks and timers; Do gets
// other goroutines in. The remaining methods are safe from any goroutine.
package oshost

import (
	"context"
	cryptorand "crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// ErrEnded is returned for a call on a host that has ended.
var ErrEnded = errors.New("the host has ended")

// Options configures a Host. Every field may be left out.
type Options struct {
	// Dir is the folder behind Disk, and is created if it is missing. Without
	// it the host has no files.
	Dir string
	// ServerTLS secures accepted connections, and ClientTLS dialled ones.
	ServerTLS, ClientTLS *tls.Config
	// Logger receives Trace events at level Info.
	Logger *slog.Logger
}

// PanicError is a panic in a task or a timer. It ends that host only.
type PanicError struct {
	// Task is the task's name, or "timer".
	Task  string
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic in %s: %v", e.Task, e.Value) }

// Host is one process's worth of tasks, sockets and files.
type Host struct {
	options Options
	turns   *turns
	random  *rand.Rand
	folder  *folder
	timers  timers

	ctx        context.Context // ends with the host
	cancel     context.CancelFunc
	dead       atomic.Bool // set under turns.mu
	goroutines sync.WaitGroup
	done       chan struct{}

	// Guarded by turns.mu.
	cause   error
	sockets map[socket]struct{}
	probes  map[string]int
}

// socket is a connection or a listener, which must end with its host.
type socket interface{ abort() }

var (
	_ host.Host       = (*Host)(nil)
	_ host.Processor  = (*Host)(nil)
	_ host.ServerConn = (*conn)(nil)
)

// New starts a host that has no tasks yet. Stop it to release its resources.
func New(options Options) (*Host, error) {
	var seed [32]byte
	if _, err := cryptorand.Read(seed[:]); err != nil {
		return nil, fmt.Errorf("seeding randomness: %w", err)
	}
	h := &Host{
		options: options, turns: &turns{}, random: rand.New(rand.NewChaCha8(seed)),
		timers: timers{changed: make(chan struct{}, 1)}, done: make(chan struct{}),
		sockets: map[socket]struct{}{}, probes: map[string]int{},
	}
	var err error
	if h.folder, err = openFolder(h, options.Dir); err != nil {
		return nil, err
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.Go(timerTask, h.runTimers)
	return h, nil
}

// Do runs fn as a task and waits for it. If the host ends first, it returns
// ErrEnded joined to the cause. Tasks must not call it.
func (h *Host) Do(fn func()) error {
	finished := make(chan struct{})
	h.Go("do", func() {
		fn()
		close(finished)
	})
	select {
	case <-finished:
	case <-h.done:
	}
	select {
	case <-finished:
		return nil
	default:
		return errors.Join(ErrEnded, h.Wait())
	}
}

// Kill ends the host as a crash would, and does not wait: its ports are free
// when Kill returns, and its files once Done is closed. Tasks may call it.
func (h *Host) Kill() { h.end(nil) }

// Stop kills the host and waits until none of its goroutines is left. Tasks
// must not call it.
func (h *Host) Stop() {
	h.Kill()
	<-h.done
}

// Done is closed when the host has ended and released everything.
func (h *Host) Done() <-chan struct{} { return h.done }

// Wait waits for Done and returns the cause given to Exit, a *PanicError, or
// nil after Kill or Stop.
func (h *Host) Wait() error {
	<-h.done
	return h.cause
}

// Exit ends the host. Only its own tasks and timers may call it.
func (h *Host) Exit(cause error) {
	h.end(cause)
	panic(ErrEnded)
}

func (h *Host) end(cause error) {
	g := h.turns
	g.mu.Lock()
	if h.dead.Swap(true) {
		g.mu.Unlock()
		return
	}
	sockets := h.sockets
	h.cause, h.sockets = cause, nil
	g.mu.Unlock()

	h.cancel()
	for s := range sockets {
		s.abort()
	}
	go func() {
		h.goroutines.Wait()
		h.folder.close()
		close(h.done)
	}()
}

// adopt ties a socket and its goroutines to the host's life. It reports false,
// and aborts the socket, if that is over.
func (h *Host) adopt(s socket, goroutines ...func()) bool {
	h.turns.mu.Lock()
	defer h.turns.mu.Unlock()
	if h.dead.Load() {
		s.abort()
		return false
	}
	h.sockets[s] = struct{}{}
	for _, fn := range goroutines {
		h.goroutines.Go(fn)
	}
	return true
}

func (h *Host) forget(s socket) {
	h.turns.mu.Lock()
	defer h.turns.mu.Unlock()
	delete(h.sockets, s)
}

var origin = time.Now()

// Now is the same clock on every host of this program.
func (h *Host) Now() time.Duration { return time.Since(origin) }

// UnixMilli is the system's wall clock.
func (h *Host) UnixMilli() int64 { return time.Now().UnixMilli() }

// Rand is ChaCha8, seeded by the operating system.
func (h *Host) Rand() *rand.Rand { return h.random }

// Disk is the folder named in Options.
func (h *Host) Disk() host.Disk { return h.folder }

// Probe adds to a counter.
func (h *Host) Probe(name string) {
	h.turns.mu.Lock()
	defer h.turns.mu.Unlock()
	h.probes[name]++
}

// ProbeStall adds to a counter, and never stalls.
func (h *Host) ProbeStall(name string) { h.Probe(name) }

// Probes returns how often each probe has been reached.
func (h *Host) Probes() map[string]int {
	h.turns.mu.Lock()
	defer h.turns.mu.Unlock()
	return maps.Clone(h.probes)
}

// Tracing reports whether there is a logger that takes level Info.
func (h *Host) Tracing() bool {
	return h.options.Logger != nil && !h.dead.Load() && h.options.Logger.Enabled(h.ctx, slog.LevelInfo)
}

// Trace logs an event.
func (h *Host) Trace(event string, attrs ...any) {
	if h.Tracing() {
		h.options.Logger.Info(event, attrs...)
	}
}
