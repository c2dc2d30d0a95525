package sim

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// Disk is a machine's folder of files, as faults see it.
type Disk struct {
	machine *Machine
	random  *rand.Rand

	files   map[string]*inode // as processes see them
	durable map[string]*inode // as a power cut leaves them at worst
	changes []nameChange      // lead from durable to files
	settled int               // how many changes came before those
	inodes  uint64
	spare   []*flush

	lastSynced *inode

	capacity, used int64
	squeezedTo     int64
	squeezedUntil  time.Duration

	slowBy                           time.Duration
	slowed                           []*task // those in a slow sync
	slowUntil, fullUntil             time.Duration
	readsFail, writesFail, syncsFail time.Duration // until
}

// nameChange gives a file a name, or takes its name away if that is empty.
type nameChange struct {
	file *inode
	name string
}

// DiskOps is a set of operations that Fail can break.
type DiskOps uint8

// Writes include creating, truncating, renaming and removing files.
const (
	Reads DiskOps = 1 << iota
	Writes
	Syncs
)

// Disk is the machine's disk.
func (m *Machine) Disk() *Disk {
	if m.disk == nil {
		m.disk = &Disk{
			machine: m, random: m.world.Rand("sim/disk/" + m.name),
			files: map[string]*inode{}, durable: map[string]*inode{},
		}
	}
	return m.disk
}

// Names lists the files in sorted order.
func (d *Disk) Names() []string { return slices.Sorted(maps.Keys(d.files)) }

// Contents copies what a process would read from a file. It is nil if there is none.
func (d *Disk) Contents(name string) []byte {
	if f := d.files[name]; f != nil {
		return append([]byte{}, f.cache...)
	}
	return nil
}

// Slow makes each sync that starts within duration take between half of extra
// and all of it longer.
func (d *Disk) Slow(duration, extra time.Duration) {
	d.slowBy = extra
	d.extend(&d.slowUntil, duration)
	d.machine.trace("disk-slow", "for", duration, "by", extra)
}

// Fail makes operations fail with EIO for a duration. As on Linux, the sectors
// of a failed sync still read back but count as clean, so a later sync
// succeeds without them and a power cut shows that some were never stored.
func (d *Disk) Fail(duration time.Duration, ops DiskOps) {
	if ops&Reads != 0 {
		d.extend(&d.readsFail, duration)
	}
	if ops&Writes != 0 {
		d.extend(&d.writesFail, duration)
	}
	if ops&Syncs != 0 {
		d.extend(&d.syncsFail, duration)
	}
	d.machine.trace("disk-fail", "for", duration, "reads", ops&Reads != 0, "writes", ops&Writes != 0, "syncs", ops&Syncs != 0)
}

// Heal ends Slow, Fill, Squeeze and Fail early. Syncs that are being slowed
// finish at the usual speed.
func (d *Disk) Heal() {
	d.slowUntil, d.fullUntil, d.readsFail, d.writesFail, d.syncsFail = 0, 0, 0, 0, 0
	d.squeezedUntil = 0
	for _, t := range d.slowed {
		t.unblock()
	}
}

// Wipe kills the machine's process and empties the disk.
func (d *Disk) Wipe() {
	clear(d.files)
	clear(d.durable)
	d.changes, d.used = nil, 0
	d.machine.trace("disk-wipe")
	d.machine.Kill()
}

func (d *Disk) extend(until *time.Duration, duration time.Duration) {
	*until = max(*until, later(d.machine.world.now, duration))
}

func (d *Disk) within(until time.Duration) bool { return d.machine.world.now < until }

// awaitSync has the running task wait as long as a sync takes.
func (d *Disk) awaitSync(t *task) {
	took := d.machine.world.config.SyncTime.draw(d.random)
	if d.within(d.slowUntil) {
		d.awaitSlowness(t)
	}
	t.wait(sleeping, d.machine.deadline(took))
}

// awaitSlowness is the part of a sync that Heal can cut short.
func (d *Disk) awaitSlowness(t *task) {
	d.slowed = append(d.slowed, t)
	defer func() { d.slowed = slices.DeleteFunc(d.slowed, func(other *task) bool { return other == t }) }()
	t.wait(blocked, d.machine.deadline(Range{d.slowBy / 2, d.slowBy}.draw(d.random)))
}

func (d *Disk) setName(f *inode, name string) {
	d.changes = append(d.changes, nameChange{f, name})
	if name == "" {
		d.unlink(f)
	} else {
		if replaced := d.files[name]; replaced != nil {
			d.unlink(replaced)
		}
		d.files[name] = f
	}
	d.machine.world.record(f.id, recordName, []byte(name))
}

// store makes one change durable. A rename is atomic: a file never has two names.
func (d *Disk) store(c nameChange) {
	if d.durable[c.file.durableName] == c.file {
		delete(d.durable, c.file.durableName)
	}
	if c.file.durableName = c.name; c.name != "" {
		d.durable[c.name] = c.file
	}
}

// settle is store for the oldest change. A file that loses its name to that
// has no later change that could give it another.
func (d *Disk) settle(c nameChange) {
	gone := c.file
	if c.name != "" {
		gone = d.durable[c.name]
	}
	d.store(c)
	if gone != nil && (c.name == "" || gone != c.file) {
		gone.deleted = true
		gone.releaseIfUnreachable()
	}
}

func (d *Disk) powerOff() {
	// A file whose move was lost still holds its old name, and no file system
	// lets another file take that name and so destroy it.
	stranded := map[*inode]bool{}
	keep := survival(d.random, len(d.changes))
	for _, c := range d.changes {
		if keep() && !stranded[d.durable[c.name]] {
			d.store(c)
			delete(stranded, c.file)
		} else if c.name != "" && c.file.durableName != "" {
			stranded[c.file] = true
		}
	}
	d.changes = nil
	d.files = maps.Clone(d.durable)
	d.used = 0
	for _, name := range d.Names() {
		f := d.files[name]
		f.powerOff(d.random)
		f.unlinked = false
		d.resized(f, 0)
	}
}

// survival decides which of n unsynced changes outlive a power cut. Tossing a
// coin for each would almost never give the tidy outcomes: none, all, a
// prefix, or all but one.
func survival(random *rand.Rand, n int) (keep func() bool) {
	style, pivot, i := random.IntN(5), random.IntN(max(n, 1)), -1
	return func() bool {
		i++
		switch style {
		case 0:
			return false
		case 1:
			return true
		case 2:
			return i < pivot
		case 3:
			return i != pivot
		}
		return random.IntN(2) == 0
	}
}
