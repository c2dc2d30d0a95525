// Package cluster is one node without its Kafka front end: it starts the raft
// engine, keeps a replica of every partition that the metadata lists, runs the
// coordinators of those it leads, and calls the other nodes. It imports the
// broker's parts, and only wire imports it.
package cluster

import (
	"encoding/base64"

	"github.com/oncesim/oncesim/broker/internal/budget"
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/controller"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/raft"
	"github.com/oncesim/oncesim/broker/nodeconfig"
	"github.com/oncesim/oncesim/sim/host"
)

// Node is one member of a cluster.
type Node struct {
	Host   host.Host
	Config nodeconfig.Config
	// Observer may be nil. It is set before Run.
	Observer observe.Observer
	// Work paces all of the node's long work.
	Work *budget.Pacer
	// Endpoints are those of nodes 1, 2 and so on.
	Endpoints []Endpoint
	// Metadata is this node's copy, which may lag. CatchUp makes it current.
	Metadata *metadata.State
	// Scrubbing is true while the scrub has a file open.
	Scrubbing bool

	identity datadir.Identity
	dir      *datadir.Dir
	space    *datadir.Space
	mesh     *peer.Mesh
	engine   *raft.Engine
	started  bool

	metadataGroup *raft.Group
	topicsVersion uint64
	replicas      []*Replica // by topic creation, then by index; replaced on change
	byTopic       map[string][]*Replica

	producerIDs producerIDs
	idleLinks   [][]*peer.Link
}

// New checks the configuration, and returns a node that is ready for Run.
func New(h host.Host, config nodeconfig.Config) (*Node, error) {
	config, err := complete(config)
	if err != nil {
		return nil, err
	}
	endpoints, err := parseEndpoints(config.Nodes)
	if err != nil {
		return nil, err
	}
	return &Node{
		Host: h, Config: config, Work: budget.NewPacer(h, config.WorkSliceBytes),
		Endpoints: endpoints, Metadata: metadata.New(), idleLinks: make([][]*peer.Link, len(endpoints)),
	}, nil
}

// Started reports whether the node has recovered and joined a cluster.
func (n *Node) Started() bool { return n.started }

// Incarnation changes when the node starts afresh.
func (n *Node) Incarnation() uint64 { return n.identity.Incarnation }

// Mesh is the node's connections to the others.
func (n *Node) Mesh() *peer.Mesh { return n.mesh }

// ReceiveSnapshot serves a connection that brings a snapshot.
func (n *Node) ReceiveSnapshot(link *peer.Link) { n.engine.ReceiveSnapshot(link) }

// Checkpoint waits until all that the node has applied is in a checkpoint.
func (n *Node) Checkpoint() { n.engine.AwaitCheckpoint() }

// AwaitDisk waits while writes have run too far ahead of the checkpoints, which free their memory.
func (n *Node) AwaitDisk() { n.engine.AwaitCheckpointBacklog() }

// ClusterID is a name that the cluster has from its founding.
func (n *Node) ClusterID() string {
	var halves [2]uint64
	for i, founder := range n.identity.Founders {
		halves[i%2] = halves[i%2]*0x9e3779b97f4a7c15 + founder
	}
	var w codec.Writer
	w.Fixed(halves[0])
	w.Fixed(halves[1] ^ halves[0]*0x9e3779b97f4a7c15)
	return base64.RawURLEncoding.EncodeToString(w.Buf)
}

// Brokers are the nodes to tell clients of: those alive, or all of them if this
// node hears no quorum and so is the wrong one to judge.
func (n *Node) Brokers() []int32 {
	var all, alive []int32
	for node := int32(1); node <= n.mesh.Size(); node++ {
		if all = append(all, node); n.mesh.Alive(node) {
			alive = append(alive, node)
		}
	}
	if len(alive) > len(all)/2 {
		return alive
	}
	return all
}

// ControllerID is the node to name as controller. Any node serves admin
// requests, so during an election it is this one.
func (n *Node) ControllerID() int32 {
	if node := n.metadataGroup.Leadership().Node; node != 0 {
		return node
	}
	return n.Config.NodeID
}

// tick drives time for raft and, on the metadata leader, for the controller.
func (n *Node) tick() {
	for {
		n.Host.Sleep(n.Config.Tick)
		n.engine.TickHealth()
		n.engine.Tick()
		n.observeCoordinators()
		if n.metadataGroup.ServingTerm() != 0 {
			n.fillVacancies()
		}
	}
}

func (n *Node) fillVacancies() {
	var view controller.Cluster
	var vacant []*Replica
	for _, r := range n.replicas {
		if leader := r.Group.Leadership().Node; leader != 0 {
			view.Load[leader]++
			r.vacancy = controller.Vacancy{}
		} else {
			vacant = append(vacant, r)
		}
	}
	for node := int32(1); node <= n.mesh.Size(); node++ {
		if n.mesh.Alive(node) {
			view.Alive = view.Alive.With(node)
		}
	}
	for _, r := range vacant {
		if node := r.vacancy.Tick(&view, r.Group.Leadership().InSync); node != 0 {
			r.Group.AskToStand(node)
			n.Host.Probe(controller.ProbeReassigned)
		}
	}
}
