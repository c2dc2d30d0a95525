package cluster

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// withoutMinority takes as many nodes from an idle cluster as it can do without.
// The others must serve everything, and the absent ones catch up when they return.
func (d *drill) withoutMinority() error {
	const when = "while a minority is gone"
	partitions := d.partitions(min(len(d.nodes), 4))
	if err := d.create(len(partitions)); err != nil {
		return err
	}
	d.sleepTicks(ticksToSleep)
	gone, left := d.nodes[:d.minority()], d.nodes[d.minority():]
	bringBack := d.takeAway(gone)
	if d.Chance(50) {
		d.cluster.moveLeadership(left[0], gone[0]) // which fails, and must be given up
	}
	if err := d.transact(when, partitions); err != nil {
		return err
	}
	if err := d.changeMetadata(when); err != nil {
		return err
	}
	d.awaitOutOfSync(left[0], gone...)
	for _, m := range gone {
		d.await(m.Name()+" to step down, since it hears no quorum", func() bool { return m.Paused() || !d.leadsAny(m) })
	}
	if d.Chance(50) {
		// The second makes a node forget the entries that the first holds, so the absent need snapshots.
		d.checkpoint(left...)
		d.checkpoint(left...)
		d.breakFirstSnapshot()
	}
	bringBack()
	d.awaitCaughtUp(gone[0])
	if d.Chance(50) {
		d.crash((*sim.Machine).PowerOff, gone[0])()
	}
	return nil
}

// ticksToSleep is ample for a raft group with nothing to do to fall silent.
const ticksToSleep = 7

func (d *drill) takeAway(gone []*sim.Machine) (bringBack func()) {
	var undo []func()
	switch d.Host.Rand().IntN(5) {
	case 0:
		return d.crash((*sim.Machine).Kill, gone...)
	case 1:
		return d.crash((*sim.Machine).PowerOff, gone...)
	case 2:
		for _, m := range gone {
			undo = append(undo, d.cluster.env.Supervisor.Freeze(m))
		}
	default:
		for _, m := range gone {
			for _, other := range d.nodes[len(gone):] {
				out, in := d.Env.World.Link(m, other), d.Env.World.Link(other, m)
				out.Block()
				in.Block()
				undo = append(undo, out.Unblock, in.Unblock)
			}
		}
	}
	return inTurn(undo)
}

func (d *drill) leadsAny(m *sim.Machine) bool {
	leads := func(p broker.PartitionStatus) bool { return p.Leader == d.id(m) }
	return slices.ContainsFunc(d.status(m).Partitions, leads)
}

// changeMetadata creates a topic, and deletes it again.
func (d *drill) changeMetadata(when string) error {
	d.Env.Awaiting = "a topic to be created and deleted " + when
	name := d.partition.Topic + "-brief"
	return cmp.Or(d.Client.CreateTopics(client.Topic{Name: name, Partitions: 1}), d.Client.DeleteTopics(name))
}

// withLossyNetwork loses and repeats raft's messages, on connections that last.
// The loss outlasts the last write, so the replicas must then agree with no new
// entry and no new session to wake them.
func (d *drill) withLossyNetwork() error {
	const when = "while raft's messages are lost"
	percent, appended := 20, map[uint64]bool{}
	// Chance would seldom pick a rare type of message, and seldom put a copy right behind it.
	echoed := map[string]int{}
	const echoes = 3
	d.cluster.meddle = func(f tap.NodeFrame, m broker.PeerMessage) faults.Fate {
		if m.Type == "Append" && len(m.Bytes) > 0 {
			appended[m.Group] = true
		}
		switch {
		case m.Type == "":
			return faults.Fate{}
		case echoed[m.Type] < echoes:
			echoed[m.Type]++
			return faults.Fate{Again: time.Microsecond}
		case d.Chance(percent):
			return d.lose(f, m)
		case d.Chance(30):
			return faults.Fate{Again: d.Around(d.tick())}
		}
		return faults.Fate{}
	}
	if err := cmp.Or(d.create(1), d.changeMetadata(when)); err != nil {
		return err
	}
	d.proposeAtEachNode()
	if _, err := d.write(when, 0); err != nil {
		return err
	}
	d.leaderFirst()
	if !appended[d.replica(d.nodes[0]).Group] {
		return errors.New("a record was replicated, and no Append of its group was seen between the nodes")
	}
	percent = 70
	d.sleepTicks(ticksToSleep)
	return nil
}

// proposeAtEachNode makes all but the controller forward a change of the metadata. It may be lost.
func (d *drill) proposeAtEachNode() {
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: d.partition.Topic,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("-1")}},
	}}}
	for _, m := range d.nodes {
		_, _ = d.Client.TryAt(m.Address(port), req, 0)
	}
}
