package cluster

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/broker"
)

// watcher observes all nodes of a run, and fails it at the first step that
// contradicts another node's, or an earlier process's. This file has raft's
// invariants, and the others named watch have those of what raft replicates.
type watcher struct {
	now func() time.Duration
	// report is given the invariant that broke, and the evidence.
	report func(invariant, evidence string)

	// moment counts the entries that have been applied anywhere.
	moment broker.ObservedMoment
	groups []*groupHistory // by id

	transactions transactionLog
}

// groupHistory is all that any replica of one raft group has done.
type groupHistory struct {
	votes map[ballot]uint64
	// lastVotes has the last term in which each member voted for another.
	lastVotes   map[uint64]uint64
	leaders     map[uint64]broker.ObservedReplica
	highestTerm uint64
	// applied is by index. A group begins at index 1.
	applied []appliedEntry
	dropped bool
	ledger  ledger
}

type ballot struct{ voter, term uint64 }

// appliedEntry is an index as the first replica to reach it had it.
type appliedEntry struct {
	entries, state uint64
	node           int32
	at             broker.ObservedMoment
}

func newWatcher(now func() time.Duration, lateRequests bool, report func(invariant, evidence string)) *watcher {
	return &watcher{now: now, report: report, transactions: newTransactionLog(lateRequests)}
}

func (w *watcher) fail(invariant, format string, args ...any) {
	w.report(invariant, fmt.Sprintf(format, args...))
}

func (w *watcher) group(id uint64) *groupHistory {
	for uint64(len(w.groups)) <= id {
		w.groups = append(w.groups, &groupHistory{
			votes: map[ballot]uint64{}, lastVotes: map[uint64]uint64{}, leaders: map[uint64]broker.ObservedReplica{},
			applied: make([]appliedEntry, 1), ledger: newLedger(),
		})
	}
	return w.groups[id]
}

// committed is the highest index that any replica has applied.
func (g *groupHistory) committed() uint64 { return uint64(len(g.applied) - 1) }

func (w *watcher) Voted(r broker.ObservedReplica, term, candidate uint64) {
	votes, b := w.group(r.Group).votes, ballot{r.Member, term}
	if earlier, voted := votes[b]; voted && earlier != candidate {
		w.fail("A replica votes for one candidate in a term.",
			"node %d voted for two candidates in term %d of %s", r.Node, term, r.Name)
	}
	votes[b] = candidate
	if candidate != r.Member {
		w.group(r.Group).lastVotes[r.Member] = term
	}
}

func (w *watcher) Elected(r broker.ObservedReplica, term, lastIndex uint64) {
	g := w.group(r.Group)
	if earlier, led := g.leaders[term]; led {
		w.fail("A term is won once.",
			"node %d won term %d of %s, which node %d had won before", r.Node, term, r.Name, earlier.Node)
	}
	// Late votes can elect a leader whose term is already over, and that one may lack anything.
	if term > g.highestTerm && lastIndex <= g.committed() {
		w.fail("A new leader has every committed entry.", "node %d won term %d of %s with %d entries, and %d are committed",
			r.Node, term, r.Name, lastIndex-1, g.committed())
	}
	g.leaders[term], g.highestTerm = r, max(g.highestTerm, term)
}

func (w *watcher) Reached(r broker.ObservedReplica, index, entries uint64, state broker.ObservedState) {
	// A state's digest takes time in proportion to its size, so a long log has only some compared.
	const always, thenEvery = 1024, 16
	this := appliedEntry{entries: entries, node: r.Node, at: w.moment}
	if index < always || index%thenEvery == 0 {
		this.state = state.Digest()
	}
	g := w.group(r.Group)
	switch {
	case index == g.committed()+1 && index > 1 && entries == g.applied[index-1].entries:
		w.fail("Each entry changes the hash by which logs are compared.",
			"node %d has the same hash before and after entry %d of %s", r.Node, index, r.Name)
	case index == g.committed()+1:
		g.applied = append(g.applied, this)
		w.moment++
	case index > g.committed():
		w.fail("An image is of a state that some replica had.",
			"node %d is at entry %d of %s, and no replica has applied more than %d", r.Node, index, r.Name, g.committed())
	case g.applied[index].entries != this.entries:
		w.fail("Replicas apply the same entries.",
			"node %d has other entries up to %d of %s than node %d had", r.Node, index, r.Name, g.applied[index].node)
	case g.applied[index].state != this.state:
		w.fail("The same entries give the same state, whether applied or restored from an image.",
			"node %d has another state at entry %d of %s than node %d had", r.Node, index, r.Name, g.applied[index].node)
	}
}

func (w *watcher) Dropped(group uint64) { w.group(group).dropped = true }

func (w *watcher) Now() broker.ObservedMoment { return w.moment }

func (w *watcher) Read(r broker.ObservedReplica, index uint64, since broker.ObservedMoment) {
	g := w.group(r.Group)
	if index < g.committed() && g.applied[index+1].at < since {
		w.fail("A read reflects all that was committed before it began.",
			"node %d answered from entry %d of %s, though node %d had applied the next before it was asked",
			r.Node, index, r.Name, g.applied[index+1].node)
	}
}
