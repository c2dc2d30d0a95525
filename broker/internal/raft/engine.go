// Package raft runs all of a node's raft groups on etcd's raft, which no other
// package imports. The groups share one write-ahead log, one checkpoint and one
// session to each peer, and a group with nothing to do sleeps. It knows nothing
// of Kafka: what a group replicates is a Machine.
package raft

import (
	"cmp"
	"errors"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/wal"
	"github.com/oncesim/oncesim/sim/host"
)

// GroupID names a raft group. It is never reused.
type GroupID uint64

// Machine is the deterministic state that a group replicates. None of its
// methods may wait, and an error from one stops the node.
type Machine interface {
	observe.State
	// Apply applies a committed command. A new leader's first one is empty.
	Apply(term uint64, command []byte) (result any, err error)
	Image() datadir.Image
	// Restore replaces all state.
	Restore(datadir.Image) error
	// Lead says that this replica leads in term and has applied all that earlier
	// leaders committed, or, with term 0, that it no longer leads.
	Lead(term uint64) error
}

// Config tunes an Engine.
type Config struct {
	ElectionTicks      int
	CheckpointBytes    int
	CatchUpEntries     int
	SnapshotChunkBytes int
	// AppendBytes bounds the entries of one message, and AppendsInFlight the unanswered ones to a follower.
	AppendBytes, AppendsInFlight int
	// BacklogBytes is how far the write-ahead log may run past the point at which a checkpoint was due.
	BacklogBytes int
	// Sync is false to skip the write-ahead log's syncs, which is unsafe.
	Sync bool
	// Alone says that the cluster has no other node to get lost entries from.
	Alone bool
	Space *datadir.Space
	// Observer may be nil.
	Observer observe.Observer
}

// Engine is a node's raft groups.
type Engine struct {
	host   host.Host
	config Config
	dir    *datadir.Dir
	log    *wal.Log
	self   peer.ID
	mesh   *peer.Mesh

	groups   []*Group // by rising id; copied on change, as applying metadata changes it mid-loop
	byID     map[GroupID]*Group
	recovery *recovery // until the first checkpoint

	// claims holds, for each node, the groups that it says it leads.
	claims []map[GroupID]claim

	dirty, spareDirty []*Group
	held              []heldMessages
	spareLists        spareLists
	work              host.Signal
	// willPump says that the running task calls pump before it next waits.
	willPump bool
	// nextID numbers proposals and reads. It starts at random, so that no two
	// processes share one.
	nextID uint64
	ticks  int

	checkpoints checkpointer

	// anyDamaged is true whenever some group knows of a damaged replica.
	anyDamaged bool
	// short is the nodes that are short of space, and may include this one.
	short peer.Set
	// unstored is the bytes of entries that the last measure of free space may not show.
	unstored int
	// refused is the size of the last entries refused, until there is room for them.
	refused int
}

// Open returns the group with an id, recovered from disk if it was there and
// otherwise new, with the given first voters.
func (e *Engine) Open(id GroupID, name string, voters []uint64, machine Machine) (*Group, error) {
	stored, damage := e.recovery.take(id)
	if stored.image == nil {
		stored.conf.Voters = voters
	} else if err := machine.Restore(*stored.image); err != nil {
		return nil, err
	}
	g, err := newGroup(e, id, name, stored, machine)
	if err != nil {
		return nil, err
	}
	if at, _ := e.position(id); at == len(e.groups) {
		e.groups = append(e.groups, g)
	} else {
		e.groups = slices.Concat(e.groups[:at], []*Group{g}, e.groups[at:])
	}
	e.byID[id] = g
	g.observeState()
	if damage != nil {
		g.NoteDamage(damage)
	}
	if stored.gap != nil {
		e.host.Trace("entries-lost", "group", name)
		e.host.Probe(probeRecoveryLost)
	}
	// Recovery needs the machine to be where it was before the next group opens.
	return g, g.drain()
}

// Drop forgets groups for good. It copies the list of all groups, so call it once for many.
func (e *Engine) Drop(groups []*Group) error {
	if len(groups) == 0 {
		return nil
	}
	for _, g := range groups {
		if err := e.drop(g); err != nil {
			return err
		}
	}
	e.groups = slices.DeleteFunc(slices.Clone(e.groups), func(g *Group) bool { return g.dropped })
	return nil
}

func (e *Engine) drop(g *Group) error {
	delete(e.byID, g.id)
	g.dropped = true
	e.observeDropped(g.id)
	return g.resign()
}

func (e *Engine) position(id GroupID) (int, bool) {
	return slices.BinarySearchFunc(e.groups, id, func(g *Group, id GroupID) int { return cmp.Compare(g.id, id) })
}

// Groups returns the open groups by rising id.
func (e *Engine) Groups() []*Group { return e.groups }

// Start joins the cluster and starts the engine's tasks.
func (e *Engine) Start(mesh *peer.Mesh, founders []uint64) {
	e.mesh = mesh
	e.claims = make([]map[GroupID]claim, mesh.Size())
	mesh.Open(founders, e)
	e.host.Go("raft", e.runPump)
	e.host.Go("checkpoints", e.runCheckpoints)
}

// runPump pumps for the tasks that propose and read, once they all wait, so that
// their entries travel together.
func (e *Engine) runPump() {
	for {
		e.pump()
		e.work.Wait(e.host, host.Forever)
	}
}

// pump does what the groups have made ready, then sends their messages together.
// A frame, a sync and a tick each end with a call, which saves a task switch.
func (e *Engine) pump() {
	e.willPump = true
	for len(e.dirty) > 0 {
		batch := e.dirty
		e.dirty = e.spareDirty[:0]
		for _, g := range batch {
			e.Check(g.drain())
			g.dirty = false
		}
		e.spareDirty = batch
	}
	e.willPump = false
	e.mesh.Flush()
	if e.log.Size() >= e.checkpointAt() {
		e.RequestCheckpoint()
	}
}

func (e *Engine) requestPump() {
	if !e.willPump {
		e.work.Broadcast()
	}
}

// Check stops the node if err is not nil. After a failed write or sync nothing
// is known of the disk, and only recovery can find out. Damage that gets here
// cannot be laid to one replica, so the whole node is rebuilt.
func (e *Engine) Check(err error) {
	if err == nil {
		return
	}
	if errors.Is(err, datadir.ErrDamaged) {
		e.host.Probe(probeDamageFound)
		if e.mesh != nil && e.mesh.Size() > 1 {
			// Without its checkpoint the next process takes a new identity. If this
			// rename is lost, the damage is just found again.
			name := e.dir.Name(checkpointKind)
			err = errors.Join(err, e.dir.Disk().Rename(name, name+".damaged"))
		}
	}
	e.host.Exit(e.AbandonRecovery(err))
}

func (e *Engine) newID() uint64 {
	e.nextID++
	return e.nextID
}
