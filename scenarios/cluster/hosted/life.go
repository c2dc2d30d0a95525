package hosted

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/internal/bubbled"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

// member is a node through all its lives. It belongs to the world's owner.
type member struct {
	id      int
	machine *sim.Machine
	lives   int
	// dir is the folder of its next life, or of the present one.
	dir string
	// life is the present one, if any. started is set once its Start has returned, and
	// stopping once it has been asked to stop.
	life              *life
	started, stopping bool
}

func (m *member) serving() bool { return m.life != nil && m.machine.Up() && m.started && !m.stopping }

// life is what a node's goroutines share. Some never return, so it leads to the
// world only through its endpoint, which lets go of that with the process.
type life struct {
	node     *Node
	endpoint *bridge.Endpoint
	ctx      context.Context
	// askedToStop is closed for a clean stop, and stopped once the broker's stop has returned.
	askedToStop, stopped chan struct{}
}

// live is the first task of a node's process, and lasts as long.
func (c *hostedCluster) live(m *member, h host.Host) {
	m.lives++
	endpoint := c.env.Driver.Endpoint(m.machine.Process(), nil)
	l := &life{
		endpoint: endpoint, ctx: endpoint.Context(), askedToStop: make(chan struct{}), stopped: make(chan struct{}),
		node: &Node{
			ID: m.id, Host: m.machine.Name(), Hosts: slices.Clone(c.hosts), Dir: m.dir,
			Log:   whileAlive{endpoint.Context(), bubbled.Lines(fmt.Sprintf("%s.%d", m.machine.Name(), m.lives))},
			Needs: c.env.Plan.Needs, Values: maps.Clone(c.env.Values), endpoint: endpoint,
		},
	}
	m.life, m.started, m.stopping = l, false, false
	c.lives = append(c.lives, l)
	// The task unwinds straight after the event that ends the process, before any goroutine runs again.
	defer c.bequeath(m)

	started := make(chan error, 1)
	start := c.broker.Start
	l.spawn(func() { l.run(start, started) })
	var err error
	c.env.Driver.Await(h, func() {
		select {
		case err = <-started:
		case <-l.ctx.Done():
		}
	})
	if err != nil {
		c.failStart(m, err)
	}
	m.started = err == nil
	for {
		h.Park(host.Forever)
	}
}

func (c *hostedCluster) failStart(m *member, err error) {
	// The folder's path would make every such failure a different one.
	cause := strings.ReplaceAll(err.Error(), m.dir, "DIR")
	c.env.Runner.Fail(checker.Violation{
		Check: "assertions", Kind: checker.Assertion,
		Summary: fmt.Sprintf("%s did not start, in its life %d: %s", m.machine.Name(), m.lives, cause),
		Promise: "A node starts, and recovers from any crash by itself.",
	}, cause)
}

// bequeath gives the next life a copy of the folder as it is at this instant.
// Goroutines cannot be killed, so the old life keeps the original to do with as it likes.
func (c *hostedCluster) bequeath(m *member) {
	m.life = nil
	if c.audited {
		return
	}
	old := m.dir
	m.dir = c.folder(m)
	if err := os.CopyFS(m.dir, os.DirFS(old)); err != nil {
		c.env.Runner.Abort(fmt.Errorf("keeping the folder of %s: %w", m.machine.Name(), err))
	}
}

// folder names that of a node's next life.
func (c *hostedCluster) folder(m *member) string {
	return filepath.Join(c.scratch, fmt.Sprintf("%s.%d", m.machine.Name(), m.lives+1))
}

// run starts the broker, and stops it when asked to or once the process is dead.
func (l *life) run(start func(context.Context, *Node) (func(), error), started chan<- error) {
	defer close(l.stopped)
	stop, err := start(l.ctx, l.node)
	started <- err
	if err != nil || stop == nil {
		return
	}
	select {
	case <-l.askedToStop:
	case <-l.ctx.Done():
	}
	stop()
}

// spawn runs fn on a goroutine of the node. A panic there, or on any goroutine that
// descends from it, ends the node's process. That of a dead node means nothing.
func (l *life) spawn(fn func()) {
	go func() {
		seeded.CatchPanics(func(value any) {
			err := &sim.PanicError{Task: "a goroutine", Value: value, Stack: debug.Stack()}
			_ = l.endpoint.Run(func(h host.Host) { h.Exit(err) })
		})
		fn()
	}()
}

// call runs fn on a goroutine of the node, once that is not paused, and never if it is dead by then.
func (l *life) call(fn func()) (done <-chan struct{}) {
	returned := make(chan struct{})
	l.spawn(func() {
		defer close(returned)
		if l.endpoint.Do(func() {}) == nil {
			fn()
		}
	})
	return returned
}

// whileAlive is a log that drops what a dead node says.
type whileAlive struct {
	ctx context.Context
	log io.Writer
}

func (w whileAlive) Write(p []byte) (int, error) {
	if w.ctx.Err() != nil {
		return len(p), nil
	}
	return w.log.Write(p)
}
