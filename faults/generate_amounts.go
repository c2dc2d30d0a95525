package faults

import "time"

func (g generator) amounts(f *Fault) {
	spec, _ := f.Kind.spec()
	if spec.has(hasFor | mayLast) {
		f.For = g.length()
	}
	switch f.Kind {
	case Hold, Stall:
		// Outlast the sender's patience, so that the retry arrives first.
		if g.percent(55) {
			patience := g.RequestTimeout
			if f.Trigger.Name == "WriteTxnMarkers" {
				patience = 2 * g.ElectionTimeout
			}
			f.For = patience + oneOf(g.rand, g.between(20*time.Millisecond, 2500*time.Millisecond), g.between(100*time.Millisecond, 500*time.Millisecond))
		}
	case Roll:
		f.Every = g.between(100*time.Millisecond, 2*time.Second)
	case Flap:
		f.Every, f.For = g.between(g.ElectionTimeout/8, 2*g.ElectionTimeout), g.between(time.Second, 6*time.Second)
	case Clog:
		f.Every = g.between(5*time.Millisecond, 300*time.Millisecond)
	case Drift:
		f.Percent, f.For = oneOf(g.rand, -50, -20, -5, 5, 20, 100), g.between(2*time.Second, 15*time.Second)
	case Jump:
		f.By = oneOf[time.Duration](g.rand, -1, 1) * g.between(50*time.Millisecond, 30*time.Second)
	case SlowDisk:
		least := oneOf(g.rand, 5*time.Millisecond, g.ElectionTimeout/4)
		f.By = min(g.between(least, 2*g.ElectionTimeout), maxSlowness)
	case Reseed:
		f.Seed = uint64(g.rand.Uint32())
	default:
	}
	f.Every, f.For = min(f.Every, maxTime), min(f.For, maxTime)
	if f.Target.Role == All && f.Kind != Clog && f.Kind != Drift {
		f.For = min(f.For, 2*time.Second)
	}
}

// length is a blink, about as long as it takes to notice, or long enough to
// fall far behind.
func (g generator) length() time.Duration {
	// Past this many faults, long ones would leave no cluster for the rest to strike.
	const crowded = 12
	draw := g.rand.IntN(10)
	if len(g.earlier) >= crowded && g.percent(75) {
		draw = 0
	}
	switch draw {
	case 0, 1, 2:
		return g.between(5*time.Millisecond, g.ElectionTimeout/2)
	case 3, 4, 5, 6:
		return g.between(g.ElectionTimeout*3/4, 3*g.ElectionTimeout)
	default:
		return g.between(2*time.Second, 7*time.Second)
	}
}

// between draws a time of two significant digits, with each doubling from lo to
// hi about equally likely. It uses no floating point, whose last bit differs
// between processors.
func (g generator) between(lo, hi time.Duration) time.Duration {
	lo = min(max(lo, 100*time.Microsecond), maxTime)
	hi = min(max(hi, lo), maxTime)
	doublings := 1
	for lo<<(doublings+1) <= hi {
		doublings++
	}
	octave := g.rand.IntN(doublings)
	from, to := lo<<octave, lo<<(octave+1)
	if octave == doublings-1 {
		to = hi
	}
	d := from + time.Duration(g.rand.Int64N(int64(to-from)+1))
	unit := time.Duration(1)
	for d/unit >= 100 {
		unit *= 10
	}
	return d.Truncate(unit)
}
