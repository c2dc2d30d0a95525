package cluster

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/requests"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// The probes of our broker that come just before a reply, which gives them away in any broker.
const (
	probePartitionsAdded = "txn.partitions-added"
	probeProduced        = "txn.produced"
	probeReplying        = "txn.replying"
	probeOffsetsPending  = "group.offsets-pending"
	probeJoined          = "group.joined"
	probeAssigned        = "group.assigned"
)

// WireProbes lists those that [WatchWire] reaches on a node's behalf, for [Abilities].
func WireProbes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probePartitionsAdded, Help: "a coordinator is about to tell a client that it has added partitions",
			Stalls: true},
		{Name: probeProduced, Help: "a leader is about to acknowledge a transactional write", Stalls: true},
		{Name: probeOffsetsPending, Help: "a coordinator is about to acknowledge a transaction's offsets",
			Stalls: true},
		{Name: probeReplying, Help: "a coordinator is about to acknowledge a commit or an abort", Stalls: true},
		{Name: probeJoined, Help: "a coordinator is about to tell a group's leader of a new generation"},
		{Name: probeAssigned, Help: "a coordinator is about to acknowledge the assignment of a group's leader"},
		leaderKilledProbe,
	}
}

// WireMoments weighs the [WireProbes], for a [Plan].
func WireMoments(v workload.Values, traffic workload.Traffic) (moments []faults.Moment) {
	add := func(name string, role faults.Role, last, weight int) {
		m := faults.Moment{Kind: faults.OnProbe, Name: name, Role: role, Last: last, Weight: weight}
		moments = append(moments, m)
	}
	bursts := v.Int(workload.Size)
	if traffic.Transactions {
		add(probeProduced, faults.Leader, bursts, 20)
		add(probeOffsetsPending, faults.This, bursts*3/4, 8)
		add(probeReplying, faults.Coordinator, bursts*3/4, 30)
	}
	// In version 2 it is the leader that adds them.
	if traffic.Transactions && v.IntOr("txn-version", 1) == 1 {
		add(probePartitionsAdded, faults.Coordinator, bursts, 12)
	}
	if traffic.Groups && (traffic.GroupProtocol == "" || traffic.GroupProtocol == client.ClassicProtocol) {
		add(probeJoined, faults.This, 2+v.Scaled(3), 8)
		add(probeAssigned, faults.This, 2+v.Scaled(3), 8)
	}
	return moments
}

// Wire learns from replies what a broker that is not ours does not tell: when a
// node reaches one of the [WireProbes], and which roles it has.
type Wire struct {
	env *Env
	wireRoles
	// struck is the last reply that reached a probe, and fate what must become of it.
	struck tap.Header
	fate   sim.Action
}

// WatchWire is called from [Cluster.Start]. machineOf finds the machine of the
// broker with an id, or nil.
func WatchWire(env *Env, machineOf func(id int) *sim.Machine) *Wire {
	w := &Wire{env: env, wireRoles: newWireRoles(machineOf)}
	env.Runner.Listen(Listener{Sent: w.sent, Header: w.fateOf})
	return w
}

var tellingAPIs = []kmsg.Key{
	kmsg.Metadata, kmsg.Produce, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn,
	kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.OffsetCommit,
}

// sent leaves a message that cannot be decoded for its receiver to complain of.
func (w *Wire) sent(m *tap.Message) {
	if m.Request == nil || !slices.Contains(tellingAPIs, kmsg.Key(m.Key)) {
		return
	}
	request, err := m.Request.ReadRequest()
	if err != nil {
		return
	}
	response, err := m.ReadResponse()
	refused := slices.ContainsFunc(requests.Codes(response), func(code int16) bool { return code != 0 })
	if err != nil || refused {
		return
	}
	node := m.Conn.Server
	probe := w.learn(node.Machine(), request, response)
	if probe == "" || !node.Alive() {
		return
	}
	stall := node.Reach(probe, true)
	// A node that is killed at a probe does nothing after it, so its reply is lost.
	w.struck, w.fate = m.Header, sim.Action{Hold: stall, Reset: !node.Alive()}
}

func (w *Wire) fateOf(h tap.Header) sim.Action {
	if h == w.struck {
		return w.fate
	}
	return sim.Action{}
}

// learn takes in a node's reply, and returns the probe that it stands for, if any.
func (w *Wire) learn(node *sim.Machine, request kmsg.Request, response kmsg.Response) (probe string) {
	switch r := request.(type) {
	case *kmsg.MetadataRequest:
		w.described(response.(*kmsg.MetadataResponse))
	case *kmsg.ProduceRequest:
		written := w.written(node, response.(*kmsg.ProduceResponse))
		if r.TransactionID != nil && len(written) > 0 {
			w.extended(*r.TransactionID, written...)
			return probeProduced
		}
	case *kmsg.InitProducerIDRequest:
		if r.TransactionalID != nil {
			w.ended(*r.TransactionalID, node)
		}
	case *kmsg.AddPartitionsToTxnRequest:
		w.extended(r.TransactionalID)
		return probePartitionsAdded
	case *kmsg.AddOffsetsToTxnRequest:
		w.extended(r.TransactionalID)
		return probePartitionsAdded
	case *kmsg.TxnOffsetCommitRequest:
		w.groups[r.Group] = node
		w.extended(r.TransactionalID)
		return probeOffsetsPending
	case *kmsg.EndTxnRequest:
		w.ended(r.TransactionalID, node)
		return probeReplying
	case *kmsg.OffsetCommitRequest:
		w.groups[r.Group] = node
	case *kmsg.JoinGroupRequest:
		w.groups[r.Group] = node
		if joined := response.(*kmsg.JoinGroupResponse); joined.MemberID == joined.LeaderID {
			return probeJoined
		}
	case *kmsg.SyncGroupRequest:
		if len(r.GroupAssignment) > 0 {
			return probeAssigned
		}
	}
	return ""
}

// Standing is for [faults.Cluster]. It goes by what the nodes last told their clients.
func (w *Wire) Standing(t faults.Target) []int {
	if t.Name != "" && !isInternal(t.Name) {
		t.Name = w.env.Prefix + t.Name
	}
	nodes := w.env.Supervisor.Nodes()
	standing := make([]int, len(nodes))
	for i, node := range nodes {
		if node.Up() {
			standing[i] = w.fit(node, t)
		}
	}
	return standing
}

// Crashing is for [faults.Cluster]. It counts the leaders that are about to die in mid-transaction.
func (w *Wire) Crashing(machines []*sim.Machine) {
	for _, m := range machines {
		if m.Up() && max(w.asLeader(m), w.asCoordinator(m)) == midTransaction {
			w.env.Runner.Probe(LeaderKilledMidTxn)
		}
	}
}
