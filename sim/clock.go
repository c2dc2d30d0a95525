package sim

import (
	"math/bits"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

const (
	million = 1_000_000
	// distant is past the end of any run, and far from overflow at any drift.
	distant = 20 * 365 * 24 * time.Hour
)

// clock is a machine's monotonic clock: it showed base at true time since, and
// has advanced rate millionths of a second each second from then on.
type clock struct {
	since, base time.Duration
	rate        uint64
	wallOffset  time.Duration
}

func (c *clock) read(now time.Duration) time.Duration {
	if c.rate == million {
		return c.base + now - c.since
	}
	hi, lo := bits.Mul64(uint64(now-c.since), c.rate)
	elapsed, _ := bits.Div64(hi, lo, million)
	return c.base + time.Duration(elapsed)
}

// trueTime is when the clock first shows at least reading.
func (c *clock) trueTime(reading time.Duration) time.Duration {
	ahead := max(reading-c.base, 0)
	if c.rate == million {
		return c.since + ahead
	}
	hi, lo := bits.Mul64(uint64(ahead), million)
	elapsed, rest := bits.Div64(hi, lo, c.rate)
	return c.since + time.Duration(elapsed+min(rest, 1))
}

// SetDrift makes the machine's clocks gain ppm millionths of a second each
// second, or lose them if it is negative. Pending timers follow. The rate is
// kept between a tenth of the true one and ten times it.
func (m *Machine) SetDrift(ppm int) {
	w, c := m.world, &m.clock
	c.base, c.since = c.read(w.now), w.now
	c.rate = uint64(million + min(max(ppm, -million*9/10), 9*million))
	if m.process != nil {
		for _, x := range w.queue.ownedBy(m.process) {
			x.at = max(c.trueTime(x.event.deadline), w.now)
			x.event.heap.place(x.event.slot, x)
		}
	}
	m.trace("clock-drift", "ppm", ppm)
}

// JumpClock moves the wall clock by d, either way. Timers do not notice.
func (m *Machine) JumpClock(d time.Duration) {
	m.clock.wallOffset += d
	m.trace("clock-jump", "by", d)
}

// WallClock is what the machine believes the date to be.
func (m *Machine) WallClock() time.Time {
	return m.world.config.Epoch.Add(m.now() + m.clock.wallOffset)
}

func (m *Machine) now() time.Duration { return m.clock.read(m.world.now) }

// deadline is the clock's reading after a timeout, or host.Forever.
func (m *Machine) deadline(timeout time.Duration) time.Duration {
	if timeout >= distant {
		return host.Forever
	}
	return m.now() + max(timeout, 0)
}

// schedule has e fire when the machine's clock reaches deadline.
func (m *Machine) schedule(e *event, deadline time.Duration) {
	if deadline != host.Forever {
		e.deadline = deadline
		m.world.queue.schedule(e, m.world.now, m.clock.trueTime(deadline))
	}
}
