package cluster

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// minInSync is min.insync.replicas. As in Kafka, it never asks for more replicas than there are.
func (r *Replica) minInSync() int { return min(r.Settings.MinInSync, len(r.node.Endpoints)) }

// LacksReplicas reports that too few nodes are up to meet min.insync.replicas.
func (r *Replica) LacksReplicas() bool { return r.Group.LiveVoters() < r.minInSync() }

// AwaitReplicas waits until min.insync.replicas nodes have synced all that this
// leader has applied. Raft itself waits only for a majority.
func (r *Replica) AwaitReplicas(term uint64, timeout time.Duration) *kerr.Error {
	if r.minInSync() <= 1 {
		return nil
	}
	h := r.node.Host
	began := h.Now()
	index, _ := r.Group.Applied()
	for {
		left := timeout - (h.Now() - began)
		switch {
		case r.Group.ServingTerm() != term:
			return kerr.NotLeaderForPartition
		case r.Group.Copies(index) >= r.minInSync():
			return nil
		case r.LacksReplicas():
			return kerr.NotEnoughReplicasAfterAppend
		case left <= 0:
			return kerr.RequestTimedOut
		}
		r.Group.AwaitCopy(min(left, r.node.Config.Tick))
	}
}
