package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// withDamagedReplica harms a segment. The replica must be repaired while writes
// go on, although snapshots are slow and the first may fail.
func (d *drill) withDamagedReplica() error {
	err := d.create(1)
	for i := 0; i < 4 && err == nil; i++ {
		_, err = d.write("before the damage", 50)
	}
	if err != nil {
		return err
	}
	d.leaderFirst()
	victim := d.nodes[d.Host.Rand().IntN(3)/2]
	d.awaitCaughtUp(victim)
	d.checkpoint(victim)
	reports := d.cluster.members[victim].damageReports
	d.harmSegment(victim)
	if d.Chance(50) {
		d.breakFirstSnapshot()
	}
	d.cluster.stall = func(hit sim.ProbeHit) time.Duration {
		if hit.Name == "snapshot.staged" {
			return 3 * d.tick()
		}
		return 0
	}
	for err == nil && !d.isSound(victim) {
		if !d.replica(victim).Damaged {
			_, _, _ = d.Client.TryDump(d.partition) // which shows a leader its damage
		}
		if err := d.expectReport(victim, reports); err != nil {
			return err
		}
		_, err = d.write("until "+victim.Name()+" has repaired its replica", 0)
		d.Host.Sleep(d.tick() / 3)
	}
	return err
}

// expectReport fails a node that knows its replica to be damaged, and has made no more reports than before.
func (d *drill) expectReport(m *sim.Machine, before int) error {
	if d.replica(m).Damaged && d.cluster.members[m].damageReports == before {
		return fmt.Errorf("%s has found damage, and has not reported it", m.Name())
	}
	return nil
}

// harmSegment flips a bit for a leader to read, or takes a file that a follower misses when it starts.
func (d *drill) harmSegment(m *sim.Machine) {
	const smallestBatch = 61
	disk, group := m.Disk(), d.replica(m).Group
	files := slices.DeleteFunc(disk.Durable(), func(name string) bool {
		groups, _ := d.cluster.pieces(m, name, faults.WholeFile)
		return isLog(name) || !slices.Contains(groups, group) || !disk.Synced(name)
	})
	if len(files) == 0 {
		return // a snapshot has just replaced them
	}
	d.cluster.members[m].drilledDamage = true
	file := files[d.Host.Rand().IntN(len(files))]
	if m == d.nodes[0] {
		disk.RotAt(file, d.Host.Rand().IntN(smallestBatch))
		return
	}
	restart := d.crash((*sim.Machine).Kill, m)
	disk.Lose(file)
	restart()
}

func (d *drill) isSound(m *sim.Machine) bool {
	if !d.status(m).Serving || d.replica(m).Damaged {
		return false
	}
	_, err := d.cluster.node(m).CommittedRecords(d.partition.Topic, 0)
	return err == nil
}

// withLostEntries commits an entry on a bare majority, and damages it in the log
// of one of those. That node and the ones that never had it must elect nobody,
// which the watcher would see.
func (d *drill) withLostEntries() error {
	if err := d.create(1); err != nil {
		return err
	}
	everywhere, err := d.write("to every node", 0)
	if err != nil {
		return err
	}
	d.leaderFirst()
	majority := len(d.nodes) - d.minority()
	others, victim, behind := d.nodes[:majority-1], d.nodes[majority-1], d.nodes[majority:]
	restartBehind := d.crash((*sim.Machine).Kill, behind...)
	last, err := d.writeIntoLog(victim, "to a bare majority")
	if err != nil {
		return err
	}
	group := d.replica(victim).Group
	restartOthers, restartVictim := d.crash((*sim.Machine).Kill, others...), d.crash((*sim.Machine).Kill, victim)
	if _, _, found := findInLog(victim, everywhere); found && d.Chance(50) {
		last = everywhere // all that follows a damaged entry is lost too
	}
	if err := d.harmLog(victim, group, last); err != nil {
		return err
	}
	d.cluster.meddle = func(f tap.NodeFrame, m broker.PeerMessage) faults.Fate {
		brings := m.Type == "Append" || m.Type == "Snapshot"
		if brings && m.Group == group && f.Conn.Receiver(f.Dir).Machine() == victim {
			return d.lose(f, m)
		}
		return faults.Fate{}
	}
	restartVictim()
	if d.Chance(50) {
		// What it owes must outlast the log that showed it.
		d.await(victim.Name()+" to recover", func() bool { return d.status(victim).Serving })
		d.crash((*sim.Machine).Kill, victim)()
	}
	restartBehind()
	d.Host.Sleep(2 * electionTimeout(d.Values))
	restartOthers()
	return d.withDebtorInQuorum(victim)
}

