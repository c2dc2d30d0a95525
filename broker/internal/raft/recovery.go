package raft

import (
	"fmt"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/wal"
	"github.com/oncesim/oncesim/sim/host"
)

// Format durably writes the empty state of a new incarnation. From then on, a
// missing checkpoint or log is damage.
func Format(dir *datadir.Dir) error {
	firstLog, err := wal.CreateFirst(dir)
	if err != nil {
		return err
	}
	var w codec.Writer
	w.Uint(firstLog)
	if err := datadir.PrepareSealed(dir.Disk(), dir.Name(checkpointKind), w.Buf); err != nil {
		return err
	}
	return datadir.CommitSealed(dir.Disk(), dir.Name(checkpointKind))
}

// Recover reads the checkpoint and the write-ahead log. The caller then opens
// every group that should exist, calls FinishRecovery, and calls Start.
func Recover(h host.Host, dir *datadir.Dir, self peer.ID, config Config) (*Engine, error) {
	e := &Engine{
		host: h, config: config, dir: dir, self: self, nextID: h.Rand().Uint64() >> 1,
		byID: map[GroupID]*Group{}, recovered: map[GroupID]*storedGroup{},
	}
	name := dir.Name(checkpointKind)
	contents, err := datadir.ReadSealed(dir.Disk(), name)
	if err != nil {
		return nil, err
	}
	r := codec.Reader{Buf: contents}
	firstLog := r.Uint()
	replay := func(records []byte) error { return replayRecords(e.recovered, records) }
	if err := replay(r.Buf); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	torn, err := wal.Replay(dir, firstLog, config.Sync, replay)
	if err != nil {
		return nil, err
	}
	if torn {
		h.Probe(probeRecoveryTorn)
	}
	e.log, err = wal.New(h, dir, config.Sync, e.releaseHeld)
	return e, err
}

// FinishRecovery drops the groups that were not opened, and waits for a
// checkpoint. What recovery read may have come from the page cache alone, so it
// must be made durable before anything is built on it.
func (e *Engine) FinishRecovery() error {
	restarted := len(e.recovered) > 0
	e.recovered = nil
	var owned []datadir.FileRef
	for _, g := range e.groups {
		owned = append(owned, g.machine.Image().Files...)
	}
	if err := e.dir.RetireAllBut(owned); err != nil {
		return err
	}
	if restarted {
		e.host.ProbeStall(probeRecoveryReplayed)
	}
	e.host.Go("wal", func() { e.Check(e.log.Run()) })
	return e.checkpoint()
}
