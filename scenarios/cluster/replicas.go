package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/broker"
)

// comparison is the result of comparing the replicas at one moment.
type comparison struct {
	// Waiting says why they cannot be compared yet.
	Waiting string
	// Damaged says that a node holds damage which it has not repaired yet.
	Damaged bool
	// Difference says how they differ.
	Difference string
	// Groups counts the raft groups compared.
	Groups int
}

// compareReplicas checks that all nodes have applied the same entries and hold
// the same committed records. Replicas compact at different times, so those of
// a compacted topic need only agree on each offset they share and on each key's
// latest value. They must hold the offsets in read, unless those were trimmed.
func (c *Simulated) compareReplicas(read map[broker.TopicPartition]int64) comparison {
	v := c.view()
	c.auditVotes(v, nil)
	if result := v.compareLogs(); result != (comparison{}) {
		return result
	}
	for i, m := range c.nodes {
		if leftover := c.leftover(m, v[i]); leftover != "" {
			return comparison{Waiting: fmt.Sprintf("node %d has %s", i+1, leftover)}
		}
	}
	for i, p := range v[0].Partitions {
		p.Compacted = p.Compacted || c.watcher.group(p.Group).ledger.cleaned
		var start int64
		for _, status := range v {
			start = max(start, status.Partitions[i].LogStart)
		}
		offset, wasRead := read[nameOf(p)]
		if !wasRead || p.Compacted || offset < start {
			offset = noOffset
		}
		if c.holdSameBytes(p, offset) {
			continue
		}
		if result := c.compareRecords(p, start, offset); result != (comparison{}) {
			return result
		}
	}
	return comparison{Groups: len(v[0].Partitions) + 1}
}

const noOffset = -1

// holdSameBytes is the quick way to find that compareRecords would have no objection:
// every replica has the same batches, which decode and include the required offset.
func (c *Simulated) holdSameBytes(p broker.PartitionStatus, required int64) bool {
	var first uint64
	for n, m := range c.nodes {
		digest, err := c.node(m).CommittedDigest(p.Topic, p.Partition)
		if err != nil || n > 0 && digest != first {
			return false
		}
		first = digest
	}
	found := required == noOffset
	look := func(r broker.Record) { found = found || r.Offset == required }
	return c.node(c.nodes[0]).EachCommitted(p.Topic, p.Partition, look) == nil && found
}

// compareRecords compares a partition's replicas from start on. Each must hold the required offset.
func (c *Simulated) compareRecords(p broker.PartitionStatus, start, required int64) comparison {
	var first []broker.Record
	for n, m := range c.nodes {
		records, err := c.node(m).CommittedRecords(p.Topic, p.Partition)
		if err != nil {
			return comparison{
				Waiting: fmt.Sprintf("node %d cannot read %s: %v", n+1, label(p), err),
				Damaged: errors.Is(err, broker.ErrDamaged),
			}
		}
		records = slices.DeleteFunc(records, func(r broker.Record) bool { return r.Offset < start })
		isRequired := func(r broker.Record) bool { return r.Offset == required }
		if required != noOffset && !slices.ContainsFunc(records, isRequired) {
			const format = "node %d lacks offset %d of %s, which the final read had"
			return comparison{Difference: fmt.Sprintf(format, n+1, required, label(p))}
		}
		if n == 0 {
			first = records
		} else if offset, differ := firstDifference(first, records, p.Compacted); differ {
			const format = "nodes 1 and %d hold different committed records in %s, first at offset %d"
			return comparison{Difference: fmt.Sprintf(format, n+1, label(p), offset)}
		}
	}
	return comparison{}
}

func label(p broker.PartitionStatus) string { return fmt.Sprintf("%s/%d", p.Topic, p.Partition) }

