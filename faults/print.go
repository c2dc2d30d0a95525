package faults

import (
	"fmt"
	"strings"
)

// String prints the script as [Parse] reads it.
func (s *Script) String() string {
	var b strings.Builder
	for _, comment := range s.Comment {
		for line := range strings.SplitSeq(lineEnds.Replace(comment), "\n") {
			b.WriteString(strings.TrimSpace("# "+line) + "\n")
		}
	}
	fmt.Fprintf(&b, "version %d\nscenario %s\nseed %d\n", Version, s.Scenario, s.Seed)
	if s.Expect.Verdict != "" {
		fmt.Fprintf(&b, "expect %s\n", s.Expect)
	}
	if s.Recorded != (Recording{}) {
		fmt.Fprintf(&b, "recorded build %s digest %s\n", s.Recorded.Build, s.Recorded.Digest)
	}
	if s.Pinned > 0 {
		fmt.Fprintf(&b, "pinned %d\n", s.Pinned)
	}
	for _, setting := range s.Settings {
		fmt.Fprintf(&b, "set %s %s\n", setting.Name, setting.Value)
	}
	if len(s.Faults) > 0 {
		b.WriteByte('\n')
	}
	for _, fault := range s.Faults {
		b.WriteString(fault.String())
		if fault.Optional {
			b.WriteString(" " + optionalMark)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

// String prints what follows "expect".
func (e Expectation) String() string {
	return strings.Join(append([]string{e.Verdict}, e.Kinds...), " ")
}

// parts is the shape that the fault's values have. A valid fault has no zero
// where its kind has a part, so it can be printed without its language.
func (f Fault) parts() (shape Shape) {
	add := func(part Shape, present bool) {
		if present {
			shape |= part
		}
	}
	add(hasSeed, f.Kind == Reseed)
	add(hasError, f.Error != "")
	add(HasTarget, f.Target.Role != "")
	add(hasTo, f.To.Role != "")
	add(HasBy, f.By != 0)
	add(HasPercent, f.Percent != 0)
	add(HasNumber, f.Number != 0)
	add(HasEvery, f.Every != 0)
	add(HasFor, f.For != 0)
	return shape
}

// String prints the fault as a line of a script, without the mark of one that is optional.
func (f Fault) String() string {
	spec := Spec{Shape: f.parts()}
	text := f.Trigger.String() + ": " + string(f.Kind)
	if spec.has(hasSeed) {
		text += fmt.Sprintf(" %d", f.Seed)
	}
	if spec.has(hasError) {
		text += " " + f.Error
	}
	if spec.has(HasTarget) {
		text += " " + f.Target.String()
	}
	if spec.has(hasTo) {
		text += " to " + f.To.String()
	}
	if spec.has(HasBy) {
		text += " by " + duration(f.By)
	}
	if spec.has(HasPercent) {
		text += fmt.Sprintf(" by %d%%", f.Percent)
	}
	if spec.has(HasNumber) {
		text += fmt.Sprintf(" by %d", f.Number)
	}
	if spec.has(HasEvery) {
		text += " every " + duration(f.Every)
	}
	if spec.has(HasFor) {
		text += " for " + duration(f.For)
	}
	return text
}

// String prints the part of a fault's line before the colon.
func (t Trigger) String() string {
	text := "on "
	if t.Then {
		text = "then on "
	}
	switch t.Kind {
	case AtTime:
		return "at " + duration(t.Time)
	case AtEvent:
		return fmt.Sprintf("at event %d", t.Count)
	case OnRequest:
		text += "request "
	case OnReply:
		text += "reply "
	case OnCall:
		text += "call "
	case OnReturn:
		text += "return "
	case OnRaft:
		text += "raft "
	case OnProbe:
	}
	text += t.Name
	if t.Group != "" {
		text += " of " + t.Group
	}
	text += fmt.Sprintf(" %d", t.Count)
	if t.Time != 0 {
		text += " after " + duration(t.Time)
	}
	return text
}

// String prints the target as a script names it.
func (t Target) String() string {
	switch {
	case t.Role == Node:
		return fmt.Sprintf("node %d", t.Index)
	case t.Role == Leader && t.Name != "":
		return fmt.Sprintf("leader %s/%d", t.Name, t.Index)
	case t.Role == Client && t.Name != "":
		return "client " + t.Name
	}
	return string(t.Role)
}

// duration keeps scripts in ASCII.
func duration(d fmt.Stringer) string { return strings.Replace(d.String(), "µ", "u", 1) }
