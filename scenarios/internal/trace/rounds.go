package trace

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
)

// round is a transaction as its coordinator sees it, from Ongoing to Complete.
// Usually it is one transaction of a client. A late request can end it early, so
// that a client's transaction takes two rounds, or open one for nothing.
type round struct {
	// joined are the requests that were accepted into it.
	joined []*request
	// widened are its Ongoing phases, and decision is its Prepare phase.
	widened  []phase
	decision phase
	decided  bool
	// ending holds the positions of its events from the decision on.
	ending []int
}

// phase is a change of state in a coordinator.
type phase struct {
	event int
	// suspects are the requests that the node was serving, and that ask for this change.
	suspects []*request
}

// cause returns the request that made the change, or nil. The coordinator
// refuses all others while it logs one, which only their replies show.
func (p phase) cause() *request {
	if i := slices.IndexFunc(p.suspects, (*request).accepted); i >= 0 {
		return p.suspects[i]
	}
	for _, r := range slices.Backward(p.suspects) {
		// An InitProducerID that aborts a transaction is refused, and asked to try again.
		if !r.answered || r.key == kmsg.InitProducerID {
			return r
		}
	}
	return nil
}

// coordinators follows the rounds of every transactional id.
type coordinators struct {
	rounds []*round
	latest map[string]*round
	// A deposed coordinator may go on with a round that its successor has left behind,
	// so each node has its own view.
	views map[viewKey]*view
}

type viewKey struct{ node, transactionalID string }

type view struct {
	round *round
	// decided is true once this node knows that the round takes no more partitions.
	decided bool
	// marking is true while it writes the markers.
	marking bool
}

// view starts from the latest round, as a new coordinator loads it from the log.
func (c *coordinators) view(node, transactionalID string) *view {
	key := viewKey{node, transactionalID}
	if c.views[key] == nil {
		r := c.latest[transactionalID]
		c.views[key] = &view{round: r, decided: r == nil || r.decided}
	}
	return c.views[key]
}

func (c *coordinators) forget(node string) {
	maps.DeleteFunc(c.views, func(key viewKey, _ *view) bool { return key.node == node })
}

// open returns the node's undecided round, and begins one if it has none.
func (c *coordinators) open(node, transactionalID string) *round {
	v := c.view(node, transactionalID)
	if v.decided {
		*v = view{round: &round{}}
		c.rounds = append(c.rounds, v.round)
		c.latest[transactionalID] = v.round
	}
	return v.round
}

// ending returns the round that the node is ending. A coordinator that dies
// may have logged a decision without a word, so its markers are news too.
func (c *coordinators) ending(node, transactionalID string) *round {
	v := c.view(node, transactionalID)
	if v.round == nil {
		c.open(node, transactionalID)
	}
	v.decided, v.marking, v.round.decided = true, true, true
	return v.round
}

// changed takes in a phase, given the requests that the node is serving.
func (c *coordinators) changed(node string, p producer, state string, event int, serving []*request) {
	suspects := func(asks func(*request) bool) (found []*request) {
		for _, r := range serving {
			if r.transactionalID == p.transactionalID && asks(r) {
				found = append(found, r)
			}
		}
		return found
	}
	switch {
	case state == "Ongoing":
		adds := suspects(func(r *request) bool { return r.adds() && r.producer == p })
		open := c.open(node, p.transactionalID)
		open.widened = append(open.widened, phase{event, adds})
	case strings.HasPrefix(state, "Prepare"):
		ends := suspects(func(r *request) bool { return r.asksToEnd(p, state == "PrepareCommit") })
		c.open(node, p.transactionalID).decision = phase{event, ends}
		fallthrough
	case strings.HasPrefix(state, "Complete"):
		ending := c.ending(node, p.transactionalID)
		ending.ending = append(ending.ending, event)
		c.view(node, p.transactionalID).marking = strings.HasPrefix(state, "Prepare")
	}
}

// asksToEnd reports whether the request can lead to a decision that is logged for p.
func (r *request) asksToEnd(p producer, commit bool) bool {
	if r.key == kmsg.InitProducerID {
		return !commit
	}
	epoch := r.epoch
	if r.raisesEpoch {
		epoch++
	}
	return r.key == kmsg.EndTxn && r.commit == commit && r.id == p.id && epoch == p.epoch
}

// accepted notes that the coordinator has a request's partitions in a round,
// which takes no phase if they were there already.
func (c *coordinators) accepted(r *request) {
	v := c.view(r.to, r.transactionalID)
	caused := func(p phase) bool { return slices.Contains(p.suspects, r) }
	// The reply may leave after the round is decided, but none can open during the markers.
	if v.marking || v.round != nil && slices.ContainsFunc(v.round.widened, caused) {
		v.round.joined = append(v.round.joined, r)
		return
	}
	open := c.open(r.to, r.transactionalID)
	open.joined = append(open.joined, r)
}

// attribute gives each round's events to the clients' transactions that it holds.
func (c *coordinators) attribute(events []checker.Event) {
	ended := map[checker.TxnID]bool{}
	for _, r := range c.rounds {
		members := slices.Clone(r.joined)
		for _, p := range r.widened {
			if cause := p.cause(); cause != nil {
				members = append(members, cause)
				events[p.event].Txns = txnsOf(cause)
			}
		}
		ender := r.decision.cause()
		if len(members) == 0 && ender != nil {
			members = append(members, ender)
		}
		held := txnsOf(members...)
		// A transaction that has had its markers is here only by a late request, if there is another.
		fresh := slices.DeleteFunc(slices.Clone(held), func(t checker.TxnID) bool { return ended[t] })
		if len(fresh) > 0 {
			held = fresh
		}
		for _, t := range held {
			ended[t] = r.decided
			if ender != nil && ender.txn != t {
				events[ender.event].Ended = append(events[ender.event].Ended, t)
			}
		}
		for _, event := range r.ending {
			events[event].Txns = held
		}
	}
}

func txnsOf(requests ...*request) (txns []checker.TxnID) {
	for _, r := range requests {
		if r.txn != (checker.TxnID{}) && !slices.Contains(txns, r.txn) {
			txns = append(txns, r.txn)
		}
	}
	return txns
}
