package cluster

import (
	"slices"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/sim"
)

const (
	transactionTopic = "__transaction_state"
	offsetsTopic     = "__consumer_offsets"
)

// How well a node fits a role.
const (
	unfit = iota
	// barely is a node that has the role in name only: it is deposed and does not
	// know it yet, or it leads only partitions of another kind than was meant.
	barely
	// idle has the role, and no unfinished transaction.
	idle
	midTransaction
)

// view is what each node believes, by position. A node that is down believes nothing.
type view []broker.Status

func (c *Simulated) view() view {
	v := make(view, len(c.nodes))
	for i, m := range c.nodes {
		if node := c.node(m); node != nil {
			v[i] = node.Status()
		}
	}
	return v
}

func isInternal(topic string) bool { return topic == transactionTopic || topic == offsetsTopic }

func nameOf(p broker.PartitionStatus) broker.TopicPartition {
	return broker.TopicPartition{Topic: p.Topic, Partition: p.Partition}
}

// led lists the partitions that node i believes it leads.
func (v view) led(i int) []broker.PartitionStatus {
	return slices.DeleteFunc(slices.Clone(v[i].Partitions), func(p broker.PartitionStatus) bool { return int(p.Leader) != i+1 })
}

func (v view) deposed(p broker.PartitionStatus) bool {
	return slices.ContainsFunc(v, func(status broker.Status) bool {
		return slices.ContainsFunc(status.Partitions, func(other broker.PartitionStatus) bool {
			return nameOf(other) == nameOf(p) && other.Term > p.Term && other.Leader != 0
		})
	})
}

func (v view) inTransaction(p broker.PartitionStatus) bool {
	return p.LastStableOffset < p.HighWatermark || slices.ContainsFunc(v, func(status broker.Status) bool {
		return slices.ContainsFunc(status.Transactions, func(t broker.TransactionStatus) bool {
			return slices.Contains(t.Partitions, nameOf(p))
		})
	})
}

func (v view) asLeader(i int, t faults.Target) int {
	standing := unfit
	for _, p := range v.led(i) {
		switch {
		case t.Name != "" && (p.Topic != t.Name || int(p.Partition) != t.Index):
		case v.deposed(p):
			standing = max(standing, barely)
		case v.inTransaction(p):
			return midTransaction
		case isInternal(p.Topic) && t.Name == "":
			standing = max(standing, barely)
		default:
			standing = idle
		}
	}
	return standing
}

func (v view) asCoordinator(i int) int {
	standing := unfit
	for _, p := range v.led(i) {
		switch {
		case !isInternal(p.Topic):
		case p.Topic == offsetsTopic || v.deposed(p):
			standing = max(standing, barely)
		case len(v[i].Transactions) > 0:
			return midTransaction
		default:
			standing = idle
		}
	}
	return standing
}

// standing says for each node how well it fits a role; zero is not at all.
func (c *Simulated) standing(t faults.Target) []int {
	v := c.view()
	standing := make([]int, len(v))
	for i, status := range v {
		switch {
		case c.node(c.nodes[i]) == nil:
		case t.Role == faults.Leader:
			standing[i] = v.asLeader(i, t)
		case t.Role == faults.Coordinator:
			standing[i] = v.asCoordinator(i)
		case t.Role == faults.Controller && int(status.Metadata.Leader) == i+1:
			standing[i] = 1 + int(status.Metadata.Term)
		case t.Role == faults.Follower:
			const manyPartitions = 1 << 20
			standing[i] = manyPartitions - len(v.led(i))
		}
	}
	return standing
}

// crashing counts the leaders that are about to die in mid-transaction.
func (c *Simulated) crashing(machines []*sim.Machine) {
	v := c.view()
	c.auditVotes(v, machines)
	for i, m := range c.nodes {
		if slices.Contains(machines, m) && (v.asLeader(i, faults.Target{}) == midTransaction || v.asCoordinator(i) == midTransaction) {
			c.env.Runner.Probe(LeaderKilledMidTxn)
		}
	}
}

// moveLeadership hands over all that a node leads, and returns the way back.
func (c *Simulated) moveLeadership(from, to *sim.Machine) (back func()) {
	v, i := c.view(), slices.Index(c.nodes, from)
	var groups []broker.TopicPartition
	for _, p := range v.led(i) {
		groups = append(groups, nameOf(p))
	}
	if int(v[i].Metadata.Leader) == i+1 {
		groups = append(groups, broker.TopicPartition{})
	}
	if len(groups) == 0 {
		return nil
	}
	c.handOver(groups, from, to)
	return func() {
		for _, m := range c.nodes {
			c.handOver(groups, m, from)
		}
	}
}

// handOverAll hands all that the node at an address leads to the next node.
func (c *Simulated) handOverAll(address string) {
	if i := slices.Index(c.Bootstrap(), address); i >= 0 {
		c.moveLeadership(c.nodes[i], c.nodes[(i+1)%len(c.nodes)])
	}
}

// Depose implements [workload.Nodes]. A node that has nobody to hand over to is restarted.
func (c *Simulated) Depose(address string) {
	if len(c.nodes) > 1 {
		c.handOverAll(address)
		return
	}
	c.stop(c.nodes[0], c.env.Supervisor.KeepDown(c.nodes[0]))
}

func (c *Simulated) handOver(groups []broker.TopicPartition, from, to *sim.Machine) {
	node := c.node(from)
	if node == nil || from == to {
		return
	}
	from.Process().Host().Go("move-leader", func() {
		for _, g := range groups {
			node.MoveLeadership(g.Topic, g.Partition, int32(slices.Index(c.nodes, to)+1))
		}
	})
}
