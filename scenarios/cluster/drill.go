package cluster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// A script's faults end by the clock, so a cluster that serves again only once
// they have ended passes. A drill's fault lasts until the cluster has done what
// it must in spite of it. One that never does leaves the run stuck.

const (
	noDrill = "none"
	// roomyReserve leaves a node that is short of space the room for its checkpoints.
	roomyReserve = 32 << 10
)

func drillSettings() []workload.Setting {
	small := strconv.Itoa(2 << 10) // in proportion to a run's records
	return []workload.Setting{
		{Name: "drill", Help: "a last fault, after healing, which lasts until the cluster has served in spite of it",
			Choices: []string{noDrill, "down", "lossy", "damage", "lost-entries", "lost-tail", "full"},
			Default: noDrill, Before: noDrill, Simplest: noDrill, Draw: drawDrill, Scripted: workload.Among(noDrill)},
		{Name: "reserve-bytes", Help: "the disk space that a node holds back; it refuses records below eight times that",
			Min: 1 << 10, Max: 1 << 20, Before: small,
			Draw: func(_ *rand.Rand, v workload.Values) string {
				if v["drill"] == "full" {
					return strconv.Itoa(roomyReserve)
				}
				return small
			}},
	}
}

// drawDrill spares a scenario that tests a program, and not the broker.
func drawDrill(r *rand.Rand, v workload.Values) string {
	if !v.HasLength() || v["exam"] == "on" || v["nodes"] == "1" || r.IntN(5) < 2 {
		return noDrill
	}
	return workload.Among("down", "down", "lossy", "damage", "damage",
		"lost-entries", "lost-entries", "lost-tail", "full", "full")(r, v)
}

// drill is the driver's session during one, and the topic that it has to itself.
type drill struct {
	*examiner
	nodes []*sim.Machine
	// partition is the topic's first.
	partition client.Partition
	written   int
}

// holdsDrill is false of a cluster that one more fault could stop for good reason.
func (c *Simulated) holdsDrill() bool {
	injector := c.env.Runner.Injector()
	hidesDamage := func(m *sim.Machine) bool {
		mayLackFile := injector.MayFindDamage(m) && injector.MayHaveLostAll(m)
		return mayLackFile || slices.ContainsFunc(m.Disk().Names(), m.Disk().Rotted)
	}
	v := c.env.Values
	return v.Word("drill") != noDrill && len(c.nodes) > 1 && isOrdinary(v) && !slices.ContainsFunc(c.nodes, hidesDamage)
}

func (c *Simulated) runDrill(h host.Host) error {
	name := c.env.Values.Word("drill")
	d := &drill{
		examiner: &examiner{Session: c.env.Drive(h, "the drill"), cluster: c},
		nodes:    slices.Clone(c.nodes), partition: client.Partition{Topic: c.env.Prefix + "drill"},
	}
	h.Rand().Shuffle(len(d.nodes), func(i, j int) { d.nodes[i], d.nodes[j] = d.nodes[j], d.nodes[i] })
	run := map[string]func() error{
		"down": d.withoutMinority, "lossy": d.withLossyNetwork,
		"damage": d.withDamagedReplica, "lost-entries": d.withLostEntries, "lost-tail": d.withLostTail,
		"full": d.withFullDisk,
	}[name]
	err := run()
	c.meddle, c.stall = nil, nil
	d.Client.Close()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	h.Probe(probeDrilled)
	return nil
}

// create waits until each partition has a leader.
func (d *drill) create(partitions int) error {
	configs := map[string]string{"internal.segment.bytes": "300"}
	if d.Values.Word("drill") == "full" {
		configs = nil
	}
	err := d.Client.CreateTopics(client.Topic{Name: d.partition.Topic, Partitions: int32(partitions), Configs: configs})
	for _, p := range d.partitions(partitions) {
		if err == nil {
			_, err = d.Client.ListOffset(p, client.LogStart)
		}
	}
	return err
}

func (d *drill) partitions(count int) (all []client.Partition) {
	for i := range int32(count) {
		all = append(all, client.Partition{Topic: d.partition.Topic, Index: i})
	}
	return all
}

// write returns a value that no other record has, once the first partition has it.
func (d *drill) write(when string, padding int) ([]byte, error) {
	d.Env.Awaiting = "a write " + when
	d.written++
	value := append(fmt.Appendf(nil, "drill record %d.", d.written), make([]byte, padding)...)
	return value, d.Client.Retry(func() error {
		_, err := d.Client.TryAppend(d.partition, []model.Record{{Value: value}})
		return err
	})
}

