package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// Day is longer than any run, and so stands for never in a setting.
const Day = 24 * time.Hour

// Bursts is the setting [Size], which a seed draws from fewest to most and
// scales by [Length], or lower if other settings would make a run of as many large.
func Bursts(fewest, most int) Setting {
	return Setting{
		Name: Size, Help: "bursts of input, each of which makes about one transaction",
		Min: 1, Max: 1_000_000, Default: strconv.Itoa(most), Shrinks: true,
		Draw: func(r *rand.Rand, v Values) string {
			return strconv.Itoa(min(v.Scaled(fewest+r.IntN(most-fewest+1)), v.mostBursts()))
		},
	}
}

// standardSettings are those that a builder and its sessions read.
func standardSettings() []Setting {
	return []Setting{
		Bursts(40, 64),
		{Name: "workers", Help: "worker processes",
			Min: 1, Max: 64, Default: "3", Shrinks: true, Draw: Between(2, 3)},
		{Name: "partitions", Help: "partitions of each topic",
			Min: 1, Max: 64, Default: "3", Shrinks: true, Draw: Among(2, 3, 3, 4)},
		{Name: Span, Help: "the time over which the work is spread",
			Min: 1, Max: 86_400, Default: "30", Shrinks: true,
			Draw: func(r *rand.Rand, v Values) string { return strconv.Itoa(v.Scaled(20 + r.IntN(9))) }},
		{Name: "readers", Help: "independent readers of the output",
			Min: 0, Max: 16, Default: "2", Shrinks: true, Draw: Among(1, 2, 2)},
		{Name: "isolation", Help: "the consumers' isolation level; read_uncommitted is unsafe",
			Choices: []string{"read_committed", "read_uncommitted"}, Default: "read_committed"},
		{Name: "txn-version", Help: "the highest transaction version that the clients speak",
			Choices: []string{"1", "2"}, Default: "2", Draw: Among(1, 2, 2)},
		{Name: "cluster-txn-version", Help: "the transaction version that the cluster offers, if above txn-version",
			Choices: []string{"1", "2"}, Default: "2", Draw: Among(1, 2)},
		{Name: "codec", Help: "the producers' compression; mixed picks one for each batch",
			Choices: codecNames(), Default: "mixed", Simplest: "none",
			Draw: Among("none", "none", "none", "none", "none", "gzip", "snappy", "lz4", "zstd", "mixed")},
		{Name: "first-sequence", Help: "where producers' sequences start; Apache Kafka needs 0",
			Min: 0, Max: math.MaxInt32, Default: "0", Simplest: "0", Draw: drawFirstSequence},
		{Name: "segment-bytes", Help: "segment.bytes of the workload's topics; Apache Kafka needs 1048576 or more",
			Min: 100, Max: 1 << 30, Default: "1048576", Simplest: "1048576",
			Draw: Among(128, 256, 512, 1024, 4096, 1<<20)},
		{Name: "fetch-sessions", Help: "whether consumers name only the partitions that changed since their last fetch",
			Choices: OnOff(), Default: "on", Before: "off", Simplest: "off", Draw: Among("on", "off")},
		{Name: "leader-hints", Help: "whether producers go straight to the leader that a refusal names",
			Choices: OnOff(), Default: "on", Before: "off", Simplest: "off", Draw: Among("on", "off")},
		{Name: "request-timeout-ms", Help: "how long a client waits for a reply before it abandons the connection",
			Min: 50, Max: 600_000, Default: "5000",
			Draw: IfShort(Among(300, 300, 300, 500, 500, 1000), Among(300, 500, 1000, 2000))},
		{Name: "delivery-timeout-ms", Help: "how long a producer retries a batch",
			Min: 100, Max: int(Day.Milliseconds()), Default: "120000", Simplest: "120000",
			Draw: Among(1500, 4000, 120_000, 120_000)},
		Garbling(0, 0, 5),
	}
}

// Garbling is the setting garble-percent, which a seed draws among the given values.
func Garbling(percents ...int) Setting {
	return Setting{
		Name: "garble-percent",
		Help: "the chance that a batch is damaged on its way, and so refused while those behind it are not",
		Min:  0, Max: 50, Default: "0", Shrinks: true, Draw: Among(percents...),
	}
}

// drawFirstSequence often starts just short of where sequences wrap around.
func drawFirstSequence(r *rand.Rand, _ Values) string {
	if r.IntN(2) == 0 {
		return "0"
	}
	return strconv.Itoa(math.MaxInt32 - r.IntN(1<<r.IntN(6)))
}

// codecNames is in the order of client.Codec.
func codecNames() []string { return []string{"none", "gzip", "snappy", "lz4", "zstd", "mixed"} }

// ProducerConfig follows the settings of [Build]. An empty id makes a producer
// that is only idempotent.
func (v Values) ProducerConfig(transactionalID string) client.ProducerConfig {
	return client.ProducerConfig{
		TransactionalID:    transactionalID,
		TransactionTimeout: v.TransactionTimeout(),
		TransactionVersion: v.Int("txn-version"),
		DeliveryTimeout:    v.Millis("delivery-timeout-ms"),
		Codec:              client.Codec(slices.Index(codecNames(), v.Word("codec"))),
		GarblePercent:      v.Int("garble-percent"),
		FirstSequence:      int32(v.Int("first-sequence")),
	}
}

// TransactionTimeout is the setting txn-timeout-ms, or 5 s in a scenario without it.
func (v Values) TransactionTimeout() time.Duration {
	return time.Duration(v.IntOr("txn-timeout-ms", 5000)) * time.Millisecond
}

const (
	probeCrashed = "worker.crashed"
	probeFroze   = "worker.froze"
)

// Probes lists those that any session may reach.
func Probes() []host.ProbeInfo {
	return append(client.Probes(),
		host.ProbeInfo{Name: probeCrashed, Help: "a worker crashes itself"},
		host.ProbeInfo{Name: probeFroze, Help: "a worker freezes"},
	)
}

// sessionMoments weighs the probes of [Probes].
func sessionMoments(bursts int, traffic Traffic) []faults.Moment {
	var moments []faults.Moment
	for _, probe := range Probes() {
		m := faults.Moment{Name: probe.Name, Role: faults.Client, Last: 2}
		switch pipelined := probe.Name == "client.five-in-flight"; {
		case pipelined && !traffic.Transactions:
			m.Last, m.Weight = bursts/3, 12
		case !pipelined && traffic.Transactions:
			m.Weight = 1
		}
		moments = append(moments, m)
	}
	return moments
}
