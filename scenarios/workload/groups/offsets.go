package groups

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsets is what a group has committed.
type offsets struct {
	// slots are in the order of their partitions.
	slots []*slot
	// commits numbers them, since of two commits the later one wins.
	commits int64
	// producer is nil unless a transaction is open.
	producer *kmsg.InitProducerIDResponse
}

type partition struct {
	topic string
	index int32
}

type slot struct {
	partition
	committed, pending *position
	// unusedSince is from when nothing has kept the offset from expiring, or 0.
	unusedSince time.Duration
	// atRisk says that the committed offset may have expired since it was last seen.
	atRisk bool
}

type position struct {
	topicID     [16]byte
	offset      int64
	leaderEpoch int32
	metadata    string
	at          moment
}

func (o *offsets) slot(p partition) *slot {
	return first(o.slots, func(s *slot) bool { return s.partition == p })
}

func (o *offsets) put(p partition, at *position, pending bool) {
	s := o.slot(p)
	if s == nil {
		s = &slot{partition: p}
		o.slots = append(o.slots, s)
		slices.SortFunc(o.slots, func(a, b *slot) int {
			return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index))
		})
	}
	if pending {
		s.pending = at
	} else {
		s.committed, s.atRisk = at, false
	}
}

func (o *offsets) dropEmptySlots() {
	o.slots = slices.DeleteFunc(o.slots, func(s *slot) bool { return s.committed == nil && s.pending == nil })
}

// somePartitions draws one or two of a topic that exists, which is nil if there is none.
// They are mostly such as the member holds, or as have offsets.
func (d *scene) somePartitions(member string) (*topic, []int32) {
	var likely []partition
	if d.managed != nil && d.chance(80) {
		likely = d.managed.partitionsOf(member)
	}
	if likely == nil && d.chance(60) {
		for _, s := range d.slots {
			likely = append(likely, s.partition)
		}
	}
	likely = where(likely, func(p partition) bool { return p.index < d.topics.size(p.topic) })
	if len(likely) == 0 {
		for _, t := range d.topics.existing {
			likely = append(likely, partition{t.name, int32(d.upTo(int(t.size) - 1))})
		}
	}
	if len(likely) == 0 {
		return nil, nil
	}
	p := pick(d, likely...)
	t, indexes := d.topics.find(p.topic), []int32{p.index}
	if d.chance(25) {
		indexes = append(indexes, int32(d.upTo(int(t.size)-1)))
	}
	return t, indexes
}

func (d *scene) commit() {
	who := d.somebody()
	if d.managed != nil && who.generation > 1 && d.chance(50) {
		who.generation -= int32(1 + d.upTo(min(3, int(who.generation)-1)))
	}
	if d.chance(25) {
		d.commitInTransaction(who)
	} else {
		d.commitAs(who, d.version(2, 10))
	}
}

// drawMetadata is at times just as long as the limit allows, or one character longer.
func (d *scene) drawMetadata() (text string, fits bool) {
	const most = 4096
	if d.chance(3) {
		extra := d.upTo(1)
		return strings.Repeat(pick(d, "x", "é"), most+extra), extra == 0
	}
	return pick(d, "", "note"), true
}

func (d *scene) commitAs(who identity, version int16) {
	t, indexes := d.somePartitions(who.id)
	if t == nil {
		return
	}
	metadata, fits := d.drawMetadata()
	asked := kmsg.OffsetCommitRequestTopic{Topic: t.name, TopicID: t.id}
	for _, index := range indexes {
		d.commits++
		asked.Partitions = append(asked.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: index, Offset: d.commits, LeaderEpoch: int32(d.upTo(3)), Metadata: &metadata,
		})
	}
	request := asSent(&kmsg.OffsetCommitRequest{
		Version: version, Group: d.name, MemberID: who.id, InstanceID: orNil(who.instance), Generation: who.generation,
		RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{asked},
	})
	var got *kmsg.OffsetCommitResponse
	refused := d.sometimesRefusing(2, func() { got = ask[kmsg.OffsetCommitResponse](d, request) })
	who.instance = orEmpty(request.InstanceID)
	const firstWithEpochs = 9
	err := kerr.OffsetMetadataTooLarge
	if fits {
		err = d.fence(committer{identity: who, knowsEpochs: version >= firstWithEpochs}, t, indexes)
	}
	taken := slices.ContainsFunc(got.Topics, func(t kmsg.OffsetCommitResponseTopic) bool {
		return len(t.Partitions) > 0 && t.Partitions[0].ErrorCode == 0
	})
	if err == nil && refused && !taken {
		err = kerr.CoordinatorNotAvailable
	}
	want := kmsg.OffsetCommitResponseTopic{Topic: t.name, TopicID: t.id}
	for _, p := range request.Topics[0].Partitions {
		want.Partitions = append(want.Partitions,
			kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
		if err == nil {
			d.put(partition{t.name, p.Partition}, &position{t.id, p.Offset, p.LeaderEpoch, metadata, d.at}, false)
		}
	}
	d.expect(got, &kmsg.OffsetCommitResponse{Topics: []kmsg.OffsetCommitResponseTopic{want}})
}

