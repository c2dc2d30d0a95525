package faults

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The sorts of raft group that a trigger can name, beside one partition as TOPIC/N.
const (
	MetadataGroup    = "metadata"
	PartitionGroup   = "partition"
	CoordinatorGroup = "coordinator"
)

// raftSnapshot is the one message that has a connection to itself.
const raftSnapshot = "Snapshot"

// RaftMessages describes every message that "on raft" can name.
func RaftMessages() []Info {
	list := []Info{
		{Name: "Stand", Help: "the controller asks a node to stand for election"},
		{Name: "PreVote", Help: "a node asks whether it could win an election"},
		{Name: "PreVoteReply", Help: "the answer to a PreVote"},
		{Name: "Vote", Help: "a candidate asks for a vote"},
		{Name: "VoteReply", Help: "a vote, or its refusal"},
		{Name: "Handover", Help: "a leader tells its successor to stand at once"},
		{Name: "Append", Help: "a leader sends entries, or looks for the end of a follower's log"},
		{Name: "AppendReply", Help: "a follower has synced entries, or refuses them"},
		{Name: "Heartbeat", Help: "a leader that is awake tells its commit index, or confirms a read"},
		{Name: "HeartbeatReply", Help: "the answer to a Heartbeat"},
		{Name: "ReadIndex", Help: "a follower asks the leader how far it must apply to be current"},
		{Name: "ReadIndexReply", Help: "the answer to a ReadIndex"},
		{Name: "Proposal", Help: "a follower passes a change of the metadata to the controller"},
		{Name: raftSnapshot, Help: "a leader begins to send its whole state"},
	}
	for i := range list {
		list[i].Usage = "on raft " + list[i].Name + " [of GROUP]"
	}
	return list
}

// findRaftMessage returns the proper spelling of a message's name.
func findRaftMessage(name string) (spelling string, ok bool) {
	for _, info := range RaftMessages() {
		if strings.EqualFold(info.Name, name) {
			return info.Name, true
		}
	}
	return "", false
}

// StrikesRaft reports whether a kind decides the fate of a raft message.
func (k Kind) StrikesRaft() bool { return k == Delay || k == Lose || k == Repeat }

// Partition returns the one partition that a raft trigger names, if it does.
func (t Trigger) Partition() (topic string, index int, ok bool) {
	topic, number, _ := strings.Cut(t.Group, "/")
	index, err := strconv.Atoi(number)
	return topic, index, topic != "" && err == nil && index >= 0
}

func isGroupSort(word string) bool {
	return slices.Contains([]string{MetadataGroup, PartitionGroup, CoordinatorGroup}, word)
}

const expectedGroup = "a raft group (metadata, partition, coordinator or TOPIC/N)"

// parseRaft reads what follows "on raft", up to the count.
func parseRaft(w *words) (name, group string) {
	name, ok := findRaftMessage(w.peek())
	if !ok {
		w.fail(w.expected("a raft message (" + names(RaftMessages()) + ")"))
	}
	w.word("a raft message")
	if !w.accept("of") {
		return name, ""
	}
	if isGroupSort(w.peek()) {
		return name, w.keyword(expectedGroup)
	}
	if strings.Index(w.peek(), "/") < 1 {
		w.fail(w.expected(expectedGroup))
	}
	topic, index, _ := strings.Cut(w.word(expectedGroup), "/")
	number := splitWords(index)
	group = fmt.Sprintf("%s/%d", topic, number.number("a partition's number", 0, math.MaxInt32))
	w.fail(number.err)
	return name, group
}

func (f Fault) validateRaft(Spec) error {
	t := f.Trigger
	spelling, _ := findRaftMessage(t.Name)
	_, _, isPartition := t.Partition()
	switch {
	case t.Kind != OnRaft && f.Kind.StrikesRaft():
		return fmt.Errorf(`%s needs a raft message; expected "on raft MESSAGE" before it`, f.Kind)
	case t.Kind != OnRaft:
		return nil
	case spelling == "" || spelling != t.Name:
		return fmt.Errorf("expected a raft message (%s), found %q", names(RaftMessages()), t.Name)
	case t.Group != "" && !isGroupSort(t.Group) && !isPartition:
		return fmt.Errorf("expected %s, found %q", expectedGroup, t.Group)
	case f.Kind == Hold || f.Kind == Drop:
		return fmt.Errorf("%s takes a whole connection; for one raft message expected delay, lose or repeat", f.Kind)
	case f.Kind.StrikesRaft() && t.Time != 0:
		return fmt.Errorf(`%s acts at once; expected no "after"`, f.Kind)
	case f.Kind == Repeat && t.Name == raftSnapshot:
		return errors.New("a snapshot has a connection to itself, which cannot be replayed; expected delay or lose")
	}
	return nil
}

func checkLateness(f Fault) error {
	if f.By <= 0 || f.By > maxTime {
		return fmt.Errorf(`expected a time above zero and at most %v after "by", found %v`, maxTime, f.By)
	}
	return nil
}

// drawSpell has half of the faults strike one message. Raft gets over that at once,
// so the others go on for long enough to depose a leader or to spoil an election.
func drawSpell(g Dice, f *Fault) {
	if g.percent(50) {
		f.For = 0
	}
}

// drawLateness lets a message be overtaken by the next few, or by a whole term.
func drawLateness(g Dice, f *Fault) {
	drawSpell(g, f)
	brief := g.Between(time.Millisecond, g.ElectionTimeout/2)
	long := g.Between(g.ElectionTimeout/2, 6*g.ElectionTimeout)
	f.By = oneOf(g.Rand, brief, long, long)
}
