package cluster

import (
	"time"

	"github.com/oncesim/oncesim/broker/internal/partition"
)

// upkeep compacts every replica. Retention and expiry change what clients are
// told, so the leader decides them and they go through the log.
func (n *Node) upkeep() {
	for {
		n.Host.Sleep(n.Config.CleanupInterval)
		replicas, rested := n.replicas, n.Host.Now()
		cleanedTo := make([]int64, len(replicas))
		for i, r := range replicas {
			for more := true; more && r.exists(); {
				_ = r.Check(r.tidy(n.Host.UnixMilli())) // no client waits for the answer
				cleanedTo[i], more = r.Log.CleanedTo(), r.Log.Compacting() && r.mayCompact()
				if n.Host.Now()-rested > n.Config.Tick/4 {
					n.Host.Sleep(time.Millisecond)
					rested = n.Host.Now()
				}
			}
		}
		// A crash undoes compaction that no checkpoint holds, so only then is it shared.
		if n.dir.HasRetired() {
			n.engine.AwaitCheckpoint()
		}
		for i, r := range replicas {
			r.Group.ShareProgress(cleanedTo[i])
		}
	}
}

func (r *Replica) exists() bool { return r.node.Replica(r.Topic.Name, r.Index) == r }

func (r *Replica) tidy(now int64) error {
	if term := r.Group.ServingTerm(); term != 0 && (!r.Log.Compacting() || !r.mayCompact()) {
		if before, ok := r.Log.RetentionPoint(now); ok {
			r.Propose(term, partition.Trim{Before: before}.Encode())
		}
		if idleSince := now - r.node.Config.ProducerExpiry.Milliseconds(); r.Log.HasIdleProducers(idleSince) {
			r.Propose(term, partition.ExpireProducers{IdleSince: idleSince}.Encode())
		}
	}
	if !r.mayCompact() {
		return nil
	}
	// Otherwise a consumer could read a value on one replica, follow the leadership
	// to another, and find the value's tombstone gone.
	r.Log.HoldTombstonesFrom(r.Group.LeastProgress())
	return r.Log.Compact(now)
}
