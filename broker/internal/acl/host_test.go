package acl

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka spells IPv6 addresses out in full, and Go abbreviates them.
func TestAHostMatchesHoweverItsAddressIsSpelt(t *testing.T) {
	for _, tc := range []struct {
		denied, client string
		allowed        bool
	}{
		{"2001:db8:0:0:0:0:0:a", "2001:db8::a", false},
		{"2001:DB8::A", "2001:db8::a", false},
		{"2001:db8:0:0:0:0:0:b", "2001:db8::a", true},
		{"not:an:address", "nor:this", true},
	} {
		var s Set
		rule := Binding{
			Kind: kmsg.ACLResourceTypeTopic, Name: "t", Pattern: kmsg.ACLResourcePatternTypeLiteral,
			Principal: anyUser, Host: wildcard, Operation: kmsg.ACLOperationAll, Permission: kmsg.ACLPermissionTypeAllow,
		}
		s.Add(rule)
		rule.Host, rule.Permission = tc.denied, kmsg.ACLPermissionTypeDeny
		s.Add(rule)
		if got := s.Allows("User:u", tc.client, kmsg.ACLOperationRead, rule.Kind, "t"); got != tc.allowed {
			t.Errorf("%+v: allowed is %v", tc, got)
		}
	}
}
