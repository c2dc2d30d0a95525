package cluster

import (
	"strconv"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
)

// records reads "0:a=1 3:a", where a key without a value is a tombstone.
func records(text string) (list []broker.Record) {
	for word := range strings.FieldsSeq(text) {
		offset, pair, _ := strings.Cut(word, ":")
		key, value, live := strings.Cut(pair, "=")
		r := broker.Record{Key: []byte(key)}
		r.Offset, _ = strconv.ParseInt(offset, 10, 64)
		if live {
			r.Value = []byte(value)
		}
		list = append(list, r)
	}
	return list
}

func TestFirstDifference(t *testing.T) {
	const same = -1
	for _, test := range []struct {
		name, a, b        string
		plain, compacting int64
	}{
		{"equal", "0:a=1 2:b=1", "0:a=1 2:b=1", same, same},
		{"other value", "0:a=1 2:a=2", "0:a=9 2:a=2", 0, 0},
		{"empty is not null", "0:a=", "0:a", 0, 0},
		{"last record missing", "0:a=1 2:b=1", "0:a=1", 2, 2},
		{"superseded", "0:a=1 2:a=2", "2:a=2", 0, same},
		{"latest lost", "0:a=1 2:a=2", "0:a=1", 2, 2},
		{"tombstone expired", "0:a=1 1:a 2:b=1", "2:b=1", 0, same},
		{"key revived", "0:a=1 1:a", "0:a=1", 1, 0},
	} {
		for compacted, want := range map[bool]int64{false: test.plain, true: test.compacting} {
			for _, pair := range [][2]string{{test.a, test.b}, {test.b, test.a}} {
				got, differ := firstDifference(records(pair[0]), records(pair[1]), compacted)
				if !differ {
					got = same
				}
				if got != want {
					t.Errorf("%s, compacted %v: got %d, want %d", test.name, compacted, got, want)
				}
			}
		}
	}
}

// threeNodes has node 1 coordinate a transaction in a partition that node 2 leads.
func threeNodes() view {
	v := make(view, 3)
	for i := range v {
		v[i] = broker.Status{Serving: true, Partitions: []broker.PartitionStatus{
			{Topic: transactionTopic, ReplicaStatus: broker.ReplicaStatus{Leader: 1, Term: 2}},
			{Topic: "out", ReplicaStatus: broker.ReplicaStatus{Leader: 2, Term: 2}},
			{Topic: "in", ReplicaStatus: broker.ReplicaStatus{Leader: 3, Term: 2}},
		}}
	}
	v[0].Transactions = []broker.TransactionStatus{{Partitions: []broker.TopicPartition{{Topic: "out"}}}}
	return v
}

func TestCompareLogs(t *testing.T) {
	for name, test := range map[string]struct {
		change           func(*broker.Status)
		waiting, differs bool
	}{
		"equal":           {func(*broker.Status) {}, false, false},
		"behind":          {func(s *broker.Status) { s.Partitions[1].Applied++ }, true, false},
		"rebuilding":      {func(s *broker.Status) { s.Rebuilding = true }, true, false},
		"other entries":   {func(s *broker.Status) { s.Partitions[1].AppliedDigest++ }, false, true},
		"other metadata":  {func(s *broker.Status) { s.Metadata.AppliedDigest++ }, false, true},
		"other watermark": {func(s *broker.Status) { s.Partitions[2].HighWatermark++ }, false, true},
	} {
		v := threeNodes()
		test.change(&v[2])
		if got := v.compareLogs(); (got.Waiting != "") != test.waiting || (got.Difference != "") != test.differs {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestRolesPreferUnfinishedTransactions(t *testing.T) {
	v := threeNodes()
	for i, want := range [][3]int{{barely, midTransaction, unfit}, {midTransaction, unfit, unfit}, {idle, unfit, idle}} {
		if got := [3]int{v.asLeader(i, faults.Target{}), v.asCoordinator(i), v.asLeader(i, faults.Target{Name: "in"})}; got != want {
			t.Errorf("node %d: got %v, want %v", i+1, got, want)
		}
	}
	v[2].Partitions[1].ReplicaStatus = broker.ReplicaStatus{Leader: 3, Term: 3}
	if got := v.asLeader(1, faults.Target{}); got != barely {
		t.Errorf("a deposed leader stands at %d", got)
	}
}
