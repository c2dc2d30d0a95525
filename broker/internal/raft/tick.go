package raft

import (
	etcd "go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/oncesim/oncesim/broker/internal/peer"
)

// timers is a group's sense of time. etcd draws election timeouts from
// crypto/rand, but reads them only when a replica that does not lead is ticked.
// So only leaders are, and the others count here with seeded draws.
type timers struct {
	asleep bool
	// restless is how many more ticks must send heartbeats, needed or not.
	restless int
	// leaderless counts ticks up to campaignAt, which is drawn when first needed.
	leaderless, campaignAt int
	eager                  bool
	// tickCommit and tickLast are the commit index and the log's end at the last
	// tick. A follower that has the first is in sync, and one that lacks the second
	// may have missed a message.
	tickCommit, tickLast uint64
	// commitUntoldTicks counts down to a heartbeat that tells followers the commit index.
	commitUntoldTicks int
	// toldCommit is the commit index that a heartbeat has given every live follower.
	// Only that counts: a follower ignores the index on an append that it has already.
	toldCommit uint64
}

const quietTicks = 4

// Tick moves time on by one tick for the groups that are awake.
func (e *Engine) Tick() {
	e.willPump = true
	e.mesh.Tick()
	for _, g := range e.groups {
		if g.asleep || g.dropped {
			continue
		}
		g.transfers.tick()
		// etcd may have changed role since the pump last looked.
		e.Check(g.drain())
		if g.role == etcd.StateLeader {
			g.tickLeader()
		} else {
			g.tickFollower()
		}
	}
	e.pump()
}

func (g *Group) wakeFor(ticks int) { g.asleep, g.restless = false, max(g.restless, ticks) }

// tickLeader sends heartbeats only while they can teach someone something. A
// sleeping group is covered by the heartbeats between nodes.
func (g *Group) tickLeader() {
	mesh, last := g.engine.mesh, g.stored.lastIndex()
	var inSync peer.Set
	var reachable int
	var caughtUpLearner peer.ID
	settled, keepingUp := true, true
	g.raw.WithProgress(func(member uint64, _ etcd.ProgressType, progress tracker.Progress) {
		id := peer.ID(member)
		if !mesh.Alive(id.Node()) || mesh.CurrentID(id.Node()) != id {
			return
		}
		replicating := progress.State == tracker.StateReplicate
		settled = settled && progress.Match == last
		keepingUp = keepingUp && replicating && progress.Match >= g.tickLast
		current := replicating && progress.Match >= g.tickCommit
		switch {
		case !progress.IsLearner:
			reachable++
			if current || id == g.engine.self {
				inSync = inSync.With(id.Node())
			}
		case current:
			caughtUpLearner = id
		}
	})
	g.tickCommit, g.tickLast = g.stored.commit, last
	g.commitUntoldTicks = max(0, g.commitUntoldTicks-1)
	if settled && g.commitUntoldTicks == 0 && g.toldCommit != g.stored.commit {
		g.wakeFor(1)
	}
	if inSync != g.inSync {
		g.inSync = inSync
		g.claim()
	}
	changing := g.serving && g.replaceMembers(caughtUpLearner)
	hasQuorum := reachable > len(g.stored.conf.Voters)/2
	if keepingUp && hasQuorum && !changing && g.restless == 0 && len(g.reads.waiting) == 0 {
		g.asleep = settled && g.commitUntoldTicks == 0 && !g.transfers.needEntries()
		return
	}
	g.restless = max(0, g.restless-1)
	if settled {
		g.toldCommit = g.stored.commit
	}
	g.raw.Tick()
	g.touch()
}

func (g *Group) tickFollower() {
	if len(g.reads.waiting) > 0 {
		// The request or its answer may have been lost.
		g.reads.wanted = true
		g.touch()
	}
	if g.leaderVouches() {
		g.restartElectionTimer(g.id == MetadataGroup)
		g.asleep = len(g.reads.waiting) == 0 && !g.transfers.needEntries()
		return
	}
	if g.lead != 0 {
		// Until it forgets the leader, etcd ignores candidates.
		_ = g.raw.ForgetLeader()
		g.touch()
	}
	if g.campaignAt == 0 {
		g.campaignAt = g.engine.drawTimeout(g.eager)
	}
	if g.leaderless++; g.leaderless >= g.campaignAt && g.IsVoter() {
		g.engine.host.Probe(probeFallback)
		g.campaign()
	}
}

// restartElectionTimer starts the count again. The metadata group's first
// attempt is eager, because it has no controller to choose for it.
func (g *Group) restartElectionTimer(eager bool) {
	g.leaderless, g.campaignAt, g.eager = 0, 0, eager
}

func (e *Engine) drawTimeout(eager bool) int {
	ticks := e.config.ElectionTicks
	if eager {
		return 2 + e.host.Rand().IntN(ticks/2+1)
	}
	return ticks + e.host.Rand().IntN(ticks)
}

func (g *Group) campaign() {
	g.restartElectionTimer(false)
	_ = g.raw.Campaign() // it refuses nothing that a later attempt would not retry
	g.touch()
}

// Stand makes this replica a candidate, unless it knows a leader or is one already.
func (g *Group) Stand() {
	if g.role != etcd.StateLeader && g.role != etcd.StateCandidate && !g.leaderVouches() {
		g.campaign()
	}
}
