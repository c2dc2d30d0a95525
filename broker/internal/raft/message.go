package raft

import (
	"slices"

	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/peer"
)

// A session's frame is a sequence of these. All but the last start with a group id.
// Receive and skipMessage must both know each.
const (
	messageRaft byte = iota + 1
	messageClaim
	messageStand
	messageProgress
	messageDamaged
	messageShort
	messageForgetClaims
)

// send queues a message for a peer, or steps one that is addressed to this replica.
func (g *Group) send(m *pb.Message) {
	g.assertMaySend(m)
	g.observeSent(m)
	e, to := g.engine, peer.ID(m.To)
	// The answer to a deposed leader has no index, and promises nothing.
	if m.Type == pb.MsgAppResp && !m.Reject && m.Index > 0 {
		g.acknowledged = position{m.Index, m.Term}
	}
	if to == e.self {
		g.step(m)
		return
	}
	if m.Type == pb.MsgVoteResp && !m.Reject {
		g.votedIn = m.Term
	}
	if peer.ID(m.From) != e.self {
		return // forwarded once already; its sender will try again
	}
	w := e.mesh.To(to)
	if w == nil {
		if m.Type == pb.MsgApp {
			g.raw.ReportUnreachable(uint64(to))
		}
		return
	}
	if m.Type == pb.MsgHeartbeatResp {
		m.Commit = g.stored.commit // etcd has no use for the field here
	}
	// The session implies the sender and the receiver.
	w.Byte(messageRaft)
	w.Uint(uint64(g.id))
	w.Byte(byte(m.Type))
	w.Uint(m.Term)
	w.Uint(m.LogTerm)
	w.Uint(m.Index)
	w.Uint(m.Commit)
	w.Uint(m.RejectHint)
	w.Bool(m.Reject)
	w.Bytes(m.Context)
	encodeEntries(w, m.Entries)
	if m.Type == pb.MsgVoteResp && !m.Reject {
		e.mesh.Flush()
		e.host.Probe(probeVoted)
	}
}

func decodeMessage(r *codec.Reader, from, to peer.ID) pb.Message {
	m := pb.Message{From: uint64(from), To: uint64(to)}
	decodeNumbers(r, &m)
	if context := r.Bytes(); len(context) > 0 {
		m.Context = slices.Clone(context)
	}
	m.Entries = decodeEntries(r)
	if etcd.IsLocalMsg(m.Type) || m.Type == pb.MsgSnap {
		r.Fail()
	}
	return m
}

func decodeNumbers(r *codec.Reader, m *pb.Message) {
	m.Type, m.Term, m.LogTerm, m.Index = pb.MessageType(r.Byte()), r.Uint(), r.Uint(), r.Uint()
	m.Commit, m.RejectHint, m.Reject = r.Uint(), r.Uint(), r.Bool()
}

// Receive handles a frame of a session. Messages for a group that this node has
// not created yet are dropped, and raft sends them again.
func (e *Engine) Receive(from peer.ID, messages []byte) error {
	if len(messages) == 0 {
		return nil
	}
	e.willPump = true
	r := codec.Reader{Buf: messages}
	for r.More() {
		kind := r.Byte()
		if kind == messageForgetClaims {
			clear(e.claims[from.Node()-1])
			e.wakeAll()
			continue
		}
		id := GroupID(r.Uint())
		g := e.byID[id]
		switch kind {
		case messageRaft:
			if m := decodeMessage(&r, from, e.self); g != nil && r.Err() == nil {
				g.receive(&m)
			}
		case messageClaim:
			e.receiveClaim(from.Node(), id, decodeClaim(&r))
		case messageProgress:
			if progress := r.Int(); g != nil {
				g.receiveProgress(from, progress)
			}
		case messageDamaged:
			if damaged := r.Bool(); g != nil {
				g.setDamaged(from.Node(), damaged)
			}
		case messageShort:
			e.short = withOrWithout(e.short, from.Node(), r.Bool())
		case messageStand:
			if g != nil {
				g.Stand()
			}
		default:
			r.Fail()
		}
	}
	e.pump()
	return r.Err()
}

func (g *Group) receive(m *pb.Message) {
	g.engine.Check(g.checkLeader(m))
	if g.stored.abstains(m) || !g.admits(m) {
		return
	}
	if fresh := g.heard[peer.ID(m.From).Node()].note(m); !fresh {
		return
	}
	if m.Term != 0 && m.Term < g.stored.term {
		g.engine.host.Probe(probeStaleMessage)
	}
	switch m.Type {
	case pb.MsgHeartbeatResp, pb.MsgAppResp:
		g.probing = g.probing || m.Type == pb.MsgHeartbeatResp || m.Reject
	case pb.MsgPreVote, pb.MsgVote:
		// If this is a sleeping leader, the candidate needs to hear from it.
		g.wakeFor(1)
	}
	g.step(m)
}
