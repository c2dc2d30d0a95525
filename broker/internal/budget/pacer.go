package budget

import (
	"errors"
	"math"
	"weak"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/sim/host"
)

const probePaused = "work.paused"

// Probes lists the package's probes.
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{{
		Name: probePaused, Stalls: true,
		Help: "long work, such as validation, compaction or a coordinator's load, has let other tasks run",
	}}
}

// mediumSlices is how many slices a batch may expand to without queueing behind
// the largest ones.
const mediumSlices = 16

// Pacer cuts a node's long work into slices, between which its other tasks run,
// heartbeats above all. It counts for the whole node: were each task allowed a
// slice, a thousand busy ones would still keep a heartbeat waiting.
//
// A nil Pacer never waits.
type Pacer struct {
	host      host.Host
	processor host.Processor
	slice     int
	// unpaused is the work done since the last pause.
	unpaused int
	// turn is the line in which tasks wait once a slice is used up.
	turn *Pool
	// small holds a batch of up to a slice, which is done with before the next wait.
	small batch.Room
	// A larger one goes to the first bench that it fits.
	medium, large bench
}

// bench holds one open batch at a time, which bounds their memory.
type bench struct {
	lock *Pool
	// room is one that is too large to share. It is reused until the garbage collector finds it idle.
	room weak.Pointer[batch.Room]
}

// NewPacer returns a pacer whose slices are of the given number of bytes.
func NewPacer(h host.Host, slice int) *Pacer {
	return &Pacer{
		host: h, processor: host.ProcessorOf(h), slice: slice,
		turn: NewPool(h, 1), medium: bench{lock: NewPool(h, 1)}, large: bench{lock: NewPool(h, 1)},
	}
}

// Spend counts work that the running task has done. It never waits.
func (p *Pacer) Spend(bytes int) {
	if p != nil {
		p.unpaused += bytes
		p.processor.Spend(bytes)
	}
}

// AwaitTurn comes before new work. If the node has used up a slice, it waits
// until the other tasks have run, and reports true.
func (p *Pacer) AwaitTurn() (waited bool) {
	if p == nil || p.unpaused < p.slice && p.turn.Used() == 0 {
		return false
	}
	p.turn.Take(1)
	if done := p.unpaused; done >= p.slice {
		p.unpaused = 0
		// A simulated host lets the time of that work pass here.
		p.processor.Compute(func() int { return done })
	}
	p.turn.Give(1)
	return true
}

// Mark is a probe in the middle of long work, at which a script can make it wait.
func (p *Pacer) Mark(probe string) {
	if p != nil {
		p.host.ProbeStall(probe)
	}
}

// Pause is AwaitTurn in the middle of long work, where a script can strike.
func (p *Pacer) Pause() {
	if p.AwaitTurn() {
		p.host.ProbeStall(probePaused)
	}
}

// Open is a batch.Opener that waits. Records of more than a slice are expanded,
// and job runs, beside the node's tasks. So job must not use the host, and b
// and what job touches must be the caller's own.
func (p *Pacer) Open(b batch.Batch, limit int, job func(batch.Opened) error) error {
	if p == nil {
		return batch.OpenNow(b, limit, job)
	}
	p.Pause()
	// Only expanding tells the size, so each attempt allows more than the last.
	a := attempt{batch: b, limit: limit, job: job}
	p.Spend(a.try(&p.small, p.slice))
	if a.needsMore {
		p.tryBeside(&a, &p.medium, mediumSlices*p.slice)
	}
	if a.needsMore {
		p.tryBeside(&a, &p.large, math.MaxInt)
	}
	return a.err
}

func (p *Pacer) tryBeside(a *attempt, on *bench, allowed int) {
	on.lock.Take(1)
	room := on.room.Value()
	if room == nil {
		room = batch.BorrowRoom()
	}
	beside := *a // so that a small batch's attempt stays off the heap
	p.processor.Compute(func() int { return beside.try(room, allowed) })
	*a = beside
	if returned := room.Return(); !returned {
		on.room = weak.Make(room)
	}
	on.lock.Give(1)
	p.host.ProbeStall(probePaused)
}

// attempt is a job on one batch, which runs once the records fit what is allowed.
type attempt struct {
	batch batch.Batch
	limit int
	job   func(batch.Opened) error

	needsMore bool
	err       error
}

// try returns the bytes that it went through.
func (a *attempt) try(room *batch.Room, allowed int) int {
	if len(a.batch) > allowed {
		a.needsMore = true
		return 0
	}
	opened, err := a.batch.Open(room, min(allowed, a.limit))
	a.err = err
	a.needsMore = errors.Is(err, batch.ErrTooLarge) && allowed < a.limit
	if err != nil {
		return min(allowed, a.limit)
	}
	a.err = a.job(opened)
	return batch.HeaderSize + opened.Size()
}
