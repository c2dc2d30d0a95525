package cluster

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim"
)

// wireRoles is who does what, by the latest reply that showed it. Its maps are
// ranged over only to count or to take a maximum, so their order changes nothing.
type wireRoles struct {
	machineOf    func(id int) *sim.Machine
	topics       map[[16]byte]string
	controller   *sim.Machine
	leaders      map[client.Partition]*sim.Machine
	groups       map[string]*sim.Machine
	transactions map[string]wireTransaction
}

// wireTransaction is the state of a transactional id.
type wireTransaction struct {
	coordinator *sim.Machine
	open        bool
	partitions  []client.Partition
}

func newWireRoles(machineOf func(id int) *sim.Machine) wireRoles {
	return wireRoles{
		machineOf: machineOf, topics: map[[16]byte]string{}, leaders: map[client.Partition]*sim.Machine{},
		groups: map[string]*sim.Machine{}, transactions: map[string]wireTransaction{},
	}
}

func (r *wireRoles) described(response *kmsg.MetadataResponse) {
	find := func(id int32) *sim.Machine {
		if id < 0 {
			return nil
		}
		return r.machineOf(int(id))
	}
	r.controller = find(response.ControllerID)
	for _, topic := range response.Topics {
		if topic.Topic == nil {
			continue
		}
		r.topics[topic.TopicID] = *topic.Topic
		for _, p := range topic.Partitions {
			r.leaders[client.Partition{Topic: *topic.Topic, Index: p.Partition}] = find(p.Leader)
		}
	}
}

// written returns the partitions that took a write, of which the node is thus the leader.
func (r *wireRoles) written(node *sim.Machine, response *kmsg.ProduceResponse) (partitions []client.Partition) {
	for _, topic := range response.Topics {
		if topic.Topic == "" {
			topic.Topic = r.topics[topic.TopicID]
		}
		for _, answer := range topic.Partitions {
			if answer.ErrorCode == 0 {
				p := client.Partition{Topic: topic.Topic, Index: answer.Partition}
				r.leaders[p] = node
				partitions = append(partitions, p)
			}
		}
	}
	return partitions
}

func (r *wireRoles) extended(id string, partitions ...client.Partition) {
	t := r.transactions[id]
	t.open = true
	for _, p := range partitions {
		if !slices.Contains(t.partitions, p) {
			t.partitions = append(t.partitions, p)
		}
	}
	r.transactions[id] = t
}

func (r *wireRoles) ended(id string, coordinator *sim.Machine) {
	r.transactions[id] = wireTransaction{coordinator: coordinator}
}

// fit says how well a node has a role. Zero is not at all.
func (r *wireRoles) fit(node *sim.Machine, t faults.Target) int {
	switch {
	case t.Role == faults.Coordinator:
		return r.asCoordinator(node)
	case t.Role == faults.Follower:
		return 1 + len(r.leaders) - r.led(node)
	case t.Role == faults.Controller && r.controller == node:
		return idle
	case t.Role != faults.Leader:
		return unfit
	case t.Name == "":
		return r.asLeader(node)
	case r.leaders[client.Partition{Topic: t.Name, Index: int32(t.Index)}] == node:
		return idle
	}
	return unfit
}

func (r *wireRoles) led(node *sim.Machine) (count int) {
	for _, leader := range r.leaders {
		if leader == node {
			count++
		}
	}
	return count
}

func (r *wireRoles) asLeader(node *sim.Machine) int {
	for _, t := range r.transactions {
		if slices.ContainsFunc(t.partitions, func(p client.Partition) bool { return r.leaders[p] == node }) {
			return midTransaction
		}
	}
	if r.led(node) > 0 {
		return idle
	}
	return unfit
}

func (r *wireRoles) asCoordinator(node *sim.Machine) int {
	standing := unfit
	for _, coordinator := range r.groups {
		if coordinator == node {
			standing = barely
		}
	}
	for _, t := range r.transactions {
		switch {
		case t.coordinator != node:
		case t.open:
			return midTransaction
		default:
			standing = idle
		}
	}
	return standing
}
