package raft

import (
	"reflect"

	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// outbox is the two lists in which etcd collects a group's messages. Ready hands them over
// and starts new ones from nothing, which comes to a quarter of all that a node allocates.
// etcd has no way to be given a list back, so these point into its private fields.
type outbox struct {
	// atOnce become a Ready's messages, and onceDurable the responses of its MsgStorageAppend.
	atOnce, onceDurable *[]pb.Message
}

func outboxOf(raw *etcd.RawNode) outbox {
	state := reflect.ValueOf(raw).Elem().FieldByName("raft").Elem()
	list := func(name string) *[]pb.Message {
		field := state.FieldByName(name)
		return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Interface().(*[]pb.Message)
	}
	return outbox{list("msgs"), list("msgsAfterAppend")}
}

// ready is etcd's Ready, and leaves etcd two used lists to fill.
func (g *Group) ready() etcd.Ready {
	spare, out := &g.engine.spareLists, g.outbox
	responses := *out.onceDurable
	ready := g.raw.Ready()
	*out.atOnce, *out.onceDurable = spare.take(), responses
	for i := range ready.Messages {
		if ready.Messages[i].Type == pb.MsgStorageAppend {
			*out.onceDurable = spare.take()
		}
	}
	return ready
}

// spareLists are empty lists of messages.
type spareLists [][]pb.Message

func (s *spareLists) take() []pb.Message {
	last := len(*s) - 1
	if last < 0 {
		return nil
	}
	list := (*s)[last]
	*s = (*s)[:last]
	return list
}

// give takes a list that nothing refers to any more. It keeps few and short ones, so a burst leaves no memory behind.
func (s *spareLists) give(list []pb.Message) {
	const mostLists, mostMessages = 64, 8
	if len(*s) < mostLists && cap(list) > 0 && cap(list) <= mostMessages {
		clear(list)
		*s = append(*s, list[:0])
	}
}
