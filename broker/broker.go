// Package broker is one node of a Kafka-protocol cluster: raft, partition logs,
// compaction, and the transaction and group coordinators. It lives on a
// host.Host and never asks which, so the code that is simulated is the code
// that serves TCP. Of the rest of the module it imports only sim/host.
package broker

import (
	"bytes"
	"fmt"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/cluster"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/wire"
	"github.com/oncesim/oncesim/broker/nodeconfig"
	"github.com/oncesim/oncesim/sim/host"
)

// Config is one node's configuration.
type Config = nodeconfig.Config

// ErrDamaged is in the chain of an error about synced data that was lost or
// changed. A node exits with it only if it cannot repair one replica at a
// time, and is then rebuilt from its peers at its next start.
var ErrDamaged = datadir.ErrDamaged

// Node is a running node. Call its methods on its host, or while that is not running.
type Node struct {
	node   *cluster.Node
	server *wire.Server
}

// Start starts a node and returns at once; recovery runs in a task. The error is
// for a bad configuration. On a disk error the node calls h.Exit, and should be
// started again.
func Start(h host.Host, config Config) (*Node, error) {
	node, err := cluster.New(h, config)
	if err != nil {
		return nil, err
	}
	n := &Node{node: node, server: wire.NewServer(node)}
	h.Go("start", func() {
		if err := node.Run(n.server.Listen); err != nil {
			h.Exit(err)
		}
	})
	return n, nil
}

// Stop refuses further requests and waits for a checkpoint, so that the next
// start is quick. Call it from a task, and then end the host.
func (n *Node) Stop() {
	n.server.Stop()
	n.Checkpoint()
}

// Checkpoint waits until all that the node has applied is in a checkpoint. Call it from a task.
func (n *Node) Checkpoint() {
	if n.node.Started() {
		n.node.Checkpoint()
	}
}

// MoveLeadership hands a partition to another node, if this one leads it. The
// empty topic stands for the metadata group, whose leader is the controller.
func (n *Node) MoveLeadership(topic string, partition, to int32) {
	if !n.node.Started() {
		return
	}
	if topic == "" {
		n.node.MetadataGroup().MoveLeadership(to)
	} else if r := n.node.Replica(topic, partition); r != nil {
		r.Group.MoveLeadership(to)
	}
}

// CommittedRecords returns what a read_committed reader would get from this
// node's replica, whether or not it leads.
func (n *Node) CommittedRecords(topic string, partition int32) ([]Record, error) {
	var records []Record
	err := n.EachCommitted(topic, partition, func(r Record) {
		records = append(records, Record{Offset: r.Offset, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)})
	})
	return records, err
}

// EachCommitted visits what CommittedRecords returns. The bytes are good only during the call.
func (n *Node) EachCommitted(topic string, partition int32, visit func(Record)) error {
	r, err := n.replica(topic, partition)
	if err != nil {
		return err
	}
	return r.Log.EachCommitted(func(record batch.Record) {
		visit(Record{Offset: record.Offset, Key: record.Key, Value: record.Value})
	})
}

// CommittedDigest is a hash of the batches that hold CommittedRecords. Replicas with
// one digest have the same records. Those that have compacted differently do not have one.
func (n *Node) CommittedDigest(topic string, partition int32) (uint64, error) {
	r, err := n.replica(topic, partition)
	if err != nil {
		return 0, err
	}
	return r.Log.CommittedDigest()
}

func (n *Node) replica(topic string, partition int32) (*cluster.Replica, error) {
	if r := n.node.Replica(topic, partition); r != nil {
		return r, nil
	}
	return nil, fmt.Errorf("node %d has no replica of %s-%d", n.node.Config.NodeID, topic, partition)
}

// GroupsStoredAt lists the raft groups, as in ReplicaStatus, that would need
// repair if one byte of a sound file were damaged. It reports false if it cannot
// rule out any. It only reads memory, and may be called after the node has ended.
func (n *Node) GroupsStoredAt(name string, contents []byte, offset int64) (groups []uint64, known bool) {
	ids, known := n.node.GroupsStoredAt(name, contents, int(offset))
	for _, id := range ids {
		groups = append(groups, uint64(id))
	}
	return groups, known
}

// Probes lists the moments that a node marks.
func Probes() []host.ProbeInfo { return cluster.Probes() }
