package cluster

import (
	"encoding/binary"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker"
)

type digest uint64

func (d digest) Digest() uint64 { return uint64(d) }

type holding []broker.ObservedHeld

func (h holding) Held() iter.Seq[broker.ObservedHeld] { return slices.Values(h) }

const transactional, control = 0x10, 0x20

// batchOf has one record, from producer 7.
func batchOf(offset int64, attributes int16, key string, value []byte) broker.ObservedBatch {
	record := (&kmsg.Record{Key: []byte(key), Value: value}).AppendTo(nil)[1:]
	b := (&kmsg.RecordBatch{
		FirstOffset: offset, Magic: 2, Attributes: attributes, ProducerID: 7, NumRecords: 1,
		Records: append(kbin.AppendVarint(nil, int32(len(record))), record...),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	return b
}

// Each case takes sound steps, and then one that is not.
func TestTheWatcherFailsTheFirstWrongStep(t *testing.T) {
	one := broker.ObservedReplica{Group: 1, Name: "t-0", Member: 1, Node: 1}
	two := broker.ObservedReplica{Group: 1, Name: "t-0", Member: 2, Node: 2}
	var w *watcher
	reach := func(r broker.ObservedReplica, index uint64) { w.Reached(r, index, index, digest(index)) }
	store := func(b broker.ObservedBatch) { w.Stored(one, broker.ObservedPartition{Topic: "t", Compacted: true}, b) }
	keep := func(kept ...broker.ObservedBatch) { w.Compacted(one, 0, 2, slices.Values(kept)) }
	log := func(offset int64, state kmsg.TransactionState) {
		topics := []kmsg.TxnMetadataValueTopic{{Topic: "t", Partitions: []int32{0}}}
		value := kmsg.TxnMetadataValue{ProducerID: 7, State: state, Topics: topics}
		p := broker.ObservedPartition{Topic: transactionTopic, Compacted: true}
		w.Stored(broker.ObservedReplica{Group: 2}, p, batchOf(offset, 0, "id", value.AppendTo(nil)))
	}
	const key = "\x00\x01k"
	old, latest := batchOf(0, 0, key, []byte("old")), batchOf(1, 0, key, []byte("new"))
	overwrite := func() { store(old); store(latest); keep(latest) }
	open := func() { log(0, kmsg.TransactionStateOngoing); store(batchOf(0, transactional, key, nil)) }
	hold := func(term uint64, value string) {
		w.Coordinates(one, term, 2, holding{{Key: []byte(key), Value: []byte(value), PendingFor: -1}})
	}
	for _, test := range []struct {
		want         string
		sound, wrong func()
	}{
		{"one candidate", func() { w.Voted(one, 2, 1); w.Voted(one, 2, 1); w.Voted(one, 3, 2) },
			func() { w.Voted(one, 2, 2) }},
		{"won once", func() { w.Elected(one, 2, 2) }, func() { w.Elected(two, 2, 2) }},
		{"every committed entry", func() { reach(one, 1); reach(one, 2) }, func() { w.Elected(two, 3, 2) }},
		{"apply the same entries", func() { reach(one, 1); reach(two, 1) }, func() { w.Reached(two, 1, 9, digest(1)) }},
		{"changes the hash", func() { reach(one, 1) }, func() { w.Reached(one, 2, 1, digest(2)) }},
		{"the same state", func() { reach(one, 1) }, func() { w.Reached(two, 1, 1, digest(9)) }},
		{"A read", func() { reach(one, 1); began := w.Now(); reach(one, 2); w.Read(two, 1, began) },
			func() { w.Read(two, 1, w.Now()) }},
		{"latest committed value", overwrite, func() { keep(old) }},
		{"changes no record", overwrite, func() { keep(batchOf(1, 0, key, []byte("odd"))) }},
		{"replay of its log", func() { overwrite(); hold(2, "new") }, func() { hold(3, "old") }},
		{"writes only to", func() {}, func() { store(batchOf(0, transactional, key, nil)) }},
		{"completes only after", open, func() { log(1, kmsg.TransactionStateCompleteCommit) }},
		{"has decided", func() { open(); log(1, kmsg.TransactionStatePrepareAbort) },
			func() { store(batchOf(1, transactional|control, "\x00\x00\x00\x01", nil)) }},
	} {
		var broken []string
		w = newWatcher(func() time.Duration { return 0 }, false, func(invariant, _ string) {
			broken = append(broken, invariant)
		})
		test.sound()
		if len(broken) > 0 {
			t.Errorf("%s: sound steps broke %q", test.want, broken)
		}
		test.wrong()
		if len(broken) == 0 || !strings.Contains(broken[0], test.want) {
			t.Errorf("%s: the wrong step broke %q", test.want, broken)
		}
	}
}
