package app

import (
	"fmt"
	"maps"
	"slices"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// ledger follows on the wire how far the program has got with its input, and with
// the topics that it writes for itself. It paces the run, and judges nothing.
type ledger struct {
	inputs []string
	// end is past a partition's last committed record. The others are the furthest of any instance or group.
	end, fetched, committed map[client.Partition]int64
	// grouped has the topics whose offsets a group has asked for or committed, and
	// unsettled those of them that the program turns out not to commit to their end.
	grouped, unsettled map[string]bool
	// open has the writes of each producer's last transaction, until it commits.
	open map[string][]*model.Op
	// moved is called whenever the program gets further.
	moved func()

	// transacts is true once there was a transaction, and commitsPlainly offsets outside one.
	transacts, commitsPlainly bool
	// writesLater is true once a transaction wrote without consuming, as one of a timer does.
	writesLater bool
}

func newLedger(inputs []string, unsettled map[string]bool, moved func()) *ledger {
	l := &ledger{
		inputs: inputs, moved: moved,
		end: map[client.Partition]int64{}, fetched: map[client.Partition]int64{},
		committed: map[client.Partition]int64{},
		grouped:   map[string]bool{}, unsettled: map[string]bool{}, open: map[string][]*model.Op{},
	}
	maps.Copy(l.unsettled, unsettled)
	return l
}

func partitionOf(op *model.Op) client.Partition {
	return client.Partition{Topic: op.Topic, Index: op.Partition}
}

func (l *ledger) consumes(topic string) bool {
	return l.grouped[topic] || slices.Contains(l.inputs, topic)
}

func (l *ledger) read(op *model.Op) {
	p := partitionOf(op)
	if n := len(op.Records); n > 0 && !op.Uncommitted {
		l.end[p] = max(l.end[p], op.Records[n-1].Offset+1)
	}
	if op.Next > l.fetched[p] && len(op.Records) > 0 && l.consumes(p.Topic) {
		l.moved()
	}
	l.fetched[p] = max(l.fetched[p], op.Next)
}

// offset takes a group's committed offset, and reports whether that is news.
func (l *ledger) offset(p client.Partition, offset int64) (advanced bool) {
	l.grouped[p.Topic] = true
	if offset <= l.committed[p] {
		return false
	}
	l.committed[p] = offset
	l.moved()
	return true
}

// acknowledged takes a write, and reports whether it committed further input.
func (l *ledger) acknowledged(op *model.Op) (advanced bool) {
	if op.Txn == 0 {
		return l.apply(op)
	}
	l.transacts = true
	writes := slices.DeleteFunc(l.open[op.Client], func(earlier *model.Op) bool { return earlier.Txn != op.Txn })
	l.open[op.Client] = append(writes, op)
	if op.Kind == model.Commit {
		for _, write := range writes {
			advanced = l.apply(write) || advanced
		}
		sends := slices.ContainsFunc(writes, func(write *model.Op) bool { return write.Kind == model.Send })
		l.writesLater = l.writesLater || sends && !advanced
	}
	return advanced
}

func (l *ledger) apply(op *model.Op) (advanced bool) {
	if op.Kind == model.Send && op.Offset >= 0 {
		p := partitionOf(op)
		l.end[p] = max(l.end[p], op.Offset+int64(len(op.Records)))
	}
	for _, at := range op.Offsets {
		advanced = l.offset(client.Partition{Topic: at.Topic, Index: at.Partition}, at.Offset) || advanced
	}
	l.commitsPlainly = l.commitsPlainly || advanced && op.Txn == 0
	return advanced
}

// unread lists the partitions with records that the program has yet to fetch.
func (l *ledger) unread() []client.Partition {
	return l.partitions(func(p client.Partition) bool { return l.fetched[p] < l.end[p] })
}

// behind lists those with records that it has yet to fetch or to commit.
func (l *ledger) behind() []client.Partition {
	return l.partitions(func(p client.Partition) bool {
		if l.settles(p.Topic) {
			return l.committed[p] < l.end[p]
		}
		return l.fetched[p] < l.end[p]
	})
}

// settles reports whether a topic's offsets tell when the program is done with it.
func (l *ledger) settles(topic string) bool { return l.grouped[topic] && !l.unsettled[topic] }

// partitions lists those that the program consumes and that match.
func (l *ledger) partitions(matches func(client.Partition) bool) []client.Partition {
	all := slices.SortedFunc(maps.Keys(l.end), client.Partition.Compare)
	return slices.DeleteFunc(all, func(p client.Partition) bool { return !l.consumes(p.Topic) || !matches(p) })
}

// lag says what the program has left to do.
func (l *ledger) lag() string {
	if list := l.unread(); len(list) > 0 {
		p := list[0]
		return fmt.Sprintf("it has read %s up to offset %d of %d", p, l.fetched[p], l.end[p])
	}
	if list := l.behind(); len(list) > 0 {
		p := list[0]
		return fmt.Sprintf("it has committed %s up to offset %d of %d", p, l.committed[p], l.end[p])
	}
	return "it has consumed its input"
}
