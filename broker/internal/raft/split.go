package raft

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/peer"
)

// Message is one of the messages in a frame, as an onlooker sees it.
type Message struct {
	// Type is such as "Vote" or "AppendReply". It is empty for a node's news, such
	// as a claim, which is not raft's and relies on the order of its session.
	Type  string
	Group uint64
	// Term is 0 in a request that is forwarded to the leader, and in a Stand.
	Term uint64
	// Bytes are its part of the frame. They are nil for a snapshot, which has a connection to itself.
	Bytes []byte
}

var typeNames = [256]string{
	pb.MsgPreVote: "PreVote", pb.MsgPreVoteResp: "PreVoteReply",
	pb.MsgVote: "Vote", pb.MsgVoteResp: "VoteReply",
	pb.MsgApp: "Append", pb.MsgAppResp: "AppendReply",
	pb.MsgHeartbeat: "Heartbeat", pb.MsgHeartbeatResp: "HeartbeatReply",
	pb.MsgReadIndex: "ReadIndex", pb.MsgReadIndexResp: "ReadIndexReply",
	pb.MsgProp: "Proposal", pb.MsgTimeoutNow: "Handover",
}

// Split finds the messages in a frame. It is for those who watch a network: no node calls it.
func Split(frame peer.Seen) (messages []Message) {
	purpose, payload, number := frame.Open()
	r := codec.Reader{Buf: payload}
	if purpose == peer.Snapshot && frame.FromDialler && number == 0 {
		return []Message{{Type: "Snapshot", Group: r.Uint(), Term: r.Uint()}}
	}
	for purpose == peer.Session && r.More() {
		rest := r.Buf
		m := skipMessage(&r)
		m.Bytes = rest[:len(rest)-len(r.Buf)]
		messages = append(messages, m)
	}
	return messages
}

func skipMessage(r *codec.Reader) (m Message) {
	kind := r.Byte()
	if kind != messageForgetClaims {
		m.Group = r.Uint()
	}
	switch kind {
	case messageRaft:
		var decoded pb.Message
		decodeNumbers(r, &decoded)
		r.Bytes() // the context
		skipEntries(r)
		m.Type, m.Term = typeNames[decoded.Type], decoded.Term
	case messageStand:
		m.Type = "Stand"
	case messageClaim:
		decodeClaim(r)
	case messageProgress:
		r.Int()
	case messageDamaged, messageShort:
		r.Bool()
	}
	assertSkipped(kind, m, r)
	return m
}
