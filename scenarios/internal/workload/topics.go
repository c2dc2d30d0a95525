package workload

import (
	"strconv"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

const day = 24 * time.Hour

// addTopic plans a topic of the usual number of partitions, and returns its full name.
func (r *Run) addTopic(t model.Topic) string { return r.addTopicOf(r.number("partitions"), t) }

func (r *Run) addTopicOf(partitions int, t model.Topic) string {
	t.Name = r.env.Prefix + t.Name
	limit := func(n int64) string {
		if n == 0 {
			return "-1"
		}
		return strconv.FormatInt(n, 10)
	}
	configs := map[string]string{
		"cleanup.policy":  "delete",
		"segment.bytes":   r.env.Values["segment-bytes"],
		"retention.ms":    limit(t.RetentionMs),
		"retention.bytes": limit(t.RetentionBytes),
	}
	expires := t.RetentionMs > 0 || t.RetentionBytes > 0
	if t.Compact {
		configs["cleanup.policy"] = "compact"
		if expires {
			configs["cleanup.policy"] = "compact,delete"
		}
		configs["delete.retention.ms"] = strconv.FormatInt(t.DeleteRetentionMs, 10)
		configs["min.cleanable.dirty.ratio"] = "0.1"
	}
	if t.Compact || expires {
		// Only closed segments are cleaned, so large ones must close by age.
		configs["segment.ms"] = "4000"
		r.header.Topics = append(r.header.Topics, t)
	}
	r.topics = append(r.topics, client.Topic{Name: t.Name, Partitions: int32(partitions), Configs: configs})
	return t.Name
}

// changelog describes a compacted topic whose tombstones last as the settings say.
func (r *Run) changelog(name string) model.Topic {
	return model.Topic{Name: name, Compact: true, DeleteRetentionMs: int64(r.number("delete-retention-ms"))}
}

// forgets reports whether a topic may drop a record, other than one that is
// superseded, within the time of a run.
func (r *Run) forgets(topic string) bool {
	soon := func(ms int64) bool { return ms < day.Milliseconds() }
	for _, t := range r.header.Topics {
		if t.Name == topic {
			return soon(t.DeleteRetentionMs) || t.RetentionBytes > 0 || (t.RetentionMs > 0 && soon(t.RetentionMs))
		}
	}
	return false
}

// partitionsOf lists the partitions of some topics, in the order they were planned.
func (r *Run) partitionsOf(topics ...string) []client.Partition {
	var partitions []client.Partition
	for _, p := range r.allPartitions() {
		for _, topic := range topics {
			if p.Topic == topic {
				partitions = append(partitions, p)
			}
		}
	}
	return partitions
}

func (r *Run) allPartitions() []client.Partition {
	var partitions []client.Partition
	for _, t := range r.topics {
		for i := range t.Partitions {
			partitions = append(partitions, client.Partition{Topic: t.Name, Index: i})
		}
	}
	return partitions
}

// inputs lists every partition whose offsets the workers commit.
func (r *Run) inputs() []client.Partition {
	var topics []string
	for _, st := range r.stages {
		topics = append(topics, st.Inputs...)
	}
	return r.partitionsOf(topics...)
}
