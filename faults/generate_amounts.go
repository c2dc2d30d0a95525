package faults

import (
	"math/rand/v2"
	"time"
)

// Dice is what [Spec.Draw] draws from: the fault's own random stream, and what
// is known of the run.
type Dice struct {
	Profile
	Rand *rand.Rand
}

func (g Dice) percent(chance int) bool { return g.Rand.IntN(100) < chance }

func (g generator) amounts(f *Fault) {
	spec, _ := g.language.spec(f.Kind)
	if spec.has(HasFor | MayLast) {
		f.For = g.length()
	}
	if spec.Draw != nil {
		spec.Draw(g.Dice, f)
	}
	f.Every, f.For = min(f.Every, maxTime), min(f.For, maxTime)
	if f.Target.Role == All && f.Kind != Clog && f.Kind != Drift {
		f.For = min(f.For, 2*time.Second)
	}
}

// drawWait often outlasts the sender's timeout, so that the retry arrives first.
func drawWait(g Dice, f *Fault) {
	if !g.percent(55) {
		return
	}
	wide := g.Between(20*time.Millisecond, 2500*time.Millisecond)
	narrow := g.Between(100*time.Millisecond, 500*time.Millisecond)
	f.For = g.patience(f.Trigger) + oneOf(g.Rand, wide, narrow)
}

// patience is how long the sender of a request waits for its answer.
func (g Dice) patience(t Trigger) time.Duration {
	if t.Name == "WriteTxnMarkers" {
		return 2 * g.ElectionTimeout
	}
	return g.RequestTimeout
}

func drawRoll(g Dice, f *Fault) { f.Every = g.Between(100*time.Millisecond, 2*time.Second) }

func drawFlap(g Dice, f *Fault) {
	f.Every = g.Between(g.ElectionTimeout/8, 2*g.ElectionTimeout)
	f.For = g.Between(time.Second, 6*time.Second)
}

func drawClog(g Dice, f *Fault) { f.Every = g.Between(5*time.Millisecond, 300*time.Millisecond) }

func drawDrift(g Dice, f *Fault) {
	f.Percent = oneOf(g.Rand, -50, -20, -5, 5, 20, 100)
	f.For = g.Between(2*time.Second, 15*time.Second)
}

func drawJump(g Dice, f *Fault) {
	f.By = oneOf[time.Duration](g.Rand, -1, 1) * g.Between(50*time.Millisecond, 30*time.Second)
}

func drawSlowDisk(g Dice, f *Fault) {
	least := oneOf(g.Rand, 5*time.Millisecond, g.ElectionTimeout/4)
	f.By = min(g.Between(least, 2*g.ElectionTimeout), maxSlowness)
}

func drawReseed(g Dice, f *Fault) { f.Seed = uint64(g.Rand.Uint32()) }

// length is a blink, about as long as it takes to notice, or long enough to
// fall far behind.
func (g generator) length() time.Duration {
	// Past this many faults, long ones would leave no cluster for the rest to strike.
	const crowded = 12
	draw := g.Rand.IntN(10)
	if len(g.earlier) >= crowded && g.percent(75) {
		draw = 0
	}
	switch draw {
	case 0, 1, 2:
		return g.blink()
	case 3, 4, 5, 6:
		return g.Between(g.ElectionTimeout*3/4, 3*g.ElectionTimeout)
	default:
		// Longer would leave a short run no time for its other faults.
		longest := min(7*time.Second, max(g.Span/2, 2*time.Second))
		return g.Between(min(2*time.Second, longest/2), longest)
	}
}

// blink is too short for a node to be missed.
func (g generator) blink() time.Duration { return g.Between(5*time.Millisecond, g.ElectionTimeout/2) }

// Between draws a time of two significant digits, with each doubling from lo to
// hi about equally likely. It uses no floating point, whose last bit differs
// between processors.
func (g Dice) Between(lo, hi time.Duration) time.Duration {
	lo = min(max(lo, 100*time.Microsecond), maxTime)
	hi = min(max(hi, lo), maxTime)
	doublings := 1
	for lo<<(doublings+1) <= hi {
		doublings++
	}
	octave := g.Rand.IntN(doublings)
	from, to := lo<<octave, lo<<(octave+1)
	if octave == doublings-1 {
		to = hi
	}
	d := from + time.Duration(g.Rand.Int64N(int64(to-from)+1))
	unit := time.Duration(1)
	for d/unit >= 100 {
		unit *= 10
	}
	return d.Truncate(unit)
}
