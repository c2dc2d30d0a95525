package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

const (
	// Three of the exam's batches fit a segment, with room to spare, and four do not.
	datedBatchBytes, datedSegmentBytes, batchesInSegment = 280, 1000, 3
	// Records are dated in whole days and limits in half days, so no clock is far enough off to matter.
	oldestDays, segmentMillis = 9, dayMillis * 3 / 2
)

// datedLog is a partition with one dated record in each batch, and the segments that storage.md gives it.
type datedLog struct {
	*examiner
	partition client.Partition
	now       int64
	// The last segment is the open one.
	segments [][]model.Record
}

// examineSegments holds retention and compaction to the segments that dates and
// sizes must close: each removes all that it should, and no more.
func (s *examiner) examineSegments(name string) error {
	retained, compacted := s.newDatedLog(name+"-retained"), s.newDatedLog(name+"-compacted")
	start, err := retained.fillForRetention()
	if err != nil {
		return err
	}
	kept, err := compacted.fillForCompaction()
	if err != nil {
		return err
	}
	err = steps(
		func() error { return s.interruptPass(name + "-interrupted") },
		func() error { return retained.awaitOffsets(start) },
		retained.retainNothing,
		func() error { return compacted.awaitOffsets(kept) },
		func() error { return retained.awaitOffsets(nil) },
	)
	return cmp.Or(err, s.Client.DeleteTopics(retained.partition.Topic, compacted.partition.Topic))
}

func (s *examiner) newDatedLog(topic string) *datedLog {
	return &datedLog{examiner: s, partition: client.Partition{Topic: topic}, now: s.Host.UnixMilli()}
}

// fill creates the topic, and writes records whose dates mostly rise. span is the time after which a segment closes.
func (l *datedLog) fill(configs map[string]string, span int64) error {
	const records = 9
	all := map[string]string{
		"internal.segment.bytes": strconv.Itoa(datedSegmentBytes), "segment.ms": strconv.Itoa(segmentMillis),
	}
	maps.Copy(all, configs)
	err := l.createAndAwait(l.partition, all)
	// Compaction holds a short key as it is, and a long one as a hash.
	long := strings.Repeat("k", 23)
	random, daysAgo := l.Host.Rand(), int64(oldestDays)
	for offset := int64(0); offset < records && err == nil; offset++ {
		key := []byte(workload.Pick(random, []string{"k", long + "1", long + "2"}))
		r := model.Record{Offset: offset, Key: key, Value: []byte{}, Timestamp: l.now - daysAgo*dayMillis}
		r.Value = make([]byte, datedBatchBytes-len(client.PlainBatch([]model.Record{r}, client.Uncompressed, 0)))
		l.place(r, span)
		_, err = l.Client.TryAppend(l.partition, []model.Record{r})
		daysAgo = max(1, daysAgo-workload.Pick(random, []int64{-1, 0, 0, 1, 2, 3}))
	}
	return err
}

func (l *datedLog) place(r model.Record, span int64) {
	if last := len(l.segments) - 1; last >= 0 {
		open := l.segments[last]
		tooOld := !l.cluster.config.EagerSegments && r.Timestamp-open[0].Timestamp > span
		if len(open) < batchesInSegment && !tooOld {
			l.segments[last] = append(open, r)
			return
		}
	}
	l.segments = append(l.segments, []model.Record{r})
}

// drawAge is a limit that some of the records are likely to be over.
func (l *datedLog) drawAge() int64 { return l.Host.Rand().Int64N(oldestDays)*dayMillis + dayMillis/2 }

// olderThan counts the segments from the first on whose records are all over an age.
func (l *datedLog) olderThan(age int64) int {
	young := func(r model.Record) bool { return l.now-r.Timestamp < age }
	for i, segment := range l.segments {
		if slices.ContainsFunc(segment, young) {
			return i
		}
	}
	return len(l.segments)
}

// fillForRetention sets a limit of age or of size, and returns the records that must stay.
func (l *datedLog) fillForRetention() ([]model.Record, error) {
	if err := l.fill(map[string]string{"retention.ms": "-1"}, segmentMillis); err != nil {
		return nil, err
	}
	name, limit := "retention.ms", l.drawAge()
	gone := l.olderThan(limit)
	if l.Chance(40) {
		gone = l.Host.Rand().IntN(len(l.segments))
		left := len(slices.Concat(l.segments[gone:]...))
		name, limit = "retention.bytes", int64(left*datedBatchBytes-datedBatchBytes/2)
	}
	return slices.Concat(l.segments[gone:]...), l.Client.SetTopicConfig(l.partition.Topic, name, fmt.Sprint(limit))
}

