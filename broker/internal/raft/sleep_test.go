package raft

import "testing"

func TestALeaderSleepsOnlyWithNothingToTell(t *testing.T) {
	var idle rest
	known := func(view leaderView) leaderView {
		view.allMatch, view.allKnowCommit = true, true
		return view
	}
	for _, tc := range []struct {
		story  string
		before rest
		view   leaderView
		want   activity
		after  rest
	}{
		{"all have the log and know its commit index", idle, known(leaderView{}), sleeping, idle},
		{"new entries are on their way", idle, leaderView{}, watching, idle},
		{"they have not arrived in a whole tick", idle, leaderView{lagging: true}, beating, idle},
		{"more entries may yet carry the commit index",
			rest{commitUntoldTicks: 2}, leaderView{allMatch: true}, watching, rest{commitUntoldTicks: 1}},
		{"none came", rest{commitUntoldTicks: 1}, leaderView{allMatch: true}, beating, idle},
		{"the heartbeat with the commit index has no answer", idle, leaderView{allMatch: true}, beating, idle},
		{"the others are dead", idle, known(leaderView{noQuorum: true}), beating, idle},
		{"a member is being replaced", idle, known(leaderView{changingMembers: true}), beating, idle},
		{"a read awaits a quorum", idle, known(leaderView{readsWaiting: true}), beating, idle},
		{"a snapshot's grace is running", idle, known(leaderView{snapshotting: true}), watching, idle},
		{"a session has reopened", rest{owedBeats: 2}, known(leaderView{}), beating, rest{owedBeats: 1}},
	} {
		if got, after := tc.before.tick(tc.view); got != tc.want || after != tc.after {
			t.Errorf("%s: activity %d and %+v, want %d and %+v", tc.story, got, after, tc.want, tc.after)
		}
	}
}
