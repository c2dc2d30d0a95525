package protocol

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// bounds is the state of a log. Markers come in their own time, so where there are any, end is only a lower bound.
type bounds struct {
	start, end int64
	// mayRise says that a purge is in doubt, which makes start a lower bound.
	mayRise bool
}

// mayStartLater reports whether the log can have lost more of its start than l says.
func (it *item) mayStartLater(p place, l bounds) bool { return l.mayRise || it.expires(p.topic) }

func (it *item) startsAt(p place, l bounds, offset int64) bool {
	return offset == l.start || offset > l.start && it.mayStartLater(p, l)
}

// Timestamps with a meaning of their own.
const latest, earliest, newest = -1, -2, -3

const readCommitted = 1

// checksEpoch is for a request that may say which leader epoch it expects. No run gets as far as farEpoch.
func (it *item) checksEpoch(epoch int32) {
	const farEpoch = 1 << 20
	it.refuseIf(epoch >= farEpoch, "no leader has had that epoch", kerr.UnknownLeaderEpoch)
	it.mayIf(epoch >= 0 && epoch < farEpoch, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch)
}

func listOffsets(x *exchange, request *kmsg.ListOffsetsRequest, response *kmsg.ListOffsetsResponse) {
	eachPartition(x, request.Topics, response.Topics,
		func(it *item, p place, q kmsg.ListOffsetsRequestTopicPartition, a kmsg.ListOffsetsResponseTopicPartition) {
			it.need(onTopic(opDescribe, p.topic))
			it.checksEpoch(q.CurrentLeaderEpoch)
			it.refuseIf(it.repeated, "the request names it twice", kerr.InvalidRequest)
			it.refuseIf(q.Timestamp < newest || q.Timestamp == newest && x.version < 7,
				"this version has no such timestamp", kerr.UnsupportedVersion)
			gaps := x.marked[p.topic]
			whole := !gaps || request.IsolationLevel != readCommitted
			switch {
			case !it.ok() || !x.steady(p.topic):
			case q.Timestamp == earliest:
				x.logs.observe(p, it, func(l bounds) bool { return it.startsAt(p, l, a.Offset) })
			case q.Timestamp == latest && whole:
				x.logs.learn(p, it, func(l bounds) []bounds {
					return only(a.Offset == l.end || a.Offset > l.end && gaps, bounds{l.start, a.Offset, l.mayRise})
				})
			case q.Timestamp != latest && !x.compacted(p.topic):
				x.require(a.Offset == -1 || a.Timestamp >= q.Timestamp, "the record in %v is too old", p)
				x.later(func() { it.findsByTime(p, q.Timestamp, a, whole && x.strict && !x.trimmed[p] && !x.expires(p.topic)) })
			}
		})
}

// findsByTime compares the record that was found with those acknowledged. complete says that all were in sight.
func (it *item) findsByTime(p place, wanted int64, a kmsg.ListOffsetsResponseTopicPartition, complete bool) {
	for _, sent := range it.batches[p] {
		if !sent.numbered() {
			return
		}
		for i, r := range only(sent.ok() && !slices.ContainsFunc(it.batches[p], sent.rivals), sent.records...) {
			offset, timestamp := sent.offset+int64(i), sent.FirstTimestamp+r.TimestampDelta64
			it.require(offset != a.Offset || timestamp == a.Timestamp, "offset %d of %v has another timestamp", offset, p)
			better := timestamp >= wanted && (offset < a.Offset || a.Offset < 0)
			if wanted == newest {
				better = timestamp > a.Timestamp
			}
			it.require(!complete || !better || !sent.precedes(it.exchange), "it passes over offset %d of %v", offset, p)
		}
	}
}