// writeIntoLog writes again if a checkpoint takes the value out of a node's write-ahead log.
func (d *drill) writeIntoLog(m *sim.Machine, when string) (value []byte, err error) {
	const attempts = 4
	for range attempts {
		value, err = d.write(when, 0)
		if _, _, found := findInLog(m, value); found || err != nil {
			break
		}
	}
	return value, err
}

// findInLog returns where a node's write-ahead log has a value. After a checkpoint it may not.
func findInLog(m *sim.Machine, value []byte) (name string, at int, found bool) {
	for _, name := range m.Disk().Names() {
		if !isLog(name) {
			continue
		}
		if at := bytes.Index(m.Disk().Contents(name), value); at >= 0 {
			return name, at, true
		}
	}
	return "", 0, false
}

// harmLog flips a bit of a group's record in the write-ahead log, or of what comes just before it.
func (d *drill) harmLog(m *sim.Machine, group uint64, value []byte) error {
	const reach = 150
	name, at, found := findInLog(m, value)
	if !found {
		return nil
	}
	// The record has been acknowledged, so its frame has a receipt.
	if groups, _ := d.cluster.pieces(m, name, int64(at)); !slices.Contains(groups, group) {
		return fmt.Errorf("the receipt for byte %d of %s does not name the group whose entry lies there", at, name)
	}
	if d.Chance(30) {
		at = max(0, at-d.Host.Rand().IntN(reach))
	}
	if _, known := d.cluster.pieces(m, name, int64(at)); known {
		d.cluster.members[m].drilledDamage = true
		m.Disk().RotAt(name, at)
	}
	return nil
}

// withLostTail cuts an acknowledged entry off the end of a follower's log, which
// then looks torn. The node must learn of that from its leader, and be rebuilt.
func (d *drill) withLostTail() error {
	if err := d.create(1); err != nil {
		return err
	}
	d.sleepTicks(2)
	d.leaderFirst()
	victim := d.nodes[1]
	before := d.otherPromises(victim)
	value, err := d.write("to every node", 0)
	if err != nil {
		return err
	}
	for _, m := range d.nodes {
		d.awaitCaughtUp(m)
	}
	name, at, found := findInLog(victim, value)
	// Losing a vote, or an entry that not every node has, could do harm that no node can prevent.
	if !found || !slices.Equal(before, d.otherPromises(victim)) || d.replica(d.nodes[0]).Leader != d.id(d.nodes[0]) {
		return nil
	}
	d.cluster.members[victim].drilledLoss = true
	restart := d.cluster.env.Supervisor.KeepDown(victim)
	victim.Kill()
	victim.Disk().Cut(name, at)
	restart()
	_, err = d.write("after the loss", 0)
	return err
}

// otherPromises lists a node's terms and votes, and its acknowledgements outside the drill's topic.
func (d *drill) otherPromises(m *sim.Machine) []uint64 {
	status := d.status(m)
	promises := []uint64{status.Metadata.Term, status.Metadata.VotedIn, status.Metadata.Acknowledged}
	for _, p := range status.Partitions {
		promises = append(promises, p.Term, p.VotedIn)
		if p.Topic != d.partition.Topic {
			promises = append(promises, p.Acknowledged)
		}
	}
	return promises
}

// withDebtorInQuorum ends a leader before it has sent a replica the entries that
// it lost. That replica cannot stand, but the next leader needs its vote.
func (d *drill) withDebtorInQuorum(debtor *sim.Machine) error {
	if _, err := d.write("once the nodes with the entry are back", 0); err != nil || !d.replica(debtor).Damaged {
		return err
	}
	d.leaderFirst()
	d.awaitOutOfSync(d.nodes[0], debtor)
	d.sleepTicks(2) // for a heartbeat to reach it
	others := slices.DeleteFunc(slices.Clone(d.nodes), func(m *sim.Machine) bool { return m == debtor })
	restart := d.crash((*sim.Machine).Kill, others[:d.minority()]...)
	d.cluster.meddle = nil
	_, err := d.write("to a bare majority, of which one has lost entries", 0)
	restart()
	return err
}

