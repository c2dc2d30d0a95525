package faults

import (
	"math/bits"
	"slices"
	"strconv"
	"time"
)

// Each pass reports whether it made the best script smaller.

// removeFaults is delta debugging: it removes all faults, then halves, then
// quarters, down to single ones.
func (r *reduction) removeFaults(attempts int) (progress bool) {
	for chunk := len(r.best.Faults); chunk > 0; chunk /= 2 {
		luck := 1
		if chunk == 1 {
			luck = max(attempts/2, 1)
		}
		for end := len(r.best.Faults); end > 0 && r.canGoOn(); end = min(end-chunk, len(r.best.Faults)) {
			c := r.best.Clone()
			c.Faults = slices.Delete(c.Faults, max(end-chunk, 0), end)
			progress = r.acceptWithLuck(c, luck) || progress
		}
	}
	return progress
}

func (s *Script) number(name string) int {
	value, _ := s.Get(name)
	n, _ := strconv.Atoi(value)
	return n
}

// cheapSize is the work up to which a run costs little more than its start.
const cheapSize = 8

// startSmall tries one or two of the faults alone in tiny runs. In a long run
// most faults often do no more than bring about the timing that one of them
// needs, so none can go singly, and each attempt to remove one is dear.
func (r *reduction) startSmall() {
	const attemptsPerFault, shareOfBudget = 60, 3
	size, list, limit := r.best.number(r.Size), r.best.Faults, r.spent+r.Budget/shareOfBudget
	for i := 0; i < attemptsPerFault*len(list) && size > cheapSize && r.spent < limit && r.canGoOn(); i++ {
		small := 2 + r.rand.IntN(cheapSize-1)
		c := r.resized(small, small, size)
		if span := c.number(r.Span); span > 0 {
			c.Set(r.Span, strconv.Itoa(min(span+r.rand.IntN(3), r.best.number(r.Span))))
		}
		kept, partner := i%len(list), r.rand.IntN(3*len(list))
		all := c.Faults
		c.Faults = nil
		for j, f := range all {
			if j == kept || j == partner {
				f.Trigger.Count = min(f.Trigger.Count, 1+r.rand.Uint64N(f.Trigger.Count+1))
				c.Faults = append(c.Faults, f)
			}
		}
		if r.accept(r.shaken(c)) {
			return
		}
	}
}

// reduceWork tries the smallest sizes first, since they cost least.
func (r *reduction) reduceWork(attempts int) bool {
	size := r.best.number(r.Size)
	sizes := []int{1, 2, 3, 5, 8, size / 4, size / 2, size * 3 / 4, size - 1}
	slices.Sort(sizes)
	for _, smaller := range slices.Compact(sizes) {
		if smaller < 1 || smaller >= size {
			continue
		}
		if r.accept(r.resized(smaller, 1, 1)) || r.accept(r.resized(smaller, smaller, size)) {
			return true
		}
		// Large runs get fewer attempts for the same cost.
		for i := 1; i < attempts*cheapSize/max(smaller, cheapSize) && r.canGoOn(); i++ {
			c := r.shaken(r.resized(smaller, smaller*(10+r.rand.IntN(110)), size*100))
			if r.rand.IntN(2) == 0 && r.best.number(r.Span) > 0 {
				// Room for faults that are long beside so little work.
				least := c.number(r.Span)
				c.Set(r.Span, strconv.Itoa(min(least+r.rand.IntN(2*least+2), r.best.number(r.Span))))
			}
			if r.accept(c) {
				return true
			}
		}
	}
	return false
}

// resized returns the best script with less work at the same pace, and with the
// moments of its faults multiplied by num/den.
func (r *reduction) resized(size, num, den int) *Script {
	c := r.best.Clone()
	if was, span := c.number(r.Size), c.number(r.Span); span > 0 {
		c.Set(r.Span, strconv.Itoa((span*size+was-1)/was))
	}
	c.Set(r.Size, strconv.Itoa(size))
	for i := range c.Faults {
		switch t := &c.Faults[i].Trigger; {
		case num >= den || t.Then:
		case t.Kind == AtTime:
			t.Time = scaled(t.Time, num, den).Truncate(time.Millisecond)
		default:
			t.Count = scaled(t.Count-1, num, den) + 1
		}
	}
	return c
}

