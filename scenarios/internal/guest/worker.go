package guest

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

// zombieTime is how long an instance that was replaced may run after it wakes.
const zombieTime = 10 * time.Second

// worker is a machine that runs one instance after another.
type worker struct {
	// name is what its instances are told. A replacement has the same.
	name      string
	machine   *sim.Machine
	lives     int
	lastError error
	stop      context.CancelFunc
	replaced  bool
	// frozenFor and awakeFor count the time paused, and awake since being replaced.
	frozenFor, awakeFor time.Duration
}

// Instance is one life of a worker, as its goroutines see it.
type Instance struct {
	*bridge.Endpoint
	Name    string
	Brokers []string

	// Client is its name in the history, such as worker-1.3.
	Client string

	*inside
}

// inside belongs to the world's owner, who drops it at the end so that a
// goroutine which never returns keeps no world alive.
type inside struct {
	run      *Run
	process  *sim.Process
	returned func(error)
}

func (r *Run) addWorker(name, machine string) {
	w := &worker{name: name, machine: r.env.World.Machine(machine), stop: func() {}}
	r.workers = append(r.workers, w)
	r.start(w)
}

func (r *Run) start(w *worker) {
	r.env.Processes.Start(w.machine.Name(), func(h host.Host) { r.live(w, h) })
}

// live is a process's first task. If it returns, the worker has ended for good.
func (r *Run) live(w *worker, h host.Host) {
	if r.stopping || w.replaced {
		return
	}
	w.lives++
	instance := &Instance{
		Name: w.name, Brokers: slices.Clone(r.env.Bootstrap), Client: fmt.Sprintf("%s.%d", w.machine.Name(), w.lives),
		inside: &inside{run: r, process: w.machine.Process()},
	}
	tap := r.tap.Process(instance.Client, func(op *model.Op) { r.acknowledged(w, h, op) })
	instance.Endpoint = r.env.Driver.Endpoint(w.machine.Process(), tap.Watch)
	ctx, stop := context.WithCancel(instance.Context())
	w.stop = stop

	var ending error
	self := h.Self()
	instance.returned = func(err error) {
		ending = err
		self.Wake()
	}
	r.instances = append(r.instances, instance)
	go instance.runMain(ctx, stop, r.app.Main)
	h.Park(host.Forever)

	if _, panicked := errors.AsType[*sim.PanicError](ending); panicked {
		h.Exit(ending)
	}
	h.Trace("returned", "error", fmt.Sprint(ending))
	if !r.stopping && !w.replaced {
		if ending != nil {
			w.lastError = ending
		}
		r.env.Processes.Crash(w.machine.Name(), r.Values.Millis("restart-delay-ms"), false)
	}
}

func (in *Instance) runMain(ctx context.Context, stop context.CancelFunc, main func(context.Context, *Instance) error) {
	defer stop()
	err := errors.New("runtime.Goexit, as from t.Fatal")
	defer func() {
		if value := recover(); value != nil {
			err = &sim.PanicError{Task: "Main", Value: value, Stack: debug.Stack()}
		}
		// An instance that has crashed has nothing more to say.
		_ = in.Do(func() { in.returned(err) })
	}()
	err = main(ctx, in)
}

func (r *Run) acknowledged(w *worker, h host.Host, op *model.Op) {
	r.steering.notify(w, op)
	switch op.Kind {
	case model.Send:
		h.ProbeStall(ProbeSent)
	case model.CommitOffsets:
		h.ProbeStall(ProbeOffsetsSent)
	case model.Commit:
		h.Probe(ProbeCommitted)
	default:
	}
}

// replaceFrozen acts as an orchestrator does: it starts another instance in
// place of one that does not answer, and is slow to kill the old one.
func (r *Run) replaceFrozen() {
	limit := r.Values.Millis("replace-after-ms")
	for r.host.Sleep(workload.Glance); r.env.Phase != workload.Over; r.host.Sleep(workload.Glance) {
		for _, w := range r.workers {
			switch {
			case w.machine.Paused():
				w.frozenFor += workload.Glance
				if limit > 0 && w.frozenFor >= limit {
					r.replace(w)
				}
			case w.replaced:
				w.awakeFor += workload.Glance
				if w.awakeFor >= zombieTime {
					w.machine.Kill()
				}
			default:
				w.frozenFor = 0
			}
		}
	}
}

func (r *Run) replace(w *worker) {
	if w.replaced {
		return
	}
	w.replaced = true
	r.addWorker(w.name, fmt.Sprintf("%s-r%d", w.name, len(r.workers)+1-r.Values.Int("workers")))
	r.host.Probe(probeReplaced)
}
