// Package faults owns fault scripts: their type, parser and printer, the
// generator that expands a seed into one, and the injector that carries one out
// in a simulation. A [Language] does all that for users' own kinds of fault too.
// The package may import sim, and nothing else of ours.
package faults

import (
	"fmt"
	"slices"
	"time"
)

// Version is the version of the script format that this build reads and writes.
const Version = 1

// Script decides one run: the scenario, its settings and its faults.
type Script struct {
	// file names the script in error messages.
	file string
	// Comment is the text of the comment lines that open the script.
	Comment []string

	Scenario string
	Seed     uint64
	// Pinned is the revision of the settings list that the script pins, or 0.
	// A setting added in a later revision keeps its old behaviour.
	Pinned   int
	Settings []Setting
	Faults   []Fault

	// Expect is the outcome that a regression test demands.
	Expect Expectation
	// Recorded identifies the run that the script was saved from.
	Recorded Recording

	// ScenarioLine, PinnedLine and ExpectLine are where those were read, or 0.
	ScenarioLine, PinnedLine, ExpectLine int
}

// Setting is one "set" line.
type Setting struct {
	Name, Value string
	// Line is where it was read, or 0.
	Line int
}

// Expectation is an "expect" line. The zero value states none.
type Expectation struct {
	// Verdict is ok, violation or undecided.
	Verdict string
	// Kinds, if any, are the kinds of violation of which one must come first.
	Kinds []string
}

// Recording is a "recorded" line. The zero value states none.
type Recording struct {
	Build, Digest string
}

// Fault is one line of a script: when to strike, and how.
type Fault struct {
	Trigger Trigger
	Kind    Kind
	Target  Target
	// To is the far end of a Block.
	To Target
	// By is the size of a Jump, the latency that SlowDisk adds, or the lateness of a Delay or Repeat.
	By time.Duration
	// Percent is how much faster a clock runs under Drift.
	Percent int
	// Number is the amount of a user's fault that has [HasNumber].
	Number int
	// Every is the pace of a fault that has several steps.
	Every time.Duration
	// For is how long the fault lasts. Zero means until healing.
	For time.Duration
	// Error is Kafka's name for the error of a Fail, such as NOT_ENOUGH_REPLICAS.
	Error string
	// Seed is the new seed of a Reseed.
	Seed uint64
	// Optional is true of a fault that may never fire, as is each that a seed generates.
	Optional bool
	// Line is where it was read, or 0.
	Line int
}

// TriggerKind says what a fault waits for.
type TriggerKind uint8

// The kinds of trigger.
const (
	AtTime TriggerKind = iota
	AtEvent
	OnProbe
	OnRequest
	OnReply
	OnRaft
	OnCall
	OnReturn
)

// Trigger is the moment at which a fault strikes.
type Trigger struct {
	Kind TriggerKind
	// Time is the simulated time of AtTime, and for the On kinds a delay.
	Time time.Duration
	// Name is a probe, a Kafka API such as EndTxn, a raft message such as Vote, or a service outside Kafka.
	Name string
	// Group narrows OnRaft to a sort of group, such as [MetadataGroup], or to TOPIC/N.
	Group string
	// Count is the event number, or which occurrence of Name, from 1.
	Count uint64
	// Then counts occurrences only from when the fault above has struck. The first fault has none above it.
	Then bool
}

// Filter returns the faults that keep accepts, in order. One that counts from a fault
// that is left out goes too, unasked, since its moment would never come about.
func Filter(list []Fault, keep func(Fault) bool) (kept []Fault) {
	keptLast := true
	for _, f := range list {
		keptLast = (keptLast || !f.Trigger.Then) && keep(f)
		if keptLast {
			kept = append(kept, f)
		}
	}
	return kept
}

// Role is a way to choose the machines that a fault strikes.
type Role string

// The roles. See [Roles] for their meanings.
const (
	Node        Role = "node"
	Leader      Role = "leader"
	Coordinator Role = "coordinator"
	Controller  Role = "controller"
	Follower    Role = "follower"
	Any         Role = "any"
	All         Role = "all"
	Client      Role = "client"
	This        Role = "this"
)

// Target is what a fault strikes. The zero value is no target.
type Target struct {
	Role Role
	// Index is a node's id, or the partition of the topic in Name.
	Index int
	// Name narrows Client to one client, and Leader to one topic's partition.
	Name string
}

// Clone returns a copy that shares nothing with s.
func (s *Script) Clone() *Script {
	c := *s
	c.Comment = slices.Clone(s.Comment)
	c.Settings = slices.Clone(s.Settings)
	c.Faults = slices.Clone(s.Faults)
	c.Expect.Kinds = slices.Clone(s.Expect.Kinds)
	return &c
}

// Get returns a setting's value, if the script has a line for it.
func (s *Script) Get(name string) (value string, ok bool) {
	if i := s.settingIndex(name); i >= 0 {
		return s.Settings[i].Value, true
	}
	return "", false
}

// Set adds a setting, or replaces its value.
func (s *Script) Set(name, value string) {
	if i := s.settingIndex(name); i >= 0 {
		s.Settings[i] = Setting{Name: name, Value: value}
		return
	}
	s.Settings = append(s.Settings, Setting{Name: name, Value: value})
}

func (s *Script) settingIndex(name string) int {
	return slices.IndexFunc(s.Settings, func(set Setting) bool { return set.Name == name })
}

// Errorf makes an error that points at a line of the script. Line 0 stands for
// something that came from no file.
func (s *Script) Errorf(line int, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	switch {
	case line == 0:
		return err
	case s.file == "":
		return fmt.Errorf("line %d: %w", line, err)
	}
	return fmt.Errorf("%s: line %d: %w", s.file, line, err)
}
