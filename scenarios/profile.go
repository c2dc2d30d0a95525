package scenarios

import (
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/settings"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

// profile tells the generator what to expect of a run. The counts are rough: a
// fault that waits for too late an occurrence only goes to waste.
func profile(v settings.Values) faults.Profile {
	return faults.Profile{
		Nodes:           v.Int("nodes"),
		Count:           v.Int("fault-count"),
		Kinds:           v.FaultKinds(),
		Span:            min(workload.Values(v).WorkTime(), time.Hour),
		ElectionTimeout: v.Millis("tick-ms") * time.Duration(v.Int("election-ticks")),
		RequestTimeout:  v.Millis("request-timeout-ms"),
		Moments:         append(probeMoments(v), requestMoments(v)...),
	}
}

func probeMoments(v settings.Values) []faults.Moment {
	txns, nodes := v.Int("transactions")*2/3, v.Int("nodes")
	var moments []faults.Moment
	for _, p := range allProbes() {
		m := faults.Moment{Kind: faults.OnProbe, Name: p.Name, Stalls: p.Stalls, Last: 3, Weight: 1}
		switch area, _, _ := strings.Cut(p.Name, "."); p.Name {
		case "txn.produced", "txn.marker-written":
			m.Role, m.Last, m.Weight = faults.Leader, 2*txns, 24
		case "txn.partitions-added", "txn.deciding", "txn.prepared", "txn.between-markers", "txn.replying":
			m.Role, m.Last, m.Weight = faults.Coordinator, txns, 12
		case "txn.completed":
			m.Last, m.Weight = txns, 6
		case LeaderKilledMidTxn:
			m.Weight = 0
		default:
			switch area {
			case "recovery":
				m.Last, m.Weight = nodes, 5
			case "snapshot":
				m.Last, m.Weight = 6, 4
			case "checkpoint", "compaction":
				m.Last, m.Weight = 15, 3
			case "raft":
				m.Last, m.Weight = 30, 2
			}
		}
		moments = append(moments, m)
	}
	return moments
}

func requestMoments(v settings.Values) []faults.Moment {
	txns := v.Int("transactions") * 2 / 3
	request := func(api string, last, weight int) faults.Moment {
		return faults.Moment{Kind: faults.OnRequest, Name: api, Last: last, Weight: weight}
	}
	return []faults.Moment{
		request("EndTxn", txns, 16),
		request("Produce", 3*txns, 12),
		request("WriteTxnMarkers", txns, 10),
		request("AddPartitionsToTxn", 2*txns, 6),
		request("TxnOffsetCommit", txns, 4),
		request("AddOffsetsToTxn", txns, 1),
		request("InitProducerID", 5, 3),
		request("OffsetFetch", 10, 2),
		request("Fetch", 4*txns, 2),
		request("Metadata", 20, 1),
		request(faults.PeerAPI, 60*txns, 4),
	}
}
