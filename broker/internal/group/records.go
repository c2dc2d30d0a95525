package group

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/group/managed"
)

// A key's version says what kind of record it is. The first two kinds are Kafka's.
const (
	offsetKeyVersion   = 1
	metadataKeyVersion = 2
	// managedKeyVersion is far from Kafka's numbers, whose tools skip what they do not know.
	managedKeyVersion = 1000
	// valueVersion is the first whose offsets can name a topic id.
	valueVersion = 4
)

// offsetRecord is a tombstone if value is nil.
func offsetRecord(group string, tp TopicPartition, value *kmsg.OffsetCommitValue, now int64) batch.Record {
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: group, Topic: tp.Topic, Partition: tp.Partition}
	record := batch.Record{Timestamp: now, Key: key.AppendTo(nil)}
	if value != nil {
		value.Version, value.CommitTimestamp = valueVersion, now
		record.Value = value.AppendTo(nil)
	}
	return record
}

// metadataRecord is a tombstone if value is nil.
func metadataRecord(group string, value *kmsg.GroupMetadataValue, now int64) batch.Record {
	key := kmsg.GroupMetadataKey{Version: metadataKeyVersion, Group: group}
	record := batch.Record{Timestamp: now, Key: key.AppendTo(nil)}
	if value != nil {
		value.Version, value.CurrentStateTimestamp = valueVersion, now
		record.Value = value.AppendTo(nil)
	}
	return record
}

// managedRecord is one part of a consumer or Streams group.
func managedRecord(group string, part managed.Record, now int64) batch.Record {
	key := kbin.AppendString(kbin.AppendInt16(nil, managedKeyVersion), group)
	return batch.Record{Timestamp: now, Key: append(key, part.Key...), Value: part.Value}
}
