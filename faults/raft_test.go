package faults

import (
	"strings"
	"testing"
	"time"
)

func TestRaftLinesAreReadAsPeopleWriteThem(t *testing.T) {
	for line, want := range map[string]string{
		"on raft vote: lose": "on raft Vote 1: lose",
		"ON RAFT VOTEREPLY OF METADATA 2: DELAY BY 1S FOR 3S": "on raft VoteReply of metadata 2: delay by 1s for 3s",
		"on raft Append of Orders/01 7: repeat by 20ms":       "on raft Append of Orders/1 7: repeat by 20ms",
		"on raft Handover after 5ms: kill this":               "on raft Handover 1 after 5ms: kill this",
	} {
		if got := mustParse(t, "version 1\n"+line).Faults[0].String(); got != want {
			t.Errorf("%q is read as %q, want %q", line, got, want)
		}
	}
}

func TestBadRaftLinesSayWhatWasExpected(t *testing.T) {
	for line, want := range map[string]string{
		"on raft Gossip: lose":            `expected a raft message (Stand, PreVote,`,
		"on raft Vote of orders: lose":    `expected a raft group (metadata, partition, coordinator or TOPIC/N)`,
		"on raft Vote of orders/x: lose":  `a partition's number`,
		"on raft Vote: drop":              `expected delay, lose or repeat`,
		"on raft Vote: delay for 1s":      `the form is "delay by TIME [for TIME]"`,
		"on raft Vote: delay by -1s":      `above zero`,
		"on raft Vote after 1s: lose":     `expected no "after"`,
		"on raft Snapshot: repeat by 1s":  `cannot be replayed`,
		"on request Produce: delay by 1s": `expected "on raft MESSAGE"`,
	} {
		_, err := Parse("", strings.NewReader("version 1\n"+line))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", line, err, want)
		}
	}
}

func TestARaftFaultKeepsToItsTypeAndGroup(t *testing.T) {
	c := newToy(t, 2, "on raft Vote of partition 2: lose for 1s")
	lost := func(name, sort, group string) bool {
		return c.injector.Raft(RaftMessage{Type: name, Sort: sort, Group: group, From: c.nodes[0], To: c.nodes[1]}).Lost
	}
	for i, step := range []struct {
		name, sort, group string
		want              bool
	}{
		{"Vote", MetadataGroup, MetadataGroup, false},
		{"Vote", PartitionGroup, "a/0", false},
		{"Append", PartitionGroup, "a/1", false},
		{"Vote", PartitionGroup, "a/1", true},
		{"Vote", PartitionGroup, "a/0", false},
		{"Vote", PartitionGroup, "a/1", true},
	} {
		if got := lost(step.name, step.sort, step.group); got != step.want {
			t.Errorf("message %d: lost is %v, want %v", i+1, got, step.want)
		}
	}
	for c.world.Now() < time.Second && c.world.Step() {
	}
	if lost("Vote", PartitionGroup, "a/1") || c.injector.WatchesRaft() {
		t.Error("the fault outlasts its time")
	}
}
