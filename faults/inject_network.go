package faults

import (
	"errors"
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

func (in *Injector) isolate(s *strike, targets []*sim.Machine) error {
	in.fired(s, targets...)
	in.cut(s, s.Fault.For, touching(targets))
	return nil
}

func (in *Injector) partition(s *strike, targets []*sim.Machine) error {
	others := in.otherNodes(s, targets[0])
	companions := max(in.minority()-1, 0)
	targets = slices.Concat(targets, others[:companions])
	in.fired(s, targets...)
	in.cut(s, s.Fault.For, bothWays(targets, others[companions:]))
	return nil
}

func (in *Injector) bridge(s *strike, targets []*sim.Machine) error {
	others := in.otherNodes(s, targets[0])
	in.fired(s, targets...)
	in.cut(s, s.Fault.For, bothWays(others[:len(others)/2], others[len(others)/2:]))
	return nil
}

func (in *Injector) block(s *strike, senders []*sim.Machine) error {
	var except []*sim.Machine
	if len(senders) == 1 {
		except = senders
	}
	receivers := in.resolve(s, s.Fault.To, except)
	if len(receivers) == 0 {
		return errors.New("no other machine fitted " + quote(s.Fault.To.String()))
	}
	if len(senders) == 1 && slices.Equal(senders, receivers) {
		// Healing waits as if it had fired, so that its time does not depend on who has a role.
		in.busyUntil = max(in.busyUntil, in.world.Now()+s.Fault.For)
		return neverError("both of its ends were " + senders[0].Name())
	}
	in.fired(s, senders...)
	in.cut(s, s.Fault.For, oneWay(senders, receivers))
	return nil
}

func (in *Injector) reset(s *strike, targets []*sim.Machine) error {
	in.fired(s, targets...)
	for _, m := range targets {
		m.ResetConns()
	}
	return nil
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

func (in *Injector) flap(s *strike, targets []*sim.Machine) error {
	in.fired(s, targets...)
	in.cutRepeatedly(s, touching(targets), s.Fault.For)
	return nil
}

func (in *Injector) cutRepeatedly(s *strike, rule linkRule, left time.Duration) {
	every := s.Fault.Every
	in.cut(s, min(every, left), rule)
	if left > 2*every {
		in.later(2*every, func() { in.cutRepeatedly(s, rule, left-2*every) })
	}
}

func (in *Injector) clog(s *strike, targets []*sim.Machine) error {
	in.fired(s, targets...)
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
	return nil
}
