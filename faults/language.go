package faults

import (
	"fmt"
	"slices"
)

// Language is the kinds of fault that scripts may use: the built-in ones, and
// a user's own. It never changes, so runs can share one.
type Language struct {
	specs []Spec
	// builtIn counts the specs that come before those that were added.
	builtIn int
}

// Builtin returns the language that the package's functions use.
func Builtin() *Language {
	specs := append(builtinSpecs(), answerSpecs()...)
	return &Language{specs: specs, builtIn: len(specs)}
}

// NewLanguage returns the built-in language with more kinds of fault.
func NewLanguage(extra ...Spec) (*Language, error) {
	l := Builtin()
	for _, spec := range extra {
		if err := spec.flaw(); err != nil {
			return nil, fmt.Errorf("fault %q: %w", spec.Kind, err)
		}
		if _, taken := l.spec(spec.Kind); taken {
			return nil, fmt.Errorf("fault %q: the name is taken; expected another", spec.Kind)
		}
		l.specs = append(l.specs, spec)
	}
	return l, nil
}

func (l *Language) spec(kind Kind) (Spec, bool) {
	i := slices.IndexFunc(l.specs, func(s Spec) bool { return s.Kind == kind })
	if i < 0 {
		return Spec{}, false
	}
	return l.specs[i], true
}

// Info describes a word of the script language.
type Info struct {
	Name  string `json:"name"`
	Usage string `json:"usage"`
	Help  string `json:"help"`
}

// Kinds describes every built-in kind of fault.
func Kinds() []Info { return Builtin().Kinds() }

// Kinds describes every kind of fault, the built-in ones first.
func (l *Language) Kinds() []Info {
	infos := make([]Info, len(l.specs))
	for i, spec := range l.specs {
		infos[i] = Info{string(spec.Kind), spec.usage(), spec.Help}
	}
	return infos
}

// Roles describes every way to name a target.
func Roles() []Info {
	return []Info{
		{string(Node), "node N", "the node with that id, from 1"},
		{string(Leader), "leader [TOPIC/N]", "a partition's leader, by preference one with an unfinished transaction"},
		{string(Coordinator), "coordinator", "a transaction or group coordinator, by preference one with an unfinished transaction"},
		{string(Controller), "controller", "the leader of the metadata group"},
		{string(Follower), "follower", "a node that leads as little as any"},
		{string(Any), "any", "a node chosen by the seed"},
		{string(All), "all", "every node"},
		{string(Client), "client [NAME]", "a client, by preference the one behind the trigger"},
		{string(This), "this", "the machine that reached the probe, or that serves the request"},
	}
}
