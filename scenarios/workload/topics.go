package workload

import (
	"strconv"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// AddTopic plans a topic with as many partitions as the settings say, and
// returns its full name.
func (b *Builder) AddTopic(t model.Topic) string { return b.AddTopicOf(b.Values.Int("partitions"), t) }

// SegmentConfig names the topic config that can hold the setting segment-bytes.
func (v Values) SegmentConfig() string {
	const leastForKafka = 1 << 20
	if v.Int("segment-bytes") < leastForKafka {
		return "internal.segment.bytes"
	}
	return "segment.bytes"
}

// AddTopicOf is [Builder.AddTopic] with a fixed number of partitions.
func (b *Builder) AddTopicOf(partitions int, t model.Topic) string {
	t.Name = b.Prefix + t.Name
	limit := func(n int64) string {
		if n == 0 {
			return "-1"
		}
		return strconv.FormatInt(n, 10)
	}
	configs := map[string]string{
		"cleanup.policy":         "delete",
		b.Values.SegmentConfig(): b.Values.Word("segment-bytes"),
		"retention.ms":           limit(t.RetentionMs),
		"retention.bytes":        limit(t.RetentionBytes),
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
	}
	if t.SenderTime {
		configs["message.timestamp.type"] = "CreateTime"
	}
	if t.Compact || expires || t.SenderTime {
		b.Plan.Header.Topics = append(b.Plan.Header.Topics, t)
	}
	b.Plan.Topics = append(b.Plan.Topics, client.Topic{Name: t.Name, Partitions: int32(partitions), Configs: configs})
	return t.Name
}
