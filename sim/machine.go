package sim

import (
	"strconv"

	"github.com/oncesim/oncesim/sim/host"
)

// Machine has a name, a clock and a disk, and runs one process at a time.
type Machine struct {
	world   *World
	name    string
	index   int
	clock   clock
	disk    *Disk
	links   []*Link // by the index of the receiver
	process *Process
	starts  int
	off     bool
}

// Machine returns the machine of that name, and creates it at first mention.
// The name is also the host part of its addresses, as in "node1:9092".
func (w *World) Machine(name string) *Machine {
	m := w.byName[name]
	if m == nil {
		m = &Machine{world: w, name: name, index: len(w.machines), clock: clock{rate: million}}
		w.byName[name] = m
		w.machines = append(w.machines, m)
	}
	return m
}

// Machines lists the machines in order of creation. Do not change the slice.
func (w *World) Machines() []*Machine { return w.machines }

// Name is the name the machine was created with.
func (m *Machine) Name() string { return m.name }

// Address is how others dial a port of this machine.
func (m *Machine) Address(port int) string { return m.name + ":" + strconv.Itoa(port) }

// Process is the live process, or nil.
func (m *Machine) Process() *Process { return m.process }

// Up reports whether a process is alive on the machine, paused or not.
func (m *Machine) Up() bool { return m.process != nil }

// Paused reports whether the machine's process is paused.
func (m *Machine) Paused() bool { return m.process != nil && m.process.paused }

// Start powers the machine on and starts a process that has no tasks yet. It
// panics if the last one is still alive.
func (m *Machine) Start() *Process {
	if m.process != nil {
		panic("sim: " + m.name + " is already running a process")
	}
	m.starts++
	m.off = false
	random := m.world.Rand("sim/process/" + m.name + "/" + strconv.Itoa(m.starts))
	m.process = &Process{world: m.world, machine: m, random: random}
	m.trace("start")
	return m.process
}

// Run is Start with main as the first task. The process outlives main.
func (m *Machine) Run(main func(h host.Host)) *Process {
	p := m.Start()
	h := p.Host()
	h.Go("main", func() { main(h) })
	return p
}

// Kill ends the process, if there is one. Its connections are reset, and what
// it wrote to files stays in the page cache.
func (m *Machine) Kill() {
	if m.process != nil {
		m.trace("kill")
		m.process.die()
		m.world.bury()
	}
}

// PowerOff ends the process and loses any part of what was not synced. The
// machine answers nothing until its next Start, so peers learn nothing until
// they write to it after that. See Config.LateRequests for the exception.
func (m *Machine) PowerOff() {
	m.trace("power-off")
	m.off = true
	if m.process != nil {
		m.process.die()
	}
	if m.disk != nil {
		m.disk.powerOff()
	}
	m.world.bury()
}

// Pause stops the process while its clock runs on and bytes queue up for it.
// If a hook pauses the running task, the task stops right there and is the
// first to continue; a running timer callback finishes first.
func (m *Machine) Pause() {
	if p := m.process; p != nil && !p.paused {
		p.paused = true
		m.trace("pause")
	}
}

// Resume undoes Pause.
func (m *Machine) Resume() {
	p := m.process
	if p == nil || !p.paused {
		return
	}
	p.paused = false
	m.trace("resume")
	switch {
	case p.frozen == nil:
		p.releaseBacklog()
	case !p.frozen.ready:
		m.world.queue.makeReady(&p.frozen.event)
	}
}

func (m *Machine) trace(event string, attrs ...any) { m.world.Trace(m.name, event, attrs...) }