func (r *reduction) turnKnobs(attempts int) bool {
	knobs := slices.DeleteFunc(slices.Clone(r.Knobs), func(k Knob) bool {
		value, ok := r.best.Get(k.Name)
		return !ok || value == k.Simplest
	})
	return len(knobs) > 0 && r.turn(knobs, attempts)
}

// turn sets all the knobs to their simplest, or failing that each half of them.
func (r *reduction) turn(knobs []Knob, attempts int) (progress bool) {
	c := r.best.Clone()
	for _, k := range knobs {
		c.Set(k.Name, k.Simplest)
	}
	if r.acceptWithLuck(c, attempts) {
		return true
	}
	if len(knobs) > 1 {
		progress = r.turn(knobs[:len(knobs)/2], attempts)
		return r.turn(knobs[len(knobs)/2:], attempts) || progress
	}
	if k := knobs[0]; k.Gradual {
		return r.bisect(k.Name, c.number(k.Name), attempts)
	}
	return false
}

// bisect moves a number towards a lower one at which the script passes.
func (r *reduction) bisect(name string, passes, attempts int) (progress bool) {
	for r.best.number(name)-passes > 1 {
		c := r.best.Clone()
		c.Set(name, strconv.Itoa((passes+r.best.number(name))/2))
		if r.acceptWithLuck(c, attempts) {
			progress = true
		} else {
			passes = c.number(name)
		}
	}
	return progress
}

// faultEdits each make a fault earlier, shorter or plainer, or leave it be.
var faultEdits = []func(*Fault){
	func(f *Fault) { f.Trigger.Count = min(f.Trigger.Count, 1) },
	func(f *Fault) { f.Trigger.Count -= f.Trigger.Count / 2 },
	func(f *Fault) { f.Trigger.Then = false },
	func(f *Fault) { f.Trigger.Time = 0 },
	func(f *Fault) { f.Trigger.Time = halved(f.Trigger.Time) },
	func(f *Fault) { f.Trigger.Time = rounded(f.Trigger.Time, 1) },
	func(f *Fault) {
		if f.Kind.StrikesRaft() {
			f.For = 0 // one message
		}
	},
	func(f *Fault) { f.For = min(f.For, shortestTime) },
	func(f *Fault) { f.For = halved(f.For) },
	func(f *Fault) { f.For = rounded(f.For, 1) },
	func(f *Fault) { f.By = halved(f.By) },
	func(f *Fault) { f.Number = min(f.Number, 1) },
	func(f *Fault) { f.Number -= f.Number / 2 },
	func(f *Fault) {
		if f.Kind == PowerOff {
			f.Kind = Kill
		}
	},
}

func (r *reduction) simplifyFaults() (progress bool) {
	for i := 0; i < len(r.best.Faults); i++ {
		for _, edit := range faultEdits {
			for i < len(r.best.Faults) {
				c := r.best.Clone()
				edit(&c.Faults[i])
				if c.Faults[i] == r.best.Faults[i] || !r.accept(c) {
					break
				}
				progress = true
			}
		}
	}
	return progress
}

// shortestTime is where a shorter time stops being a simpler one.
const shortestTime = 10 * time.Millisecond

func halved(d time.Duration) time.Duration {
	if d.Abs() < 2*shortestTime {
		return d
	}
	return rounded(d/2, 2)
}

// rounded keeps so many significant digits, and drops the rest.
func rounded(d time.Duration, digits int) time.Duration {
	unit := time.Duration(1)
	for range len(strconv.FormatInt(int64(d.Abs()), 10)) - digits {
		unit *= 10
	}
	return d.Truncate(unit)
}

// scaled is n*num/den, where the product may not fit in 64 bits but the result does.
func scaled[T uint64 | time.Duration](n T, num, den int) T {
	hi, lo := bits.Mul64(uint64(n), uint64(num))
	quotient, _ := bits.Div64(hi, lo, uint64(den))
	return T(quotient)
}
