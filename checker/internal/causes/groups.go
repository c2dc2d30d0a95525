package causes

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// withinGeneration lists the requests that name a member and its generation.
var withinGeneration = []model.API{model.SyncGroup, model.Heartbeat, model.OffsetCommit, model.TxnOffsetCommit}

// group is the story of one group.
type group struct {
	// changes are its JoinGroup and LeaveGroup requests.
	changes     []*model.Op
	lostChanges lostRequests[int32]
	members     map[string]*member
	// generations lists the members that each generation's leader was told of, and those that took their places.
	generations map[int32][]*member
	listed      map[int32]bool
	// brokerAssigns is set if someone has spoken the consumer or Streams protocol to it.
	brokerAssigns bool
}

type member struct {
	requests []*model.Op
	// joined is the last answer to give the member its id, and holds its timeouts.
	joined *model.Op
}

func (x *Index) fileUnderGroup(op *model.Op) {
	g := x.groups[op.Group]
	if g == nil {
		g = &group{members: map[string]*member{}, generations: map[int32][]*member{}, listed: map[int32]bool{}}
		x.groups[op.Group] = g
	}
	m := g.member(op.Asked.Member)
	m.requests = append(m.requests, op)
	g.brokerAssigns = g.brokerAssigns || op.Asked.API.Assigns()
	if op.Asked.API != model.JoinGroup && op.Asked.API != model.LeaveGroup {
		return
	}
	g.changes = append(g.changes, op)
	if op.Answer == nil {
		g.lostChanges.requests = append(g.lostChanges.requests, op)
	}
	if op.Asked.API == model.JoinGroup && op.Outcome == model.OK {
		number := op.Answer.Generation
		g.member(op.Answer.Member).joined = op
		g.generations[number] = append(g.generations[number], g.member(op.Answer.Member))
		for _, id := range op.Answer.Members {
			g.generations[number] = append(g.generations[number], g.member(id))
			g.listed[number] = true
		}
	}
}

func (g *group) member(id string) *member {
	if g.members[id] == nil {
		g.members[id] = &member{}
	}
	return g.members[id]
}

// judgeMember looks for what ended a member's generation. Only one whose assignment was handed out is sure to have been
// stored, so a refusal in the middle of a rebalance is not judged.
func (x *Index) judgeMember(refusal *model.Op) *evidence.Finding {
	g, asked := x.groups[refusal.Group], refusal.Asked
	if asked.Member == "" {
		return g.judgeOutsider(refusal)
	}
	if g.brokerAssigns && asked.API == model.TxnOffsetCommit && refusal.Answer.Code == illegalGen {
		return x.judgeMemberEpoch(refusal)
	}
	m := g.members[asked.Member]
	stable := m.lastStable(refusal)
	if stable == nil || m.joined == nil || m.lostCoordinator(stable, refusal) {
		return nil
	}
	note := fmt.Sprintf("shows that generation %d is stable", asked.Generation)
	switch code := refusal.Answer.Code; {
	case g.replaced(stable.Call, refusal):
		return nil
	case code == fencedInstance:
		return unexplained(refusal, "nobody else had joined with its instance id", stable, note)
	case code == unknownMember && !x.mayBeRemoved(g, m, stable.Call, refusal):
		why := "it had not left, and neither its session nor a rebalance can have timed out"
		return unexplained(refusal, why, stable, note)
	case !x.mayRebalance(g, stable.Call, refusal):
		return unexplained(refusal, "nobody had joined or left, and no session can have timed out", stable, note)
	}
	return nil
}

// judgeOutsider covers a commit that names no member. Only a plain one is refused, and only by a group with members.
func (g *group) judgeOutsider(refusal *model.Op) *evidence.Finding {
	switch asked := refusal.Asked; {
	case asked.Generation >= 0 || asked.Instance != "":
		return nil
	case asked.API == model.TxnOffsetCommit:
		return unexplained(refusal, "a transaction need not name a member", nil, "")
	case asked.API == model.OffsetCommit && !g.brokerAssigns && len(calledBy(g.changes, decided(refusal))) == 0:
		return unexplained(refusal, "nobody had joined the group", nil, "")
	}
	return nil
}

