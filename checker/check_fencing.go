package checker

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

const promiseFenced = "Only the instance that last initialised a transactional id can commit with it."

// checkFencing runs the fencing model on each transactional id. An init of
// unknown outcome is left out: its client has no epoch to commit with, so it
// could only explain refusals, and those need no explaining.
func checkFencing(c *check) {
	events := map[string][]*event{}
	add := func(cl *client, a *action) {
		events[cl.transactionalID] = append(events[cl.transactionalID], &event{op: a.op, call: a.call, ret: a.ret})
	}
	for _, cl := range c.clients {
		for _, a := range cl.inits {
			if a.outcome == model.OK {
				add(cl, a)
			}
		}
	}
	for _, t := range c.txns {
		// A client answers the commit of an empty transaction by itself.
		if t.fate == committed && t.client.transactionalID != "" && len(t.sends)+len(t.offsets) > 0 {
			add(t.client, t.commit)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(events)) {
		c.linearize(fencingSearch(id, events[id]))
	}
}

func isInit(e *event) bool { return e.op.Kind == model.Init }

// closeCommits gives a return to each commit that took effect unacknowledged.
// The next init ends the transaction; without one, waiting changes nothing.
func closeCommits(events []*event) {
	slices.SortStableFunc(events, func(a, b *event) int { return cmp.Compare(a.call, b.call) })
	var lastInit time.Duration
	for _, e := range events {
		if isInit(e) {
			lastInit = max(lastInit, e.ret)
		}
	}
	nextInit := lastInit
	for _, e := range slices.Backward(events) {
		if isInit(e) {
			nextInit = e.ret
		} else if e.ret == never {
			e.ret = max(e.call, nextInit)
		}
	}
}

func fencingSearch(id string, events []*event) *search {
	closeCommits(events)
	return &search{
		subject: "transactional id " + quote([]byte(id)), promise: promiseFenced, events: events,
		init: model.Owner(""), equal: same,
		step: func(state any, e *event) (any, bool) {
			if isInit(e) {
				return state.(model.Owner).Init(e.op.Client), true
			}
			return state, state.(model.Owner).Commit(e.op.Client)
		},
		// The owner is known from an operation that began after all other
		// inits had returned.
		known: func(t time.Duration) bool {
			known, initsReturned := false, time.Duration(-1)
			for _, e := range events {
				if e.call > t {
					break
				}
				alone := initsReturned < e.call && e.ret < t
				if isInit(e) {
					known, initsReturned = alone, max(initsReturned, e.ret)
				} else {
					known = known || alone
				}
			}
			return known
		},
		explain: func(state any, done []*event, e *event) (finding, bool) {
			owner := string(state.(model.Owner))
			initBy := func(client string) *model.Op {
				return lastOp(events, func(i *event) bool { return isInit(i) && i.op.Client == client && i.call <= e.ret })
			}
			return found("%s committed transaction %d while %s held transactional id %s.", e.op.Client, e.op.Txn, cmp.Or(owner, "nobody"), quote([]byte(id))).
				cite(initBy(e.op.Client), "").cite(cmp.Or(lastOp(done, isInit), initBy(owner)), "takes the id over").cite(e.op, "takes effect all the same"), true
		},
		showState: func(state any) string { return "owner: " + cmp.Or(string(state.(model.Owner)), "nobody") },
		showEvent: func(e *event) string { return describe(e.op) },
	}
}
