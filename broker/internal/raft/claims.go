package raft

import (
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/peer"
)

// claim is a node's word that it leads a group. It stands for as long as the
// node is heard, in place of a heartbeat for each group. Claims decide only
// when to hold elections and where to send clients; safety rests on raft.
type claim struct {
	term   uint64
	inSync peer.Set
}

// Leadership is who leads a group, as far as this node knows.
type Leadership struct {
	// Node is 0 if no live node claims the group. Term and InSync are then the last known.
	Node   int32
	Term   uint64
	InSync peer.Set
}

// Leadership returns the claim with the highest term.
func (g *Group) Leadership() Leadership {
	e := g.engine
	best := Leadership{Term: g.stored.term}
	if g.leadingTerm != 0 {
		best = Leadership{Node: e.self.Node(), Term: g.leadingTerm, InSync: g.inSync}
	}
	bestClaim := g.leadingTerm
	for i, claims := range e.claims {
		if c, ok := claims[g.id]; ok && c.term > bestClaim {
			bestClaim = c.term
			best = Leadership{Term: c.term, InSync: c.inSync}
			if node := int32(i + 1); e.mesh.Alive(node) {
				best.Node = node
			}
		}
	}
	return best
}

// leaderVouches reports whether this follower's leader is alive and still says it leads.
func (g *Group) leaderVouches() bool {
	e, node := g.engine, g.lead.Node()
	return g.lead != 0 && e.mesh.Alive(node) && e.claims[node-1][g.id].term == g.stored.term
}

// claim tells the other nodes that this one leads the group, or no longer does.
func (g *Group) claim() { g.engine.tellAll(g.encodeClaim) }

func (e *Engine) tellAll(encode func(*codec.Writer)) {
	for node := int32(1); node <= e.mesh.Size(); node++ {
		if w := e.mesh.To(e.mesh.CurrentID(node)); w != nil {
			encode(w)
		}
	}
}

func (g *Group) encodeClaim(w *codec.Writer) {
	w.Byte(messageClaim)
	w.Uint(uint64(g.id))
	w.Uint(g.leadingTerm)
	w.Uint(uint64(g.inSync))
}

func decodeClaim(r *codec.Reader) claim { return claim{term: r.Uint(), inSync: peer.Set(r.Uint())} }

func (e *Engine) receiveClaim(node int32, id GroupID, c claim) {
	if c.term != 0 {
		e.claims[node-1][id] = c
	} else {
		delete(e.claims[node-1], id)
	}
	if g := e.byID[id]; g != nil {
		g.asleep = false
	}
}

// SessionOpened repeats all that a peer may have missed. The peer does the same,
// and its old claims stand until then, so a reconnection causes no election.
func (e *Engine) SessionOpened(node int32) {
	id := e.mesh.CurrentID(node)
	if e.claims[node-1] == nil {
		e.claims[node-1] = map[GroupID]claim{}
	}
	w := e.mesh.To(id)
	w.Byte(messageForgetClaims)
	e.encodeShort(w)
	for _, g := range e.groups {
		g.wakeFor(2)
		g.progress[node], g.heard[node] = 0, heard{}
		g.encodeProgress(w)
		g.setDamaged(node, false) // until it says so again
		if g.leadingTerm != 0 {
			g.encodeClaim(w)
			g.raw.ReportUnreachable(uint64(id))
		}
	}
	e.requestPump()
}

// NodeDied wakes every group, to elect a leader or to count its quorum.
func (e *Engine) NodeDied(node int32) {
	if e.host.Tracing() {
		e.host.Trace("peer-silent", "peer", node)
	}
	e.wakeAll()
}

func (e *Engine) wakeAll() {
	for _, g := range e.groups {
		g.asleep = false
	}
}

// AskToStand asks a node, which may be this one, to stand for the group.
func (g *Group) AskToStand(node int32) {
	e := g.engine
	if node == e.self.Node() {
		g.Stand()
	} else if w := e.mesh.To(e.mesh.CurrentID(node)); w != nil {
		w.Byte(messageStand)
		w.Uint(uint64(g.id))
		e.requestPump()
	}
}
