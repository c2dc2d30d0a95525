package cluster

import (
	"strings"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// brokerMoments says how often each of the broker's probes is reached, and how
// much it is worth striking there. The counts are rough: a fault that waits for
// too late an occurrence only goes to waste.
func brokerMoments(v workload.Values, traffic workload.Traffic) []faults.Moment {
	moments := []faults.Moment{{Kind: faults.OnRequest, Name: faults.PeerAPI, Last: 60 * v.Int(workload.Size), Weight: 6}}
	if traffic.Transactions {
		moments = append(moments, faults.Moment{
			Kind: faults.OnRequest, Name: "WriteTxnMarkers", Last: v.Int(workload.Size) * 3 / 2, Weight: 20,
		})
	}
	for _, probe := range broker.Probes() {
		m := weigh(probe.Name, v, traffic)
		m.Kind, m.Name, m.Focus = faults.OnProbe, probe.Name, focusOf(probe.Name)
		moments = append(moments, m)
	}
	return append(moments, raftMoments(v)...)
}

func focusOf(probe string) faults.Focus {
	switch area, _, _ := strings.Cut(probe, "."); area {
	case "raft", "controller":
		return faults.Elections
	case "snapshot", "checkpoint", "compaction", "coordinator", "recovery", "disk", "work":
		return faults.LongJobs
	}
	return ""
}

// elections is about how many a run has: one in each group at its start, and those that faults cause.
func elections(v workload.Values) int {
	if v.Word("fault-focus") == string(faults.Elections) {
		return 10 + 2*v.Int("fault-count")
	}
	return 10 + v.Int("fault-count")
}

// raftMoments is brokerMoments for raft's messages. Each goes to, or comes from, every other node.
func raftMoments(v workload.Values) (moments []faults.Moment) {
	others, bursts, terms := v.Int("nodes")-1, v.Int(workload.Size), elections(v)
	if others == 0 {
		return nil
	}
	add := func(focus faults.Focus, group string, last, weight int, names ...string) {
		for _, name := range names {
			moments = append(moments, faults.Moment{
				Kind: faults.OnRaft, Name: name, Group: group, Focus: focus, Last: last, Weight: weight,
			})
		}
	}
	add(faults.Elections, "", others*terms, 2, "PreVote", "PreVoteReply")
	add(faults.Elections, "", others*terms, 4, "Vote", "VoteReply")
	add(faults.Elections, faults.MetadataGroup, others*terms/8, 1, "Vote", "VoteReply")
	add(faults.Elections, "", terms/4, 1, "Stand", "Handover")
	for _, group := range []string{faults.PartitionGroup, faults.CoordinatorGroup} {
		// A leader that hears no answers is deposed with writes pending, while its node stays alive.
		add(faults.Elections, group, 3*others*bursts, 2, "Append", "AppendReply")
		add("", group, others*bursts, 1, "Heartbeat", "HeartbeatReply")
	}
	add("", faults.MetadataGroup, 10*others, 1, "Append", "AppendReply", "Heartbeat", "HeartbeatReply")
	add("", "", 8, 1, "ReadIndex", "ReadIndexReply", "Proposal")
	add(faults.LongJobs, "", 8, 1, "Snapshot")
	return moments
}

// weigh takes a probe that it does not name to be rare.
func weigh(probe string, v workload.Values, traffic workload.Traffic) faults.Moment {
	bursts, nodes := v.Int(workload.Size), v.Int("nodes")
	// Each of these is 1 if the run has such traffic, and otherwise 0.
	var txns, groups, assigns int
	if traffic.Transactions {
		txns = 1
	}
	if traffic.Groups {
		groups = 1
	}
	if traffic.GroupProtocol == client.ConsumerProtocol || traffic.GroupProtocol == client.StreamsProtocol {
		assigns = 1
	}
	moment := func(role faults.Role, last, weight int) faults.Moment {
		return faults.Moment{Role: role, Last: last, Weight: weight}
	}
	switch probe {
	case "txn.produced", "txn.checked", "txn.marker-written":
		return moment(faults.Leader, bursts*3/2, 20*txns)
	case "txn.deciding":
		return moment(faults.Coordinator, bursts, 24*txns)
	case "txn.partitions-added", "txn.prepared", "txn.replying", "txn.completing":
		return moment(faults.Coordinator, bursts, 12*txns)
	case "txn.between-markers":
		return moment(faults.Coordinator, bursts/2, 16*txns)
	case "txn.completed":
		return moment("", bursts, 8*txns)
	case "group.offsets-pending":
		return moment("", bursts*2/3, 16*txns)
	case "group.rebalancing", "group.joined", "group.assigned":
		return moment("", 2+v.Scaled(8), 12*(groups-assigns))
	case "group.retargeted", "group.revoking", "group.granted", "group.withheld":
		return moment("", 2+v.Scaled(8), 9*assigns)
	case "recovery.replayed":
		return moment("", nodes, 12)
	case "raft.elected", "raft.voted", "controller.successor-chosen":
		return moment("", max(15+v.Scaled(25), elections(v)), 8)
	case "snapshot.unused", "snapshot.term-outlived":
		return moment("", 2, 1)
	case "work.paused":
		if v.Int("work-slice-bytes") > 8192 {
			return moment("", 2, 0) // hardly reached
		}
		return moment("", v.Scaled(100_000)/v.Int("work-slice-bytes"), 16)
	case "coordinator.loading":
		return moment("", elections(v)/2, 8)
	case "compaction.cleaning", "compaction.swapped", "log.segment-rolled":
		return moment("", v.Scaled(100), 2+4*txns)
	}
	switch area, _, _ := strings.Cut(probe, "."); area {
	case "snapshot":
		return moment("", v.Scaled(10), 8)
	case "checkpoint":
		return moment("", v.Scaled(10*nodes), 10)
	case "txn", "compaction":
		return moment("", 2, txns)
	case "group":
		return moment("", 2, groups)
	}
	return moment("", 2, 1)
}
