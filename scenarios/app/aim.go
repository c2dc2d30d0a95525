package app

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

// counts says how often each probe was reached and each request sent in a
// fault-free run. Names are in lower case.
type counts map[string]int

func (c counts) of(name string) int { return c[strings.ToLower(name)] }

// surely is how often something will happen in a run that batches its work in another way.
func (c counts) surely(name string) int { return 1 + c.of(name)*2/5 }

func waitsForCount(t faults.Trigger) bool { return t.Kind != faults.AtTime && t.Kind != faults.AtEvent }

// aim fits a generated script to what the program really does. Without faults of
// a kind that the user chose, it adds the crashes that every seed has.
func (p *program) aim(script *faults.Script, ref *reference) {
	var list []faults.Fault
	_, chosen := (&faults.Script{Settings: p.Settings}).Get("fault-kinds")
	for _, f := range script.Faults {
		if addsInstance(f) && !chosen {
			continue // these take many seconds, and have their turns among the instance faults
		}
		if t := &f.Trigger; waitsForCount(*t) {
			if ref.counts.of(t.Name) == 0 {
				continue
			}
			t.Count = 1 + (t.Count-1)%uint64(ref.counts.surely(t.Name))
		}
		list = append(list, f)
	}
	values := workload.ValuesOf(script)
	if values.Int("fault-count") > 0 {
		a := aimer{ref: ref, rand: sim.NewStreams(script.Seed).Rand("aim")}
		added := slices.Concat(a.crashes(), a.instanceFaults(script.Seed, values.Int("instance-faults")))
		list = append(slices.DeleteFunc(added, p.isUnwanted), list...)
	}
	script.Faults = slices.DeleteFunc(list, func(f faults.Fault) bool { return p.Listen != "" && addsInstance(f) })
}

func (p *program) isUnwanted(f faults.Fault) bool {
	kinds, given := (&faults.Script{Settings: p.Settings}).Get("fault-kinds")
	wanted := strings.FieldsFunc(strings.ToLower(kinds), func(r rune) bool { return r == ',' || r == ' ' })
	return given && !slices.Contains(wanted, "all") && !slices.Contains(wanted, string(f.Kind))
}

type aimer struct {
	ref  *reference
	rand *rand.Rand
}

// at strikes at one of the probes that the program reaches, once it has state to
// lose and while it has input to come.
func (a aimer) at(kind faults.Kind, role faults.Role, d time.Duration, probes ...string) faults.Fault {
	probes = slices.DeleteFunc(probes, func(name string) bool { return a.ref.counts.of(name) == 0 })
	if len(probes) == 0 {
		probes = []string{probeSent}
	}
	name := workload.Pick(a.rand, probes)
	last := a.ref.counts.surely(name)
	return faults.Fault{
		Trigger: faults.Trigger{Kind: faults.OnProbe, Name: name, Count: uint64(last - a.rand.IntN((last+1)/2))},
		Kind:    kind, Target: faults.Target{Role: role}, For: d,
	}
}

const downTime = 500 * time.Millisecond

// crashes are not optional, so a run that misses one is undecided.
func (a aimer) crashes() []faults.Fault {
	list := []faults.Fault{a.at(faults.Kill, faults.Leader, 3*downTime, "txn.produced", "txn.checked")}
	if !a.ref.commitsApart {
		return append(list, a.at(faults.Kill, faults.Client, downTime, probeSent, probeOffsetsSent))
	}
	// Whichever of the offsets and the output goes first, one of these falls between them.
	return append(list,
		a.at(faults.Kill, faults.Client, downTime, probeSent),
		a.at(faults.Kill, faults.Client, downTime, probeOffsetsSent),
		a.at(faults.Kill, faults.Client, downTime, probeCommitted))
}

// instanceFaults go through the kinds in turn, so that a few seeds have them all.
func (a aimer) instanceFaults(seed uint64, count int) (list []faults.Fault) {
	const outlastsEviction = 4 * time.Second
	for i := range uint64(count) {
		choices := []faults.Fault{
			a.at(faults.Isolate, faults.Client, outlastsEviction, probeSent, probeOffsetsSent),
			a.at(faults.Wipe, faults.Client, downTime, probeCommitted),
			a.at(faults.Pause, faults.Client, outlastsEviction, probeSent, probeOffsetsSent),
			a.at(replace, faults.Client, 2*outlastsEviction, probeSent),
			a.at(scaleUp, "", 3*outlastsEviction, probeCommitted),
			a.at(faults.Restart, faults.Client, downTime, probeSent),
			a.at(faults.Kill, faults.Client, downTime, probeCommitted),
		}
		f := choices[(seed+i)%uint64(len(choices))]
		f.Optional = true
		list = append(list, f)
	}
	return list
}

// onOnePartition is a script with the same faults, as far through the work as they were.
func onOnePartition(script *faults.Script, was, now counts) *faults.Script {
	c := script.Clone()
	for i := range c.Faults {
		f := &c.Faults[i]
		if t := &f.Trigger; waitsForCount(*t) && now.of(t.Name) < was.of(t.Name) {
			t.Count = 1 + (t.Count-1)*uint64(now.of(t.Name))/uint64(was.of(t.Name))
		}
		for _, target := range []*faults.Target{&f.Target, &f.To} {
			if target.Role == faults.Leader {
				target.Index = 0
			}
		}
	}
	return c
}