// retainNothing sets a limit of zero, which lies next to the value that means none.
func (l *datedLog) retainNothing() error {
	name := workload.Pick(l.Host.Rand(), []string{"retention.ms", "retention.bytes"})
	return l.Client.SetTopicConfig(l.partition.Topic, name, "0")
}

// fillForCompaction draws one of the settings that say when a pass is due, and returns the records that must stay.
func (l *datedLog) fillForCompaction() ([]model.Record, error) {
	const maxLag = 500
	configs := map[string]string{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
	span, minLag, overdue := int64(segmentMillis), int64(0), false
	switch l.Host.Rand().IntN(4) {
	case 0:
		minLag = l.drawAge()
		configs["min.compaction.lag.ms"] = fmt.Sprint(minLag)
	case 1:
		span, overdue = maxLag, true
		configs["min.cleanable.dirty.ratio"], configs["max.compaction.lag.ms"] = "1", fmt.Sprint(maxLag)
	}
	if err := l.fill(configs, span); err != nil {
		return nil, err
	}
	cleaned := min(l.olderThan(minLag), len(l.segments)-1)
	if overdue && l.cluster.config.EagerSegments {
		cleaned = len(l.segments)
	}
	var kept []model.Record
	for _, r := range slices.Concat(l.segments[:cleaned]...) {
		kept = slices.DeleteFunc(kept, func(old model.Record) bool { return string(old.Key) == string(r.Key) })
		kept = append(kept, r)
	}
	return append(kept, slices.Concat(l.segments[cleaned:]...)...), nil
}

// awaitOffsets waits until only the given records are left, and fails if one of them goes.
func (l *datedLog) awaitOffsets(kept []model.Record) error {
	var want []int64
	for _, r := range kept {
		want = append(want, r.Offset)
	}
	for ; ; l.Host.Sleep(time.Second) {
		stored, _, err := l.Client.TryDump(l.partition)
		var got []int64
		for _, r := range stored {
			got = append(got, r.Offset)
		}
		if err != nil || slices.Equal(got, want) {
			return err
		}
		difference := fmt.Sprintf("%s has the offsets %v, and should be left with %v", l.partition, got, want)
		if slices.ContainsFunc(want, func(offset int64) bool { return !slices.Contains(got, offset) }) {
			return fmt.Errorf("too much was removed: %s", difference)
		}
		l.Env.Awaiting = "records to be removed: " + difference
	}
}

// interruptPass changes a partition while a pass of compaction over it waits. The nodes' assertions are the judge.
func (s *examiner) interruptPass(topic string) error {
	const records = 4
	p := client.Partition{Topic: topic}
	err := s.createAndAwait(p, map[string]string{
		"cleanup.policy": "compact,delete", "internal.segment.bytes": "100", "min.cleanable.dirty.ratio": "1",
	})
	for i := 0; i < records && err == nil; i++ {
		_, err = s.Client.TryAppend(p, []model.Record{{Key: []byte("k"), Value: make([]byte, 50)}})
	}
	if err == nil {
		err = s.Client.SetTopicConfig(topic, "min.cleanable.dirty.ratio", "0")
	}
	if err != nil {
		return err
	}
	// Every pass waits at its start for long enough that a change can reach it.
	wait, begun := s.tick()+2*promptWrite(s.Values), 0
	s.cluster.stall = func(hit sim.ProbeHit) time.Duration {
		if hit.Name != "compaction.cleaning" {
			return 0
		}
		begun++
		return wait
	}
	// A pass may have been too quick to be caught.
	giveUp := s.Host.Now() + s.cluster.config.CleanupInterval + s.tick()
	s.await("a pass of compaction", func() bool { return begun > 0 || s.Host.Now() > giveUp })
	// Its keys are mapped one segment at a time, and then the segments are cleaned.
	s.Host.Sleep(time.Duration(s.Host.Rand().IntN(2*(records-1))) * wait)
	switch s.Host.Rand().IntN(4) {
	case 0:
		err = s.Client.TryDeleteRecords(client.Offset{Partition: p, Offset: 1 + s.Host.Rand().Int64N(records)})
	case 1:
		err = s.Client.DeleteTopics(topic)
	default:
		err = s.Client.SetTopicConfig(topic, "cleanup.policy", "delete")
	}
	s.cluster.stall = nil
	s.Host.Sleep(wait)
	return cmp.Or(err, s.Client.DeleteTopics(topic))
}