func (v view) compareLogs() comparison {
	for i, status := range v {
		switch {
		case status.Rebuilding:
			return comparison{Waiting: fmt.Sprintf("node %d is still rebuilding", i+1)}
		case !status.Serving:
			return comparison{Waiting: fmt.Sprintf("node %d is not serving", i+1)}
		}
	}
	for i, status := range v {
		if result := compareApplied("the metadata", i+1, v[0].Metadata, status.Metadata); result != (comparison{}) {
			return result
		}
		if !slices.EqualFunc(v[0].Partitions, status.Partitions, func(a, b broker.PartitionStatus) bool { return nameOf(a) == nameOf(b) }) {
			return comparison{Waiting: fmt.Sprintf("nodes 1 and %d have different partitions", i+1)}
		}
		for j, p := range status.Partitions {
			first := v[0].Partitions[j]
			if result := compareApplied(label(p), i+1, first.ReplicaStatus, p.ReplicaStatus); result != (comparison{}) {
				return result
			}
			if first.CleanedByAll != p.CleanedByAll {
				return comparison{Waiting: fmt.Sprintf("nodes 1 and %d differ on the compaction of %s", i+1, label(p))}
			}
			if first.HighWatermark != p.HighWatermark || first.LastStableOffset != p.LastStableOffset {
				return comparison{Difference: fmt.Sprintf(
					"after the same entries of %s, node 1 has high watermark %d and last stable offset %d, but node %d has %d and %d",
					label(p), first.HighWatermark, first.LastStableOffset, i+1, p.HighWatermark, p.LastStableOffset)}
			}
		}
	}
	return comparison{}
}

func compareApplied(group string, node int, first, other broker.ReplicaStatus) comparison {
	switch {
	case other.Damaged:
		return comparison{Waiting: fmt.Sprintf("node %d has not repaired %s", node, group)}
	case other.Unfinished > 0:
		return comparison{Waiting: fmt.Sprintf("node %d has work under way in %s", node, group)}
	case first.Applied != other.Applied:
		return comparison{Waiting: fmt.Sprintf("node 1 has applied %d entries of %s, and node %d has applied %d", first.Applied, group, node, other.Applied)}
	case first.AppliedDigest != other.AppliedDigest:
		return comparison{Difference: fmt.Sprintf("nodes 1 and %d have both applied %d entries of %s, but not the same ones", node, first.Applied, group)}
	}
	return comparison{}
}

func sameRecord(a, b broker.Record) bool {
	return a.Offset == b.Offset && bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && (a.Value == nil) == (b.Value == nil)
}

// firstDifference returns the lowest offset at which two replicas disagree.
func firstDifference(a, b []broker.Record, compacted bool) (offset int64, differ bool) {
	if slices.EqualFunc(a, b, sameRecord) {
		return 0, false
	}
	sides := [2][]broker.Record{a, b}
	// A record may be missing from one side if the other could compact it away.
	expendable := func(side int) bool {
		r, later := sides[side][0], sides[side][1:]
		return compacted && (r.Value == nil || slices.ContainsFunc(later, func(l broker.Record) bool { return bytes.Equal(l.Key, r.Key) }))
	}
	for len(sides[0]) > 0 || len(sides[1]) > 0 {
		side := 0
		if len(sides[0]) == 0 || len(sides[1]) > 0 && sides[1][0].Offset < sides[0][0].Offset {
			side = 1
		}
		r, other := sides[side][0], sides[1-side]
		switch {
		case len(other) > 0 && other[0].Offset == r.Offset:
			if !sameRecord(r, other[0]) {
				return r.Offset, true
			}
			sides[1-side] = other[1:]
		case !expendable(side):
			return r.Offset, true
		}
		sides[side] = sides[side][1:]
	}
	if compacted {
		return revived(a, b)
	}
	return 0, false
}

// revived finds a key that is live on one side only, because its tombstone went
// before the value that it deleted.
func revived(a, b []broker.Record) (offset int64, differ bool) {
	latest := func(records []broker.Record) map[string]broker.Record {
		table := map[string]broker.Record{}
		for _, r := range records {
			table[string(r.Key)] = r
		}
		return table
	}
	inA, inB := latest(a), latest(b)
	for _, r := range slices.Concat(a, b) {
		x, y := inA[string(r.Key)], inB[string(r.Key)]
		if (x.Value != nil || y.Value != nil) && x.Offset != y.Offset {
			return min(x.Offset, y.Offset), true
		}
	}
	return 0, false
}
