package broker

import (
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/raft"
)

// PeerFrame is a frame between two nodes, as the network carries it.
type PeerFrame = peer.Seen

// PeerMessage is one of the messages that share a frame.
type PeerMessage = raft.Message

// SplitPeerFrame finds the messages in a frame. They share memory with it.
func SplitPeerFrame(frame PeerFrame) []PeerMessage { return raft.Split(frame) }

// JoinPeerFrame makes a frame of the bytes of some messages.
func JoinPeerFrame(messages []byte) []byte { return peer.Frame(messages) }
