package acl

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Set is the rules in force. The zero value is empty, and so denies everything.
type Set struct {
	bindings    []Binding
	byPrincipal map[string][]Binding
}

// Len is the number of bindings.
func (s *Set) Len() int { return len(s.bindings) }

// All returns the bindings in the order they were added. Callers do not change them.
func (s *Set) All() []Binding { return s.bindings }

// Contains reports whether b has been added.
func (s *Set) Contains(b Binding) bool { return slices.Contains(s.byPrincipal[b.Principal], b) }

// Add stores a valid binding, unless it is there already.
func (s *Set) Add(b Binding) {
	if !s.Contains(b) {
		s.add(b)
	}
}

func (s *Set) add(b Binding) {
	if s.byPrincipal == nil {
		s.byPrincipal = map[string][]Binding{}
	}
	s.bindings = append(s.bindings, b)
	s.byPrincipal[b.Principal] = append(s.byPrincipal[b.Principal], b)
}

// Find returns the bindings that f selects.
func (s *Set) Find(f Filter) []Binding {
	var found []Binding
	for _, b := range s.bindings {
		if f.Matches(b) {
			found = append(found, b)
		}
	}
	return found
}

// Remove deletes the bindings that any of the filters selects.
func (s *Set) Remove(filters ...Filter) {
	old := s.bindings
	*s = Set{}
	for _, b := range old {
		if !slices.ContainsFunc(filters, func(f Filter) bool { return f.Matches(b) }) {
			s.add(b)
		}
	}
}

// Client is whoever asks for access.
type Client struct {
	// Principal has the form User:name, and Host is the address that it connects from.
	Principal, Host string
	// GroupWriteGrantsRead judges it by a rule that Kafka does not have.
	GroupWriteGrantsRead bool
}

// Allows decides whether a client may perform op on a resource. Any matching deny
// beats every allow, and with no match the answer is no.
func (s *Set) Allows(client Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	allowed := false
	for b := range s.relevant(client, op, kind) {
		if b.covers(name) {
			if b.Permission == kmsg.ACLPermissionTypeDeny {
				return false
			}
			allowed = true
		}
	}
	return allowed
}

// AllowsAny decides whether there is some name for which Allows would say yes.
func (s *Set) AllowsAny(client Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	for b := range s.relevant(client, op, kind) {
		if b.Permission == kmsg.ACLPermissionTypeAllow && !s.overruled(b, client, op) {
			return true
		}
	}
	return false
}

// overruled reports whether one deny covers every name that an allow covers.
func (s *Set) overruled(allow *Binding, client Client, op kmsg.ACLOperation) bool {
	for deny := range s.relevant(client, op, allow.Kind) {
		if deny.Permission == kmsg.ACLPermissionTypeDeny && deny.includes(allow) {
			return true
		}
	}
	return false
}

func (b *Binding) includes(other *Binding) bool {
	switch {
	case b.coversEveryName():
		return true
	case other.coversEveryName():
		return false
	case other.Pattern == kmsg.ACLResourcePatternTypePrefixed && b.Pattern == kmsg.ACLResourcePatternTypeLiteral:
		return false
	}
	return b.covers(other.Name)
}

func (b *Binding) coversEveryName() bool {
	return b.Pattern == kmsg.ACLResourcePatternTypeLiteral && b.Name == wildcard
}

// relevant yields the bindings that would decide a request if their pattern
// covered the resource's name.
func (s *Set) relevant(client Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType) iter.Seq[*Binding] {
	return func(yield func(*Binding) bool) {
		for _, bindings := range [...][]Binding{s.byPrincipal[client.Principal], s.byPrincipal[anyUser]} {
			for i := range bindings {
				b := &bindings[i]
				applies := b.Kind == kind && b.concerns(op, client.GroupWriteGrantsRead) && b.coversHost(client.Host)
				if applies && !yield(b) {
					return
				}
			}
		}
	}
}
