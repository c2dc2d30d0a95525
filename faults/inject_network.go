package faults

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim"
)

const mostClogged = 8

// cut blocks every link that its rule selects, those of later machines too.
type cut struct {
	rule    linkRule
	blocked []*sim.Link
}

type linkRule func(from, to *sim.Machine) bool

func oneWay(senders, receivers []*sim.Machine) linkRule {
	return func(from, to *sim.Machine) bool {
		return slices.Contains(senders, from) && slices.Contains(receivers, to)
	}
}

func bothWays(a, b []*sim.Machine) linkRule {
	rule := oneWay(a, b)
	return func(from, to *sim.Machine) bool { return rule(from, to) || rule(to, from) }
}

func touching(machines []*sim.Machine) linkRule {
	return func(from, to *sim.Machine) bool {
		return slices.Contains(machines, from) || slices.Contains(machines, to)
	}
}

func (in *Injector) upsetNetwork(s *strike, targets []*sim.Machine) progress {
	var rule linkRule
	switch s.Fault.Kind {
	case Isolate:
		rule = touching(targets)
	case Partition:
		others := in.otherNodes(s, targets[0])
		companions := max(in.minority()-1, 0)
		targets = slices.Concat(targets, others[:companions])
		rule = bothWays(targets, others[companions:])
	case Bridge:
		others := in.otherNodes(s, targets[0])
		rule = bothWays(others[:len(others)/2], others[len(others)/2:])
	case Block:
		var except []*sim.Machine
		if len(targets) == 1 {
			except = targets
		}
		receivers := in.resolve(s, s.Fault.To, except)
		if len(receivers) == 0 {
			return s.postpone("no other machine fitted " + quote(s.Fault.To.String()))
		}
		if len(targets) == 1 && slices.Equal(targets, receivers) {
			// Who has a role does not decide when healing begins.
			in.busyUntil = max(in.busyUntil, in.world.Now()+s.Fault.For)
			s.Reason = "both of its ends were " + targets[0].Name()
			return settled
		}
		rule = oneWay(targets, receivers)
	default:
	}
	in.fired(s, targets...)
	switch s.Fault.Kind {
	case Flap:
		in.flap(s, touching(targets), s.Fault.For)
	case Clog:
		in.clog(s, targets)
	case Reset:
		for _, m := range targets {
			m.ResetConns()
		}
	default:
		in.cut(s, s.Fault.For, rule)
	}
	return settled
}

func (in *Injector) cut(s *strike, d time.Duration, rule linkRule) {
	c := &cut{rule: rule}
	in.cuts = append(in.cuts, c)
	for _, from := range in.world.Machines() {
		for _, to := range in.world.Machines() {
			in.apply(c, from, to)
		}
	}
	in.hold(s, d, func() {
		in.cuts = slices.DeleteFunc(in.cuts, func(other *cut) bool { return other == c })
		for _, link := range c.blocked {
			link.Unblock()
		}
	})
}

func (in *Injector) apply(c *cut, from, to *sim.Machine) {
	if from != to && c.rule(from, to) {
		link := in.world.Link(from, to)
		link.Block()
		c.blocked = append(c.blocked, link)
	}
}

// MachineAdded extends the network faults in force to a new machine.
func (in *Injector) MachineAdded(m *sim.Machine) {
	for _, c := range in.cuts {
		for _, other := range in.world.Machines() {
			in.apply(c, m, other)
			in.apply(c, other, m)
		}
	}
}

func (in *Injector) flap(s *strike, rule linkRule, left time.Duration) {
	every := s.Fault.Every
	in.cut(s, min(every, left), rule)
	if left > 2*every {
		in.later(2*every, func() { in.flap(s, rule, left-2*every) })
	}
}

func (in *Injector) clog(s *strike, targets []*sim.Machine) {
	var links [][2]*sim.Machine
	for _, m := range targets {
		for _, node := range in.otherNodes(s, m) {
			links = append(links, [2]*sim.Machine{m, node})
			if !slices.Contains(targets, node) {
				links = append(links, [2]*sim.Machine{node, m})
			}
		}
	}
	links = shuffled(s, links)[:min(len(links), mostClogged)]
	f := s.Fault
	for i, turn := range s.rand.Perm(len(links)) {
		stop, free := time.Duration(i)*f.Every, time.Duration(len(links)-1+turn)*f.Every+f.For
		in.later(stop, func() { in.cut(s, free-stop, oneWay(links[i][:1], links[i][1:])) })
	}
}
