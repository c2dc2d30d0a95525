package raft

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/sim/host"
)

// Why a proposal or a read has no result.
var (
	// ErrNotLeader means that nothing was proposed.
	ErrNotLeader = errors.New("not the leader")
	// ErrLeaderChanged means that the command may or may not be applied.
	ErrLeaderChanged = errors.New("the leader changed")
)

// An entry's data is its proposal's id, then the command.
const proposalIDSize = 8

// Proposal is a command on its way through the log.
type Proposal struct {
	group  *Group
	id     uint64
	done   bool
	result any
	err    error
	waiter host.Task

	// data is the entry as it was proposed, and term the one that decided it, if any did.
	data      []byte
	term      uint64
	committed bool
}

// Propose proposes a command that was decided in term, unless that term is
// over: another leader may since have overturned the grounds for it.
func (g *Group) Propose(term uint64, command []byte) *Proposal {
	if term == 0 || term != g.ServingTerm() {
		return &Proposal{done: true, err: ErrNotLeader}
	}
	p := g.propose(command)
	p.term = term
	return p
}

// Submit proposes a command to the metadata group from any node, and waits
// until this node has applied it.
func (g *Group) Submit(command []byte, timeout time.Duration) (any, error) {
	h := g.engine.host
	deadline := h.Now() + timeout
	for g.lead == 0 {
		if !g.changed.Wait(h, deadline-h.Now()) {
			return nil, ErrNotLeader
		}
	}
	return g.propose(command).Wait(deadline - h.Now())
}

func (g *Group) propose(command []byte) *Proposal {
	p := &Proposal{group: g, id: g.engine.newID()}
	data := binary.BigEndian.AppendUint64(make([]byte, 0, proposalIDSize+len(command)), p.id)
	data = append(data, command...)
	p.data = data
	if g.raw.Propose(data) != nil {
		p.done, p.err = true, ErrNotLeader
		return p
	}
	g.proposals = append(g.proposals, p)
	g.touch()
	return p
}

// Wait waits for the machine's result. After host.ErrTimeout the command may
// still be applied.
func (p *Proposal) Wait(timeout time.Duration) (any, error) {
	if !p.done {
		h := p.group.engine.host
		p.waiter = h.Self()
		if !await(h, timeout, &p.done) {
			p.group.takeProposal(p.id)
			return nil, host.ErrTimeout
		}
	}
	assert.That(p.committed || p.err != nil, "what is acknowledged is in the committed log")
	return p.result, p.err
}

// await parks until *done, and reports false if the timeout came first.
func await(h host.Host, timeout time.Duration, done *bool) bool {
	began := h.Now()
	for left := timeout; !*done; {
		if !h.Park(left) {
			return *done
		}
		if timeout != host.Forever {
			left = timeout - (h.Now() - began)
		}
	}
	return true
}

func (p *Proposal) finish(result any, err error) {
	p.done, p.result, p.err = true, result, err
	if p.waiter != nil {
		p.waiter.Wake()
	}
}

func (g *Group) takeProposal(id uint64) *Proposal {
	for i, p := range g.proposals {
		if p.id == id {
			g.proposals = slices.Delete(g.proposals, i, i+1)
			return p
		}
	}
	return nil
}

func (g *Group) finishProposal(id uint64, result any) {
	if p := g.takeProposal(id); p != nil {
		p.finish(result, nil)
	}
}

func (g *Group) abandonProposals() {
	for _, p := range g.proposals {
		p.finish(nil, ErrLeaderChanged)
	}
	g.proposals = nil
}
