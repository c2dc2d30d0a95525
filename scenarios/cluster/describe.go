package cluster

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/sim"
)

// Describe lays out what every node believes, and which clients are running.
func (c *Simulated) Describe() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for i, status := range c.view() {
		m := c.nodes[i]
		fmt.Fprintf(w, "%s: %s\n", m.Name(), nodeCondition(m, status))
		if c.node(m) == nil {
			continue
		}
		fmt.Fprintf(w, "  group\tleader\tterm\tapplied\tlog start\tlast stable\thigh watermark\n")
		fmt.Fprintf(w, "  metadata\t%d\t%d\t%d\t-\t-\t-\n", status.Metadata.Leader, status.Metadata.Term, status.Metadata.Applied)
		for _, p := range status.Partitions {
			fmt.Fprintf(w, "  %s\t%d\t%d\t%d\t%d\t%d\t%d\n", label(p), p.Leader, p.Term, p.Applied, p.LogStart, p.LastStableOffset, p.HighWatermark)
		}
		for _, t := range status.Transactions {
			fmt.Fprintf(w, "  transaction %s: %s, producer %d, epoch %d, in", t.TransactionalID, t.State, t.ProducerID, t.ProducerEpoch)
			for _, p := range t.Partitions {
				fmt.Fprintf(w, " %s/%d", p.Topic, p.Partition)
			}
			fmt.Fprintln(w)
		}
	}
	for _, m := range c.env.Supervisor.clients {
		state := condition(m)
		if c.env.Supervisor.services[m].main == nil {
			state = "ended"
		}
		fmt.Fprintf(w, "%s: %s\n", m.Name(), state)
	}
	_ = w.Flush() // a strings.Builder cannot fail
	return b.String()
}

func condition(m *sim.Machine) string {
	switch {
	case m.Paused():
		return "paused"
	case m.Up():
		return "up"
	}
	return "down"
}

func nodeCondition(m *sim.Machine, status broker.Status) string {
	switch {
	case status.Rebuilding:
		return condition(m) + ", rebuilding"
	case m.Up() && !status.Serving:
		return condition(m) + ", not serving"
	}
	return condition(m)
}

// Entries is how many raft entries node 1 has applied, in all of its groups.
func (c *Simulated) Entries() int {
	status := c.view()[0]
	entries := status.Metadata.Applied - 1
	for _, p := range status.Partitions {
		entries += p.Applied - 1 // a group's log starts after index 1
	}
	return int(entries)
}
