package faults

import (
	"errors"
	"math/rand/v2"
	"regexp"

	"github.com/oncesim/oncesim/sim"
)

// Spec defines a kind of fault. [NewLanguage] adds it to the built-in ones.
type Spec struct {
	// Kind is the verb in a script: lower-case letters, digits and hyphens.
	Kind  Kind
	Help  string
	Shape Shape
	// Draw sets the amounts of a fault that a seed generates. Its trigger, its
	// targets and its For are drawn already, and may be changed. A shape with no
	// other amount needs no Draw.
	Draw func(Dice, *Fault)
	// Check, if set, refuses amounts that make no sense for the kind.
	Check func(Fault) error
	// Do carries the fault out, and must not wait. Its undo, if not nil, runs
	// after the fault's For, or at healing if there is none.
	//
	// An error says that there is nothing to strike yet. Do is then tried again
	// until healing, and the last error is the reason why the fault never fired.
	Do func(*Strike) (undo func(), err error)
}

// Strike is what [Spec.Do] acts on.
type Strike struct {
	Fault Fault
	World *sim.World
	// Targets are the machines that the fault's target stands for at this moment.
	// With [HasTarget] there is at least one.
	Targets []*sim.Machine
	// Rand is the fault's own random stream.
	Rand *rand.Rand
	// Workload is the value given to [Language.NewInjector]: in a run, the State of
	// its workload's plan.
	Workload any
	// Cluster is the State of the [Cluster], for a fault that only one cluster can carry out.
	Cluster any

	injector *Injector
	state    *strike
}

// Shape is the set of parts that follow a fault's verb.
type Shape uint16

// The parts of a fault, with the field of [Fault] that holds each. An amount
// after "by" is never zero, and a shape has at most one.
const (
	HasTarget  Shape = 1 << iota // TARGET, in Target
	HasBy                        // by TIME, in By
	HasPercent                   // by N%, in Percent
	HasNumber                    // by N, in Number
	HasEvery                     // every TIME, in Every
	HasFor                       // for TIME, in For
	MayLast                      // the same, but optional
	NodesOnly                    // refuses a client as the target
	OneNode                      // refuses "all" as the target
	hasTo                        // to TARGET, in To
	hasSeed                      // SEED, in Seed
	hasError                     // ERROR, in Error
)

func (s Spec) has(parts Shape) bool { return s.Shape&parts != 0 }

func (s Spec) usage() string {
	usage := string(s.Kind)
	for _, part := range []struct {
		shape Shape
		text  string
	}{
		{hasSeed, " SEED"}, {hasError, " ERROR"}, {HasTarget, " TARGET"}, {hasTo, " to TARGET"},
		{HasBy, " by TIME"}, {HasPercent, " by N%"}, {HasNumber, " by N"},
		{HasEvery, " every TIME"}, {HasFor, " for TIME"}, {MayLast, " [for TIME]"},
	} {
		if s.has(part.shape) {
			usage += part.text
		}
	}
	return usage
}

var kindPattern = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

// flaw says why a user's spec cannot work, or is nil.
func (s Spec) flaw() error {
	by := s.Shape & (HasBy | HasPercent | HasNumber)
	switch {
	case !kindPattern.MatchString(string(s.Kind)):
		return errors.New("expected a name of lower-case letters, digits and hyphens that starts with a letter")
	case s.Kind == "all" || s.Kind == "none":
		return errors.New("the name has a meaning in the setting fault-kinds; expected another")
	case s.Do == nil:
		return errors.New("expected a Do function")
	case s.Shape >= hasTo:
		return errors.New("expected a Shape made of this package's constants")
	case by != 0 && by != HasBy && by != HasPercent && by != HasNumber:
		return errors.New("expected at most one of HasBy, HasPercent and HasNumber")
	case s.has(HasFor) && s.has(MayLast):
		return errors.New("expected HasFor or MayLast, not both")
	case s.has(NodesOnly|OneNode) && !s.has(HasTarget):
		return errors.New("NodesOnly and OneNode narrow a target; expected HasTarget too")
	case (by != 0 || s.has(HasEvery)) && s.Draw == nil:
		return errors.New("expected a Draw function for its amounts")
	}
	return nil
}
