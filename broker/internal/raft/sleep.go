package raft

// activity is what a group does with a tick. A node has thousands of groups, so
// one with nothing to tell must cost nothing: the heartbeats between nodes, and
// the leader's claim, stand in for its own.
type activity uint8

const (
	// beating: a leader sends heartbeats, and checks its quorum.
	beating activity = iota
	// watching: nothing is sent, but the next tick looks again, since time alone
	// can give the group something to do.
	watching
	// sleeping: ticks pass the group by, until a message, a proposal, a read or
	// a change in who is alive wakes it.
	sleeping
)

// quietTicks is how long a leader waits for new entries to carry its commit
// index to the followers, before it spends a heartbeat on that.
const quietTicks = 4

// rest is what a leader remembers from tick to tick, to know when it may sleep.
type rest struct {
	// owedBeats is how many more ticks must send heartbeats, needed or not.
	owedBeats int
	// commitUntoldTicks counts down from quietTicks, after the commit index has moved.
	commitUntoldTicks int
}

// leaderView is what a leader finds at a tick. It covers only members on live
// nodes, since a node's return wakes every group.
type leaderView struct {
	// allKnowCommit says that every member has answered a heartbeat with the commit index.
	// Sending it is not enough: a heartbeat can be lost, and an append ignored.
	allKnowCommit bool
	// allMatch says that every member has the whole log.
	allMatch bool
	// lagging says that a member lacks entries that the last tick saw already.
	lagging bool
	// noQuorum says that the leader must go on ticking, or it would never step down.
	noQuorum        bool
	changingMembers bool
	readsWaiting    bool
	// snapshotting says that a transfer holds the log, for a time that ticks count.
	snapshotting bool
}

// tick decides a leader's activity, and returns what to remember.
func (r rest) tick(view leaderView) (activity, rest) {
	r.commitUntoldTicks = max(0, r.commitUntoldTicks-1)
	quiet := view.allMatch && r.commitUntoldTicks == 0
	owesCommit := quiet && !view.allKnowCommit
	troubled := view.lagging || view.noQuorum || view.changingMembers
	switch {
	case troubled, view.readsWaiting, owesCommit, r.owedBeats > 0:
		r.owedBeats = max(0, r.owedBeats-1)
		return beating, r
	case quiet && !view.snapshotting:
		return sleeping, r
	}
	return watching, r
}
