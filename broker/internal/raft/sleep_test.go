package raft

import "testing"

func TestALeaderSleepsOnlyWithNothingToTell(t *testing.T) {
	told := rest{toldCommit: 7}
	for _, tc := range []struct {
		story  string
		before rest
		view   leaderView
		want   activity
		after  rest
	}{
		{"all have the log and know its commit index", told, leaderView{commit: 7, allMatch: true}, sleeping, told},
		{"new entries are on their way", told, leaderView{commit: 7}, watching, told},
		{"they have not arrived in a whole tick", told, leaderView{commit: 7, lagging: true}, beating, told},
		{"more entries may yet carry the commit index",
			rest{commitUntoldTicks: 2, toldCommit: 6}, leaderView{commit: 7, allMatch: true},
			watching, rest{commitUntoldTicks: 1, toldCommit: 6}},
		{"none came", rest{commitUntoldTicks: 1, toldCommit: 6}, leaderView{commit: 7, allMatch: true}, beating, told},
		{"an append carried the commit index, and may have been ignored",
			rest{toldCommit: 6}, leaderView{commit: 7, allMatch: true}, beating, told},
		{"a heartbeat to a follower that is behind does not tell it",
			rest{toldCommit: 6}, leaderView{commit: 7, lagging: true}, beating, rest{toldCommit: 6}},
		{"the others are dead", told, leaderView{commit: 7, allMatch: true, noQuorum: true}, beating, told},
		{"a member is being replaced",
			told, leaderView{commit: 7, allMatch: true, changingMembers: true}, beating, told},
		{"a read awaits a quorum", told, leaderView{commit: 7, allMatch: true, readsWaiting: true}, beating, told},
		{"a snapshot's grace is running",
			told, leaderView{commit: 7, allMatch: true, snapshotting: true}, watching, told},
		{"a session has reopened",
			rest{owedBeats: 2}, leaderView{commit: 7, allMatch: true}, beating, rest{owedBeats: 1, toldCommit: 7}},
	} {
		if got, after := tc.before.tick(tc.view); got != tc.want || after != tc.after {
			t.Errorf("%s: activity %d and %+v, want %d and %+v", tc.story, got, after, tc.want, tc.after)
		}
	}
}
