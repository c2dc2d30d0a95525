package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

const (
	firstRestartDelay   = 50 * time.Millisecond
	longestRestartDelay = 5 * time.Second
	// firstStarts is how often a node may exit before it has ever served.
	firstStarts  = 4
	stopTimeout  = 20 * time.Second
	servingCheck = 10 * time.Millisecond
	waitReminder = 10 * time.Second
)

// supervisor keeps one node running.
type supervisor struct {
	config               broker.Config
	dir                  string
	serverTLS, clientTLS *tls.Config
	log                  *slog.Logger
	// wholeCluster says that the other nodes are in this process too.
	wholeCluster bool
	stopOnDamage bool
	// serving is closed when the node first serves.
	serving chan struct{}
}

// exitError is a node's own exit, which a restart may cure.
type exitError struct{ error }

func (e exitError) Unwrap() error { return e.error }

func (s *supervisor) run(ctx context.Context) error {
	delay := firstRestartDelay
	for starts := 1; ; starts++ {
		started := time.Now()
		err := s.runOnce(ctx)
		if err == nil {
			return nil
		}
		if panicked, ok := errors.AsType[*oshost.PanicError](err); ok {
			s.log.Error("assertion failed", "error", panicked.Error(), "stack", string(panicked.Stack))
			return fmt.Errorf("node %d: %w", s.config.NodeID, panicked)
		}
		_, exited := errors.AsType[exitError](err)
		// A full disk is waited out, since the node needs only some room.
		hopeless := !exited || starts >= firstStarts && !errors.Is(err, syscall.ENOSPC)
		if ctx.Err() != nil || errors.Is(err, errDamaged) || !s.hasServed() && hopeless {
			return fmt.Errorf("node %d: %w", s.config.NodeID, err)
		}
		if time.Since(started) > longestRestartDelay {
			delay = firstRestartDelay
		}
		s.log.Error("exited", "error", err.Error(), "restart_in", delay.String())
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(delay):
			delay = min(2*delay, longestRestartDelay)
		}
	}
}

// runOnce is one life of the node. It returns nil after a clean stop.
func (s *supervisor) runOnce(ctx context.Context) error {
	h, err := oshost.New(oshost.Options{Dir: s.dir, ServerTLS: s.serverTLS, ClientTLS: s.clientTLS, Logger: s.log})
	if err != nil {
		return err
	}
	defer h.Stop()
	var nodeHost host.Host = leveledHost{h, s.log}
	if s.stopOnDamage {
		nodeHost = stopsOnDamage{leveledHost{h, s.log}}
	}
	var node *broker.Node
	if h.Do(func() { node, err = broker.Start(nodeHost, s.config) }) != nil {
		return exitError{h.Wait()}
	} else if err != nil {
		return err
	}
	s.log.Info("starting", "listen", s.config.Listen, "dir", s.dir, "tls", s.serverTLS != nil)
	h.Go("readiness", func() { s.watchUntilServing(h, node) })
	select {
	case <-h.Done():
		return exitError{h.Wait()}
	case <-ctx.Done():
		return s.stop(h, node)
	}
}

func (s *supervisor) watchUntilServing(h *oshost.Host, node *broker.Node) {
	for remindAt := h.Now() + waitReminder; !s.serves(node.Status()); h.Sleep(servingCheck) {
		if h.Now() > remindAt {
			s.log.Warn("not serving yet: a new cluster needs every node up once, and a rebuilt node a majority", "nodes", strings.Join(s.config.Nodes, ","))
			remindAt += waitReminder
		}
	}
	s.log.Info("serving")
	if !s.hasServed() {
		close(s.serving)
	}
}

// serves waits for a controller only if the quorum is in this process. Nodes
// that are started one by one must each be ready without the others.
func (s *supervisor) serves(status broker.Status) bool {
	return status.Serving && (!s.wholeCluster || status.Metadata.Leader != 0)
}

func (s *supervisor) stop(h *oshost.Host, node *broker.Node) error {
	giveUp := time.AfterFunc(stopTimeout, h.Kill)
	defer giveUp.Stop()
	if h.Do(node.Stop) == nil {
		s.log.Info("stopped")
		return nil
	}
	if cause := h.Wait(); cause != nil {
		return fmt.Errorf("while stopping: %w", cause)
	}
	return fmt.Errorf("the final checkpoint took over %v and was abandoned; the next start replays the log", stopTimeout)
}

func (s *supervisor) hasServed() bool {
	select {
	case <-s.serving:
		return true
	default:
		return false
	}
}

func (s *supervisor) awaitServing(ctx context.Context) bool {
	select {
	case <-s.serving:
		return true
	case <-ctx.Done():
		return false
	}
}

// leveledHost gives each of the broker's trace events a log level.
type leveledHost struct {
	*oshost.Host
	log *slog.Logger
}

func (h leveledHost) Tracing() bool { return h.log.Enabled(context.Background(), slog.LevelWarn) }

func (h leveledHost) Trace(event string, attrs ...any) {
	h.log.Log(context.Background(), eventLevel(event), event, attrs...)
}

// eventLevel keeps what happens for each request or transaction out of the
// default log.
func eventLevel(event string) slog.Level {
	switch event {
	case "peer-refused", "peer-silent", "rebuilding", "connection-refused", "authentication-failed":
		return slog.LevelWarn
	case "damaged", "entries-lost", "short-of-space":
		return slog.LevelWarn
	case "txn", "follower", "group.withheld", "group.old-epoch-committed":
		return slog.LevelDebug
	}
	return slog.LevelInfo
}
