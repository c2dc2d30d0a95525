package group

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/group/managed"
)

// TopicPartition names a partition that a group consumes.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (a TopicPartition) compare(b TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// store is the meaning of the log so far. Of two records with one key, the one
// at the higher position wins, wherever their markers fall. Compaction follows
// the same rule, so it never changes what a replay gives.
type store struct {
	metadata map[string]*kmsg.GroupMetadataValue
	managed  map[string]*managed.Stored
	offsets  map[string]map[TopicPartition]*slot
	// open lists, by producer id, the slots that hold its pending offsets.
	open map[int64]map[slotKey]struct{}
}

type slotKey struct {
	group string
	TopicPartition
}

// slot holds the offsets of one group on one partition.
type slot struct {
	committed *storedOffset
	// pending has at most one entry for each producer.
	pending []pendingOffset
}

type storedOffset struct {
	kmsg.OffsetCommitValue
	// position is the record's own offset in the coordinator's log.
	position int64
}

type pendingOffset struct {
	*storedOffset
	producerID int64
}

func newStore() store {
	return store{
		metadata: map[string]*kmsg.GroupMetadataValue{},
		managed:  map[string]*managed.Stored{},
		offsets:  map[string]map[TopicPartition]*slot{},
		open:     map[int64]map[slotKey]struct{}{},
	}
}

func (s *store) replay(b batch.Batch) error {
	if b.IsControl() {
		// Compaction empties a marker only after its transaction's data is gone.
		if commit, ok := b.Marker(); ok {
			s.endTransaction(b.ProducerID(), commit)
		}
		return nil
	}
	records, err := b.Records(math.MaxInt32)
	if err != nil {
		return fmt.Errorf("group log, batch at offset %d: %w", b.BaseOffset(), err)
	}
	for _, r := range records {
		if err := s.replayRecord(b, r); err != nil {
			return fmt.Errorf("group log, record at offset %d: %w", r.Offset, err)
		}
	}
	return nil
}

func (s *store) replayRecord(b batch.Batch, r batch.Record) error {
	if len(r.Key) < 2 {
		return errors.New("the key has no version")
	}
	switch version := int16(binary.BigEndian.Uint16(r.Key)); version {
	case offsetKeyVersion:
		return s.replayOffset(b, r)
	case metadataKeyVersion:
		return s.replayMetadata(r)
	case managedKeyVersion:
		return s.replayManaged(r)
	default:
		return fmt.Errorf("key version %d, expected %d, %d or %d",
			version, offsetKeyVersion, metadataKeyVersion, managedKeyVersion)
	}
}

func (s *store) replayManaged(r batch.Record) error {
	key := kbin.Reader{Src: r.Key[2:]}
	group := key.String()
	stored := cmp.Or(s.managed[group], &managed.Stored{})
	if err := stored.Replay(managed.Record{Key: key.Src, Value: r.Value}); err != nil {
		return fmt.Errorf("state of group %q: %w", group, err)
	}
	s.managed[group] = stored
	if stored.Empty() {
		delete(s.managed, group)
	}
	return nil
}

func (s *store) replayMetadata(r batch.Record) error {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(r.Key); err != nil {
		return fmt.Errorf("group key: %w", err)
	}
	if r.Value == nil {
		delete(s.metadata, key.Group)
		return nil
	}
	value := new(kmsg.GroupMetadataValue)
	if err := value.ReadFrom(bytes.Clone(r.Value)); err != nil {
		return fmt.Errorf("state of group %q: %w", key.Group, err)
	}
	s.metadata[key.Group] = value
	return nil
}

func (s *store) replayOffset(b batch.Batch, r batch.Record) error {
	var decoded kmsg.OffsetCommitKey
	if err := decoded.ReadFrom(r.Key); err != nil {
		return fmt.Errorf("offset key: %w", err)
	}
	key := slotKey{decoded.Group, TopicPartition{decoded.Topic, decoded.Partition}}
	if r.Value == nil {
		s.remove(key)
		return nil
	}
	offset := &storedOffset{position: r.Offset}
	if err := offset.ReadFrom(bytes.Clone(r.Value)); err != nil {
		return fmt.Errorf("offset of group %q: %w", key.group, err)
	}
	at := s.slotFor(key)
	s.assertIndexed(key, at)
	assert.That(at.committed == nil || at.committed.position < r.Offset, "the log is replayed in order")
	if !b.IsTransactional() {
		at.committed = offset
		return nil
	}
	producerID := b.ProducerID()
	at.takePending(producerID)
	at.pending = append(at.pending, pendingOffset{offset, producerID})
	if s.open[producerID] == nil {
		s.open[producerID] = map[slotKey]struct{}{}
	}
	s.open[producerID][key] = struct{}{}
	return nil
}

func (s *store) endTransaction(producerID int64, commit bool) {
	for key := range s.open[producerID] { // Slots are independent, so the order is not seen.
		at := s.offsets[key.group][key.TopicPartition]
		offset := at.takePending(producerID)
		assert.That(offset != nil, "a transaction lists only the slots that hold its offsets")
		if commit && (at.committed == nil || at.committed.position < offset.position) {
			at.committed = offset
		}
		if at.committed == nil && len(at.pending) == 0 {
			s.remove(key)
		}
	}
	delete(s.open, producerID)
}

func (at *slot) takePending(producerID int64) *storedOffset {
	for i, p := range at.pending {
		if p.producerID == producerID {
			if at.pending = slices.Delete(at.pending, i, i+1); len(at.pending) == 0 {
				at.pending = nil
			}
			return p.storedOffset
		}
	}
	return nil
}

func (s *store) slotFor(key slotKey) *slot {
	slots := s.offsets[key.group]
	if slots == nil {
		slots = map[TopicPartition]*slot{}
		s.offsets[key.group] = slots
	}
	if slots[key.TopicPartition] == nil {
		slots[key.TopicPartition] = &slot{}
	}
	return slots[key.TopicPartition]
}

// remove drops pending offsets too, since they lie before the tombstone.
func (s *store) remove(key slotKey) {
	slots := s.offsets[key.group]
	at := slots[key.TopicPartition]
	if at == nil {
		return
	}
	for _, p := range at.pending {
		if delete(s.open[p.producerID], key); len(s.open[p.producerID]) == 0 {
			delete(s.open, p.producerID)
		}
	}
	if delete(slots, key.TopicPartition); len(slots) == 0 {
		delete(s.offsets, key.group)
	}
}

func (s *store) has(group string) bool {
	return s.metadata[group] != nil || s.offsets[group] != nil
}

func (s *store) groupIDs() []string {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(s.metadata)), maps.Keys(s.offsets))
	slices.Sort(ids)
	return slices.Compact(ids)
}

// partitions lists where the group has a committed or pending offset.
func (s *store) partitions(group string) []TopicPartition {
	return slices.SortedFunc(maps.Keys(s.offsets[group]), TopicPartition.compare)
}
