package protocol

import (
	"fmt"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// cursor is where a group keeps an offset.
type cursor struct {
	group string
	place
}

func (c cursor) String() string { return fmt.Sprintf("group %q in %v", c.group, c.place) }

// position is the state of a cursor. The later write wins, whenever its transaction ends.
type position struct {
	// last is the latest write that can still show, or nil.
	last *commit
	// unstable says that a transaction has written here since the offset was last deleted.
	unstable bool
}

func (p position) String() string {
	if p.last == nil {
		return "no offset"
	}
	return fmt.Sprintf("offset %d", p.last.offset)
}

// commit is one write of an offset.
type commit struct {
	*item
	offset   int64
	epoch    int32
	metadata string

	// by is the producer of a write in a transaction, and over is the write that shows unless that commits.
	by   *producer
	over *commit
	// copies makes equal chains one pointer, so that states can be compared.
	copies map[*commit]*commit
}

func (c *commit) on(earlier *commit) *commit {
	if c.copies[earlier] == nil {
		linked := *c
		linked.over = earlier
		c.copies[earlier] = &linked
	}
	return c.copies[earlier]
}

// fate says whether the write's transaction can have committed by the end of a fetch, and must have by its start.
func (c *commit) fate(fetch *exchange) (can, must bool) {
	if c.by == nil {
		return true, true
	}
	abortable := false
	for _, e := range c.endings[*c.by] {
		can = can || e.commit && e.op.Call <= fetch.op.Return
		must = must || e.commit && e.ok() && c.precedes(e.exchange) && e.precedes(fetch)
		abortable = abortable || !e.commit
	}
	return can, must && !abortable && c.ok()
}

func (it *item) commits(group string, p place, c commit, metadata *string) {
	const longestMetadata = 4096
	c.item, c.metadata, c.copies = it, text(metadata), map[*commit]*commit{}
	it.need(onGroup(opRead, group))
	it.need(onTopic(opRead, p.topic))
	it.refuseIf(len(utf16.Encode([]rune(c.metadata))) > longestMetadata, "its metadata is too long",
		kerr.OffsetMetadataTooLarge)
	if !it.could(nil) {
		return
	}
	it.offsets.change(cursor{group, p}, it, func(s position) []position {
		if c.by == nil {
			return []position{{&c, s.unstable}}
		}
		return []position{{c.on(s.last), true}}
	})
}

func offsetCommit(x *exchange, r *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse) {
	eachPartition(x, r.Topics, response.Topics,
		func(it *item, p place, q kmsg.OffsetCommitRequestTopicPartition, _ kmsg.OffsetCommitResponseTopicPartition) {
			it.commits(r.Group, p, commit{offset: q.Offset, epoch: q.LeaderEpoch}, q.Metadata)
			it.may(kerr.RebalanceInProgress)
			it.mayIf(x.version >= 9 && r.Generation >= 0, kerr.GroupIDNotFound)
			it.mayIf(x.version >= 9, kerr.StaleMemberEpoch)
			it.mayIf(x.version < 9 && r.MemberID != "", kerr.UnsupportedVersion)
			it.commitsAs(seat{r.Group, r.MemberID}, r.InstanceID, r.Generation, false)
		})
}

func txnOffsetCommit(x *exchange, r *kmsg.TxnOffsetCommitRequest, response *kmsg.TxnOffsetCommitResponse) {
	by := producer{r.ProducerID, r.ProducerEpoch}
	eachPartition(x, r.Topics, response.Topics,
		func(it *item, p place, q kmsg.TxnOffsetCommitRequestTopicPartition, _ kmsg.TxnOffsetCommitResponseTopicPartition) {
			it.need(onTransaction(opWrite, r.TransactionalID))
			it.refuseIf(r.Group == "", "the group has no name", kerr.InvalidGroupID)
			it.commits(r.Group, p, commit{offset: q.Offset, epoch: q.LeaderEpoch, by: &by}, q.Metadata)
			it.writesInTransaction(r.TransactionalID, by, offsetsOf(r.Group), 4, 5)
			it.commitsAs(seat{r.Group, r.MemberID}, r.InstanceID, r.Generation, true)
		})
}

type fetchedOffset = kmsg.OffsetFetchResponseGroupTopicPartition

func offsetFetch(x *exchange, request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) {
	type asked = kmsg.OffsetFetchRequestGroup
	type answer = kmsg.OffsetFetchResponseGroup
	visit := func(q asked, a answer, _ bool) { x.fetchesOffsets(q, a, request.RequireStable) }
	if x.version >= 8 {
		pair(x, request.Groups, response.Groups,
			func(q asked) string { return q.Group }, func(a answer) string { return a.Group }, visit)
		return
	}
	q, a := asked{Group: request.Group, MemberEpoch: -1}, answer{ErrorCode: response.ErrorCode}
	if request.Topics != nil || x.version < 2 {
		q.Topics = []kmsg.OffsetFetchRequestGroupTopic{}
	}
	for _, t := range request.Topics {
		q.Topics = append(q.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	for _, t := range response.Topics {
		converted := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			converted.Partitions = append(converted.Partitions, fetchedOffset(p))
		}
		a.Topics = append(a.Topics, converted)
	}
	visit(q, a, false)
}

func (x *exchange) fetchesOffsets(q kmsg.OffsetFetchRequestGroup, a kmsg.OffsetFetchResponseGroup, stable bool) {
	whole := x.item(q.Group, a.ErrorCode)
	if x.version >= 2 {
		whole.need(onGroup(opDescribe, q.Group))
	}
	whole.mayIf(q.MemberID != nil || q.MemberEpoch >= 0, kerr.UnknownMemberID, kerr.StaleMemberEpoch)
	if !whole.ok() {
		return
	}
	got := entries[fetchedOffset](x, a.Topics)
	visit := func(asked entry[int32], e entry[fetchedOffset], _ bool) {
		it := x.item(e.String(), e.value.ErrorCode)
		it.need(onGroup(opDescribe, q.Group))
		it.need(onTopic(opDescribe, e.topic))
		it.mayIf(stable, kerr.UnstableOffsetCommit)
		it.mayIf(asked.id != topicID{} && (!x.steady(e.topic) || !x.strict), kerr.UnknownTopicID)
		it.fetchesOffset(cursor{q.Group, e.place}, e.value, stable)
	}
	if q.Topics != nil {
		pair(x, entries[int32](x, q.Topics), got,
			func(e entry[int32]) place { return e.place }, func(e entry[fetchedOffset]) place { return e.place }, visit)
		return
	}
	// Version 10 may list topics by ids that the history cannot name.
	complete := !x.restricted()
	for _, e := range got {
		if _, known := x.names[e.id]; known || e.id == (topicID{}) {
			visit(entry[int32]{}, e, false)
		} else {
			complete = false
		}
	}
	x.eachCursor(q.Group, func(c cursor) {
		if complete && !slices.ContainsFunc(got, func(e entry[fetchedOffset]) bool { return e.place == c.place }) {
			whole.fetchesOffset(c, fetchedOffset{Offset: -1, LeaderEpoch: -1}, stable && x.strict)
		}
	})
}

func (x *exchange) eachCursor(group string, visit func(cursor)) {
	x.later(func() {
		for _, c := range x.offsets.keys {
			if c.group == group {
				visit(c)
			}
		}
	})
}

func (it *item) fetchesOffset(at cursor, a fetchedOffset, stable bool) {
	if it.is(kerr.UnstableOffsetCommit) {
		it.offsets.observe(at, it, func(s position) bool { return s.unstable })
	}
	// An offset goes with its topic, at a time that this subject does not know.
	if !it.ok() || a.Offset == -1 && it.deleted[at.topic] {
		return
	}
	it.offsets.learn(at, it, func(s position) []position {
		for c := s.last; c != nil; c = c.over {
			can, must := c.fate(it.exchange)
			if can && c.offset == a.Offset && c.metadata == text(a.Metadata) && (it.version < 5 || c.epoch == a.LeaderEpoch) {
				return []position{s}
			}
			if must && (stable || c.by == nil) {
				return nil
			}
		}
		return only(a.Offset == -1, s)
	})
}

func (it *item) forgets(c cursor) {
	if it.could(nil) {
		it.offsets.change(c, it, func(position) []position { return []position{{}} })
	}
}

func offsetDelete(x *exchange, request *kmsg.OffsetDeleteRequest, response *kmsg.OffsetDeleteResponse) {
	whole := x.item(request.Group, response.ErrorCode)
	whole.need(onGroup(opDelete, request.Group))
	whole.refuseIf(request.Group == "", "the group has no name", kerr.InvalidGroupID)
	whole.may(kerr.GroupIDNotFound, kerr.NonEmptyGroup)
	if !whole.could(nil) || request.Group == "" {
		return
	}
	if !whole.ok() {
		for _, e := range entries[kmsg.OffsetDeleteRequestTopicPartition](x, request.Topics) {
			whole.forgets(cursor{request.Group, e.place})
		}
		return
	}
	eachPartition(x, request.Topics, response.Topics,
		func(it *item, p place, _ kmsg.OffsetDeleteRequestTopicPartition, _ kmsg.OffsetDeleteResponseTopicPartition) {
			it.need(onTopic(opRead, p.topic))
			it.may(kerr.GroupSubscribedToTopic)
			it.forgets(cursor{request.Group, p})
		})
}
