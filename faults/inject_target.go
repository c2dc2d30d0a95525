package faults

import (
	"slices"

	"github.com/oncesim/oncesim/sim"
)

// resolve finds the machines that a target stands for now. A role avoids those
// in except.
func (in *Injector) resolve(s *strike, t Target, except []*sim.Machine) []*sim.Machine {
	nodes := in.cluster.Nodes()
	switch t.Role {
	case All:
		return nodes
	case Node:
		if in.cluster.Node != nil {
			t.Index = 1 + slices.Index(nodes, in.cluster.Node(t.Index))
		}
		if t.Index < 1 || t.Index > len(nodes) {
			return nil
		}
		return nodes[t.Index-1 : t.Index]
	case This:
		if m := s.scene[0]; slices.Contains(nodes, m) || slices.Contains(in.cluster.Clients(), m) {
			return s.scene[:1]
		}
		return nil
	case Client:
		clients := in.cluster.Clients()
		return s.best(clients, s.scene, except, func(i int) int {
			return score(clients[i].Up() && (t.Name == "" || t.Name == clients[i].Name()))
		})
	case Any:
		return s.best(nodes, nil, except, func(i int) int { return 1 + score(nodes[i].Up()) })
	case Follower:
		standing := in.cluster.Standing(t)
		return s.best(nodes, nil, except, func(i int) int { return standing[i] })
	default:
		standing := in.cluster.Standing(t)
		return s.best(nodes, s.scene, except, func(i int) int { return standing[i] })
	}
}

func score(fits bool) int {
	if fits {
		return 1
	}
	return 0
}

// best picks the first of preferred that stands above zero, and failing that
// one of the highest standing.
func (s *strike) best(candidates, preferred, except []*sim.Machine, standing func(i int) int) []*sim.Machine {
	for _, m := range preferred {
		if i := slices.Index(candidates, m); i >= 0 && standing(i) > 0 && !slices.Contains(except, m) {
			return []*sim.Machine{m}
		}
	}
	var top []*sim.Machine
	highest := 1
	for i, m := range candidates {
		switch rank := standing(i); {
		case slices.Contains(except, m):
		case rank > highest:
			top, highest = append(top[:0], m), rank
		case rank == highest:
			top = append(top, m)
		}
	}
	if len(top) == 0 {
		return nil
	}
	return []*sim.Machine{oneOf(s.rand, top...)}
}

// otherNodes lists the nodes but m, in random order.
func (in *Injector) otherNodes(s *strike, m *sim.Machine) []*sim.Machine {
	return shuffled(s, slices.DeleteFunc(slices.Clone(in.cluster.Nodes()), func(node *sim.Machine) bool { return node == m }))
}

func shuffled[T any](s *strike, list []T) []T {
	s.rand.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

func (in *Injector) isNode(m *sim.Machine) bool { return slices.Contains(in.cluster.Nodes(), m) }

// minority is the most nodes that a quorum can do without.
func (in *Injector) minority() int { return (len(in.cluster.Nodes()) - 1) / 2 }
