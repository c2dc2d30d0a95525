package raft

import (
	"errors"
	"fmt"
	"time"

	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/peer"
)

// A replica whose data files are damaged still has its log and its votes, so it
// stays a full member of its group and goes on applying entries. It tells the
// other nodes, and hands the group over if it leads. The leader sends it a
// snapshot, which replaces its files.
//
// None of this is stored. After a crash, the damage is found again.
type repairs struct {
	// damaged is the nodes whose replicas have said so, and may include this one.
	damaged peer.Set
	// nextAttempt is when this replica may repeat its complaint, or send another snapshot.
	nextAttempt time.Duration
}

// NoteDamage has the replica's files replaced by those of a sound one.
func (g *Group) NoteDamage(damage error) {
	if g.dropped || g.filesDamaged() {
		return
	}
	g.engine.ReportDamage(g.name, damage)
	g.setDamaged(g.engine.self.Node(), true)
}

// NoteSound says that the replica holds no damaged file.
func (g *Group) NoteSound() {
	if !g.filesDamaged() {
		return
	}
	e := g.engine
	g.setDamaged(e.self.Node(), false)
	e.tellAll(g.encodeDamaged)
	if e.host.Tracing() {
		e.host.Trace("repaired", "group", g.name)
	}
	e.host.Probe(probeRepaired)
}

// Damaged reports whether the replica is known to lack data or entries that it once had.
func (g *Group) Damaged() bool { return g.filesDamaged() || g.stored.owes() }

func (g *Group) filesDamaged() bool { return g.repairs.damaged.Has(g.engine.self.Node()) }

// ReportDamage tells the operator of damage that the node outlives.
func (e *Engine) ReportDamage(where string, damage error) {
	if e.host.Tracing() {
		e.host.Trace("damaged", "in", where, "error", damage.Error())
	}
	e.host.Probe(probeDamageFound)
}

func (g *Group) setDamaged(node int32, damaged bool) {
	g.repairs.damaged = withOrWithout(g.repairs.damaged, node, damaged)
	g.engine.anyDamaged = g.engine.anyDamaged || damaged
}

func withOrWithout(set peer.Set, node int32, with bool) peer.Set {
	if with {
		return set.With(node)
	}
	return set &^ peer.Set(0).With(node)
}

func (g *Group) encodeDamaged(w *codec.Writer) {
	w.Byte(messageDamaged)
	w.Uint(uint64(g.id))
	w.Bool(g.filesDamaged())
}

// TickHealth looks after the node's free space and its damaged replicas. Call it before each Tick.
func (e *Engine) TickHealth() {
	e.tickSpace()
	short := e.Short()
	if !e.anyDamaged && !short {
		return
	}
	e.anyDamaged = false
	for _, g := range e.groups {
		if short && g.id != MetadataGroup {
			g.handOver(e.short | g.repairs.damaged)
		}
		if g.repairs.damaged != 0 {
			e.anyDamaged = true
			g.tickRepairs()
		}
	}
}

func (g *Group) tickRepairs() {
	e, r := g.engine, &g.repairs
	due := e.host.Now() >= r.nextAttempt
	if g.filesDamaged() {
		if due {
			// It is repeated, for a node that had no session or had not opened the group.
			r.nextAttempt = e.host.Now() + e.mesh.Timeout()
			e.tellAll(g.encodeDamaged)
		}
		g.handOver(r.damaged | e.short)
		g.handOver(r.damaged)
		return
	}
	if !g.serving || !due || g.transfers.sending > 0 {
		return
	}
	for node := int32(1); node <= e.mesh.Size(); node++ {
		if r.damaged.Has(node) && e.mesh.Alive(node) {
			r.nextAttempt = e.host.Now() + e.mesh.Timeout()
			g.sendSnapshot(e.mesh.CurrentID(node))
		}
	}
}

// handOver passes the leadership to a voter that has caught up, if one is not
// on an unfit node. With none, this replica leads on and serves what it can.
func (g *Group) handOver(unfit peer.Set) {
	if !g.serving || g.raw.BasicStatus().LeadTransferee != 0 {
		return
	}
	mesh := g.engine.mesh
	var successor int32
	g.raw.WithProgress(func(member uint64, _ etcd.ProgressType, progress tracker.Progress) {
		node := peer.ID(member).Node()
		present := mesh.Alive(node) && mesh.CurrentID(node) == peer.ID(member)
		caughtUp := progress.State == tracker.StateReplicate && progress.Match >= g.stored.commit
		if present && caughtUp && !progress.IsLearner && !unfit.Has(node) {
			successor = node
		}
	})
	if successor != 0 {
		g.MoveLeadership(successor)
	}
}

// repairFrom replaces a damaged machine by a snapshot that raft has no use for,
// and applies the entries after it again. It reports whether it could. The next
// checkpoint makes that durable, and until then recovery finds the old files.
func (g *Group) repairFrom(snap snapshot) (bool, error) {
	s := g.stored
	inLog := s.base.index <= snap.at.index && snap.at.index <= s.applied.index
	if !g.filesDamaged() || !inLog || g.leadingTerm != 0 || g.dropped {
		return false, nil
	}
	if err := g.checkCommitted(snap.at); err != nil {
		return false, err
	}
	if err := g.machine.Restore(snap.image); err != nil {
		return false, fmt.Errorf("repairing %s: %w", g.name, err)
	}
	for _, entry := range s.entries[snap.at.index-s.base.index : s.applied.index-s.base.index] {
		if entry.Type != pb.EntryNormal {
			continue
		}
		if err := g.applyEntry(&entry); err != nil {
			return false, fmt.Errorf("repairing %s: %w", g.name, err)
		}
	}
	g.observeState()
	g.engine.RequestCheckpoint()
	g.NoteSound()
	return true, nil
}

// CheckRead judges an error from reading the replica's files: damage is
// repaired, and any other error stops the node.
func (g *Group) CheckRead(err error) {
	if errors.Is(err, datadir.ErrDamaged) {
		g.NoteDamage(err)
	} else {
		g.engine.Check(err)
	}
}
