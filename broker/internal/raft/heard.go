package raft

import (
	"encoding/binary"

	pb "go.etcd.io/raft/v3/raftpb"
)

// heard is what a group has heard from another node, in the current session. Raft
// bears messages that are lost or repeated, and with this so does what we add to it.
type heard struct {
	// commit is the highest commit index in an answer to a heartbeat.
	commit uint64
	// lastForwarded is the id of the latest proposal or read. A process's ids rise.
	lastForwarded uint64
}

// note reports false of a forwarded request that is a copy, or that a later one has
// overtaken. etcd would commit a proposal twice, and could take the old answers to
// a read's heartbeats for new ones.
func (h *heard) note(m *pb.Message) (fresh bool) {
	if m.Type == pb.MsgHeartbeatResp {
		h.commit = max(h.commit, m.Commit)
	}
	id, forwarded := forwardedID(m)
	if !forwarded {
		return true
	}
	fresh = id > h.lastForwarded
	h.lastForwarded = max(h.lastForwarded, id)
	return fresh
}

func forwardedID(m *pb.Message) (id uint64, ok bool) {
	if m.Type != pb.MsgProp && m.Type != pb.MsgReadIndex || len(m.Entries) == 0 {
		return 0, false
	}
	entry := &m.Entries[0]
	if entry.Type != pb.EntryNormal || len(entry.Data) < proposalIDSize {
		return 0, false
	}
	return binary.BigEndian.Uint64(entry.Data), true
}
