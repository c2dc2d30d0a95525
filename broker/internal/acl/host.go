package acl

import (
	"fmt"
	"net/netip"
	"strings"
)

// ValidateRange refuses a host that is written as a range of addresses and is none.
// Stored commands are judged by Validate again whenever they are replayed, and
// older ones may hold such a host, so this check is only for new requests.
func (b Binding) ValidateRange() error {
	if !strings.Contains(b.Host, "/") {
		return nil
	}
	if addresses, err := netip.ParsePrefix(b.Host); err != nil || addresses.Addr().Is4In6() {
		return fmt.Errorf("the host is %q, expected a range such as 10.0.0.0/8 or 2001:db8::/32", b.Host)
	}
	return nil
}

// coversHost compares addresses by value, since Kafka spells IPv6 out in full and
// Go abbreviates it.
func (b *Binding) coversHost(host string) bool {
	if b.Host == wildcard || b.Host == host {
		return true
	}
	client, err := netip.ParseAddr(host)
	if err != nil {
		return false
	}
	if strings.Contains(b.Host, "/") {
		addresses, err := netip.ParsePrefix(b.Host)
		return err == nil && addresses.Contains(plain(client))
	}
	address, err := netip.ParseAddr(b.Host)
	return err == nil && plain(address) == plain(client)
}

// plain drops an address's zone, and the IPv6 wrapping of an IPv4 one.
func plain(address netip.Addr) netip.Addr { return address.WithZone("").Unmap() }
