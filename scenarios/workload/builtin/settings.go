package builtin

import (
	"math"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/scenarios/workload"
)

const dayMillis = int(workload.Day / time.Millisecond)

func common() []workload.Setting {
	return []workload.Setting{
		{Name: "crash-percent", Help: "the chance that a worker crashes itself in a transaction",
			Min: 0, Max: 50, Default: "4", Shrinks: true, Draw: workload.Among(0, 3, 5, 8)},
		{Name: "admin-traffic", Help: "whether an operator describes, grows, alters and deletes things meanwhile",
			Choices: workload.OnOff(), Default: "on", Simplest: "off", Draw: workload.Among("on", "off", "off")},
		{Name: "recreate-topics", Help: "whether a topic is deleted and created again and again, under offset commits",
			Choices: workload.OnOff(), Default: "off", Before: "off", Simplest: "off",
			Draw: workload.Among("on", "off", "off", "off", "off")},
	}
}

// processor has the settings of a source and of the workers that it feeds.
func processor(fewest, most int) []workload.Setting {
	return []workload.Setting{
		workload.Bursts(fewest, most),
		{Name: "guarantee", Help: "at-least-once commits offsets apart from the output, which is unsafe",
			Choices: []string{"exactly-once", "at-least-once"}, Default: "exactly-once"},
		{Name: "txn-timeout-ms", Help: "transaction.timeout.ms of the workers",
			Min: 500, Max: 900_000, Default: "10000", Draw: workload.Among(2000, 3000, 5000)},
		{Name: "abort-percent", Help: "the chance that a worker aborts a transaction on purpose",
			Min: 0, Max: 80, Default: "15", Shrinks: true,
			Draw: workload.IfShort(workload.Among(10, 20, 20, 30), workload.Among(5, 15, 15, 25))},
		{Name: "hasty-aborts", Help: "whether workers also abort with their output still in flight",
			Choices: workload.OnOff(), Default: "off", Simplest: "off",
			Draw: workload.IfShort(workload.Among("on", "off"), workload.Among("on", "off", "off"))},
		{Name: "empty-aborts", Help: "whether workers also abort a transaction of nothing, straight after a commit",
			Choices: workload.OnOff(), Default: "off", Before: "off", Simplest: "off", Draw: workload.Among("on", "off")},
		{Name: "skew", Help: "whether the input moves from partition to partition, and leaves each cold in turn",
			Choices: workload.OnOff(), Default: "off", Simplest: "off", Draw: workload.Among("on", "off", "off")},
		{Name: "txn-records", Help: "input records in a burst, and at most in a transaction; 0 is a few, varying",
			Min: 0, Max: 10_000, Default: "0"},
		{Name: "source", Help: "how the input is written; a transactional source aborts some of it",
			Choices: []string{"idempotent", "transactional"}, Default: "idempotent", Simplest: "idempotent",
			Draw: workload.Among("idempotent", "idempotent", "idempotent", "transactional")},
	}
}

// garbling is frequent where batches overlap, since only there can one overtake another that was refused.
func garbling() []workload.Setting {
	return []workload.Setting{workload.Garbling(0, 5, 15, 30)}
}

func stalls(percents ...int) []workload.Setting {
	return []workload.Setting{{
		Name: "stall-percent", Help: "the chance that a worker freezes in a transaction until it is given up on",
		Min: 0, Max: 50, Default: strconv.Itoa(percents[len(percents)/2]), Shrinks: true, Draw: workload.Among(percents...),
	}}
}

func breaks() []workload.Setting {
	return []workload.Setting{{
		Name: "leave-percent",
		Help: "the chance that a worker closes its tasks cleanly after a transaction, and leaves its group for a while",
		Min:  0, Max: 50, Default: "4", Shrinks: true, Draw: workload.Among(0, 4, 8),
	}}
}

func restores() []workload.Setting {
	return []workload.Setting{{
		Name: "restore-stops", Help: "the points in a restore at which a rebalance or a clean stop can interrupt it",
		Min: 0, Max: 16, Default: "0", Before: "0", Shrinks: true, Draw: workload.Among(0, 1, 2, 3),
	}}
}

