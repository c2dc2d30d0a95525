package raft

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// A node that fills its disk stops, and may then lack the room to recover. So it
// refuses work before that: first its clients' records, and then its leaders'
// entries. The metadata group and small entries are never refused, since they
// are how space is freed.

// smallEntry is the most data in an entry that is taken even when the disk is full.
const smallEntry = 56

// Room is how much the node can store, after all that it has taken on and some more bytes.
func (e *Engine) Room(more int) datadir.Room {
	return e.roomAfter(e.unstored + more)
}

func (e *Engine) roomAfter(entryBytes int) datadir.Room {
	// An entry is stored twice, and all nodes may share one disk.
	copies := 2 * int64(e.mesh.Size())
	return e.config.Space.Room(copies * int64(entryBytes))
}

// Admit reports whether a command leaves the node at least some room, and if so counts it as taken on.
func (e *Engine) Admit(command []byte, least datadir.Room) bool {
	size := proposalIDSize + len(command)
	return size <= smallEntry || e.admit(size, least)
}

func (e *Engine) admit(size int, least datadir.Room) bool {
	if e.Room(size) > least {
		e.refused = size
		return false
	}
	e.unstored += size
	return true
}

// admits is Admit for a leader's entries. The leader sends again those that are refused.
func (g *Group) admits(m *pb.Message) bool {
	large := func(entry pb.Entry) bool { return len(entry.Data) > smallEntry }
	if g.id == MetadataGroup || !slices.ContainsFunc(m.Entries, large) {
		return true
	}
	return g.engine.admit(dataSize(m.Entries), datadir.Low)
}

func dataSize(entries []pb.Entry) (size int) {
	for i := range entries {
		size += len(entries[i].Data)
	}
	return size
}

// hasRoomFor reports whether the files of a snapshot fit beside those that they replace.
func (e *Engine) hasRoomFor(files []datadir.FileRef) bool {
	var size int64
	for _, f := range files {
		size += f.Size
	}
	return size == 0 || e.config.Space.Room(size) != datadir.Full
}

// Short reports whether the node refuses new records for lack of space.
func (e *Engine) Short() bool { return e.short.Has(e.self.Node()) }

func (e *Engine) tickSpace() {
	e.config.Space.Measure()
	e.config.Space.GrowReserve()
	e.unstored = 0
	for _, g := range e.groups {
		if s := g.stored; !g.asleep {
			e.unstored += dataSize(s.entries[s.applied.index-s.base.index:])
		}
	}
	short := e.roomAfter(e.refused) != datadir.Ample
	e.assertUnstored(short)
	if !short {
		e.refused = 0
	}
	if short && (e.log.Size() > len(e.checkpoints.buf) || e.dir.HasRetired()) {
		e.RequestCheckpoint() // which deletes the log, and retired files
	}
	if short == e.Short() {
		return
	}
	e.short = withOrWithout(e.short, e.self.Node(), short)
	e.tellAll(e.encodeShort)
	if short {
		e.host.Trace("short-of-space")
		e.host.Probe(probeShortOfSpace)
	} else {
		e.host.Trace("enough-space")
	}
}

func (e *Engine) encodeShort(w *codec.Writer) {
	w.Byte(messageShort)
	w.Uint(uint64(MetadataGroup))
	w.Bool(e.Short())
}
