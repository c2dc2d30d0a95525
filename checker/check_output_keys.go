package checker

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
)

const promiseInputKeyOrder = "Results with one key, from input with one key, can be read in the order of that input."

// checkOrderOfKey is for [model.KeyOrder]. Other results may lie between those of one input key, and so may repeats.
func (c *check) checkOrderOfKey(a *facts.App, k *keyTally) {
	for _, want := range byInputKey((&series{want: k.want}).due()) {
		// The outputs of each partition, or else the effects, in their order.
		logs := runs(slices.Clone(k.certain), samePartition)
		logs = slices.DeleteFunc(logs, func(log []*facts.Output) bool { return log[0].Slot == nil && log[0].Send != nil })
		if slices.ContainsFunc(logs, func(log []*facts.Output) bool { return holdsInOrder(log, want) }) {
			continue
		}
		if len(logs) == 1 {
			c.reportOutOfOrder(a, logs[0], want)
		} else if len(logs) > 1 {
			c.reportScattered(a, logs[0][0], logs[1][0])
		}
	}
}

// byInputKey divides results by the partition and key of their input, and keeps the order within each part.
func byInputKey(want []expectation) (parts [][]expectation) {
	type origin struct {
		partition *Partition
		key       string
	}
	index := map[origin]int{}
	for _, e := range want {
		from := origin{e.source.Partition, string(e.source.Key)}
		if _, known := index[from]; !known {
			index[from] = len(parts)
			parts = append(parts, nil)
		}
		parts[index[from]] = append(parts[index[from]], e)
	}
	return parts
}

func holdsInOrder(log []*facts.Output, want []expectation) bool {
	for _, o := range log {
		if len(want) > 0 && facts.SameBytes(o.Value, want[0].Value) {
			want = want[1:]
		}
	}
	return len(want) == 0
}

func (c *check) reportOutOfOrder(a *facts.App, log []*facts.Output, want []expectation) {
	next := 0
	for _, e := range want {
		fits := func(o *facts.Output) bool { return facts.SameBytes(o.Value, e.Value) }
		if i := slices.IndexFunc(log[next:], fits); i >= 0 {
			next += i + 1
			continue
		}
		// A result that is there too seldom is not out of order.
		if i := slices.IndexFunc(log[:next], fits); i >= 0 && !fits(log[next-1]) {
			early, late := log[i], log[next-1]
			c.ReportFunc(Reordered, promiseInputKeyOrder, func() Finding {
				f := Found("Application %q put out %s before %s, against the order of their input.", a.Name, early, late)
				if c.wasSentBefore(late, early) {
					f.Hint = "the producer is not idempotent, so a batch that it sends again can land behind later ones"
				}
				return f.CiteOutput(early, "comes too early").CiteOutput(late, "comes too late")
			})
		}
		return
	}
}

// wasSentBefore reports whether one client, without sequence numbers, had tried to send late before it sent early.
func (c *check) wasSentBefore(late, early *facts.Output) bool {
	if late.Send == nil || early.Send == nil || !late.Op.NonIdempotent || late.Send.Client != early.Send.Client {
		return false
	}
	return slices.ContainsFunc(late.Send.Partition.Sends, func(s *Send) bool {
		hasIt := slices.ContainsFunc(s.Records, func(r facts.Sent) bool { return facts.SameRecord(r.Record, late.Record) })
		return hasIt && s != late.Send && s.Client == late.Send.Client && s.Op.ID < early.Op.ID
	})
}

func (c *check) reportScattered(a *facts.App, one, other *facts.Output) {
	c.ReportFunc(Reordered, promiseInputKeyOrder, func() Finding {
		f := Found("Application %q spread the results for key %s over several partitions, which have no order among them.",
			a.Name, show.Bytes(one.Key))
		f.Hint = "the producer does not choose the partition by the key, as kafka-go's Writer does not without a Balancer"
		return f.CiteOutput(one, "in one partition").CiteOutput(other, "in another")
	})
}