func offsetForLeaderEpoch(
	x *exchange, request *kmsg.OffsetForLeaderEpochRequest, response *kmsg.OffsetForLeaderEpochResponse,
) {
	type asked = kmsg.OffsetForLeaderEpochRequestTopicPartition
	type answer = kmsg.OffsetForLeaderEpochResponseTopicPartition
	eachPartition(x, request.Topics, response.Topics, func(it *item, p place, q asked, a answer) {
		it.need(onTopic(opDescribe, p.topic), onCluster(opClusterAction))
		it.checksEpoch(q.CurrentLeaderEpoch)
		if !it.ok() || it.repeated || q.LeaderEpoch < -1 {
			return
		}
		x.require(a.LeaderEpoch <= max(q.LeaderEpoch, -1), "the epoch for %v is later than the one asked for", p)
		x.require((a.LeaderEpoch < 0) == (a.EndOffset < 0), "%v has an epoch or an offset, and not both", p)
		if x.strict && x.steady(p.topic) && !x.marked[p.topic] {
			current := q.CurrentLeaderEpoch >= 0 && q.LeaderEpoch == q.CurrentLeaderEpoch
			x.logs.observe(p, it, func(l bounds) bool { return a.EndOffset == l.end || a.EndOffset < l.end && !current })
		}
	})
}

func deleteRecords(x *exchange, request *kmsg.DeleteRecordsRequest, response *kmsg.DeleteRecordsResponse) {
	eachPartition(x, request.Topics, response.Topics,
		func(it *item, p place, q kmsg.DeleteRecordsRequestTopicPartition, a kmsg.DeleteRecordsResponseTopicPartition) {
			it.need(onTopic(opDelete, p.topic))
			it.refuseIf(internal(p.topic), "the topic is the broker's own", kerr.InvalidTopicException)
			it.refuseIf(q.Offset < latest, "the offset is negative")
			it.may(kerr.OffsetOutOfRange)
			if !x.steady(p.topic) {
				it.may(kerr.PolicyViolation)
				return
			}
			it.refuseIf(!x.configs[p.topic].has("delete"), "the topic is only compacted", kerr.PolicyViolation)
			if it.could(nil, kerr.OffsetOutOfRange) && len(it.faults) == 0 {
				it.purges(p, q.Offset, a.LowWatermark)
			}
		})
}

// purges takes several steps, since the end is read, the start is moved and the start is read at different times.
func (it *item) purges(p place, before, start int64) {
	it.trimmed[p] = it.trimmed[p] || it.could(nil)
	switch {
	case it.inDoubt():
		it.logs.change(p, it, func(l bounds) []bounds { return []bounds{{l.start, l.end, true}} })
		return
	case !it.ok():
		it.logs.observe(p, it, func(l bounds) bool { return before > l.end })
		return
	case before == latest:
		it.logs.observe(p, it, func(l bounds) bool { return start >= l.end })
		before = start
	}
	it.logs.change(p, it, func(l bounds) []bounds {
		l.start = max(l.start, before)
		return only(before <= l.end || it.marked[p.topic], l)
	})
	it.require(start >= before, "%v still starts before offset %d", p, before)
	it.logs.observe(p, it, func(l bounds) bool { return it.startsAt(p, l, start) })
}

func fetch(x *exchange, request *kmsg.FetchRequest, response *kmsg.FetchResponse) {
	whole := x.item("the session", response.ErrorCode)
	whole.mayIf(request.SessionEpoch > 0, kerr.FetchSessionIDNotFound, kerr.InvalidFetchSessionEpoch)
	if x.answered && !whole.ok() {
		return
	}
	follower := x.version < 15 && request.ReplicaID >= 0 || x.version >= 15 && request.ReplicaState.ID >= 0
	asked, known := x.followSession(request, response)
	if !known {
		return
	}
	total, batches := 0, 0
	eachPartition(x, asked, response.Topics,
		func(it *item, p place, q kmsg.FetchRequestTopicPartition, a kmsg.FetchResponseTopicPartition) {
			it.need(onTopic(opRead, p.topic))
			it.checksEpoch(q.CurrentLeaderEpoch)
			it.refuseIf(follower, "the client is no replica", kerr.UnknownLeaderEpoch, kerr.TopicAuthorizationFailed)
			it.may(kerr.OffsetOutOfRange)
			it.mayIf(x.version < 10 && !x.strict, kerr.UnsupportedCompressionType)
			got, _ := split(a.RecordBatches)
			size := 0
			for _, b := range got {
				size += b.size
			}
			total, batches = total+size, batches+len(got)
			x.require(len(got) < 2 || size <= int(q.PartitionMaxBytes), "%v is over its limit of bytes", p)
			x.require(it.ok() || len(a.RecordBatches) == 0, "%v has records beside an error", p)
			if it.ok() {
				it.servesBatches(p, q.FetchOffset, request.IsolationLevel == readCommitted, a, got)
			}
			if x.steady(p.topic) {
				it.fetchesWithin(p, q.FetchOffset, a)
			}
		})
	x.require(batches < 2 || total <= int(request.MaxBytes), "it is over its limit of bytes")
}

