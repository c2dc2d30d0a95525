package remote

import (
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

// node is a real broker that faults may strike, and the machine that stands for it.
type node struct {
	cluster *Cluster
	id      int32
	machine *sim.Machine
	// addresses are all that it has advertised, the latest last.
	addresses []string
	actions   *bridge.Errands
	// owed is the action that undoes the fault in force, or empty if there is none.
	owed action
}

func (n *node) address() string { return n.addresses[len(n.addresses)-1] }

func machineName(id int32) string { return "node" + strconv.Itoa(int(id)) }

func (c *Cluster) addNode(id int32, address string) {
	m := c.env.World.Machine(machineName(id))
	n := &node{cluster: c, id: id, machine: m, addresses: []string{address}, actions: c.env.Driver.Errands()}
	c.nodes = append(c.nodes, n)
	c.byMachine[m] = n
	c.routed[address] = true
	c.env.Supervisor.AddNode(m, func(h host.Host) {
		n.cure()
		for _, address := range n.addresses {
			c.relay(h, address)
		}
	})
}

// route makes an address reachable in the world through the machine of that name,
// unless it already is through any.
func (c *Cluster) route(machine, address string) {
	if c.routed[address] {
		return
	}
	c.routed[address] = true
	m := c.env.World.Machine(machine)
	if n := c.byMachine[m]; n != nil {
		n.addresses = append(n.addresses, address)
	} else if !m.Up() {
		m.Start()
		if injector := c.env.Runner.Injector(); injector != nil {
			injector.MachineAdded(m)
		}
	}
	if m.Up() {
		c.relay(m.Process().Host(), address)
	}
}

func (c *Cluster) relay(h host.Host, address string) {
	reframe := func(socket host.Conn) host.Conn { return tap.Reframe(socket, c.learn) }
	// It fails only for an address that is being relayed already.
	_ = bridge.Relay{Driver: c.env.Driver, TLS: c.options.TLS, Wrap: reframe}.Serve(h, address)
}

// learn sees a reply before its client does, and so can route the brokers that it
// names in time. One that cannot be decoded is left for the client to complain of.
func (c *Cluster) learn(m *tap.Message) {
	telling := []kmsg.Key{kmsg.Metadata, kmsg.FindCoordinator, kmsg.OffsetFetch, kmsg.CreateACLs}
	if !slices.Contains(telling, kmsg.Key(m.Key)) {
		return
	}
	response, err := m.ReadResponse()
	if err != nil {
		return
	}
	found := func(id int32, hostname string, port int32) {
		if id >= 0 && hostname != "" {
			c.route(machineName(id), net.JoinHostPort(hostname, strconv.Itoa(int(port))))
		}
	}
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for _, b := range r.Brokers {
			found(b.NodeID, b.Host, b.Port)
		}
	case *kmsg.FindCoordinatorResponse:
		found(r.NodeID, r.Host, r.Port)
		for _, b := range r.Coordinators {
			found(b.NodeID, b.Host, b.Port)
		}
	case *kmsg.OffsetFetchResponse:
		if r.ErrorCode == kerr.GroupIDNotFound.Code && !c.warnedOfUnknownGroup {
			c.warnedOfUnknownGroup = true
			c.progress("warning: OffsetFetch was answered GROUP_ID_NOT_FOUND, which is taken for no offsets; " +
				"Kafka gives a new group the offset -1, and its Java clients fail on this error")
		}
	case *kmsg.CreateACLsResponse:
		c.noteACLs(m, r)
	}
}

// harm does something to the broker, unless it is down or that is done already.
func (n *node) harm(a, undo action) {
	if n.owed == restart || n.owed == undo {
		return
	}
	n.cure() // a frozen broker could not stop
	n.owed, n.cluster.harmed = undo, true
	n.actions.Add(n.errand(a))
}

// cure comes as long after the harm was done as the script said, however slow that was.
func (n *node) cure() {
	if n.owed != "" {
		n.actions.AddSpaced(n.errand(n.owed))
		n.owed = ""
	}
}

func (n *node) errand(a action) func() {
	c, address := n.cluster, n.address()
	c.acting++
	return func() {
		if err := c.operator.do(a, n.id, address); err != nil {
			c.fail(err)
		}
		c.env.Driver.Post(func() {
			c.acting--
			c.lastActed = c.env.World.Now()
		})
	}
}

// awaitActions has a task wait until the operator has done all that was asked so far.
func (n *node) awaitActions(h host.Host) {
	done := n.actions.Done()
	n.cluster.env.Driver.Await(h, func() { <-done })
	n.actions.Add(func() {}) // so that the wait is no part of the next cure's pause
}
