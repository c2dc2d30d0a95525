package app

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/child"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

// crew is the instances of a run.
type crew struct {
	workers []*worker
	lives   []*life
	// operator evicts them.
	operator workload.Process
	// running counts the real processes. While there is none, the world skips time.
	running int
	// startedAt is when the last of them first connected, by the run's working time.
	startedAt time.Duration
	ended     bool
	// revivedAt is when all were last restarted because none got anywhere.
	revivedAt time.Duration
	// notes say what was done to instances beyond the script.
	notes []string
}

// worker is a machine that runs one instance after another, in one folder.
type worker struct {
	// name is what its instances are told. A replacement has the same.
	name    string
	machine *sim.Machine
	// errands start and signal its real processes, one after another.
	errands *bridge.Errands
	lives   int
	last    *life
	// retired workers start no more instances. A finished one's last ended well, for want of work.
	retired, finished bool
	// failures counts the lives in a row that ended by themselves with nothing
	// committed, and unexcused those of them that no fault explains.
	failures, unexcused int
}

// life is one real process, and the simulated one that stands for it. Faults strike
// the simulated one, and the real one follows.
type life struct {
	// name is its name in the history, such as worker-1.3.
	name    string
	worker  *worker
	process *sim.Process
	host    host.Host
	gateway *bridge.Gateway
	// real belongs to the worker's errands. It is nil if the program could not start.
	real         *child.Process
	logPath, log string
	memberships  []membership

	// started and the other times are by the world's clock. It is awake unless dead or frozen.
	started, thawedAt, awakeAt time.Duration
	// calm is true if it began after the faults, and advanced once it has committed further input.
	calm, connected, advanced      bool
	frozen, hung, stopping, exited bool
	// ending is why it exited.
	ending error
}

func (r *run) addWorker(name, machine string) *worker {
	w := &worker{name: name, machine: r.env.World.Machine(machine), errands: r.env.Driver.Errands()}
	r.workers = append(r.workers, w)
	r.env.Processes.Start(machine, func(h host.Host) { r.live(w, h) })
	r.env.Processes.OnStop(machine, func() { w.stop() })
	return w
}

// live is a process's first task. If it returns, the worker has ended for good.
func (r *run) live(w *worker, h host.Host) {
	if r.ended || w.retired {
		return
	}
	wiped := w.wasWiped(h)
	w.lives++
	l := &life{
		name: fmt.Sprintf("%s.%d", w.machine.Name(), w.lives), worker: w, process: w.machine.Process(), host: h,
		started: r.env.World.Now(), awakeAt: r.env.World.Now(), calm: r.isCalm(),
	}
	l.logPath = filepath.Join(r.dir, l.name+".log")
	w.last, r.lives = l, append(r.lives, l)

	bootstrap, err := r.openGateway(l, r.tap.Process(l.name, func(op *model.Op) { r.acknowledged(l, op) }))
	defer l.gateway.Close()
	if err != nil {
		r.env.Runner.Abort(fmt.Errorf("opening ports for %s: %w", l.name, err))
		return
	}
	r.launch(l, bootstrap, wiped)
	defer l.signal((*child.Process).Kill)
	for !l.exited || l.stopping {
		h.Park(host.Forever)
	}
	r.restart(l)
}

// wasWiped looks for a mark on the simulated disk, which stands for the real folder.
func (w *worker) wasWiped(h host.Host) bool {
	const mark = "state"
	if slices.Contains(w.machine.Disk().Names(), mark) {
		return false
	}
	if file, err := h.Disk().Create(mark); err == nil {
		file.Close()
		_ = h.Disk().SyncDir() // if it fails, the next life has an empty folder
	}
	return true
}

