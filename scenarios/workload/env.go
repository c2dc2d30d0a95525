package workload

import (
	"fmt"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

// Env is the run that a workload is part of. All processes share it, and only
// one task runs at a time, so it needs no lock.
type Env struct {
	Config
	Plan Plan
	// Bootstrap lists the addresses of the brokers.
	Bootstrap []string
	World     *sim.World
	// Driver takes goroutines into the world. It is nil in a run without any.
	Driver    *bridge.Driver
	Recorder  *model.Recorder
	Processes Processes
	Runner    Runner
	// Login, if it has a user, replaces every login of the workload's.
	Login client.Login
	// StartFaults is for a plan with a Speed. Call it once, when the programs are at work.
	StartFaults func()
	// Nodes is nil unless the cluster is oncesim's simulated one.
	Nodes Nodes

	Phase Phase
	// Started is when the work began, by the world's clock.
	Started time.Duration
	// Awaiting is what the current phase waits for, to explain a missed deadline.
	Awaiting string
	// Complaint is the first answer that no correct cluster gives.
	Complaint error
	// ReadUpTo has the partitions whose final read stops short of their end.
	ReadUpTo map[client.Partition]int64
	// Found, if set, adds to the final read what no plan could know.
	Found Discoveries

	driver *Session
	tags   int64
}

// Discoveries are what a program turned out to use.
type Discoveries interface {
	// Created lists the partitions of the topics that it made itself.
	Created() []client.Partition
	// Groups lists, in order, the partitions for which it committed each group's offsets.
	Groups() map[string][]client.Partition
}

// Phase is how far the work has come.
type Phase int

// The phases, in order. Only Finishing and Resting can alternate.
const (
	Planning Phase = iota
	// Working is paced over [Span], and is when clients make trouble of their own.
	Working
	// Finishing is work without pacing or trouble.
	Finishing
	// Resting has the processes hold still, while the driver checks that all is done.
	Resting
	Over
)

// Processes starts and disturbs client processes, each on a machine of its own.
// No method waits, and any process may call them.
type Processes interface {
	// Start runs main as the first task of a new process. Faults may kill or
	// pause the process. After a kill, main runs again on a new host with the
	// same disk. When main returns the process ends for good, with its other
	// tasks and its connections.
	Start(name string, main func(host.Host))
	// Crash kills a process and restarts it after a while, with an empty disk
	// if wipe is set. It does nothing to a process that is down or has ended.
	Crash(name string, down time.Duration, wipe bool)
	// Pause freezes every task of a process, on the same terms.
	Pause(name string, d time.Duration)
	// OnStop gives a process that has been started a clean stop, which runs as one
	// of its tasks. Without one, the fault restart kills it.
	OnStop(name string, shutdown func())
}

// Nodes disturbs the node at an address. Unlike faults, these work after healing. No method waits.
type Nodes interface {
	// Depose ends the terms of all that it leads.
	Depose(address string)
	// Cramp leaves its disk so little space for a while that it refuses writes, from its next tick on.
	Cramp(address string, d time.Duration)
}

// Runner is what a workload can ask of the run itself. No method waits.
type Runner interface {
	// Inject adds a fault, whose time or count starts from now.
	Inject(faults.Fault) error
	// Call has the faults strike that wait for a client's call to one of [Plan.Calls], or for its return.
	Call(client *sim.Machine, way faults.TriggerKind, name string) faults.CallFate
	// PostponeHealing keeps the faults in force until release is called.
	PostponeHealing() (release func())
	// ClockSkew bounds how far faults have moved any clock from the true time.
	ClockSkew() time.Duration
	// Abort ends the run with an error that is no fault of the cluster's.
	Abort(error)
}

// Connect begins a new life of a process.
func (e *Env) Connect(h host.Host, p *Process) *Session {
	p.Lives++
	p.lastRetry = nil
	s := &Session{Env: e, Values: e.Values, Host: h, Process: p, Name: p.Name + "." + strconv.Itoa(p.Lives)}
	s.LogIn(e.Plan.Login)
	return s
}

// Drive returns a session for the task that runs the phases, with a fresh view
// of the cluster. It closes the one before.
func (e *Env) Drive(h host.Host, awaiting string) *Session {
	p := &Process{Name: "driver"}
	if e.driver != nil {
		p = e.driver.Process
		if e.driver.Host == h {
			e.driver.Client.Close()
		}
	}
	e.driver = e.Connect(h, p)
	e.Awaiting = awaiting
	for _, t := range e.Plan.Topics {
		e.driver.Client.Watch(t.Name)
	}
	return e.driver
}

// Pending says what the current phase waits for, and what the driver last retried.
func (e *Env) Pending() []string {
	pending := []string{"waiting for " + e.Awaiting}
	if e.driver != nil {
		pending = append(pending, e.driver.Process.pending()...)
	}
	return pending
}

// Process is a client program, and what is remembered of it through its lives.
type Process struct {
	// Name is that of its machine, by which a script can strike it.
	Name string
	// Main runs again after every crash, so keep its progress outside it.
	Main func(*Session)
	// Follows is true of a process with no work of its own to finish, such as a
	// consumer. It must return, or set Resting, once the phase is [Resting].
	Follows bool

	// Lives counts its starts.
	Lives   int
	Resting bool

	ended     bool
	lastRetry error
}

func (p *Process) pending() []string {
	if p.lastRetry == nil || p.ended || p.Resting {
		return nil
	}
	return []string{fmt.Sprintf("%s last retried after %v", p.Name, p.lastRetry)}
}