// committer is who commits, and how.
type committer struct {
	identity
	transactional, knowsEpochs bool
}

func (c committer) anonymous() bool { return c.generation < 0 && c.id == "" && c.instance == "" }

// fence says why a commit must be refused, if it must.
func (d *scene) fence(c committer, t *topic, indexes []int32) *kerr.Error {
	switch {
	case c.generation < 0 && d.vacant():
		return nil
	case d.managed != nil:
		return d.managed.fence(c, t, indexes)
	case d.exists():
		return d.classic.fence(c, d.at)
	case c.knowsEpochs && !c.transactional:
		return kerr.GroupIDNotFound
	}
	return kerr.IllegalGeneration
}

func (d *scene) fetch() {
	request := &kmsg.OffsetFetchRequest{Version: pick[int16](d, 8, 9, 9), RequireStable: d.chance(50)}
	asked := kmsg.OffsetFetchRequestGroup{Group: d.name, MemberEpoch: -1}
	if who := d.somebody(); d.chance(40) {
		asked.MemberID, asked.MemberEpoch = orNil(who.id), who.generation
	}
	var named []partition
	if t, indexes := d.somePartitions(""); t != nil && d.chance(30) {
		asked.Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: t.name, Partitions: indexes[:1]}}
		named = []partition{{t.name, indexes[0]}}
	}
	request.Groups = []kmsg.OffsetFetchRequestGroup{asked}
	request = asSent(request)
	got := ask[kmsg.OffsetFetchResponse](d, request)

	want := kmsg.OffsetFetchResponseGroup{Group: d.name}
	if d.managed != nil {
		want.ErrorCode = code(d.managed.fenceFetch(request.Groups[0].MemberID, request.Groups[0].MemberEpoch))
	}
	if want.ErrorCode == 0 {
		want.Topics = d.fetched(named, request.RequireStable, got)
	}
	d.expect(got, &kmsg.OffsetFetchResponse{Groups: []kmsg.OffsetFetchResponseGroup{want}})
}

// fetched is the answer for some partitions, or for all. The broker's own settles what may have expired.
func (d *scene) fetched(
	named []partition, stable bool, got *kmsg.OffsetFetchResponse,
) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	partitions := named
	if named == nil {
		for _, s := range d.slots {
			partitions = append(partitions, s.partition)
		}
	}
	for _, p := range partitions {
		answer := kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: p.index, Offset: -1, LeaderEpoch: -1, Metadata: new(""),
		}
		switch s, t := d.slot(p), d.topics.find(p.topic); {
		case s == nil || t == nil:
		case stable && s.pending != nil:
			answer.ErrorCode = kerr.UnstableOffsetCommit.Code
		case s.committed != nil && s.committed.topicID == t.id && d.survives(s, got):
			answer.Offset, answer.LeaderEpoch = s.committed.offset, s.committed.leaderEpoch
			answer.Metadata = &s.committed.metadata
		}
		if named == nil && answer.Offset < 0 && answer.ErrorCode == 0 {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != p.topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: p.topic})
		}
		topics[len(topics)-1].Partitions = append(topics[len(topics)-1].Partitions, answer)
	}
	d.dropEmptySlots()
	return topics
}

func (d *scene) deleteOffsets() {
	t, indexes := d.somePartitions("")
	if t == nil {
		return
	}
	var refusal, each *kerr.Error
	switch {
	case !d.exists():
		refusal = kerr.GroupIDNotFound
	case d.managed == nil && !d.vacant() && d.classic.protocolType != consumerType:
		refusal = kerr.NonEmptyGroup
	case d.reads(t.name):
		each = kerr.GroupSubscribedToTopic
	}
	asked, answer := kmsg.OffsetDeleteRequestTopic{Topic: t.name}, kmsg.OffsetDeleteResponseTopic{Topic: t.name}
	for _, index := range indexes {
		asked.Partitions = append(asked.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: index})
		answer.Partitions = append(answer.Partitions,
			kmsg.OffsetDeleteResponseTopicPartition{Partition: index, ErrorCode: code(each)})
		if s := d.slot(partition{t.name, index}); s != nil && refusal == nil && each == nil {
			s.committed, s.pending = nil, nil
		}
	}
	d.dropEmptySlots()
	got := ask[kmsg.OffsetDeleteResponse](d,
		&kmsg.OffsetDeleteRequest{Group: d.name, Topics: []kmsg.OffsetDeleteRequestTopic{asked}})
	want := &kmsg.OffsetDeleteResponse{ErrorCode: code(refusal)}
	if refusal == nil {
		want.Topics = append(want.Topics, answer)
	}
	d.expect(got, want)
}

// reads reports whether a member may be reading a topic.
func (d *scene) reads(topic string) bool {
	if d.managed != nil {
		return d.managed.reads(topic)
	}
	return d.classic.reads(topic)
}
