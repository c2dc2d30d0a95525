package raft

import (
	"math/bits"
	"time"

	etcd "go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// LiveVoters counts the voters whose nodes have been heard of late.
func (g *Group) LiveVoters() int { return bits.OnesCount16(uint16(g.liveVoters())) }

// Copies counts the voters that have synced the log up to index. Only a leader knows.
func (g *Group) Copies(index uint64) (copies int) {
	g.raw.WithProgress(func(_ uint64, _ etcd.ProgressType, progress tracker.Progress) {
		if !progress.IsLearner && progress.Match >= index {
			copies++
		}
	})
	return copies
}

// AwaitCopy waits until Copies may have risen, or for timeout.
func (g *Group) AwaitCopy(timeout time.Duration) { g.copied.Wait(g.engine.host, timeout) }
