package acl

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

// Filter selects bindings to list or delete. A nil string and the value Any
// match everything. The pattern type Match selects each binding that applies to
// the resource called Name: literal, wildcard or prefixed.
type Filter struct {
	Kind       kmsg.ACLResourceType
	Name       *string
	Pattern    kmsg.ACLResourcePatternType
	Principal  *string
	Host       *string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

// Validate refuses a filter with a value that has no meaning.
func (f Filter) Validate() error {
	switch {
	case f.Kind < kmsg.ACLResourceTypeAny || f.Kind > kmsg.ACLResourceTypeUser:
		return fmt.Errorf("the filter's resource type %d is unknown", f.Kind)
	case f.Pattern < kmsg.ACLResourcePatternTypeAny || f.Pattern > kmsg.ACLResourcePatternTypePrefixed:
		return fmt.Errorf("the filter's pattern type %d is unknown", f.Pattern)
	case f.Operation < kmsg.ACLOperationAny || f.Operation > lastOperation:
		return fmt.Errorf("the filter's operation %d is unknown", f.Operation)
	case f.Permission < kmsg.ACLPermissionTypeAny || f.Permission > kmsg.ACLPermissionTypeAllow:
		return fmt.Errorf("the filter's permission %d is unknown", f.Permission)
	}
	return nil
}

// Matches reports whether the filter selects b.
func (f Filter) Matches(b Binding) bool {
	return (f.Kind == kmsg.ACLResourceTypeAny || f.Kind == b.Kind) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == b.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == b.Permission) &&
		unsetOr(f.Principal, b.Principal) && unsetOr(f.Host, b.Host) && f.matchesPattern(&b)
}

func (f Filter) matchesPattern(b *Binding) bool {
	if f.Pattern == kmsg.ACLResourcePatternTypeMatch {
		return f.Name == nil || b.covers(*f.Name)
	}
	return (f.Pattern == kmsg.ACLResourcePatternTypeAny || f.Pattern == b.Pattern) && unsetOr(f.Name, b.Name)
}

func unsetOr(want *string, got string) bool { return want == nil || *want == got }

// Write appends the filter to w.
func (f Filter) Write(w *codec.Writer) {
	w.Byte(byte(f.Kind))
	writeOptional(w, f.Name)
	w.Byte(byte(f.Pattern))
	writeOptional(w, f.Principal)
	writeOptional(w, f.Host)
	w.Byte(byte(f.Operation))
	w.Byte(byte(f.Permission))
}

// ReadFilter undoes Filter.Write.
func ReadFilter(r *codec.Reader) Filter {
	return Filter{
		Kind:       kmsg.ACLResourceType(r.Byte()),
		Name:       readOptional(r),
		Pattern:    kmsg.ACLResourcePatternType(r.Byte()),
		Principal:  readOptional(r),
		Host:       readOptional(r),
		Operation:  kmsg.ACLOperation(r.Byte()),
		Permission: kmsg.ACLPermissionType(r.Byte()),
	}
}

func writeOptional(w *codec.Writer, s *string) {
	w.Bool(s != nil)
	if s != nil {
		w.Text(*s)
	}
}

func readOptional(r *codec.Reader) *string {
	if !r.Bool() {
		return nil
	}
	return new(r.Text())
}
