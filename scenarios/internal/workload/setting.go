package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Setting is one knob of a scenario: a choice among words, or a whole number.
type Setting struct {
	Name string
	Help string
	// Choices lists the allowed words. Without any, the value is a whole number
	// from Min to Max.
	Choices  []string
	Min, Max int
	// Default suits a real cluster, Apache Kafka included.
	Default string
	// Shrinks is true of a number that makes the run simpler as it nears Min.
	Shrinks bool

	draw func(*rand.Rand) string
}

// Draw picks the value that a seed gives the setting. It is never an unsafe one.
func (s Setting) Draw(r *rand.Rand) string {
	if s.draw == nil {
		return s.Default
	}
	return s.draw(r)
}

// Check says what is wrong with a value, if anything.
func (s Setting) Check(value string) error {
	if len(s.Choices) > 0 {
		if !slices.Contains(s.Choices, value) {
			return fmt.Errorf("%s is %q, expected one of %s", s.Name, value, strings.Join(s.Choices, ", "))
		}
		return nil
	}
	if n, err := strconv.Atoi(value); err != nil || n < s.Min || n > s.Max {
		return fmt.Errorf("%s is %q, expected a whole number from %d to %d", s.Name, value, s.Min, s.Max)
	}
	return nil
}

// Values maps setting names to values that have passed Check. It may hold other
// settings too.
type Values map[string]string

// WorkTime is how long the work lasts after Start when nothing goes wrong, and
// so the span over which faults should be spread.
func (v Values) WorkTime() time.Duration {
	return time.Duration(v.number("work-seconds")) * time.Second
}

// number is zero for a setting that the scenario lacks.
func (v Values) number(name string) int {
	n, _ := strconv.Atoi(v[name])
	return n
}

func (v Values) millis(name string) time.Duration {
	return time.Duration(v.number(name)) * time.Millisecond
}

func (v Values) on(name string) bool { return v[name] == "on" }

func between(lo, hi int) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return strconv.Itoa(lo + r.IntN(hi-lo+1)) }
}

// among draws evenly, so a value listed twice is twice as likely.
func among[T any](values ...T) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return fmt.Sprint(values[r.IntN(len(values))]) }
}
