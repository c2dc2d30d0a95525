package checker

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseFenced     = "Only the instance that last initialised a transactional id can commit with it."
	promiseInitAborts = "Initialising a transactional id aborts the transaction that is open under it."
)

// checkFencing runs the fencing model on each transactional id. An init of unknown outcome is left out unless its
// client went on to commit. Otherwise it could only explain refusals, which are no steps of the model.
func checkFencing(c *check) {
	events := map[string][]*Operation{}
	add := func(cl *facts.Client, a *facts.Action) {
		events[cl.TransactionalID] = append(events[cl.TransactionalID],
			&Operation{Op: a.Op, Call: a.Call, Return: a.Return})
	}
	for _, cl := range c.Clients {
		for _, a := range cl.Inits {
			if a.Outcome == model.OK {
				add(cl, a)
			}
		}
	}
	used := map[*facts.Action]bool{}
	for _, t := range c.Txns {
		// A client answers the commit of an empty transaction by itself.
		if t.Fate == Committed && t.Client.TransactionalID != "" && len(t.Sends)+len(t.Offsets) > 0 {
			add(t.Client, t.Commit)
			// An init that took effect after the first write would have aborted the transaction.
			opened := min(firstWrite(t).Return, t.Commit.Call)
			if init := initBefore(t.Client, opened); init != nil && init.Outcome == model.Unknown && !used[init] {
				used[init] = true
				add(t.Client, &facts.Action{Op: init.Op, Call: init.Call, Return: opened})
			}
			c.checkOwnInit(t)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(events)) {
		c.Linearize(fencingSearch(id, events[id]))
	}
}

// initBefore returns the client's last init before a time that was not refused, or nil.
func initBefore(client *facts.Client, at time.Duration) *facts.Action {
	inits := client.Inits
	before := sort.Search(len(inits), func(i int) bool { return inits[i].Call >= at })
	for _, init := range slices.Backward(inits[:before]) {
		if init.Outcome != model.Failed {
			return init
		}
	}
	return nil
}

// firstWrite returns the transaction's write that was acknowledged first, or one that never returns.
func firstWrite(t *Txn) *facts.Action {
	write := &facts.Action{Return: facts.Never}
	for _, s := range t.Sends {
		if s.Return < write.Return {
			write = &s.Action
		}
	}
	for _, o := range t.Offsets {
		if o.Return < write.Return {
			write = &o.Action
		}
	}
	return write
}

// checkOwnInit looks for a transaction that outlived an init by its own client, which the model takes for the owner.
func (c *check) checkOwnInit(t *Txn) {
	write, inits := firstWrite(t), t.Client.Inits
	for _, init := range inits[sort.Search(len(inits), func(i int) bool { return inits[i].Call > write.Return }):] {
		if init.Call >= t.Commit.Call {
			return
		}
		if init.Return < t.Commit.Call {
			c.ReportFunc(NotLinearizable, promiseInitAborts, func() Finding {
				return Found("%s committed, although its client had initialised again while it was open.", t).
					Cite(write.Op, "opens it").Cite(init.Op, "must abort it").CiteEnd(t)
			})
			return
		}
	}
}

func isInit(e *Operation) bool { return e.Op.Kind == model.Init }

// closeCommits gives a return to each commit that took effect unacknowledged.
// The next init ends the transaction; without one, waiting changes nothing.
func closeCommits(events []*Operation) {
	slices.SortStableFunc(events, func(a, b *Operation) int { return cmp.Compare(a.Call, b.Call) })
	var lastInit time.Duration
	for _, e := range events {
		if isInit(e) {
			lastInit = max(lastInit, e.Return)
		}
	}
	nextInit := lastInit
	for _, e := range slices.Backward(events) {
		if isInit(e) {
			nextInit = e.Return
		} else if e.Return == facts.Never {
			e.Return = max(e.Call, nextInit)
		}
	}
}

func fencingSearch(id string, events []*Operation) *Search {
	closeCommits(events)
	return &Search{
		Subject: "transactional id " + show.Bytes([]byte(id)), Promise: promiseFenced, Events: events,
		Init: model.Owner(""), Equal: search.Same,
		Step: func(state any, e *Operation) (any, bool) {
			if isInit(e) {
				return state.(model.Owner).Init(e.Op.Client), true
			}
			return state, state.(model.Owner).Commit(e.Op.Client)
		},
		// The owner is known from an operation that began after all other
		// inits had returned.
		Known: func(t time.Duration) bool {
			known, initsReturned := false, time.Duration(-1)
			for _, e := range events {
				if e.Call > t {
					break
				}
				alone := initsReturned < e.Call && e.Return < t
				if isInit(e) {
					known, initsReturned = alone, max(initsReturned, e.Return)
				} else {
					known = known || alone
				}
			}
			return known
		},
		Explain: func(state any, done []*Operation, e *Operation) (Finding, bool) {
			owner := string(state.(model.Owner))
			initBy := func(client string) *model.Op {
				return search.LastOp(events, func(i *Operation) bool {
					return isInit(i) && i.Op.Client == client && i.Call <= e.Return
				})
			}
			return Found("%s committed transaction %d while %s held transactional id %s.",
				e.Op.Client, e.Op.Txn, cmp.Or(owner, "nobody"), show.Bytes([]byte(id))).
				Cite(initBy(e.Op.Client), "").
				Cite(cmp.Or(search.LastOp(done, isInit), initBy(owner)), "takes the id over").
				Cite(e.Op, "takes effect all the same"), true
		},
		ShowState: func(state any) string { return "owner: " + cmp.Or(string(state.(model.Owner)), "nobody") },
		ShowEvent: func(e *Operation) string { return show.Op(e.Op) },
	}
}
