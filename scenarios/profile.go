package scenarios

import (
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/settings"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

// shape is what a run has in it, as far as the generator cares.
type shape struct {
	// bursts is about how many transactions, or bursts of writes, there are.
	bursts, nodes int
	// Each of these is 1 if the scenario has such traffic, and otherwise 0.
	txns, groups, acls int
}

// profile tells the generator what to expect of a run. The counts are rough: a
// fault that waits for too late an occurrence only goes to waste.
func profile(v settings.Values) faults.Profile {
	has := func(setting string) int { return min(len(v[setting]), 1) }
	s := shape{
		bursts: v.Int("transactions"), nodes: v.Int("nodes"),
		txns: has("txn-timeout-ms"), groups: has("session-timeout-ms"), acls: has("sasl"),
	}
	p := faults.Profile{
		Nodes:           s.nodes,
		Count:           v.Int("fault-count"),
		Kinds:           v.FaultKinds(),
		Span:            min(workload.Values(v).WorkTime(), time.Hour),
		ElectionTimeout: v.Millis("tick-ms") * time.Duration(v.Int("election-ticks")),
		RequestTimeout:  v.Millis("request-timeout-ms"),
		Moments:         s.requests(),
	}
	for _, probe := range allProbes() {
		m := s.probe(probe.Name)
		m.Kind, m.Name, m.Stalls = faults.OnProbe, probe.Name, probe.Stalls
		p.Moments = append(p.Moments, m)
	}
	return p
}

// probe says how often a probe is reached, and how much it is worth striking
// there. One that is not named here is taken to be rare.
func (s shape) probe(name string) faults.Moment {
	moment := func(role faults.Role, last, weight int) faults.Moment {
		return faults.Moment{Role: role, Last: last, Weight: weight}
	}
	switch name {
	case LeaderKilledMidTxn, "driver.exam-passed":
		return faults.Moment{}
	case "txn.produced", "txn.checked", "txn.marker-written":
		return moment(faults.Leader, s.bursts*3/2, 20*s.txns)
	case "txn.deciding":
		return moment(faults.Coordinator, s.bursts, 24*s.txns)
	case "txn.partitions-added", "txn.prepared", "txn.replying", "txn.completing":
		return moment(faults.Coordinator, s.bursts, 12*s.txns)
	case "txn.between-markers":
		return moment(faults.Coordinator, s.bursts/2, 16*s.txns)
	case "txn.completed", "group.offsets-pending":
		return moment("", s.bursts, 8*s.txns)
	case "group.rebalancing", "group.joined", "group.assigned":
		return moment("", 10, 12*s.groups)
	case "worker.sent", "worker.offsets-sent", "worker.committed":
		return moment(faults.Client, s.bursts*3/4, 6*s.txns)
	case "client.five-in-flight":
		return moment(faults.Client, s.bursts/3, 12*(1-s.txns))
	case "recovery.replayed":
		return moment("", s.nodes, 12)
	case "raft.elected", "raft.voted", "controller.successor-chosen":
		return moment("", 40, 8)
	case "compaction.swapped", "log.segment-rolled":
		return moment("", 100, 2+4*s.txns)
	}
	switch area, _, _ := strings.Cut(name, "."); area {
	case "snapshot":
		return moment("", 10, 8)
	case "checkpoint":
		return moment("", 10*s.nodes, 10)
	case "txn", "compaction":
		return moment("", 2, s.txns)
	case "group":
		return moment("", 2, s.groups)
	case "client", "worker", "user", "operator":
		return moment(faults.Client, 2, s.txns)
	}
	return moment("", 2, 1)
}

func (s shape) requests() []faults.Moment {
	request := func(api string, last, weight int) faults.Moment {
		return faults.Moment{Kind: faults.OnRequest, Name: api, Last: last, Weight: weight}
	}
	return []faults.Moment{
		request("Produce", 2*s.bursts, 60-45*s.txns),
		request("Fetch", 3*s.bursts, 3),
		request("Metadata", 15, 1),
		request("InitProducerID", 4, 3),
		request(faults.PeerAPI, 60*s.bursts, 6),
		request("EndTxn", s.bursts, 20*s.txns),
		request("WriteTxnMarkers", s.bursts*3/2, 20*s.txns),
		request("AddPartitionsToTxn", 2*s.bursts, 8*s.txns),
		request("TxnOffsetCommit", s.bursts*3/4, 5*s.txns),
		request("OffsetFetch", s.bursts/3, 2*s.txns),
		request("JoinGroup", 15, 5*s.groups),
		request("SyncGroup", 15, 5*s.groups),
		request("Heartbeat", 50, 3*s.groups),
		request("CreateACLs", 15, 12*s.acls),
		request("DeleteACLs", 8, 12*s.acls),
	}
}
