package group

import (
	"cmp"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/group/managed"
	"github.com/oncesim/oncesim/broker/internal/observe"
)

// maxMetadataLength bounds the text that a client keeps beside an offset.
const maxMetadataLength = 4096

// MetadataFits measures an offset's text as Kafka does, in Java's characters.
func MetadataFits(text string) bool {
	return len(text) <= maxMetadataLength || len(utf16.Encode([]rune(text))) <= maxMetadataLength
}

// maxCommitBytes bounds the records of one commit. Each repeats the names of the
// group and the topic, so they can be far larger than the request.
func (c *Coordinator) maxCommitBytes() int {
	return cmp.Or(c.cfg.Managed.MaxBytes, managed.DefaultMaxBytes)
}

// Offset is a group's position in a partition. Offset -1 means none.
type Offset struct {
	TopicPartition
	TopicID     [16]byte
	Offset      int64
	LeaderEpoch int32
	Metadata    string
}

// Transaction is a producer's open transaction, already checked to include
// the coordinator's partition. Its fields go to Log.AppendInTransaction.
type Transaction struct {
	ProducerID int64
	Epoch      int16
	CheckedAt  int64
	TV2        bool
}

// Commit stores all of the offsets or none. With a transaction they stay
// pending until its marker. A generation of a group that does not exist gets
// GROUP_ID_NOT_FOUND, which older request versions must translate.
func (c *Coordinator) Commit(group string, who Identity, txn *Transaction, offsets []Offset) *kerr.Error {
	if err := c.admitOffsets(group); err != nil {
		return err
	}
	// Nothing may wait between this check and the append.
	if err := c.allowCommit(group, who, txn != nil, offsets); err != nil {
		c.host.Probe(probeCommitFenced)
		return err
	}
	// An offset whose topic was deleted while the request waited is gone with that
	// topic. Written now, it would replace one of a new topic with the same name.
	offsets = slices.DeleteFunc(slices.Clone(offsets), c.topicIsGone)
	if len(offsets) == 0 {
		return nil
	}
	if c.outgrowsDeletion(group, offsets) {
		return kerr.InvalidCommitOffsetSize
	}
	now := c.host.UnixMilli()
	records, size := make([]batch.Record, len(offsets)), 0
	for i, o := range offsets {
		value := kmsg.OffsetCommitValue{Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata, TopicID: o.TopicID}
		records[i] = offsetRecord(group, o.TopicPartition, &value, now)
		if size += len(records[i].Key) + len(records[i].Value); size > c.maxCommitBytes() {
			return kerr.InvalidCommitOffsetSize
		}
	}
	c.committing[group]++
	defer c.commitEnded(group)
	if txn == nil {
		return c.log.Append(records)
	}
	err := c.log.AppendInTransaction(txn.ProducerID, txn.Epoch, txn.CheckedAt, txn.TV2, records)
	if err == nil {
		c.host.ProbeStall(probeOffsetsPending)
	}
	return err
}

// outgrowsDeletion reports whether new offsets would make a group too large to
// delete, which takes one batch that repeats its id for each offset. Commits that
// race can take a group past that, and it may then still move the offsets that it has.
func (c *Coordinator) outgrowsDeletion(group string, offsets []Offset) bool {
	held, added := c.store.offsets[group], 0
	for _, o := range offsets {
		if held[o.TopicPartition] == nil {
			added++
		}
	}
	return added > 0 && (len(held)+added)*len(group) > c.maxCommitBytes()
}

func (c *Coordinator) commitEnded(group string) {
	c.committing[group]--
	if c.committing[group] == 0 {
		delete(c.committing, group)
	}
}

func (c *Coordinator) allowCommit(group string, who Identity, transactional bool, offsets []Offset) *kerr.Error {
	g := c.managed[group]
	if g == nil {
		m, exists := c.lookup(group)
		if !exists && who.Generation >= 0 {
			return kerr.GroupIDNotFound
		}
		return m.allowCommit(who, transactional, c.host.Now())
	}
	positions := make([]managed.Position, len(offsets))
	for i, o := range offsets {
		positions[i] = managed.Position{Topic: o.Topic, TopicID: o.TopicID, Partition: o.Partition}
	}
	err := g.AllowCommit(managed.Commit{
		MemberID: who.MemberID, Epoch: who.Generation, Outdated: who.Outdated,
		Anonymous: transactional && who.Generation == -1 && who.MemberID == "" && who.InstanceID == nil,
	}, positions)
	c.settleManaged(g)
	if transactional && err == kerr.StaleMemberEpoch {
		return kerr.IllegalGeneration // TxnOffsetCommit has no other word for it.
	}
	return err
}

// AllowFetch checks the member that an OffsetFetch names. Classic groups take any.
func (c *Coordinator) AllowFetch(group string, memberID *string, epoch int32) *kerr.Error {
	g := c.managed[group]
	if g == nil {
		return nil
	}
	refusal := g.AllowFetch(memberID, epoch)
	if refusal == nil {
		return nil
	}
	return cmp.Or(c.confirm(), refusal)
}

func (c *Coordinator) topicIsGone(o Offset) bool {
	topic, exists := c.cfg.Managed.Topics.Find(o.Topic)
	return !exists || topic.ID != o.TopicID
}

// Fetched is one partition's answer to Fetch.
type Fetched struct {
	Offset
	// Unstable is set, in place of an offset, where a transaction is unfinished.
	Unstable bool
}

// Fetch returns the group's current offsets in the order asked. The list of topics
// must be current too, or a topic that it has not heard of reads as deleted.
func (c *Coordinator) Fetch(group string, partitions []TopicPartition, requireStable bool) ([]Fetched, *kerr.Error) {
	read := observe.BeginRead(c.cfg.Reads)
	if err := c.confirm(); err != nil {
		return nil, err
	}
	read.Answered()
	return c.read(group, partitions, requireStable), nil
}

// FetchAll is Fetch for every partition that has something to report, in sorted order.
func (c *Coordinator) FetchAll(group string, requireStable bool) ([]Fetched, *kerr.Error) {
	read := observe.BeginRead(c.cfg.Reads)
	if err := c.confirm(); err != nil {
		return nil, err
	}
	read.Answered()
	all := c.read(group, c.store.partitions(group), requireStable)
	return slices.DeleteFunc(all, func(f Fetched) bool { return f.TopicID == [16]byte{} }), nil
}

// read leaves the topic id zero where it finds nothing.
func (c *Coordinator) read(group string, partitions []TopicPartition, requireStable bool) []Fetched {
	fetched := make([]Fetched, len(partitions))
	for i, tp := range partitions {
		f := &fetched[i]
		f.Offset = Offset{TopicPartition: tp, Offset: -1, LeaderEpoch: -1}
		at := c.store.offsets[group][tp]
		topic, topicExists := c.cfg.Managed.Topics.Find(tp.Topic)
		topicID := topic.ID
		switch {
		case at == nil || !topicExists:
		case requireStable && len(at.pending) > 0:
			f.TopicID, f.Unstable = topicID, true
			c.host.Probe(probeUnstableFetch)
		case at.committed != nil && at.committed.TopicID == topicID:
			f.Offset = Offset{tp, topicID, at.committed.Offset, at.committed.LeaderEpoch, at.committed.Metadata}
		}
	}
	return fetched
}