// transact commits a record to each partition, and waits for the markers.
func (d *drill) transact(when string, partitions []client.Partition) (err error) {
	d.await("a transaction "+when, func() bool {
		producer := d.Client.NewProducer(examProducer(d.Values, d.partition.Topic))
		defer producer.Close()
		if producer.Init().Err != nil {
			return false
		}
		for _, p := range partitions {
			producer.Send(&client.Batch{Partition: p, Records: []model.Record{{Value: []byte("drill")}}})
		}
		return producer.Commit().Err == nil
	})
	for _, p := range partitions {
		d.await(fmt.Sprintf("the marker of %s %s", p, when), func() bool {
			stable, stableErr := d.Client.ListOffset(p, client.LastStable)
			end, endErr := d.Client.ListOffset(p, client.HighWatermark)
			err = cmp.Or(err, stableErr, endErr)
			return err != nil || stable == end
		})
	}
	return err
}

// replica is a node's copy of the first partition. It is zero while the node is down.
func (d *drill) replica(m *sim.Machine) broker.PartitionStatus {
	for _, p := range d.status(m).Partitions {
		if p.Topic == d.partition.Topic && p.Partition == 0 {
			return p
		}
	}
	return broker.PartitionStatus{}
}

func (d *drill) status(m *sim.Machine) broker.Status {
	if node := d.cluster.node(m); node != nil {
		return node.Status()
	}
	return broker.Status{}
}

func (d *drill) id(m *sim.Machine) int32 { return int32(slices.Index(d.cluster.nodes, m) + 1) }

// leaderFirst moves the first partition's leader to the front of the nodes.
func (d *drill) leaderFirst() {
	d.await("a leader", func() bool {
		i := slices.IndexFunc(d.nodes, func(m *sim.Machine) bool { return d.replica(m).Leader == d.id(m) })
		if i >= 0 {
			d.nodes[0], d.nodes[i] = d.nodes[i], d.nodes[0]
		}
		return i >= 0
	})
}

// awaitCaughtUp waits until a node has applied as much of the first partition as any other had at the call.
func (d *drill) awaitCaughtUp(m *sim.Machine) {
	var end int64
	for _, other := range d.nodes {
		end = max(end, d.replica(other).HighWatermark)
	}
	d.await(m.Name()+" to catch up", func() bool { return d.status(m).Serving && d.replica(m).HighWatermark >= end })
}

// awaitOutOfSync waits until a node tells clients that some others are out of the first partition's in-sync set.
func (d *drill) awaitOutOfSync(asked *sim.Machine, behind ...*sim.Machine) {
	req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &d.partition.Topic}}}
	d.await("the in-sync set to shrink", func() bool {
		resp, err := d.Client.TryAt(asked.Address(port), req, 0)
		if err != nil {
			return false
		}
		var inSync []int32
		for _, topic := range resp.(*kmsg.MetadataResponse).Topics {
			for _, p := range topic.Partitions[:min(1, len(topic.Partitions))] {
				inSync = p.ISR
			}
		}
		isListed := func(m *sim.Machine) bool { return slices.Contains(inSync, d.id(m)) }
		return len(inSync) == len(d.nodes)-len(behind) && !slices.ContainsFunc(behind, isListed)
	})
}

// crash ends the nodes' processes in one of the two ways, and keeps them down until restart.
func (d *drill) crash(end func(*sim.Machine), machines ...*sim.Machine) (restart func()) {
	d.cluster.auditVotes(d.cluster.view(), machines)
	var releases []func()
	for _, m := range machines {
		releases = append(releases, d.cluster.env.Supervisor.KeepDown(m))
		end(m)
	}
	return inTurn(releases)
}

func inTurn(all []func()) func() {
	return func() {
		for _, each := range all {
			each()
		}
	}
}

// checkpoint waits for one on each node, unless its process ends.
func (d *drill) checkpoint(machines ...*sim.Machine) {
	var waiting []*sim.Process
	for _, m := range machines {
		if node, process := d.cluster.node(m), m.Process(); node != nil {
			waiting = append(waiting, process)
			process.Host().Go("drill-checkpoint", func() {
				node.Checkpoint()
				waiting = slices.DeleteFunc(waiting, func(p *sim.Process) bool { return p == process })
			})
		}
	}
	d.await("a checkpoint", func() bool { return !slices.ContainsFunc(waiting, (*sim.Process).Alive) })
}

// breakFirstSnapshot resets the connection of the next one.
func (d *drill) breakFirstSnapshot() {
	d.cluster.meddle = func(f tap.NodeFrame, m broker.PeerMessage) faults.Fate {
		if m.Type != "Snapshot" {
			return faults.Fate{}
		}
		d.cluster.meddle = nil
		return d.lose(f, m)
	}
}

// lose is the fate of a lost message. A snapshot's sender learns of it at once.
func (d *drill) lose(f tap.NodeFrame, m broker.PeerMessage) faults.Fate {
	if m.Type == "Snapshot" {
		d.Env.World.After(0, f.Conn.Reset)
	}
	return faults.Fate{Lost: true}
}

// minority is the most nodes that the others can do without.
func (d *drill) minority() int { return (len(d.nodes) - 1) / 2 }
