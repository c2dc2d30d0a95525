// Package acl holds access control rules and decides requests by them. It is
// pure, and imports only codec.
package acl

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

const (
	// ClusterName is the name of the one resource of kind Cluster.
	ClusterName = "kafka-cluster"
	// MaxFieldBytes bounds a binding's resource name, principal and host.
	MaxFieldBytes = 1024

	wildcard = "*"
	anyUser  = "User:*"
)

// Binding allows or denies one operation on the resources that match a pattern.
type Binding struct {
	Kind       kmsg.ACLResourceType
	Name       string
	Pattern    kmsg.ACLResourcePatternType
	Principal  string
	Host       string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

// Validate says why the binding cannot be stored, if it cannot.
func (b Binding) Validate() error {
	principalType, user, _ := strings.Cut(b.Principal, ":")
	switch {
	case max(len(b.Name), len(b.Principal), len(b.Host)) > MaxFieldBytes:
		return fmt.Errorf("a resource name, principal or host is longer than %d bytes", MaxFieldBytes)
	case b.Kind < kmsg.ACLResourceTypeTopic || b.Kind > kmsg.ACLResourceTypeUser:
		return fmt.Errorf("%v is not the type of a resource", b.Kind)
	case b.Pattern != kmsg.ACLResourcePatternTypeLiteral && b.Pattern != kmsg.ACLResourcePatternTypePrefixed:
		return fmt.Errorf("the pattern type is %v, expected LITERAL or PREFIXED", b.Pattern)
	case b.Operation < kmsg.ACLOperationAll || b.Operation > lastOperation:
		return fmt.Errorf("%v is not an operation", b.Operation)
	case b.Permission != kmsg.ACLPermissionTypeAllow && b.Permission != kmsg.ACLPermissionTypeDeny:
		return fmt.Errorf("the permission is %v, expected ALLOW or DENY", b.Permission)
	case b.Name == "":
		return errors.New("the resource name is empty")
	case b.Kind == kmsg.ACLResourceTypeCluster && b.Name != ClusterName:
		return fmt.Errorf("the cluster resource is named %s, not %q", ClusterName, b.Name)
	case principalType == "" || user == "":
		return fmt.Errorf("the principal is %q, expected the form User:name", b.Principal)
	case b.Host == "":
		return errors.New("the host is empty, expected an IP address, a range or *")
	}
	return nil
}

// lastOperation is TWO_PHASE_COMMIT, which Kafka's ACL tool may grant and for
// which kmsg has no name.
const lastOperation = kmsg.ACLOperationDescribeTokens + 1

// covers reports whether the binding's pattern matches a resource's name.
func (b *Binding) covers(name string) bool {
	if b.Pattern == kmsg.ACLResourcePatternTypePrefixed {
		return strings.HasPrefix(name, b.Name)
	}
	return b.Name == name || b.Name == wildcard
}

// concerns reports whether the binding has a say on op. An allow extends to
// the operations that it implies; a deny implies nothing.
func (b *Binding) concerns(op kmsg.ACLOperation, groupWriteGrantsRead bool) bool {
	if b.Operation == op || b.Operation == kmsg.ACLOperationAll {
		return true
	}
	if b.Permission == kmsg.ACLPermissionTypeDeny {
		return false
	}
	switch op {
	case kmsg.ACLOperationDescribe:
		return b.Operation == kmsg.ACLOperationRead || b.Operation == kmsg.ACLOperationWrite ||
			b.Operation == kmsg.ACLOperationDelete || b.Operation == kmsg.ACLOperationAlter
	case kmsg.ACLOperationDescribeConfigs:
		return b.Operation == kmsg.ACLOperationAlterConfigs
	case kmsg.ACLOperationRead:
		return groupWriteGrantsRead && b.Operation == kmsg.ACLOperationWrite && b.Kind == kmsg.ACLResourceTypeGroup
	default:
		return false
	}
}

// Write appends the binding to w.
func (b Binding) Write(w *codec.Writer) {
	w.Byte(byte(b.Kind))
	w.Text(b.Name)
	w.Byte(byte(b.Pattern))
	w.Text(b.Principal)
	w.Text(b.Host)
	w.Byte(byte(b.Operation))
	w.Byte(byte(b.Permission))
}

// ReadBinding undoes Binding.Write.
func ReadBinding(r *codec.Reader) Binding {
	return Binding{
		Kind:       kmsg.ACLResourceType(r.Byte()),
		Name:       r.Text(),
		Pattern:    kmsg.ACLResourcePatternType(r.Byte()),
		Principal:  r.Text(),
		Host:       r.Text(),
		Operation:  kmsg.ACLOperation(r.Byte()),
		Permission: kmsg.ACLPermissionType(r.Byte()),
	}
}
