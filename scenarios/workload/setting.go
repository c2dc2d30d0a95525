package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
)

// The settings that every scenario has: how many bursts of work there are, and
// over how many seconds. The generator aims by them, and the shrinker lowers both.
const (
	Size = "transactions"
	Span = "work-seconds"
)

// Setting is one knob of a scenario or a cluster: a choice among words, or a
// whole number.
type Setting struct {
	// Name has lower-case letters, digits and dashes.
	Name string
	Help string
	// Choices lists the allowed words. Without any, the value is a whole number
	// from Min to Max.
	Choices  []string
	Min, Max int
	// Parse, for any other kind of value, checks it and spells it in the one way
	// that scripts pin. Usage then describes it.
	Parse func(string) (string, error)
	Usage string

	// Default is the value on a real cluster, and wherever there is no Draw.
	Default string
	// Draw picks the value for a seed, and never an unsafe one.
	Draw Draw
	// Scripted, if set, replaces Draw under a script that lists faults. Those may
	// name a node or a time that Draw would leave out of the run.
	Scripted Draw
	// Before is the value in a pinned script that lacks the setting. Give one to a
	// setting that you add, so that saved scripts run as they did.
	Before string

	// Shrinks is true of a number that makes the run simpler as it nears Min.
	Shrinks bool
	// Simplest, for any other setting, is the one value that the shrinker tries.
	Simplest string
}

// Draw picks a setting's value. It sees the values that the script gives, and
// those drawn for the settings before it.
type Draw func(*rand.Rand, Values) string

// Between draws evenly from lo to hi, both included.
func Between(lo, hi int) Draw {
	return func(r *rand.Rand, _ Values) string { return strconv.Itoa(lo + r.IntN(hi-lo+1)) }
}

// Among draws evenly, so a value listed twice is twice as likely.
func Among[T any](values ...T) Draw {
	return func(r *rand.Rand, _ Values) string { return fmt.Sprint(Pick(r, values)) }
}

// Pick returns one of the values, each as likely as any other.
func Pick[T any](r *rand.Rand, values []T) T { return values[r.IntN(len(values))] }

// OnOff is the Choices of a switch.
func OnOff() []string { return []string{"on", "off"} }

// Allowed describes the values that the setting takes.
func (s Setting) Allowed() string {
	switch {
	case s.Parse != nil:
		return s.Usage
	case len(s.Choices) > 0:
		return strings.Join(s.Choices, "|")
	}
	return fmt.Sprintf("%d..%d", s.Min, s.Max)
}

// Canonical checks a value, and spells it in the one way that scripts pin.
func (s Setting) Canonical(value string) (string, error) {
	value = strings.ToLower(strings.TrimSpace(value))
	if s.Parse != nil {
		return s.Parse(value)
	}
	if len(s.Choices) > 0 {
		i := slices.IndexFunc(s.Choices, func(choice string) bool { return strings.EqualFold(choice, value) })
		if i < 0 {
			return "", fmt.Errorf("%s is %q, expected one of %s", s.Name, value, strings.Join(s.Choices, ", "))
		}
		return s.Choices[i], nil
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < s.Min || n > s.Max {
		return "", fmt.Errorf("%s is %q, expected a whole number from %d to %d", s.Name, value, s.Min, s.Max)
	}
	return strconv.Itoa(n), nil
}

// Values maps the name of each setting to its checked value. Its methods panic
// at a name that the run does not have, so that a misspelt one is never a zero.
type Values map[string]string

// ValuesOf returns the settings of a script that pins them all, as a generated or a prepared one does.
func ValuesOf(script *faults.Script) Values {
	values := make(Values, len(script.Settings))
	for _, s := range script.Settings {
		values[s.Name] = s.Value
	}
	return values
}

// Has reports whether the run has a setting.
func (v Values) Has(name string) bool {
	_, has := v[name]
	return has
}

// Word returns a choice.
func (v Values) Word(name string) string {
	if !v.Has(name) {
		panic(fmt.Sprintf("there is no setting %q", name))
	}
	return v[name]
}

// On returns a switch.
func (v Values) On(name string) bool { return v.Word(name) == "on" }

// Int returns a number.
func (v Values) Int(name string) int {
	n, err := strconv.Atoi(v.Word(name))
	if err != nil {
		panic(fmt.Sprintf("the setting %q is not a number", name))
	}
	return n
}

// IntOr returns a number that only some runs have.
func (v Values) IntOr(name string, otherwise int) int {
	if !v.Has(name) {
		return otherwise
	}
	return v.Int(name)
}

// Millis returns a time that is given in milliseconds.
func (v Values) Millis(name string) time.Duration {
	return time.Duration(v.Int(name)) * time.Millisecond
}

// Micros returns a time that is given in microseconds.
func (v Values) Micros(name string) time.Duration {
	return time.Duration(v.Int(name)) * time.Microsecond
}

// WorkTime is how long the work lasts when nothing goes wrong, and so the span
// over which faults are spread.
func (v Values) WorkTime() time.Duration { return time.Duration(v.Int(Span)) * time.Second }

// Pace is the time that each of n steps has, if they are to fill the work's time.
func (v Values) Pace(n int) time.Duration { return v.WorkTime() / time.Duration(max(n, 1)) }
