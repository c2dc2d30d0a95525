package scenarios

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
)

// checkTarget refuses a node, partition or client that the run will not have.
func (p *prepared) checkTarget(t faults.Target) error {
	nodes, clients := p.clusterPlan.Nodes, p.workPlan.Clients
	switch {
	case t.Role == faults.Node && nodes > 0 && (t.Index < 1 || t.Index > nodes):
		return fmt.Errorf("there is no node %d; expected 1 to %d, or a higher \"set nodes\"", t.Index, nodes)
	case t.Role == faults.Leader && t.Name != "":
		return p.checkPartition(t.Name, t.Index)
	case t.Role == faults.Client && t.Name != "" && clients != nil && !matchesAny(clients, t.Name):
		return fmt.Errorf("there is no client %q; expected one of %s", t.Name, strings.Join(clients, ", "))
	}
	return nil
}

func (p *prepared) checkPartition(name string, index int) error {
	var names []string
	for _, topic := range slices.Concat(p.workPlan.Topics, p.internalTopics()) {
		// A script leaves out the prefix, which differs from run to run.
		known := strings.TrimPrefix(topic.Name, p.abilities.Prefix)
		switch {
		case known != name:
			names = append(names, known)
		case topic.Partitions > 0 && index >= int(topic.Partitions):
			return fmt.Errorf("%s has no partition %d; expected 0 to %d", name, index, topic.Partitions-1)
		default:
			return nil
		}
	}
	if matchesAny(p.workPlan.LaterTopics, name) {
		return nil
	}
	return fmt.Errorf("there is no topic %q; expected one of %s", name, strings.Join(names, ", "))
}

// internalTopics have no count of partitions on a cluster that does not tell it.
func (p *prepared) internalTopics() []client.Topic {
	const setting = "internal-partitions"
	var partitions int32
	if _, known := p.values[setting]; known {
		partitions = int32(p.values.Int(setting))
	}
	return []client.Topic{
		{Name: "__consumer_offsets", Partitions: partitions},
		{Name: "__transaction_state", Partitions: partitions},
	}
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches || pattern == name
	})
}
