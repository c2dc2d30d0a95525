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
	// SpikeChance is the chance that a write takes 5ms to 50ms longer. Later
	// writes on its connection wait behind it.
	SpikeChance float64
	// StallChance is the chance that a write finds its whole link clogged for
	// 20ms to 200ms.
	StallChance float64
	// SplitChance is the chance that a write arrives in pieces, and again that
	// its remainder does.
	SplitChance float64

	// LateRequests lets bytes arrive after the side that dialled has closed,
	// died or been reset. The accepting side learns of that only 50ms to 500ms
	// after the last of them. Without it the accepting side is reset at once,
	// and loses what it had not read.
	LateRequests bool

	// SyncTime is how long Sync and SyncDir take. The default is 200µs to 2ms.
	SyncTime Range
	// WorkTime is how long a host.Processor takes over a KiB. The default is 5µs.
	WorkTime time.Duration
	// LongestTurn is how much of that a task may spend without waiting. More
	// would silence a real process, and is a panic here. The default is 1s.
	LongestTurn time.Duration
	// Epoch is what wall clocks show at time zero, by default [DefaultEpoch].
	Epoch time.Time

	spike, stall, linger Range
}

// DefaultEpoch is the start of 2026.
func DefaultEpoch() time.Time { return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC) }

// socketBuffer is how many unread bytes one direction holds before Conn.Queued
// counts them.
const socketBuffer = 64 << 10

// Range is a span of durations, both ends included, drawn from uniformly.
type Range struct{ Min, Max time.Duration }

func (r Range) draw(random *rand.Rand) time.Duration {
	if r.Max <= r.Min {
		return r.Min
	}
	return r.Min + time.Duration(random.Uint64N(uint64(r.Max-r.Min)+1))
}

func (c *Config) timeFor(bytes int) time.Duration { return time.Duration(bytes) * c.WorkTime / 1024 }

func (c Config) withDefaults() Config {
	const us, ms = time.Microsecond, time.Millisecond
	c.Latency = cmp.Or(c.Latency, Range{100 * us, ms})
	c.SyncTime = cmp.Or(c.SyncTime, Range{200 * us, 2 * ms})
	c.WorkTime = cmp.Or(c.WorkTime, 5*us)
	c.LongestTurn = cmp.Or(c.LongestTurn, time.Second)
	c.spike, c.stall, c.linger = Range{5 * ms, 50 * ms}, Range{20 * ms, 200 * ms}, Range{50 * ms, 500 * ms}
	if c.Epoch.IsZero() {
		c.Epoch = DefaultEpoch()
	}
	return c
}
