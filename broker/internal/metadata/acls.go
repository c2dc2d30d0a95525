package metadata

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/acl"
)

// MaxACLFilters bounds the filters of one DeleteACLs, each of which costs every
// node a pass over all bindings.
const MaxACLFilters = 1000

// CreateACLs adds bindings, all together or not at all.
type CreateACLs struct{ Bindings []acl.Binding }

// Encode returns the bytes to propose.
func (c CreateACLs) Encode() []byte {
	w := newCommand(tagCreateACLs)
	writeList(w, c.Bindings, acl.Binding.Write)
	return w.Buf
}

func (c CreateACLs) check(s *State) Result {
	fresh := map[acl.Binding]bool{}
	for _, b := range c.Bindings {
		if err := b.Validate(); err != nil {
			return refuse(kerr.InvalidRequest, "%v", err)
		}
		if !fresh[b] && !s.acls.Contains(b) {
			fresh[b] = true
		}
		if s.acls.Len()+len(fresh) > MaxACLs {
			return refuse(kerr.PolicyViolation, "the cluster has %d ACLs and may have %d", s.acls.Len(), MaxACLs)
		}
	}
	return Result{}
}

func (c CreateACLs) apply(s *State) Result {
	for _, b := range c.Bindings {
		s.acls.Add(b)
	}
	return Result{}
}

// DeleteACLs removes the bindings that any filter selects.
type DeleteACLs struct{ Filters []acl.Filter }

// Encode returns the bytes to propose.
func (c DeleteACLs) Encode() []byte {
	w := newCommand(tagDeleteACLs)
	writeList(w, c.Filters, acl.Filter.Write)
	return w.Buf
}

func (c DeleteACLs) check(s *State) Result {
	if len(c.Filters) > MaxACLFilters {
		return refuse(kerr.InvalidRequest, "a request may have %d filters, not %d", MaxACLFilters, len(c.Filters))
	}
	selected := 0
	for _, f := range c.Filters {
		if err := f.Validate(); err != nil {
			return refuse(kerr.InvalidRequest, "%v", err)
		}
		if selected += len(s.acls.Find(f)); selected > MaxACLs {
			return refuse(kerr.InvalidRequest, "the filters overlap and select more than %d ACLs between them", MaxACLs)
		}
	}
	return Result{}
}

func (c DeleteACLs) apply(s *State) Result {
	var res Result
	for _, f := range c.Filters {
		res.Deleted = append(res.Deleted, s.acls.Find(f))
	}
	s.acls.Remove(c.Filters...)
	return res
}
