// Package partition is the state machine of one partition's replica. Applying
// the same commands gives the same results on every replica, whenever each
// rolls and compacts its segments. Nothing here syncs or reads a clock:
// a checkpoint stores an Image, and recovery restores it and applies later
// commands again. It imports batch, budget, partlog, producer, compaction, codec,
// datadir, host, assert and observe.
package partition

import (
	"fmt"
	"math"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/budget"
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/compaction"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/partlog"
	"github.com/oncesim/oncesim/broker/internal/producer"
	"github.com/oncesim/oncesim/sim/host"
)

const imageVersion = 1

const (
	probeRolled       = "log.segment-rolled"
	probeTrimmed      = "log.trimmed"
	probeRetryCrossed = "log.retry-crossed-failover"
)

// Probes lists the probes of this package and of those under it.
func Probes() []host.ProbeInfo {
	return slices.Concat([]host.ProbeInfo{
		{Name: probeRolled, Help: "a partition sealed its active segment"},
		{Name: probeTrimmed, Help: "a partition's log start advanced"},
		{Name: probeRetryCrossed, Help: "a batch came again to a later leader than the one that stored it"},
	}, producer.Probes(), compaction.Probes())
}

// Config is a topic's settings. No result of Apply depends on them.
type Config struct {
	// Compact and Delete are the cleanup policy.
	Compact, Delete bool
	// LogAppendTime tells the leader to set Append.StampTime.
	LogAppendTime bool
	// SegmentBytes and SegmentMs bound the active segment, if positive.
	SegmentBytes, SegmentMs int64
	// FileBytes bounds each file of a segment further, if positive.
	FileBytes int64
	// Eager goes by the clock and not by timestamps, closes an idle segment too,
	// and makes each file a segment.
	Eager bool
	// RetentionMs and RetentionBytes are unlimited at -1.
	RetentionMs, RetentionBytes int64
	DeleteRetentionMs           int64
	MinCompactionLagMs          int64
	// MaxCompactionLagMs is unlimited unless positive.
	MaxCompactionLagMs int64
	MinDirtyRatio      float64
	// MaxDecompressedBytes is the limit that batches were validated against, if positive.
	MaxDecompressedBytes int
	// PassKeys bounds the keys in a pass of compaction further, if positive.
	PassKeys int
	// StepBytes bounds the work in a step of compaction further, if positive.
	StepBytes int64
	// Limits are the sizes in which the log is indexed and read.
	Limits partlog.Limits
	// Work paces Compact, Scan and OffsetForTime, which wait unless it is nil.
	Work *budget.Pacer
}

// Partition is one replica. A read or a compaction that meets datadir.ErrDamaged
// leaves it usable. After any other error it must not be used again.
type Partition struct {
	// ObserveCompaction may be nil.
	ObserveCompaction compaction.Observer

	dir   *datadir.Dir
	probe func(name string)
	cfg   Config

	log       *partlog.Log
	producers *producer.Table
	epochs    epochs
	open      openSegment
	cleaner   compaction.Cleaner
	// recordsLimit bounds what a stored batch expands to. It never falls, so
	// that a lower setting leaves older batches readable.
	recordsLimit int
	// scans counts the calls of Scan under way.
	scans int

	appended  []byte // Backs Result.Appended.
	imageSize int    // Of the last image, as a guess at the next.
}

// New returns an empty partition, which has no file yet.
func New(dir *datadir.Dir, probe func(name string), cfg Config) *Partition {
	p := &Partition{dir: dir, probe: probe}
	p.cleaner.HoldFrom = partlog.Never
	p.install(partlog.New(dir), producer.NewTable(probe), 0)
	p.Configure(cfg)
	return p
}

func (p *Partition) install(log *partlog.Log, producers *producer.Table, cleanedTo int64) {
	p.log, p.producers, p.open = log, producers, openSegmentOf(log)
	log.Limits = p.cfg.Limits
	p.cleaner = compaction.Cleaner{Log: log, Producers: producers, Probe: p.probe, CleanedTo: cleanedTo, HoldFrom: p.cleaner.HoldFrom}
}

// Configure changes the settings.
func (p *Partition) Configure(cfg Config) {
	p.cfg, p.log.Limits = cfg, cfg.Limits
	if !cfg.Compact {
		p.cleaner.Cancel()
	}
	p.assertCleanerIdle()
	// A delete horizon lengthens each record's timestamp, by less than twice the smallest record.
	const growth = 3
	limit := math.MaxInt32
	if cfg.MaxDecompressedBytes > 0 && cfg.MaxDecompressedBytes < limit/growth {
		limit = growth * cfg.MaxDecompressedBytes
	}
	p.recordsLimit = max(p.recordsLimit, limit)
}

// Image is the partition as it is now, apart from its Config.
func (p *Partition) Image() datadir.Image {
	w := codec.Writer{Buf: make([]byte, 0, p.imageSize+128)}
	w.Byte(imageVersion)
	w.Int(p.cleaner.CleanedTo)
	w.Int(int64(p.recordsLimit))
	p.epochs.encode(&w)
	p.producers.Encode(&w)
	files := p.log.Encode(&w)
	p.imageSize = len(w.Buf)
	return datadir.Image{State: w.Buf, Files: files}
}

// Files is what Image would list.
func (p *Partition) Files() []datadir.FileRef { return p.log.Files() }

// Restore replaces all state with an image's, whose files must be synced
// already. It retires the files that the partition had and the image does not list.
func (p *Partition) Restore(image datadir.Image) error {
	r := codec.Reader{Buf: image.State}
	if version := r.Byte(); r.Err() == nil && version != imageVersion {
		return fmt.Errorf("a partition's image has format version %d, and this broker reads %d", version, imageVersion)
	}
	cleanedTo, recordsLimit := r.Int(), int(r.Int())
	epochs := decodeEpochs(&r)
	producers := producer.Decode(&r, p.probe)
	log, err := partlog.Decode(p.dir, &r, image.Files)
	if err != nil {
		return err
	}
	p.log.RetireAllBut(image.Files)
	p.install(log, producers, cleanedTo)
	p.epochs, p.recordsLimit = epochs, max(p.recordsLimit, recordsLimit)
	p.assertRestored(image, recordsLimit)
	return nil
}

// Retire gives up the files of a partition whose topic was deleted.
func (p *Partition) Retire() {
	p.cleaner.Cancel()
	p.log.Retire()
}
