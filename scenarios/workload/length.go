package workload

import "math/rand/v2"

const lengthName = "length-percent"

// Length is a setting that scales what a seed draws for [Size], [Span] and the
// number of faults. Most bugs need only a few seconds of work, so most seeds are
// short, and a campaign tries more of them. A scenario that wants it lists it
// first, and then also gets clusters of a single node.
func Length() Setting {
	return Setting{
		Name: lengthName, Help: "scales the transactions, work-seconds and fault-count that a seed draws",
		Min: 1, Max: 1000, Default: "100", Before: "100", Scripted: Among(100),
		Draw: func(r *rand.Rand, v Values) string {
			if v.Has(Size) || v.Has(Span) {
				return "100" // scaling only the other would change the pace
			}
			return Among(25, 25, 25, 25, 25, 25, 25, 25, 25, 50, 50, 50, 50, 100, 100, 200)(r, v)
		},
	}
}

// HasLength reports whether the scenario lists [Length].
func (v Values) HasLength() bool { return v.Has(lengthName) }

// Scaled is what n, a count in a run of the usual length, becomes in this one. It is at least 1.
func (v Values) Scaled(n int) int { return max(1, n*v.IntOr(lengthName, 100)/100) }
