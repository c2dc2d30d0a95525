package raft

import (
	"errors"
	"fmt"
	"time"

	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/peer"
)

// snapshotTransfers is a group's part in the snapshots under way. Each has its
// own connection, so that it holds up no raft message: a header, the files in
// chunks, and an empty frame in reply.
type snapshotTransfers struct {
	sending int
	// repairing counts those on their way to this replica while it is damaged.
	repairing int
	// graceTicks keeps the log a while longer, for the follower to catch up on.
	graceTicks int
	// lastSent is the engine's tick at which the last grace began.
	lastSent int
	// staged is a received snapshot, while etcd decides whether to take it.
	staged *snapshot
}

func (t *snapshotTransfers) needEntries() bool {
	return t.sending > 0 || t.repairing > 0 || t.graceTicks > 0
}
func (t *snapshotTransfers) tick() { t.graceTicks = max(0, t.graceTicks-1) }

// snapshotPatience bounds each step of a transfer, the receiver's syncs included.
func (e *Engine) snapshotPatience() time.Duration { return 5 * e.mesh.Timeout() }

// sendSnapshot starts to send the machine as it is now. Its files are pinned,
// so compaction can go on meanwhile.
func (g *Group) sendSnapshot(to peer.ID) {
	e, term := g.engine, g.leadingTerm
	if term == 0 {
		return
	}
	snap := g.snapshot()
	files, ok := g.pin(snap.image.Files)
	if !ok {
		g.raw.ReportSnapshot(uint64(to), etcd.SnapshotFailure)
		return
	}
	var header codec.Writer
	header.Uint(uint64(g.id))
	header.Uint(term)
	snap.encode(&header)

	g.transfers.sending++
	e.host.Go("snapshot", func() {
		e.host.ProbeStall(probeSnapshotSending)
		status := etcd.SnapshotFailure
		if g.streamSnapshot(to, header.Buf, files) {
			status = etcd.SnapshotFinish
			g.transfers.graceTicks = e.config.ElectionTicks
			g.transfers.lastSent = e.ticks
		}
		closeAll(files)
		g.transfers.sending--
		g.assertSent(snap.at.index, term, status == etcd.SnapshotFinish)
		if g.leadingTerm == term {
			g.raw.ReportSnapshot(uint64(to), status)
			g.touch()
		} else {
			e.host.Probe(probeSnapshotOutlived)
		}
	})
}

// pin reports false if the replica is damaged, and so has no snapshot to give.
func (g *Group) pin(refs []datadir.FileRef) (files []*datadir.File, ok bool) {
	if g.filesDamaged() {
		return nil, false
	}
	for _, ref := range refs {
		f, err := g.engine.dir.Pin(ref)
		if err != nil {
			closeAll(files)
			g.CheckRead(err)
			return nil, false
		}
		files = append(files, f)
	}
	return files, true
}

func closeAll(files []*datadir.File) {
	for _, f := range files {
		f.Close()
	}
}

func (g *Group) streamSnapshot(to peer.ID, header []byte, files []*datadir.File) (delivered bool) {
	e := g.engine
	link, err := e.mesh.Dial(to.Node(), peer.Snapshot)
	if err != nil {
		return false
	}
	defer link.Close()
	if link.ID != to || link.Send(header) != nil {
		return false
	}
	for _, f := range files {
		var linkErr error
		err := f.Stream(e.config.SnapshotChunkBytes, func(chunk []byte) error {
			if linkErr = link.Send(chunk); linkErr == nil {
				linkErr = link.Frames.Conn.Flush(e.snapshotPatience())
			}
			return linkErr
		})
		if linkErr != nil {
			return false
		}
		if err != nil {
			g.CheckRead(err)
			return false
		}
	}
	_, err = link.Receive(e.snapshotPatience())
	return err == nil
}

// ReceiveSnapshot serves a connection that brings a snapshot.
func (e *Engine) ReceiveSnapshot(link *peer.Link) {
	header, err := link.Receive(e.snapshotPatience())
	if err != nil {
		return
	}
	r := codec.Reader{Buf: header}
	g, term, snap := e.byID[GroupID(r.Uint())], r.Uint(), decodeSnapshot(&r)
	if r.Err() != nil || g == nil || !e.hasRoomFor(snap.image.Files) {
		return
	}
	if g.filesDamaged() {
		g.transfers.repairing++
		defer func() { g.transfers.repairing-- }()
	}
	g.assertReceiving()
	stored, err := e.storeFiles(link, snap.image.Files)
	installed := false
	if err == nil {
		snap.image.Files = stored
		installed = g.offer(snap, link.ID, term)
		g.assertOffered(installed)
		_ = link.Send(nil) // without it the leader just asks again
	}
	if !installed {
		e.host.Probe(probeSnapshotUnused)
		for _, ref := range stored {
			e.dir.Retire(ref.ID)
		}
	}
}

// storeFiles durably stores the files that the sender listed, and returns those it created.
func (e *Engine) storeFiles(link *peer.Link, theirs []datadir.FileRef) (ours []datadir.FileRef, err error) {
	for _, want := range theirs {
		f, err := e.dir.Create()
		e.Check(err)
		for err == nil && f.Size() < want.Size {
			var chunk []byte
			if chunk, err = link.Receive(e.snapshotPatience()); err == nil {
				e.Check(f.Append(chunk))
				e.host.ProbeStall(probeSnapshotChunk)
			}
		}
		f.Close()
		ours = append(ours, f.Ref())
		if err == nil && (f.Size() != want.Size || f.Ref().Sum != want.Sum) {
			err = errors.New("a snapshot's file arrived changed")
		}
		if err != nil {
			return ours, err
		}
	}
	if len(ours) > 0 {
		e.Check(e.dir.Sync(ours))
		e.Check(e.dir.Disk().SyncDir())
	}
	e.host.ProbeStall(probeSnapshotStaged)
	return ours, nil
}

// offer shows etcd a stored snapshot, and reports whether it was installed.
func (g *Group) offer(snap snapshot, from peer.ID, term uint64) bool {
	e := g.engine
	e.Check(g.drain())
	if term >= g.stored.term {
		e.Check(g.checkCommitted(snap.at))
	}
	g.transfers.staged = &snap
	g.step(&pb.Message{Type: pb.MsgSnap, From: uint64(from), To: uint64(e.self), Term: term, Snapshot: new(snap.announce())})
	e.Check(g.drain())
	taken := g.transfers.staged == nil
	g.transfers.staged = nil
	if taken {
		g.NoteSound()
		return true
	}
	repaired, err := g.repairFrom(snap)
	e.Check(err)
	return repaired
}

// installStaged replaces the machine. One record of the write-ahead log makes
// that durable, so a crash leaves either the old state or the new.
func (g *Group) installStaged() error {
	e, snap := g.engine, *g.transfers.staged
	g.transfers.staged = nil
	e.assertStaged(snap)
	if err := g.machine.Restore(snap.image); err != nil {
		return fmt.Errorf("installing a snapshot: %w", err)
	}
	g.stored.reset(snap)
	g.observeState()
	writeSnapshotRecord(e.log.Records(), g.id, snap)
	if e.host.Tracing() {
		e.host.Trace("snapshot", "group", g.name, "index", snap.at.index)
	}
	e.host.Probe(probeSnapshotInstalled)
	return nil
}
