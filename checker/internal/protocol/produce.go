package protocol

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sentBatch is a batch that was not refused. Its offset is -1 unless it was acknowledged.
type sentBatch struct {
	*batch
	*item
	offset int64
}

// passesFor reports whether a broker takes one batch for a retry of the other, whatever their records are.
func (b *batch) passesFor(other *batch) bool {
	return b.ProducerID >= 0 && b.producer() == other.producer() && b.FirstSequence == other.FirstSequence
}

// rivals reports whether the log may hold the other's records in place of these.
func (s *sentBatch) rivals(other *sentBatch) bool {
	return s.CRC != other.CRC && s.passesFor(other.batch)
}

func produce(x *exchange, request *kmsg.ProduceRequest, response *kmsg.ProduceResponse) {
	eachPartition(x, request.Topics, response.Topics,
		func(it *item, p place, q kmsg.ProduceRequestTopicPartition, a kmsg.ProduceResponseTopicPartition) {
			it.need(onTopic(opWrite, p.topic))
			it.refuseIf(request.Acks < -1 || request.Acks > 1, "acks is illegal", kerr.InvalidRequiredAcks)
			it.refuseIf(internal(p.topic), "the topic is the broker's own", kerr.InvalidTopicException)
			b := it.admitsBatch(p.topic, q.Records)
			if b != nil && b.transactional() {
				it.refuseIf(request.TransactionID == nil, "the request has no transactional id",
					kerr.TransactionalIDAuthorizationFailed)
				it.writesInTransaction(text(request.TransactionID), b.producer(), p.String(), 11, 12)
			}
			// Kafka refuses the whole request for one batch of a transaction.
			it.mayIf(request.TransactionID != nil && x.restricted() || request.TransactionID == nil && !x.strict,
				kerr.TransactionalIDAuthorizationFailed)
			if b == nil {
				return
			}
			it.mayIf(b.ProducerID >= 0, kerr.OutOfOrderSequenceNumber, kerr.InvalidProducerEpoch)
			x.require(!it.ok() || a.BaseOffset >= 0, "%v has no offset", p)
			if x.steady(p.topic) && it.could(nil, kerr.OutOfOrderSequenceNumber, kerr.InvalidProducerEpoch) {
				it.appends(p, b, a.BaseOffset)
			}
		})
}

func (it *item) admitsBatch(topic string, data []byte) *batch {
	batches, rest := split(data)
	if len(batches) != 1 || rest > 0 {
		it.refuseIf(true, "it is not one whole batch", kerr.InvalidRecord, kerr.CorruptMessage, kerr.MessageTooLarge)
		return nil
	}
	b := batches[0]
	it.refuseIf(!b.intact, "its checksum is wrong", kerr.CorruptMessage)
	it.refuseIf(!b.wellFormed(), "it is malformed", kerr.InvalidRecord, kerr.CorruptMessage)
	// Kafka does not look at the numbers of records that are not compressed.
	it.refuseIf(!b.numbered() && it.strict, "its records are misnumbered")
	it.mayIf(!b.numbered(), kerr.InvalidRecord)
	it.refuseIf(b.Attributes&codecMask == zstdCodec && it.version < 7, "zstd needs version 7",
		kerr.UnsupportedCompressionType)
	keyless := slices.ContainsFunc(b.records, func(r kmsg.Record) bool { return r.Key == nil })
	if !it.steady(topic) {
		it.may(kerr.MessageTooLarge)
		it.mayIf(keyless, kerr.InvalidRecord)
		return b
	}
	it.refuseIf(keyless && it.compacted(topic), "a compacted topic needs keys", kerr.InvalidRecord)
	limit, err := strconv.Atoi(it.configs[topic][maxMessageBytes])
	it.refuseIf(err == nil && b.size > limit, "it is larger than max.message.bytes", kerr.MessageTooLarge)
	return b
}

func (it *item) appends(p place, b *batch, offset int64) {
	if !it.ok() {
		offset = -1
	}
	if b.ProducerID >= 0 && !it.outlasts(it.header.ProducerExpiryMs) {
		it.producers.change(writer{p, b.ProducerID}, it, func(s sequences) []sequences { return s.take(it, b, offset) })
	}
	if !it.could(nil) || len(it.faults) > 0 {
		return
	}
	it.batches[p] = append(it.batches[p], &sentBatch{b, it, offset})
	count, gaps := int64(b.NumRecords), it.marked[p.topic]
	if gaps && !it.ok() {
		return
	}
	it.logs.change(p, it, func(l bounds) []bounds {
		switch {
		case offset < 0:
			l.end += count
		case offset == l.end || offset > l.end && gaps:
			l.end = offset + count
		default: // only a retry is answered with an old offset
			return only(b.ProducerID >= 0 && offset+count <= l.end, l)
		}
		return []bounds{l}
	})
}

