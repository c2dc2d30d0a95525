package cluster

import (
	"time"

	"github.com/oncesim/oncesim/broker/internal/partition"
)

// upkeep compacts every replica. Retention and expiry change what clients are
// told, so the leader decides them and they go through the log.
func (n *Node) upkeep() {
	h := n.Host
	for {
		h.Sleep(n.Config.CleanupInterval)
		rested := h.Now()
		for _, r := range n.replicas {
			if n.Replica(r.Topic.Name, r.Index) != r {
				continue // deleted while this task rested
			}
			n.Check(r.tidy(h.UnixMilli()))
			if h.Now()-rested > n.Config.Tick/4 {
				h.Sleep(time.Millisecond)
				rested = h.Now()
			}
		}
		if n.dir.HasRetired() {
			n.engine.RequestCheckpoint()
		}
	}
}

func (r *Replica) tidy(now int64) error {
	if term := r.Group.ServingTerm(); term != 0 {
		if before, ok := r.Log.RetentionPoint(now); ok {
			r.Propose(term, partition.Trim{Before: before}.Encode())
		}
		if idleSince := now - r.node.Config.ProducerExpiry.Milliseconds(); r.Log.HasIdleProducers(idleSince) {
			r.Propose(term, partition.ExpireProducers{IdleSince: idleSince}.Encode())
		}
	}
	return r.Log.Compact(now)
}

// scrubChunk is how much the scrub reads in one tick.
const scrubChunk = 1 << 20

// scrub reads all data files in turn, one replica each cleanup interval, so that
// rot is found while the other nodes still hold good copies.
func (n *Node) scrub() {
	for turn := 0; ; turn++ {
		n.Host.Sleep(n.Config.CleanupInterval)
		if len(n.replicas) > 0 {
			n.Check(n.replicas[turn%len(n.replicas)].scrub())
		}
	}
}

// scrub stops after the first file during which it rested, since the files after
// that one may be gone by then.
func (r *Replica) scrub() error {
	n, files := r.node, r.Log.Image().Files
	if r.scrubbed >= len(files) {
		r.scrubbed = 0
	}
	for read, rested := 0, false; !rested && r.scrubbed < len(files); r.scrubbed++ {
		f, err := n.dir.Pin(files[r.scrubbed])
		if err != nil {
			return err
		}
		err = f.Stream(scrubChunk, func(chunk []byte) error {
			if read += len(chunk); read >= scrubChunk {
				read, rested = 0, true
				n.Host.Sleep(n.Config.Tick)
			}
			return nil
		})
		f.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
