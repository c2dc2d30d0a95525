package raft

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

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

// recovery is what the checkpoint and the write-ahead log hold.
type recovery struct {
	// groups are those that have not been opened.
	groups map[GroupID]*storedGroup
	// listed is the data files that any image names, and incomplete the damage of some.
	listed     []datadir.FileRef
	incomplete map[datadir.FileID]error
	restarted  bool
	badFrames  []error
}

// Records is part of wal.Visitor.
func (r *recovery) Records(records []byte) error { return replayRecords(r.groups, records) }

// Lost is part of wal.Visitor.
func (r *recovery) Lost(summary []byte, damage error) error {
	r.badFrames = append(r.badFrames, damage)
	return replayLost(r.groups, summary, damage)
}

// take returns a group as it was stored, or else a new one, and any damage that its files show unread.
func (r *recovery) take(id GroupID) (s *storedGroup, damage error) {
	if r == nil {
		return newStoredGroup(), nil
	}
	s = groupIn(r.groups, id)
	delete(r.groups, id)
	if s.image != nil {
		for _, ref := range s.image.Files {
			damage = cmp.Or(damage, r.incomplete[ref.ID])
		}
	}
	return s, damage
}

// Recover reads the checkpoint and the write-ahead log, and deletes what an
// earlier process wrote beyond them. The caller then opens every group that
// should exist, calls FinishRecovery, and calls Start.
func Recover(h host.Host, dir *datadir.Dir, self peer.ID, config Config) (*Engine, error) {
	e := &Engine{
		host: h, config: config, dir: dir, self: self, nextID: h.Rand().Uint64() >> 1,
		byID: map[GroupID]*Group{}, recovery: &recovery{groups: map[GroupID]*storedGroup{}},
	}
	firstLog, err := e.replay()
	if err != nil {
		return nil, err
	}
	r := e.recovery
	r.restarted = len(r.groups) > 0
	for _, id := range slices.Sorted(maps.Keys(r.groups)) {
		s := r.groups[id]
		r.listed = append(r.listed, s.listed...)
		if s.gap != nil && config.Alone {
			return nil, s.gap
		}
		if s.gap != nil {
			s.leaveTerm()
		}
	}
	for _, damage := range r.badFrames {
		e.ReportDamage("the write-ahead log", damage)
	}
	if err := e.deleteLeftovers(); err != nil {
		return nil, err
	}
	if err := wal.Tidy(dir, firstLog); err != nil {
		return nil, err
	}
	e.log, err = wal.New(h, dir, config.Sync, e.releaseHeld)
	return e, err
}

func (e *Engine) replay() (firstLog uint64, err error) {
	name := e.dir.Name(checkpointKind)
	checkpoint, err := datadir.ReadSealed(e.dir.Disk(), name)
	if err != nil {
		return 0, err
	}
	if checkpoint.Damage != nil {
		e.ReportDamage("one copy of the checkpoint", checkpoint.Damage)
	}
	r := codec.Reader{Buf: checkpoint.Contents}
	firstLog = r.Uint()
	if err := e.recovery.Records(r.Buf); err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	torn, err := wal.Replay(e.dir, firstLog, e.config.Sync, e.recovery)
	if torn {
		e.host.Probe(probeRecoveryTorn)
	}
	return firstLog, err
}

// deleteLeftovers leaves only what recovery starts from. The rest is written again as the log is applied.
func (e *Engine) deleteLeftovers() (err error) {
	if err := datadir.AbandonSealed(e.dir.Disk(), e.dir.Name(checkpointKind)); err != nil {
		return err
	}
	e.recovery.incomplete, err = e.dir.KeepOnly(e.recovery.listed)
	return err
}

// AbandonRecovery gives back the space that an unfinished recovery took, and
// returns the cause of its failure. The node must then exit or start afresh.
func (e *Engine) AbandonRecovery(cause error) error {
	if e.recovery == nil || errors.Is(cause, datadir.ErrDamaged) {
		return cause
	}
	e.config.Space.Measure() // which gives up the reserve if the disk is full
	return errors.Join(cause, e.deleteLeftovers())
}

// FinishRecovery drops the groups that were not opened, and waits for a
// checkpoint. What recovery read may have come from the page cache alone, so it
// must be made durable before anything is built on it.
func (e *Engine) FinishRecovery() error {
	// Such a group may be one whose creation was lost. It would be created again, without its votes.
	if gap := e.byID[MetadataGroup].stored.gap; gap != nil && len(e.recovery.groups) > 0 {
		return gap
	}
	var owned []datadir.FileRef
	for _, g := range e.groups {
		owned = append(owned, g.machine.Image().Files...)
	}
	if err := e.dir.RetireAllBut(owned); err != nil {
		return err
	}
	for id := range e.recovery.groups {
		e.observeDropped(id)
	}
	if e.recovery.restarted {
		e.host.ProbeStall(probeRecoveryReplayed)
	}
	e.host.Go("wal", func() { e.Check(e.log.Run()) })
	return e.checkpoint()
}
