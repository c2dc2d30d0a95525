package sim

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// Config sets the ordinary behaviour of a world. The zero value is a quiet
// local network with fast disks.
type Config struct {
	// Latency is the one-way delay of a write. The default is 100µs to 1ms.
	Latency Range
	// SpikeChance is the chance that a write takes Spike longer, 5ms to 50ms by
	// default. Later writes on its connection wait behind it.
	SpikeChance float64
	Spike       Range
	// StallChance is the chance that a write finds its whole link clogged for
	// Stall, 20ms to 200ms by default.
	StallChance float64
	Stall       Range
	// SplitChance is the chance that a write arrives in pieces, and again that
	// its remainder does.
	SplitChance float64
	// SocketBuffer is how many unread bytes one direction holds before
	// Conn.Queued counts them. The default is 64 KiB.
	SocketBuffer int

	// LateRequests lets bytes arrive after the side that dialled has closed,
	// died or been reset. The accepting side learns of that only Linger after
	// the last of them, 50ms to 500ms by default. Without it the accepting side
	// is reset at once, and loses what it had not read.
	LateRequests bool
	Linger       Range

	// SyncTime is how long Sync and SyncDir take. The default is 200µs to 2ms.
	SyncTime Range
	// Epoch is what wall clocks show at time zero, by default the start of 2026.
	Epoch time.Time
}

// Range is a span of durations, both ends included, drawn from uniformly.
type Range struct{ Min, Max time.Duration }

func (r Range) draw(random *rand.Rand) time.Duration {
	if r.Max <= r.Min {
		return r.Min
	}
	return r.Min + time.Duration(random.Uint64N(uint64(r.Max-r.Min)+1))
}

func (c Config) withDefaults() Config {
	const us, ms = time.Microsecond, time.Millisecond
	c.Latency = cmp.Or(c.Latency, Range{100 * us, ms})
	c.Spike = cmp.Or(c.Spike, Range{5 * ms, 50 * ms})
	c.Stall = cmp.Or(c.Stall, Range{20 * ms, 200 * ms})
	c.Linger = cmp.Or(c.Linger, Range{50 * ms, 500 * ms})
	c.SyncTime = cmp.Or(c.SyncTime, Range{200 * us, 2 * ms})
	c.SocketBuffer = cmp.Or(c.SocketBuffer, 64<<10)
	if c.Epoch.IsZero() {
		c.Epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return c
}
