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
	// asleep says that the group's last activity was sleeping, and nothing has woken it.
	asleep bool
	rest
	// leaderless counts ticks up to campaignAt, which is drawn when first needed.
	leaderless, campaignAt int
	eager                  bool
	// tickCommit and tickLast are the commit index and the log's end at the last
	// tick. A follower that has the first is in sync, and one that lacks the second
	// may have missed a message.
	tickCommit, tickLast uint64
}

// Tick moves time on by one tick for the groups that are awake.
func (e *Engine) Tick() {
	e.willPump = true
	e.ticks++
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

// wakeFor has a leader send heartbeats on at least so many more ticks.
func (g *Group) wakeFor(ticks int) {
	g.asleep = false
	g.owedBeats = max(g.owedBeats, ticks)
}

func (g *Group) tickLeader() {
	members := g.surveyMembers()
	g.tickCommit, g.tickLast = g.stored.commit, g.stored.lastIndex()
	if members.inSync != g.inSync {
		g.inSync = members.inSync
		g.claim()
	}
	changing := g.serving && g.replaceMembers(members.caughtUpLearner)
	next, rest := g.tick(leaderView{
		allKnowCommit:   members.allKnowCommit,
		allMatch:        members.allMatch,
		lagging:         members.lagging,
		noQuorum:        members.voters <= len(g.stored.conf.Voters)/2,
		changingMembers: changing,
		readsWaiting:    len(g.reads.waiting) > 0,
		snapshotting:    g.transfers.needEntries(),
	})
	g.rest, g.asleep = rest, next == sleeping
	if next == beating {
		g.raw.Tick()
		g.touch()
	}
}

// liveMembers is how far the members on live nodes have come.
type liveMembers struct {
	voters                           int
	inSync                           peer.Set
	caughtUpLearner                  peer.ID
	allMatch, allKnowCommit, lagging bool
}

func (g *Group) surveyMembers() liveMembers {
	mesh, last := g.engine.mesh, g.stored.lastIndex()
	members := liveMembers{allMatch: true, allKnowCommit: true}
	g.raw.WithProgress(func(member uint64, _ etcd.ProgressType, progress tracker.Progress) {
		id := peer.ID(member)
		if !mesh.Alive(id.Node()) || mesh.CurrentID(id.Node()) != id {
			return
		}
		replicating := progress.State == tracker.StateReplicate
		members.allMatch = members.allMatch && progress.Match == last
		knowsCommit := id == g.engine.self || g.heard[id.Node()].commit >= g.stored.commit
		members.allKnowCommit = members.allKnowCommit && knowsCommit
		members.lagging = members.lagging || !replicating || progress.Match < g.tickLast
		current := replicating && progress.Match >= g.tickCommit
		switch {
		case !progress.IsLearner:
			members.voters++
			if current || id == g.engine.self {
				members.inSync = members.inSync.With(id.Node())
			}
		case current:
			members.caughtUpLearner = id
		}
	})
	return members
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
		g.assertFreeToVote()
		g.touch()
	}
	if g.campaignAt == 0 {
		g.campaignAt = g.engine.drawTimeout(g.eager)
		g.assertPatient()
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
	if g.stored.owes() {
		return
	}
	_ = g.raw.Campaign() // it refuses nothing that a later attempt would not retry
	g.touch()
}

// Stand makes this replica a candidate, unless it knows a leader or is one already.
func (g *Group) Stand() {
	if g.role != etcd.StateLeader && g.role != etcd.StateCandidate && !g.leaderVouches() {
		g.campaign()
	}
}
