package raft

import (
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/sim/host"
	"slices"
)

const checkpointKind = "checkpoint"

type checkpointer struct {
	wanted          bool
	begun, finished int
	changed         host.Signal
	// buf and files are those of the last checkpoint, and the next reuses them.
	buf   []byte
	files []datadir.FileRef
	audit checkpointAudit
}

// RequestCheckpoint asks for a checkpoint soon, which also frees retired files.
func (e *Engine) RequestCheckpoint() {
	if c := &e.checkpoints; !c.wanted {
		c.wanted = true
		c.changed.Broadcast()
	}
}

// AwaitCheckpoint waits until all that is applied now is in a durable checkpoint.
func (e *Engine) AwaitCheckpoint() {
	c, asked := &e.checkpoints, e.log.Filling()
	e.RequestCheckpoint()
	for target := c.begun + 1; c.finished < target; {
		c.changed.Wait(e.host, host.Forever)
	}
	c.audit.assertCovers(asked)
}

// checkpointAt is the size of write-ahead log that calls for a checkpoint. A
// large state is not rewritten for a little log.
func (e *Engine) checkpointAt() int { return max(e.config.CheckpointBytes, len(e.checkpoints.buf)) }

// backlogged reports whether entries come faster than checkpoints free their memory.
func (e *Engine) backlogged() bool { return e.log.Size() > e.checkpointAt()+e.config.BacklogBytes }

// AwaitCheckpointBacklog holds writers to the speed of the disk.
func (e *Engine) AwaitCheckpointBacklog() {
	for e.backlogged() {
		e.RequestCheckpoint()
		e.checkpoints.changed.Wait(e.host, host.Forever)
	}
}

func (e *Engine) runCheckpoints() {
	for c := &e.checkpoints; ; {
		for !c.wanted {
			c.changed.Wait(e.host, host.Forever)
		}
		c.wanted = false
		c.begun++
		e.Check(e.checkpoint())
		c.finished++
		c.changed.Broadcast()
	}
}

// checkpoint captures every group in one instant, at which the write-ahead log
// also moves to a new file. Only then does it wait for the disk.
func (e *Engine) checkpoint() error {
	firstLog := e.log.Roll()
	retired := e.dir.TakeRetired()
	w := codec.Writer{Buf: e.checkpoints.buf[:0]}
	w.Uint(firstLog)
	files := e.checkpoints.files[:0]
	for _, g := range e.groups {
		s, snap := g.stored, g.snapshot()
		writeSnapshotRecord(&w, g.id, snap)
		writeAppendRecord(&w, g.id, s, s.entries[s.applied.index-s.base.index:])
		files = append(files, snap.image.Files...)
		if s.owes() {
			writeOwedRecord(&w, g.id, s.owed)
		}
		// Memory holds at most two checkpoints' worth of entries.
		g.forgetThrough(g.lastCheckpoint)
		g.lastCheckpoint = s.applied.index
	}
	e.checkpoints.buf, e.checkpoints.files = w.Buf, files
	e.assertCaptured(len(w.Buf))
	e.host.ProbeStall(probeCheckpointBegun)

	disk, name := e.dir.Disk(), e.dir.Name(checkpointKind)
	if err := e.dir.Sync(files); err != nil {
		return err
	}
	if err := datadir.PrepareSealed(disk, name, w.Buf); err != nil {
		return err
	}
	// The roll syncs the folder, which makes the data files' names durable too.
	e.log.AwaitRoll()
	e.recovery = nil // there is no going back from here
	e.host.ProbeStall(probeCheckpointPrepared)
	if err := datadir.CommitSealed(disk, name); err != nil {
		return err
	}
	e.host.ProbeStall(probeCheckpointDurable)
	e.checkpoints.audit.observeDurable()
	if err := e.log.RemoveBefore(firstLog); err != nil {
		return err
	}
	// A deleted topic can leave thousands, and freeing a large one takes a while.
	for some := range slices.Chunk(retired, 16) {
		if err := e.dir.Remove(some); err != nil {
			return err
		}
		e.host.Sleep(0)
	}
	return nil
}