// withFullDisk leaves one node or all of them short of space.
func (d *drill) withFullDisk() error {
	if d.Values.Int("reserve-bytes") < roomyReserve {
		return nil
	}
	if err := d.create(1); err != nil {
		return err
	}
	run := d.withLeaderShort
	if d.Chance(50) {
		run = d.withAllShort
	}
	err := run()
	for _, m := range d.nodes {
		m.Disk().Heal()
	}
	if d.Chance(50) {
		d.crash((*sim.Machine).Kill, d.nodes[0])() // before it can tell the others that it has room again
	}
	return err
}

// makeShort leaves a node some reserves' worth of room, however much it deletes until it notices.
func (d *drill) makeShort(reserves float64, machines ...*sim.Machine) {
	d.checkpoint(machines...)
	d.await("nodes to find that they are short of space", func() bool {
		noticed := true
		for _, m := range machines {
			d.cluster.members[m].drilledFull = true
			m.Disk().Squeeze(host.Forever, int64(reserves*float64(d.Values.Int("reserve-bytes"))))
			noticed = noticed && d.status(m).ShortOfSpace
		}
		return noticed
	})
}

// withLeaderShort demands that it hands its partitions over, and then takes no more than it has room for.
func (d *drill) withLeaderShort() (err error) {
	const writes = 6
	d.leaderFirst()
	short, reserve := d.nodes[0], d.Values.Int("reserve-bytes")
	d.makeShort(4.5, short)
	d.await(short.Name()+" to hand its partitions over", func() bool {
		return !d.leadsAny(short) || !d.status(short).ShortOfSpace
	})
	// The node takes records until four reserves are left.
	limit := used(short) + int64(reserve)*3/2
	for i := 0; i < writes && err == nil; i++ {
		_, err = d.write("while the last leader is short of space", 2*reserve/writes)
	}
	d.sleepTicks(3)
	d.await(short.Name()+" to keep the space that it needs", func() bool { return used(short) <= limit })
	return err
}

// withAllShort demands that records are refused, and that coordinators, metadata and repairs still work.
func (d *drill) withAllShort() error {
	const when = "while every node is short of space"
	if _, err := d.write("before every node is short of space", 50); err != nil {
		return err
	}
	d.makeShort(6, d.nodes...)
	_, err := d.Client.TryAppend(d.partition, []model.Record{{Value: make([]byte, 100)}})
	stillShort := !slices.ContainsFunc(d.nodes, func(m *sim.Machine) bool { return !d.status(m).ShortOfSpace })
	if err == nil && stillShort {
		return errors.New("a record was taken " + when)
	}
	if err != nil && !client.Retriable(err) {
		return fmt.Errorf("a write %s: %w", when, err)
	}
	d.await("leadership to stay where it is "+when, func() bool {
		term := d.replica(d.nodes[0]).Term
		d.sleepTicks(4)
		return d.replica(d.nodes[0]).Term == term
	})
	d.Env.Awaiting = "an offset to be committed " + when
	group := client.Outsider(d.partition.Topic)
	if err := d.Client.CommitOffsets(group, []client.Offset{{Partition: d.partition}}).Err; err != nil {
		return err
	}
	if err := d.changeMetadata(when); err != nil {
		return err
	}
	d.withDamagedLeader(when)
	return nil
}

// withDamagedLeader adds damage to a trouble that makes the other nodes poor successors. Only a follower is repaired.
func (d *drill) withDamagedLeader(when string) {
	d.leaderFirst()
	victim := d.nodes[0]
	d.checkpoint(victim)
	d.harmSegment(victim)
	d.await(victim.Name()+" to repair its replica "+when, func() bool {
		if !d.replica(victim).Damaged {
			_, _, _ = d.Client.TryDump(d.partition) // which shows a leader its damage
		}
		return d.isSound(victim)
	})
}