func groups() []workload.Setting {
	protocols := []string{"classic", "consumer", "streams"}
	return []workload.Setting{
		{Name: "group-protocol", Help: "group.protocol of the workers; in consumer and streams the broker assigns",
			Choices: protocols, Default: "classic", Before: "classic", Simplest: "classic", Draw: workload.Among(protocols...)},
		{Name: "broker-assignor", Help: "the assignor that members of a consumer group ask for",
			Choices: []string{"uniform", "range"}, Default: "uniform", Before: "uniform", Simplest: "uniform",
			Draw: workload.Among("uniform", "uniform", "range")},
		{Name: "subscription", Help: "how members of a consumer group name their topics; regex also finds the operator's",
			Choices: []string{"names", "regex"}, Default: "names", Before: "names", Simplest: "names",
			Draw: workload.Among("names", "regex")},
		{Name: "standby-replicas", Help: "standbys of each task with state in a Streams group",
			Min: 0, Max: 8, Default: "0", Before: "0", Shrinks: true, Draw: workload.Among(0, 1, 1, 2)},
		{Name: "assignor", Help: "whether classic members give up all their partitions in a rebalance, or only those that move",
			Choices: []string{"eager", "cooperative"}, Default: "cooperative", Simplest: "eager",
			Draw: workload.Among("eager", "cooperative")},
		{Name: "static-members", Help: "whether a restarted worker takes its old place in the group",
			Choices: workload.OnOff(), Default: "off", Simplest: "off", Draw: workload.Among("on", "off", "off")},
		{Name: "txn-ids", Help: "whether a restarted worker keeps its transactional id, or leaves its transaction to time out",
			Choices: []string{"per-worker", "per-life"}, Default: "per-worker", Simplest: "per-worker",
			Draw: workload.Among("per-worker", "per-worker", "per-life")},
		{Name: "session-timeout-ms", Help: "the silence after which a member is removed; Apache Kafka needs 6000 or more",
			Min: 200, Max: 1_800_000, Default: "6000", Draw: workload.Among(1000, 1500, 2500)},
	}
}

func tombstones() []workload.Setting {
	day := strconv.Itoa(dayMillis)
	return []workload.Setting{{
		Name: "delete-retention-ms", Help: "how long the changelog keeps tombstones and spent markers",
		Min: 1, Max: dayMillis, Default: day, Simplest: day, Draw: workload.Among(500, 3000, dayMillis, dayMillis),
	}}
}

func retentionMillis() []workload.Setting {
	return []workload.Setting{{
		Name: "retention-ms", Help: "how long the topic that expires keeps a record",
		Min: 1, Max: dayMillis, Default: "60000", Simplest: strconv.Itoa(dayMillis),
		Draw: workload.Among(6000, 12_000, dayMillis),
	}}
}

func retentionBytes() []workload.Setting {
	return []workload.Setting{{
		Name: "retention-bytes", Help: "how much the topic that expires keeps; 0 is no limit",
		Min: 0, Max: math.MaxInt32, Default: "0", Simplest: "0", Draw: workload.Among(0, 500, 2000),
	}}
}

func windows() []workload.Setting {
	kinds := []string{"tumbling", "hopping", "session"}
	return []workload.Setting{{
		Name: "window", Help: "the kind of window",
		Choices: kinds, Default: "session", Simplest: "tumbling", Draw: workload.Among(kinds...),
	}}
}

func security() []workload.Setting {
	names := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	return []workload.Setting{{
		Name: "sasl", Help: "how the clients log in",
		Choices: names, Default: "PLAIN", Simplest: "PLAIN", Draw: workload.Among(names...),
	}, {
		Name: "group-write-grants-read", Help: "whether an ACL that allows Write on a group allows Read too, unlike in Kafka",
		Choices: workload.OnOff(), Default: "off", Before: "on",
	}, {
		Name: "acl-survey", Help: "whether each operation is also granted alone, to see which others it implies",
		Choices: workload.OnOff(), Default: "off", Before: "off", Simplest: "off", Draw: workload.Among("on", "on", "off"),
	}}
}
