package apptest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
)

// Topics is what an [App.Invariant] sees: the inputs, outputs and effects, and the topics that the application created.
type Topics struct {
	app      *guest.Application
	contents guest.Contents
}

// Records returns the committed records of a topic, in order of partition and offset, or the effects of a kind.
func (t Topics) Records(topic string) (records []Record) {
	for _, m := range t.contents[topic] {
		records = append(records, record(m))
	}
	return records
}

// Holds returns an error unless a topic has just these results, under the App's
// rules and Compare. It suits results that follow from a fake, such as an outbox's rows.
func (t Topics) Holds(topic string, results []Record) error {
	comparer, rule := t.app.NewComparer(), t.app.Rules[topic]
	var want, got []model.Message
	wanted, found := map[model.Digest]int{}, map[model.Digest]int{}
	for i, r := range results {
		r.Topic = topic
		want = append(want, comparer.Expected(message(r)))
		wanted[want[i].Digest()]++
	}
	for i, m := range t.contents[topic] {
		got = append(got, comparer.Actual(m))
		id := got[i].Digest()
		found[id]++
		place := fmt.Sprintf("%s/%d@%d", topic, m.Details.Partition, m.Details.Offset)
		switch {
		case wanted[id] == 0:
			return fmt.Errorf("%s is %s, which is not expected", place, describe(got[i]))
		case found[id] > wanted[id] && !rule.AtLeastOnce:
			return fmt.Errorf("%s is %s once too often", place, describe(got[i]))
		}
	}
	for _, m := range want {
		if found[m.Digest()] < wanted[m.Digest()] {
			return fmt.Errorf("%s lacks %s", topic, describe(m))
		}
	}
	if rule.AnyOrder {
		return nil
	}
	return t.inOrder(topic, want, got)
}

// inOrder demands that the results of each key can be read in order from one partition.
func (t Topics) inOrder(topic string, want, got []model.Message) error {
	type position struct {
		partition int32
		next      int
	}
	reached := map[string]position{}
	for _, m := range want {
		if m.Key == nil {
			continue
		}
		at, started := reached[string(m.Key)]
		i := slices.IndexFunc(got[at.next:], func(other model.Message) bool {
			return bytes.Equal(other.Key, m.Key) && bytes.Equal(other.Value, m.Value)
		})
		if i < 0 {
			return fmt.Errorf("%s has %s ahead of an earlier result with its key", topic, describe(m))
		}
		partition := t.contents[topic][at.next+i].Details.Partition
		if started && partition != at.partition {
			return fmt.Errorf("%s has results for key %q in several partitions, which have no order", topic, m.Key)
		}
		reached[string(m.Key)] = position{partition, at.next + i + 1}
	}
	return nil
}

func describe(m model.Message) string { return fmt.Sprintf("%.100q=%.300q", m.Key, m.Value) }
