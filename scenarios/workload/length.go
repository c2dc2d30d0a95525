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
			return drawLength(r)
		},
	}
}

// drawLength leaves about a quarter of a campaign's time to runs of full length or more.
func drawLength(r *rand.Rand) string {
	switch n := r.IntN(100); {
	case n < 75:
		return "25"
	case n < 92:
		return "50"
	case n < 98:
		return "100"
	}
	return "200"
}

// HasLength reports whether the scenario lists [Length].
func (v Values) HasLength() bool { return v.Has(lengthName) }

// IsShort reports whether [Length] has made the run shorter than usual.
func (v Values) IsShort() bool { return v.IntOr(lengthName, 100) < 100 }

// IfShort draws one way in a short run, and another in any other. A short run
// needs short timeouts and periods, or it is over before they have passed.
func IfShort(short, usual Draw) Draw {
	return func(r *rand.Rand, v Values) string {
		if v.IsShort() {
			return short(r, v)
		}
		return usual(r, v)
	}
}

// Scaled is what n, a count in a run of the usual length, becomes in this one. It is at least 1.
func (v Values) Scaled(n int) int { return max(1, n*v.IntOr(lengthName, 100)/100) }