func (r *run) launch(l *life, bootstrap string, wiped bool) {
	driver, task := r.env.Driver, l.host.Self()
	start := launch{
		program: r.program, name: l.worker.name, bootstrap: bootstrap, logPath: l.logPath, wipe: wiped,
		dir: filepath.Join(r.dir, l.worker.machine.Name()), now: r.env.World.Machine("source").WallClock(),
	}
	exited := func(err error) {
		l.exited, l.ending = true, err
		r.running--
		driver.Skip(r.running == 0)
		if l.process.Alive() {
			task.Wake()
		}
	}
	r.running++
	driver.Skip(false)
	l.worker.errands.Add(func() {
		real, err := start.start()
		if err != nil {
			driver.Post(func() { exited(err) })
			return
		}
		l.real = real
		go func() {
			err := real.Wait()
			driver.Post(func() { exited(err) })
		}()
	})
}

func (l *life) signal(send func(*child.Process)) {
	l.worker.errands.Add(func() {
		if l.real != nil {
			send(l.real)
		}
	})
}

// stop asks the instance to end, and waits. It runs as one of the instance's tasks.
func (w *worker) stop() {
	l := w.last
	if l == nil || !l.process.Alive() {
		return
	}
	l.stopping = true
	l.signal((*child.Process).Terminate)
	for !l.exited {
		l.host.Sleep(tick)
	}
}

// restart deals with an instance that has ended by itself, as a service manager would.
func (r *run) restart(l *life) {
	const mostUnexcused, mostUnderFaults, longLife = 3, 5, time.Minute
	w, ending := l.worker, "exit status 0"
	if l.hung {
		ending = "it closed its connections and stayed alive, so it was killed"
	} else if l.ending != nil {
		ending = l.ending.Error()
	}
	l.host.Trace("exited", "status", ending)
	tried := l.gateway.LastUsed() > 0
	w.finished = l.ending == nil && l.connected && len(r.ledger.behind()) == 0
	if l.advanced || w.finished || r.env.World.Now()-l.started > longLife {
		w.failures, w.unexcused = 0, 0
	} else {
		w.failures++
		if l.calm || !tried {
			w.unexcused++
		}
	}
	switch {
	case w.retired:
		return
	case !tried && l == r.lives[0]:
		r.giveUp(l, "the program ended before it connected to a broker (%s)", ending)
	case w.unexcused >= mostUnexcused:
		r.giveUp(l, "the program crashes in a loop: %s ended %d times with nothing committed (%s)%s",
			w.name, w.failures, ending, r.sharingHint())
	case w.failures >= mostUnderFaults:
		r.endFaults()
	}
	delay := r.Values.Millis("restart-delay-ms") << min(w.failures, mostUnexcused)
	r.env.Processes.Crash(w.machine.Name(), delay, false)
}

func (r *run) sharingHint() string {
	if len(r.workers) == 1 {
		return ""
	}
	return "\nif instances cannot share a folder, a port or a transactional id, " +
		"make those of {dir} and {instance}, or use --set workers=1 --set instance-faults=0"
}

var errNotStarted = errors.New("the program was not running")

func (r *run) scaleUp() (undo func(), err error) {
	if !r.hasRead {
		return nil, errNotStarted
	}
	name := fmt.Sprintf("extra-%d", r.added())
	w := r.addWorker(name, name)
	return func() { r.retire(w) }, nil
}

// added numbers the next worker beyond those that the run began with.
func (r *run) added() int { return len(r.workers) + 1 - r.Values.Int("workers") }

// retire stops a worker cleanly, and for good.
func (r *run) retire(w *worker) {
	const grace = 10 * time.Second
	w.retired = true
	r.env.World.After(grace, w.machine.Kill)
	if w.machine.Up() {
		w.machine.Process().Host().Go("stop", func() {
			w.stop()
			w.machine.Kill()
		})
	}
}

// replace acts as an orchestrator does: it starts another instance in place of one
// that does not answer, and is slow to kill the old one.
func (r *run) replace(m *sim.Machine, frozen time.Duration) error {
	const zombieTime = 3 * time.Second
	w := r.workers[slices.IndexFunc(r.workers, func(w *worker) bool { return w.machine == m })]
	if w.retired {
		return errors.New("its target was on its way out")
	}
	w.retired = true
	r.env.Processes.Pause(m.Name(), frozen)
	r.env.World.After(frozen+zombieTime, m.Kill)
	r.addWorker(w.name, fmt.Sprintf("%s-r%d", w.name, r.added()))
	return nil
}