// fetchesWithin lets a fetch lag, as one from a deposed leader does.
func (it *item) fetchesWithin(p place, offset int64, a kmsg.FetchResponseTopicPartition) {
	if it.is(kerr.OffsetOutOfRange) {
		it.logs.observe(p, it, func(l bounds) bool { return offset < l.start || offset > l.end || it.mayStartLater(p, l) })
	} else if it.ok() {
		it.logs.observe(p, it, func(l bounds) bool {
			endFits := a.HighWatermark <= l.end || it.marked[p.topic]
			return endFits && (a.LogStartOffset <= l.start || it.mayStartLater(p, l))
		})
	}
}

func (it *item) servesBatches(p place, offset int64, committed bool, a kmsg.FetchResponseTopicPartition, got []*batch) {
	end := a.HighWatermark
	it.require(a.LastStableOffset <= end && a.LogStartOffset <= offset && offset >= 0 && (offset <= end || !it.strict),
		"the offsets of %v are out of order", p)
	it.require(a.LastStableOffset == end || it.marked[p.topic] || internal(p.topic), "%v has no open transaction", p)
	if committed {
		end = a.LastStableOffset
	}
	dense := it.steady(p.topic) && !it.compacted(p.topic)
	for _, b := range got {
		it.require(b.intact, "the batch at offset %d of %v is damaged", b.FirstOffset, p)
		it.require(b.next() > offset && b.next() <= end && (b.FirstOffset <= offset || !dense),
			"the batch at offset %d of %v is out of place", b.FirstOffset, p)
		offset = b.next()
	}
	if !dense {
		return
	}
	it.later(func() {
		for _, b := range got {
			it.servesWhatWasSent(p, b)
		}
	})
	if committed {
		it.listsAborted(p, got, a.AbortedTransactions)
	}
}

func (it *item) servesWhatWasSent(p place, b *batch) {
	sent := b.control()
	for _, s := range it.batches[p] {
		same := s.CRC == b.CRC
		sent = sent || same && (s.offset < 0 || s.offset == b.FirstOffset)
		apart := s.offset < 0 || s.offset >= b.next() || s.offset+int64(s.NumRecords) <= b.FirstOffset
		it.require(apart || same || s.passesFor(b), "offset %d of %v was acknowledged to another batch", s.offset, p)
	}
	it.require(sent, "the batch at offset %d of %v was refused, or sent to no such place", b.FirstOffset, p)
}

// listsAborted reads as a consumer does, and compares what it would drop with the markers that follow.
func (it *item) listsAborted(p place, got []*batch, aborted []kmsg.FetchResponseTopicPartitionAbortedTransaction) {
	// since has the offset of each producer's last abort marker among these batches.
	since := map[int64]int64{}
	for i, b := range got {
		if b.aborts() {
			since[b.ProducerID] = b.next()
		}
		end := slices.IndexFunc(got[i:], func(m *batch) bool { return m.control() && m.ProducerID == b.ProducerID })
		if !b.transactional() || end <= 0 {
			continue
		}
		dropped := slices.ContainsFunc(aborted, func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			return t.ProducerID == b.ProducerID && t.FirstOffset >= since[b.ProducerID] && t.FirstOffset < b.next()
		})
		it.require(dropped == got[i+end].aborts(),
			"its list of aborted transactions is at odds with the marker for offset %d of %v", b.FirstOffset, p)
	}
}
