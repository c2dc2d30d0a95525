package metadata

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	cleanupPolicy       = "cleanup.policy"
	deleteRetentionMs   = "delete.retention.ms"
	gzipLevel           = "compression.gzip.level"
	internalSegment     = "internal.segment.bytes"
	remoteStorage       = "remote.storage.enable"
	timestampAfterMs    = "message.timestamp.after.max.ms"
	timestampBeforeMs   = "message.timestamp.before.max.ms"
	maxCompactionLagMs  = "max.compaction.lag.ms"
	maxMessageBytes     = "max.message.bytes"
	messageTimestamp    = "message.timestamp.type"
	minDirtyRatio       = "min.cleanable.dirty.ratio"
	minCompactionLagMs  = "min.compaction.lag.ms"
	minInSyncReplicas   = "min.insync.replicas"
	retentionBytes      = "retention.bytes"
	retentionMs         = "retention.ms"
	segmentBytes        = "segment.bytes"
	segmentMs           = "segment.ms"
	never               = "9223372036854775807"
	acceptedWithoutWork = "Accepted for compatibility with Kafka; it has no effect."
)

// ConfigDef describes one topic config.
type ConfigDef struct {
	Name    string
	Type    kmsg.ConfigType
	Default string
	// BrokerName is the name under which a Kafka broker holds the default, if any.
	BrokerName string
	Help       string

	min, max int64
	choices  []string
	// unlisted ones are described only where they are set. Retired ones are
	// Kafka 3's: stored topics keep them, and nobody may set them anew.
	unlisted, retired bool
}

// Catalog returns the configs that describe a topic which sets these, sorted by name.
func Catalog(configs map[string]string) []ConfigDef {
	return slices.DeleteFunc(slices.Clone(catalog), func(d ConfigDef) bool {
		_, set := configs[d.Name]
		return d.unlisted && !set
	})
}

var catalog = []ConfigDef{
	list(cleanupPolicy, "delete", "compact", "delete").does("log.cleanup.policy",
		"delete drops old segments; compact keeps each key's latest record."),
	integer(gzipLevel, "-1", -1, 9),
	integer("compression.lz4.level", "9", 1, 17),
	choice("compression.type", "producer", "uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
	integer("compression.zstd.level", "3", -131072, 22),
	long(deleteRetentionMs, "86400000", 0).does("log.cleaner.delete.retention.ms",
		"How long compaction keeps tombstones and spent transaction markers."),
	boolean("errors.deadletterqueue.group.enable", "false"),
	long("file.delete.delay.ms", "60000", 0),
	long("flush.messages", never, 1),
	long("flush.ms", never, 0),
	list("follower.replication.throttled.replicas", ""),
	integer("index.interval.bytes", "4096", 0, math.MaxInt32),
	integer(internalSegment, "1073741824", 100, math.MaxInt32).hidden().does("",
		"Takes the place of segment.bytes, and may be smaller. For tests."),
	list("leader.replication.throttled.replicas", ""),
	long("local.retention.bytes", "-2", -2),
	long("local.retention.ms", "-2", -2),
	long(maxCompactionLagMs, never, 1).does("log.cleaner.max.compaction.lag.ms",
		"The age of a record at which compaction starts, whatever the dirty ratio."),
	integer("max.decompressed.message.bytes", "2147483639", 1, math.MaxInt32),
	integer(maxMessageBytes, "1048588", 0, math.MaxInt32).does("message.max.bytes",
		"The largest record batch accepted, as compressed."),
	boolean("message.downconversion.enable", "true").retire(),
	choice("message.format.version", "3.0-IV1").retire(),
	long(timestampAfterMs, "3600000", 0).does("log.message.timestamp.after.max.ms",
		"How far a producer's timestamp may be ahead of the leader's clock."),
	long(timestampBeforeMs, never, 0).does("log.message.timestamp.before.max.ms",
		"How far a producer's timestamp may be behind the leader's clock."),
	long("message.timestamp.difference.max.ms", never, 0).retire(),
	choice(messageTimestamp, "CreateTime", "CreateTime", "LogAppendTime").does("log.message.timestamp.type",
		"Whether a record's timestamp is the producer's or the leader's."),
	ratio(minDirtyRatio, "0.5").does("log.cleaner.min.cleanable.ratio",
		"The share of the log that must be uncompacted before compaction starts."),
	long(minCompactionLagMs, "0", 0).does("log.cleaner.min.compaction.lag.ms",
		"How long a record is safe from compaction."),
	integer(minInSyncReplicas, "1", 1, math.MaxInt32).does(minInSyncReplicas,
		"The nodes that must have synced a write with acks=all. A majority always must."),
	boolean("preallocate", "false"),
	long("remote.copy.lag.bytes", "-1", -1),
	long("remote.copy.lag.ms", "0", -1),
	boolean("remote.log.copy.disable", "false"),
	boolean("remote.log.delete.on.disable", "false"),
	boolean(remoteStorage, "false"),
	long(retentionBytes, "-1", math.MinInt64).does("log.retention.bytes",
		"The size of a partition beyond which old segments are deleted; -1 for no limit."),
	long(retentionMs, "604800000", -1).does("log.retention.ms",
		"The age beyond which segments are deleted; -1 for no limit."),
	integer(segmentBytes, "1073741824", 100, math.MaxInt32).does("log.segment.bytes",
		"The size at which a segment is closed."),
	integer("segment.index.bytes", "10485760", 4, math.MaxInt32),
	long("segment.jitter.ms", "0", 0),
	long(segmentMs, "604800000", 1).does("log.roll.ms",
		"How much later than a segment's first batch a write must be to close it."),
	boolean("unclean.leader.election.enable", "false"),
}

func config(name string, kind kmsg.ConfigType, value string) ConfigDef {
	return ConfigDef{Name: name, Type: kind, Default: value, Help: acceptedWithoutWork}
}

// does marks a config that the broker acts on.
func (d ConfigDef) does(brokerName, help string) ConfigDef {
	d.BrokerName, d.Help = brokerName, help
	return d
}

func (d ConfigDef) hidden() ConfigDef {
	d.unlisted = true
	return d
}

func (d ConfigDef) retire() ConfigDef {
	d.retired = true
	return d.hidden()
}

func boolean(name, value string) ConfigDef { return config(name, kmsg.ConfigTypeBoolean, value) }
func ratio(name, value string) ConfigDef   { return config(name, kmsg.ConfigTypeDouble, value) }

func integer(name, value string, least, most int64) ConfigDef {
	d := config(name, kmsg.ConfigTypeInt, value)
	d.min, d.max = least, most
	return d
}

func long(name, value string, least int64) ConfigDef {
	d := config(name, kmsg.ConfigTypeLong, value)
	d.min, d.max = least, math.MaxInt64
	return d
}

// choice takes any string if it is given no choices, and so does list.
func choice(name, value string, choices ...string) ConfigDef {
	d := config(name, kmsg.ConfigTypeString, value)
	d.choices = choices
	return d
}

func list(name, value string, choices ...string) ConfigDef {
	d := config(name, kmsg.ConfigTypeList, value)
	d.choices = choices
	return d
}
