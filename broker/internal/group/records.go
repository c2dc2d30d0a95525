package group

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// The records are Kafka's. A key's version says what kind of record it is.
const (
	offsetKeyVersion   = 1
	metadataKeyVersion = 2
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
