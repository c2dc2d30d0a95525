package trace

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
)

// producer is the identity under which a request is made.
type producer struct {
	transactionalID string
	id              int64
	epoch           int16
}

// request is one that the timeline draws, with what it says of a transaction.
type request struct {
	// event is its position in Timeline.events.
	event int
	key   kmsg.Key
	// from and to are lanes.
	from, to string
	sent     time.Duration
	producer
	// commit and raisesEpoch are of an EndTxn. The second is true under transaction version 2.
	commit, raisesEpoch bool
	// markers are those of a WriteTxnMarkers, and rounds has what each ends.
	markers []kmsg.WriteTxnMarkersRequestMarker
	rounds  []*round
	// byNode marks the AddPartitionsToTxn that a leader sends on behalf of the write that it serves.
	byNode, verifyOnly bool
	serves             *request

	answered   bool
	answeredAt time.Duration
	// refusal is the error of a reply from the coordinator.
	refusal error
	// txn is the history's transaction for which it was sent. See linkToHistory.
	txn checker.TxnID
}

// readRequest returns nil for a request that has no part in writing or committing.
func readRequest(m *tap.Message) *request {
	r := &request{key: kmsg.Key(m.Key), from: lane(sender(m)), to: lane(receiver(m)), sent: m.Sent}
	drawn := []kmsg.Key{
		kmsg.Produce, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn,
		kmsg.TxnOffsetCommit, kmsg.OffsetCommit, kmsg.EndTxn, kmsg.WriteTxnMarkers,
	}
	if !slices.Contains(drawn, r.key) {
		return nil
	}
	body, err := m.ReadRequest()
	if err != nil {
		return r
	}
	switch b := body.(type) {
	case *kmsg.ProduceRequest:
		r.producer = producerOfBatches(b)
	case *kmsg.InitProducerIDRequest:
		if b.TransactionalID != nil {
			r.producer = producer{*b.TransactionalID, b.ProducerID, b.ProducerEpoch}
		}
	case *kmsg.AddPartitionsToTxnRequest:
		r.producer = producer{b.TransactionalID, b.ProducerID, b.ProducerEpoch}
		if len(b.Transactions) > 0 {
			t := b.Transactions[0]
			r.producer = producer{t.TransactionalID, t.ProducerID, t.ProducerEpoch}
			r.byNode, r.verifyOnly = true, t.VerifyOnly
		}
	case *kmsg.AddOffsetsToTxnRequest:
		r.producer = producer{b.TransactionalID, b.ProducerID, b.ProducerEpoch}
	case *kmsg.TxnOffsetCommitRequest:
		r.producer = producer{b.TransactionalID, b.ProducerID, b.ProducerEpoch}
	case *kmsg.EndTxnRequest:
		const firstOfVersion2 = 5
		r.producer = producer{b.TransactionalID, b.ProducerID, b.ProducerEpoch}
		r.commit, r.raisesEpoch = b.Commit, b.Version >= firstOfVersion2
	case *kmsg.WriteTxnMarkersRequest:
		r.markers = b.Markers
	}
	return r
}

func producerOfBatches(b *kmsg.ProduceRequest) producer {
	if b.TransactionID == nil || len(b.Topics) == 0 || len(b.Topics[0].Partitions) == 0 {
		return producer{}
	}
	var batch kmsg.RecordBatch
	if batch.ReadFrom(b.Topics[0].Partitions[0].Records) != nil {
		return producer{}
	}
	return producer{*b.TransactionID, batch.ProducerID, batch.ProducerEpoch}
}

// adds reports whether the request asks the coordinator to open or widen a transaction.
func (r *request) adds() bool {
	return r.key == kmsg.AddOffsetsToTxn || r.key == kmsg.AddPartitionsToTxn && !r.verifyOnly
}

func (r *request) writes() bool { return r.key == kmsg.Produce || r.key == kmsg.TxnOffsetCommit }

func (r *request) accepted() bool { return r.answered && r.refusal == nil }

// refusalOf returns the first error in a coordinator's reply.
func refusalOf(reply *tap.Message) error {
	body, err := reply.ReadResponse()
	if err != nil {
		return err
	}
	var codes []int16
	switch b := body.(type) {
	case *kmsg.EndTxnResponse:
		codes = append(codes, b.ErrorCode)
	case *kmsg.AddOffsetsToTxnResponse:
		codes = append(codes, b.ErrorCode)
	case *kmsg.AddPartitionsToTxnResponse:
		codes = append(codes, b.ErrorCode)
		for _, topic := range b.Topics {
			for _, p := range topic.Partitions {
				codes = append(codes, p.ErrorCode)
			}
		}
		for _, txn := range b.Transactions {
			for _, topic := range txn.Topics {
				for _, p := range topic.Partitions {
					codes = append(codes, p.ErrorCode)
				}
			}
		}
	}
	for _, code := range codes {
		if code != 0 {
			return kerr.ErrorForCode(code)
		}
	}
	return nil
}

// markerEvents has an event for each partition in the reply to a WriteTxnMarkers.
func markerEvents(marker kmsg.WriteTxnMarkersRequestMarker, reply *tap.Message) (events []checker.Event) {
	body, err := reply.ReadResponse()
	if err != nil {
		return nil
	}
	outcome := "abort"
	if marker.Committed {
		outcome = "commit"
	}
	for _, answer := range body.(*kmsg.WriteTxnMarkersResponse).Markers {
		if answer.ProducerID != marker.ProducerID {
			continue
		}
		for _, topic := range answer.Topics {
			for _, p := range topic.Partitions {
				detail := []string{fmt.Sprintf("producer %d, epoch %d", marker.ProducerID, marker.ProducerEpoch)}
				if p.ErrorCode != 0 {
					detail = append(detail, "refused with "+kerr.TypedErrorForCode(p.ErrorCode).Message)
				}
				events = append(events, checker.Event{
					Kind: checker.MarkerEvent, Lane: lane(sender(reply)), Start: reply.Sent,
					Label:  fmt.Sprintf("%s %s/%d", outcome, topic.Topic, p.Partition),
					Detail: strings.Join(detail, ", "),
				})
			}
		}
	}
	return events
}
