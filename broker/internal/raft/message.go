package raft

import (
	"fmt"
	"slices"

	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/peer"
)

// A session's frame is a sequence of these. All but the last start with a group id.
const (
	messageRaft byte = iota + 1
	messageClaim
	messageStand
	messageProgress
	messageForgetClaims
)

// send queues a message for a peer, or steps one that is addressed to this replica.
func (g *Group) send(m *pb.Message) {
	e, to := g.engine, peer.ID(m.GetTo())
	if to == e.self {
		g.step(m)
		return
	}
	if peer.ID(m.GetFrom()) != e.self {
		return // forwarded once already; its sender will try again
	}
	w := e.mesh.To(to)
	if w == nil {
		if m.GetType() == pb.MsgApp {
			g.raw.ReportUnreachable(uint64(to))
		}
		return
	}
	// The session implies the sender and the receiver.
	w.Byte(messageRaft)
	w.Uint(uint64(g.id))
	w.Byte(byte(m.GetType()))
	w.Uint(m.GetTerm())
	w.Uint(m.GetLogTerm())
	w.Uint(m.GetIndex())
	w.Uint(m.GetCommit())
	w.Uint(m.GetRejectHint())
	w.Bool(m.GetReject())
	w.Bytes(m.Context)
	encodeEntries(w, m.Entries)
	if m.GetType() == pb.MsgVoteResp && !m.GetReject() {
		g.votedIn = m.GetTerm()
		e.mesh.Flush()
		e.host.Probe(probeVoted)
	}
}

// boxedMessage holds a message and what its fields point to, in one allocation.
type boxedMessage struct {
	pb.Message
	kind                                         pb.MessageType
	from, to, term, logTerm, index, commit, hint uint64
	reject                                       bool
}

func decodeMessage(r *codec.Reader, from, to peer.ID) *pb.Message {
	b := &boxedMessage{
		from: uint64(from), to: uint64(to), kind: pb.MessageType(r.Byte()),
		term: r.Uint(), logTerm: r.Uint(), index: r.Uint(), commit: r.Uint(), hint: r.Uint(), reject: r.Bool(),
	}
	b.Type, b.From, b.To, b.Term, b.LogTerm = &b.kind, &b.from, &b.to, &b.term, &b.logTerm
	b.Index, b.Commit, b.RejectHint, b.Reject = &b.index, &b.commit, &b.hint, &b.reject
	if context := r.Bytes(); len(context) > 0 {
		b.Context = slices.Clone(context)
	}
	b.Entries = decodeEntries(r)
	if etcd.IsLocalMsg(b.kind) || b.kind == pb.MsgSnap {
		r.Fail()
	}
	return &b.Message
}

// Receive handles a frame of a session. Messages for a group that this node has
// not created yet are dropped, and raft sends them again.
func (e *Engine) Receive(from peer.ID, messages []byte) error {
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
				g.receive(m)
			}
		case messageClaim:
			e.receiveClaim(from.Node(), id, &r)
		case messageProgress:
			if progress := r.Int(); g != nil {
				g.progress[from.Node()] = progress
			}
		case messageStand:
			if g != nil {
				g.Stand()
			}
		default:
			r.Fail()
		}
	}
	return r.Err()
}

func (g *Group) receive(m *pb.Message) {
	switch m.GetType() {
	case pb.MsgHeartbeat:
		// A heartbeat commits only what this replica has acknowledged.
		if m.GetTerm() >= g.stored.term && m.GetCommit() > g.stored.lastIndex() {
			g.engine.Check(fmt.Errorf("%w: %s acknowledged entry %d, and its log now ends at %d",
				datadir.ErrDamaged, g.name, m.GetCommit(), g.stored.lastIndex()))
		}
	case pb.MsgHeartbeatResp, pb.MsgAppResp:
		g.probing = g.probing || m.GetType() == pb.MsgHeartbeatResp || m.GetReject()
	case pb.MsgPreVote, pb.MsgVote:
		// If this is a sleeping leader, the candidate needs to hear from it.
		g.wakeFor(1)
	}
	g.step(m)
}
