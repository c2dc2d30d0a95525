package hosted

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

// Port is where each node must serve Kafka's protocol.
const Port = 9092

// Node is one life of one node. Any goroutine may use it.
type Node struct {
	// ID counts from 1. Give the broker this id, so that faults find its roles.
	ID int
	// Host is node1, node2 and so on, and Hosts has those of all nodes, by ID.
	Host  string
	Hosts []string
	// Dir is a real folder, with all that the node's last life had written when it
	// ended, synced or not. The path differs from life to life.
	Dir string
	// Log takes lines for the report, and marks each with the time and this life.
	Log io.Writer

	// Needs is what the scenario asks of the broker's configuration, and Values has every setting.
	Needs  workload.Needs
	Values workload.Values
	// State is for Start to set, and for [Fault.Do] to read.
	State any

	endpoint   *bridge.Endpoint
	portsGiven atomic.Int32
}

// Listen is net.Listen on the simulated network. The network and the address's
// host are ignored, and the listener's Addr is such as "node1:9092". The port 0
// stands for [Port] the first time, and then for the ports after it.
func (n *Node) Listen(_, address string) (net.Listener, error) {
	_, text, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("listening on %q: expected a port from 0 to 65535", address)
	}
	if port == 0 {
		port = Port + uint64(n.portsGiven.Add(1)-1)
	}
	return n.endpoint.Listen(fmt.Sprintf("%s:%d", n.Host, port))
}

// Dial is net.Dialer.DialContext on the simulated network. Nodes may speak any protocol to each other.
func (n *Node) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return n.endpoint.Dial(ctx, network, address)
}

// Probe marks a moment, one of [Broker.Probes], at which a fault can stall the
// caller or kill the node. Put one between two writes to files, and a kill can fall between them.
func (n *Node) Probe(name string) {
	_ = n.endpoint.Run(func(h host.Host) { h.ProbeStall(name) }) // a dead node's goroutines may go on
}