// lastStable returns the last request before a refusal that found its generation stable, or nil. A heartbeat succeeds
// while the assignment is awaited too, so it counts only after a SyncGroup.
func (m *member) lastStable(refusal *model.Op) *model.Op {
	accepted := func(op *model.Op, api model.API) bool {
		same := op.Asked.Generation == refusal.Asked.Generation && op.Asked.Instance == refusal.Asked.Instance
		return same && op.Asked.API == api && succeededBefore(op, refusal)
	}
	synced := last(m.requests, refusal.Call, func(op *model.Op) bool { return accepted(op, model.SyncGroup) })
	if synced == nil {
		return nil
	}
	return last(m.requests, refusal.Call, func(op *model.Op) bool {
		return op == synced || op.Call >= synced.Return && accepted(op, model.Heartbeat)
	})
}

// lostCoordinator reports whether the coordinator may have changed between two requests. Coordinators answer members
// from memory, in either profile, so the earlier answer may then be a deposed one's.
func (m *member) lostCoordinator(stable, refusal *model.Op) bool {
	for _, op := range slices.Backward(calledBy(m.requests, decided(refusal))) {
		if op.Call < stable.Call {
			break
		}
		unserved := op.Outcome == model.Unknown || op.Answer.Code == loading
		if unserved || !sameBroker(op.Asked.Broker, refusal.Asked.Broker) {
			return true
		}
	}
	return false
}

// replaced reports whether another member may have taken the place of a static one since a time.
func (g *group) replaced(since time.Duration, refusal *model.Op) bool {
	asked := refusal.Asked
	return asked.Instance != "" && nil != last(g.changes, decided(refusal), func(op *model.Op) bool {
		if op.Asked.Instance != asked.Instance || op.Asked.Member == asked.Member {
			return false
		}
		return op.Answer == nil || op.Return >= since && op.Answer.Member != asked.Member
	})
}

func (x *Index) mayBeRemoved(g *group, m *member, since time.Duration, refusal *model.Op) bool {
	left := last(m.requests, decided(refusal), func(op *model.Op) bool { return op.Asked.API == model.LeaveGroup })
	timeoutMs := cmp.Or(max(m.joined.Asked.RebalanceTimeoutMs, 0), m.joined.Asked.TimeoutMs)
	return left != nil || x.mayHaveFallenSilent(m, refusal) ||
		x.Outlasts(since, refusal.Return, int64(timeoutMs)) && x.mayRebalance(g, since, refusal)
}

// mayRebalance reports whether something can have ended the refusal's generation since a time.
func (x *Index) mayRebalance(g *group, since time.Duration, refusal *model.Op) bool {
	number := refusal.Asked.Generation
	drops := func(m *member) bool { return !m.synced(number) || x.mayHaveFallenSilent(m, refusal) }
	changes := func(op *model.Op) bool {
		joinsIt := op.Asked.API == model.JoinGroup && op.Outcome == model.OK && op.Answer.Generation == number
		return op.Answer != nil && op.Return >= since && !joinsIt
	}
	return !g.listed[number] || slices.ContainsFunc(g.generations[number], drops) ||
		last(g.changes, decided(refusal), changes) != nil || g.lostChanges.explain(number, decided(refusal))
}

// synced reports whether the member is known to have fetched its assignment. One that does not is removed.
func (m *member) synced(generation int32) bool {
	return nil != last(m.requests, facts.Never, func(op *model.Op) bool {
		return op.Asked.API == model.SyncGroup && op.Outcome == model.OK && op.Asked.Generation == generation
	})
}

// mayHaveFallenSilent reports whether the broker behind a refusal was free to end a member's session.
func (x *Index) mayHaveFallenSilent(m *member, refusal *model.Op) bool {
	heard := last(m.requests, refusal.Call, func(op *model.Op) bool {
		// Kafka renews no session for a SyncGroup that finds the group stable already.
		renews := op.Asked.API == model.Heartbeat || op.Asked.API == model.SyncGroup && x.Strict
		return renews && succeededBefore(op, refusal) && sameBroker(op.Asked.Broker, refusal.Asked.Broker)
	})
	return heard == nil || m.joined == nil || x.Outlasts(heard.Call, refusal.Return, int64(m.joined.Asked.TimeoutMs))
}
