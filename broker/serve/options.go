package serve

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/broker"
)

const (
	maxNodes       = 9
	minSecretBytes = 16
)

// Options says which nodes to run, and how. Errors name each field by its flag
// in "oncesim serve".
type Options struct {
	// Dir is the data folder. It must be missing, empty, or made by an earlier
	// start with the same Nodes and Node.
	Dir string
	// Nodes is the size of the cluster.
	Nodes int
	// Node is the one node to run, counted from 1, or 0 for all of them.
	Node int
	// Listen is node 1's host:port, and the other nodes take the next ports. With
	// both Node and Advertise it is that node's own, and may be left out to bind
	// the advertised address.
	Listen string
	// Advertise lists where clients and peers reach each node, if not at Listen.
	Advertise []string
	// AllowUnauthenticated lets nodes without users listen beyond loopback.
	AllowUnauthenticated bool
	// StopOnDamage has Run fail when a node finds its data damaged, before any repair.
	StopOnDamage bool

	// CertFile and KeyFile, in PEM, turn TLS on for clients and peers alike.
	CertFile, KeyFile string
	// CAFile holds the authorities that sign the other nodes' certificates.
	// Without it, the system's and those in CertFile are trusted.
	CAFile string

	// Broker is every node's configuration, but for NodeID, Nodes and Listen.
	Broker broker.Config
	// Logger may be nil.
	Logger *slog.Logger
}

// configs checks the options, and returns the configuration of each node to
// run. It touches neither the disk nor the network.
func (o Options) configs() ([]broker.Config, error) {
	switch {
	case o.Dir == "":
		return nil, errors.New("--dir is empty, expected a folder")
	case o.Nodes < 1 || o.Nodes > maxNodes:
		return nil, fmt.Errorf("--nodes is %d, expected 1 to %d", o.Nodes, maxNodes)
	case o.Node < 0 || o.Node > o.Nodes:
		return nil, fmt.Errorf("--node is %d, expected 1 to %d", o.Node, o.Nodes)
	}
	listen, advertised, err := o.addresses()
	if err != nil {
		return nil, err
	}
	var configs []broker.Config
	for i := range o.Nodes {
		if o.Node == 0 || o.Node == i+1 {
			config := o.Broker
			config.NodeID, config.Nodes, config.Listen = int32(i+1), advertised, listen[i]
			configs = append(configs, config)
		}
	}
	if err := o.checkSecurity(exposed(configs)); err != nil {
		return nil, err
	}
	if o.Node == 0 && o.Broker.ClusterSecret == "" {
		secret := rand.Text()
		for i := range configs {
			configs[i].ClusterSecret = secret
		}
	}
	return configs, nil
}

func (o Options) addresses() (listen, advertised []string, err error) {
	if err := o.checkAdvertised(); err != nil {
		return nil, nil, err
	}
	if o.Listen == "" && len(o.Advertise) > 0 {
		return o.Advertise, o.Advertise, nil
	}
	hostname, port, err := splitAddress("--listen", o.Listen)
	if err != nil {
		return nil, nil, err
	}
	if o.Node != 0 && len(o.Advertise) > 0 {
		return slices.Repeat([]string{o.Listen}, o.Nodes), o.Advertise, nil
	}
	if port+o.Nodes-1 > math.MaxUint16 {
		return nil, nil, fmt.Errorf("--listen %s leaves no ports for %d nodes", o.Listen, o.Nodes)
	}
	for i := range o.Nodes {
		listen = append(listen, net.JoinHostPort(hostname, strconv.Itoa(port+i)))
	}
	switch {
	case len(o.Advertise) > 0:
		return listen, o.Advertise, nil
	case isWildcard(hostname):
		return nil, nil, fmt.Errorf("--listen %s is no address that a client can dial: add --advertise", o.Listen)
	}
	return listen, listen, nil
}

func (o Options) checkAdvertised() error {
	if n := len(o.Advertise); n > 0 && n != o.Nodes {
		return fmt.Errorf("--advertise lists %d addresses, expected one for each of the %d nodes", n, o.Nodes)
	}
	for i, address := range o.Advertise {
		hostname, _, err := splitAddress("--advertise", address)
		switch {
		case err != nil:
			return err
		case isWildcard(hostname):
			return fmt.Errorf("--advertise %s is no address that a client can dial", address)
		case slices.Contains(o.Advertise[:i], address):
			return fmt.Errorf("--advertise lists %s twice", address)
		}
	}
	return nil
}

func (o Options) checkSecurity(exposed string) error {
	b := o.Broker
	hasUsers := len(b.Users) > 0
	switch {
	case exposed != "" && !hasUsers && !o.AllowUnauthenticated:
		return fmt.Errorf("refusing to listen on %s, beyond loopback, without authentication: add --users, or --allow-unauthenticated", exposed)
	case o.Node != 0 && b.ClusterSecret == "" && (hasUsers || exposed != ""):
		return errors.New("without a cluster secret anyone could pose as a node: add --cluster-secret-file, or set ONCESIM_CLUSTER_SECRET")
	case b.ClusterSecret != "" && len(b.ClusterSecret) < minSecretBytes:
		return fmt.Errorf("the cluster secret is too short, expected at least %d characters", minSecretBytes)
	case b.EnforceACLs && len(b.SuperUsers) == 0:
		return errors.New("--acls needs a --super-user, or nobody could grant anything")
	case !b.EnforceACLs && len(b.SuperUsers) > 0:
		return errors.New("--super-user needs --acls, without which every user may do everything")
	case !b.EnforceACLs && b.GroupWriteGrantsRead:
		return errors.New("--group-write-grants-read needs --acls, without which every user may do everything")
	}
	for _, name := range b.SuperUsers {
		if _, known := b.Users[name]; !known {
			return fmt.Errorf("--super-user %q is not among the --users", name)
		}
	}
	return nil
}

// exposed returns the first address to bind that is beyond loopback, or "".
// No name is resolved, so any but localhost counts as beyond.
func exposed(configs []broker.Config) string {
	for _, config := range configs {
		hostname, _, _ := net.SplitHostPort(config.Listen)
		ip, _ := netip.ParseAddr(hostname)
		if !ip.IsLoopback() && !strings.EqualFold(hostname, "localhost") {
			return config.Listen
		}
	}
	return ""
}

func splitAddress(flag, address string) (hostname string, port int, err error) {
	hostname, digits, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.Atoi(digits)
	}
	if err != nil || port < 1 || port > math.MaxUint16 {
		return "", 0, fmt.Errorf("%s is %q, expected HOST:PORT with a port from 1 to %d", flag, address, math.MaxUint16)
	}
	return hostname, port, nil
}

func isWildcard(hostname string) bool {
	ip, _ := netip.ParseAddr(hostname)
	return hostname == "" || ip.Unmap().IsUnspecified()
}
