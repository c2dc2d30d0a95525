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
		{"fe80::1", "fe80::1%eth0", false},
		{"10.0.0.1", "::ffff:10.0.0.1", false},
		{"127.0.0.0/8", "127.9.9.9", false},
		{"127.0.0.0/8", "128.0.0.1", true},
		{"10.1.2.3/24", "10.1.2.255", false},
		{"10.1.2.3/32", "10.1.2.4", true},
		{"10.0.0.0/8", "::ffff:10.0.0.1", false},
		{"0.0.0.0/0", "2001:db8::a", true},
		{"2001:db8::/32", "2001:db8:1::a", false},
		{"2001:db8::/32", "2001:db9::a", true},
		{"fe80::/10", "fe80::1%eth0", false},
	} {
		var s Set
		rule := Binding{
			Kind: kmsg.ACLResourceTypeTopic, Name: "t", Pattern: kmsg.ACLResourcePatternTypeLiteral,
			Principal: anyUser, Host: wildcard, Operation: kmsg.ACLOperationAll, Permission: kmsg.ACLPermissionTypeAllow,
		}
		s.Add(rule)
		rule.Host, rule.Permission = tc.denied, kmsg.ACLPermissionTypeDeny
		s.Add(rule)
		client := Client{Principal: "User:u", Host: tc.client}
		if got := s.Allows(client, kmsg.ACLOperationRead, rule.Kind, "t"); got != tc.allowed {
			t.Errorf("%+v: allowed is %v", tc, got)
		}
	}
}

func TestARangeThatCouldMatchNobodyIsRefused(t *testing.T) {
	for host, valid := range map[string]bool{
		"*": true, "10.0.0.1": true, "10.0.0.0/8": true, "::/0": true,
		"10.0.0.0/33": false, "10.0.0/8": false, "10.0.0.0/": false, "example/8": false, "::ffff:10.0.0.0/104": false,
	} {
		if err := (Binding{Host: host}).ValidateRange(); (err == nil) != valid {
			t.Errorf("%s: got %v", host, err)
		}
	}
}