// writer is a producer id in a partition.
type writer struct {
	place
	id int64
}

func (w writer) String() string { return fmt.Sprintf("producer %d in %v", w.id, w.place) }

// sequences is what a partition remembers of a producer: its epoch and its last five batches, the newest first.
type sequences struct {
	epoch  int16
	recent [5]remembered
}

type remembered struct {
	first, count int32
	// offset is -1 if no answer has shown it.
	offset int64
}

func (s sequences) take(it *item, b *batch, offset int64) []sequences {
	// Markers and the coordinator refuse a transaction's batches too.
	if b.transactional() && !it.could(nil) {
		return []sequences{s}
	}
	known, sameEpoch := s.recent[0].count > 0, b.ProducerEpoch == s.epoch
	for i, old := range s.recent {
		if sameEpoch && old.first == b.FirstSequence && old.count == b.NumRecords {
			s.recent[i].offset = max(old.offset, offset)
			return only(it.could(nil) && (old.offset < 0 || offset < 0 || old.offset == offset), s)
		}
	}
	var due int32
	if known && sameEpoch {
		due = (s.recent[0].first + s.recent[0].count) & math.MaxInt32
	}
	switch {
	case b.ProducerEpoch < s.epoch:
		return only(it.could(kerr.InvalidProducerEpoch), s)
	case b.FirstSequence != due && (known || !it.could(nil)): // a producer that is not known may start anywhere
		return only(it.could(kerr.OutOfOrderSequenceNumber), s)
	}
	next := sequences{epoch: b.ProducerEpoch, recent: [5]remembered{{b.FirstSequence, b.NumRecords, offset}}}
	if sameEpoch {
		copy(next.recent[1:], s.recent[:])
	}
	return only(it.could(nil), next)
}

func describeProducers(x *exchange, request *kmsg.DescribeProducersRequest, response *kmsg.DescribeProducersResponse) {
	eachPartition(x, request.Topics, response.Topics,
		func(it *item, p place, _ int32, a kmsg.DescribeProducersResponseTopicPartition) {
			it.need(onTopic(opRead, p.topic))
			if it.ok() && x.steady(p.topic) && !x.marked[p.topic] {
				x.later(func() { it.listsProducers(p, a.ActiveProducers) })
			}
		})
}

func (it *item) listsProducers(p place, listed []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) {
	for _, w := range it.producers.keys {
		if w.place != p {
			continue
		}
		it.producers.observe(w, it, func(s sequences) bool {
			last := s.recent[0]
			for _, a := range listed {
				if a.ProducerID == w.id {
					return a.ProducerEpoch == int32(s.epoch) && last.count > 0 && a.CurrentTxnStartOffset == -1 &&
						a.LastSequence == (last.first+last.count-1)&math.MaxInt32
				}
			}
			return last.count == 0
		})
	}
}

// writeTxnMarkers is modelled only for producer ids that have no transaction.
func writeTxnMarkers(x *exchange, request *kmsg.WriteTxnMarkersRequest, response *kmsg.WriteTxnMarkersResponse) {
	pair(x, request.Markers, response.Markers,
		func(q kmsg.WriteTxnMarkersRequestMarker) int64 { return q.ProducerID },
		func(a kmsg.WriteTxnMarkersResponseMarker) int64 { return a.ProducerID },
		func(q kmsg.WriteTxnMarkersRequestMarker, a kmsg.WriteTxnMarkersResponseMarker, _ bool) {
			eachPartition(x, q.Topics, a.Topics,
				func(it *item, _ place, _ int32, _ kmsg.WriteTxnMarkersResponseMarkerTopicPartition) {
					it.need(onCluster(opClusterAction), onCluster(opAlter))
					it.mayIf(q.ProducerID < 0 || q.ProducerEpoch < 0, kerr.InvalidRequest, kerr.UnknownServerError)
					it.may(kerr.InvalidProducerEpoch, kerr.TransactionCoordinatorFenced)
				})
		})
}
