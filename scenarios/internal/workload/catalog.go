package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// Catalog lists the scenarios. Settings of one name mean the same in all of them.
func Catalog() []Scenario {
	return []Scenario{
		{
			Name:     "pipeline",
			Help:     "consume, transform and produce orders, with deliberate aborts and worker crashes",
			Settings: slices.Concat(sizes(64, 76), processorSettings(), commonSettings()),
		},
	}
}

// Needs is the cluster configuration that the scenario requires with these values.
func (s Scenario) Needs(v Values) Needs {
	return Needs{
		TransactionVersion:    max(v.number("txn-version"), v.number("cluster-txn-version")),
		FirstSequence:         int32(v.number("first-sequence")),
		MinSessionTimeout:     v.millis("session-timeout-ms"),
		InitialRebalanceDelay: 200 * time.Millisecond,
	}
}

func onOff() []string { return []string{"on", "off"} }

func sizes(fewest, most int) []Setting {
	return []Setting{
		{Name: "transactions", Help: "about how many transactions, or bursts of writes, the workers attempt",
			Min: 1, Max: 1_000_000, Default: strconv.Itoa(most), Shrinks: true, draw: between(fewest, most)},
		{Name: "workers", Help: "worker processes",
			Min: 1, Max: 64, Default: "3", Shrinks: true, draw: between(2, 3)},
		{Name: "partitions", Help: "partitions of each topic",
			Min: 1, Max: 64, Default: "3", Shrinks: true, draw: among(2, 3, 3, 4)},
	}
}

func commonSettings() []Setting {
	return []Setting{
		{Name: "work-seconds", Help: "the time over which the work is spread",
			Min: 1, Max: 86_400, Default: "30", Shrinks: true, draw: between(20, 32)},
		{Name: "readers", Help: "independent readers of the output",
			Min: 0, Max: 16, Default: "2", Shrinks: true, draw: among(1, 2, 2)},
		{Name: "isolation", Help: "the readers' isolation level; read_uncommitted is unsafe",
			Choices: []string{"read_committed", "read_uncommitted"}, Default: "read_committed"},
		{Name: "txn-version", Help: "the highest transaction version that the clients speak",
			Choices: []string{"1", "2"}, Default: "2", draw: among(1, 2, 2)},
		{Name: "cluster-txn-version", Help: "the transaction version that the cluster offers, if above txn-version",
			Choices: []string{"1", "2"}, Default: "2", draw: among(1, 2)},
		{Name: "codec", Help: "the producers' compression; mixed picks one for each batch",
			Choices: []string{"none", "gzip", "snappy", "lz4", "zstd", "mixed"}, Default: "mixed",
			draw: among("none", "none", "none", "none", "none", "gzip", "snappy", "lz4", "zstd", "mixed")},
		{Name: "first-sequence", Help: "where producers' sequences start; Apache Kafka needs 0",
			Min: 0, Max: math.MaxInt32, Default: "0", Shrinks: true, draw: drawFirstSequence},
		{Name: "segment-bytes", Help: "segment.bytes of the workload's topics; Apache Kafka needs 1048576 or more",
			Min: 64, Max: 1 << 30, Default: "1048576", draw: among(128, 256, 512, 1024, 4096, 1<<20)},
		{Name: "request-timeout-ms", Help: "how long a client waits for a reply before it abandons the connection",
			Min: 50, Max: 600_000, Default: "5000", draw: among(300, 500, 1000, 2000)},
		{Name: "crash-percent", Help: "the chance that a worker crashes itself in a transaction",
			Min: 0, Max: 50, Default: "4", Shrinks: true, draw: among(0, 3, 5, 8)},
		{Name: "admin-traffic", Help: "whether an operator describes, grows, alters and deletes things meanwhile",
			Choices: onOff(), Default: "on", draw: among("on", "off", "off")},
	}
}

func transactionSettings() []Setting {
	return []Setting{
		{Name: "txn-timeout-ms", Help: "transaction.timeout.ms of the workers",
			Min: 500, Max: 900_000, Default: "10000", draw: among(2000, 3000, 5000)},
		{Name: "abort-percent", Help: "the chance that a worker aborts a transaction on purpose",
			Min: 0, Max: 80, Default: "15", Shrinks: true, draw: among(5, 15, 15, 25)},
		{Name: "stall-percent", Help: "the chance that a worker freezes in a transaction until it has timed out",
			Min: 0, Max: 50, Default: "2", Shrinks: true, draw: among(0, 0, 2, 4)},
	}
}

func processorSettings() []Setting {
	return append(transactionSettings(), Setting{
		Name: "guarantee", Help: "at-least-once commits offsets apart from the output, which is unsafe",
		Choices: []string{"exactly-once", "at-least-once"}, Default: "exactly-once",
	})
}

func drawFirstSequence(r *rand.Rand) string {
	if r.IntN(2) == 0 {
		return "0"
	}
	return strconv.Itoa(math.MaxInt32 - r.IntN(1<<r.IntN(6)))
}
