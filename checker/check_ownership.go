package checker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/model"
)

const promiseOneOwner = "Where the broker assigns, no partition or task has two owners."

// A stay is one member's time in a group, from a successful join up to its next.
type stay struct {
	// owner is the instance id of a static member, whose next instance inherits what it has.
	owner string
	// join and last are its first and last successful heartbeats.
	join, last *model.Op
	// sent has every heartbeat under its member id, of other stays too.
	sent *[]*model.Op
}

// A grant is the first answer that gave something to a stay in some epoch.
type grant struct {
	*stay
	op *model.Op
}

func (g grant) epoch() int32 { return g.op.Answer.Generation }

type groupShare struct {
	group string
	model.Share
}

// checkOwnership goes by epochs and not by the clock, since a deposed coordinator
// may repeat an old assignment, and a removed member learns of that only later.
func checkOwnership(c *check) {
	shares, grants := findGrants(c.Requests)
	for _, share := range shares {
		c.Count(len(grants[share]))
		if f := secondOwner(share, grants[share]); f != nil {
			c.Report(TwoOwners, *f)
		}
	}
}

func findGrants(requests []*model.Op) (order []groupShare, grants map[groupShare][]grant) {
	type memberID struct{ group, id string }
	type grantID struct {
		*stay
		model.Share
		epoch int32
	}
	stays, sent, known := map[memberID]*stay{}, map[memberID]*[]*model.Op{}, map[grantID]bool{}
	grants = map[groupShare][]grant{}
	for _, op := range requests {
		if !op.Asked.API.Assigns() {
			continue
		}
		who := memberID{op.Group, op.Asked.Member}
		if op.Outcome == model.OK {
			who.id = cmp.Or(who.id, op.Answer.Member)
		}
		sent[who] = cmp.Or(sent[who], new([]*model.Op))
		*sent[who] = append(*sent[who], op)
		if op.Outcome == model.Unknown && op.Asked.Generation == 0 {
			delete(stays, who) // what follows may belong to a new stay
		}
		if op.Outcome != model.OK || op.Asked.Generation < 0 {
			continue
		}
		if op.Asked.Generation == 0 {
			stays[who] = &stay{owner: cmp.Or(op.Asked.Instance, who.id), join: op, sent: sent[who]}
		}
		s := stays[who]
		if s == nil {
			continue
		}
		s.last = op
		for _, share := range op.Answer.Assigned {
			id, key := grantID{s, share, op.Answer.Generation}, groupShare{op.Group, share}
			if known[id] {
				continue
			}
			if grants[key] == nil {
				order = append(order, key)
			}
			known[id], grants[key] = true, append(grants[key], grant{s, op})
		}
	}
	return order, grants
}

func secondOwner(share groupShare, grants []grant) *evidence.Finding {
	slices.SortStableFunc(grants, func(a, b grant) int { return cmp.Compare(a.epoch(), b.epoch()) })
	// held has the latest grant to each stay that is known to have reached the epoch at hand.
	// Removing a member raises the group's epoch, so such a stay had not been removed by then.
	var held []grant
	for _, next := range grants {
		held = slices.DeleteFunc(held, func(g grant) bool {
			return g.stay == next.stay || g.last.Answer.Generation < next.epoch()
		})
		for _, first := range held {
			if first.owner == next.owner || !first.overlaps(next.stay) {
				continue
			}
			if first.epoch() == next.epoch() {
				f := evidence.Found("%s and %s were both given %s of group %s in epoch %d.",
					first.op.Client, next.op.Client, share.Share, share.group, next.epoch())
				return new(f.Cite(first.op, "the first owner").Cite(next.op, "the second owner"))
			}
			if !first.mayHaveLetGo(share.Share, next.op) {
				f := evidence.Found("%s was given %s of group %s, although %s had neither given it up nor been removed.",
					next.op.Client, share.Share, share.group, first.op.Client)
				f = f.Cite(first.op, "the first owner").Cite(next.op, "the second owner")
				return new(f.Cite(first.last, "shows that the first was still a member"))
			}
		}
		held = append(held, next)
	}
	return nil
}

// overlaps shows that the group was not deleted between two stays, which would restart its epochs.
func (s *stay) overlaps(other *stay) bool {
	return s.join.Return <= other.last.Call && other.join.Return <= s.last.Call
}

// mayHaveLetGo reports whether a heartbeat that does not claim the share can have
// reached the broker after the grant, and before another member's.
func (g grant) mayHaveLetGo(share model.Share, before *model.Op) bool {
	for _, op := range *g.sent {
		if op.Call > before.Return {
			break
		}
		asked := op.Asked
		if asked.Generation > 0 && (asked.Owned == nil || slices.Contains(asked.Owned, share)) {
			continue
		}
		// A lost heartbeat may arrive at any time, but is refused once its epoch is two behind.
		lost := op.Outcome == model.Unknown && (asked.Generation <= 0 || asked.Generation >= g.epochBefore())
		answered := op.Outcome == model.OK && op.Return >= g.op.Call && !slices.Contains(op.Answer.Assigned, share)
		if lost || answered {
			return true
		}
	}
	return false
}

// epochBefore is the last epoch that the member is known to have had before that of the grant.
func (g grant) epochBefore() (epoch int32) {
	for _, op := range *g.sent {
		if op.Asked.Generation < g.epoch() {
			epoch = max(epoch, op.Asked.Generation)
		}
	}
	return epoch
}
