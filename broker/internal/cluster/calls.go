package cluster

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/txn"
)

// call sends a Kafka request to a node, which may be this one. Each call has a
// connection to itself, and abandons it if no answer comes.
func (n *Node) call(node int32, request kmsg.Request) (kmsg.Response, error) {
	link, err := n.takeLink(node)
	if err != nil {
		return nil, err
	}
	response, err := n.exchange(link, request)
	idle := &n.idleLinks[node-1]
	if err != nil {
		// Whatever broke this connection has likely broken the idle ones too.
		for _, other := range append(*idle, link) {
			other.Close()
		}
		*idle = nil
		return nil, err
	}
	if len(*idle) < n.Config.IdleLinks {
		*idle = append(*idle, link)
	} else {
		link.Close()
	}
	return response, nil
}

func (n *Node) takeLink(node int32) (*peer.Link, error) {
	for idle := &n.idleLinks[node-1]; len(*idle) > 0; {
		link := (*idle)[len(*idle)-1]
		*idle = (*idle)[:len(*idle)-1]
		if !link.Frames.Conn.WasReset() {
			return link, nil
		}
		link.Close()
	}
	return n.mesh.Dial(node, peer.Requests)
}

func (n *Node) exchange(link *peer.Link, request kmsg.Request) (kmsg.Response, error) {
	const correlationID = 1
	var formatter kmsg.RequestFormatter
	if err := link.Frames.Conn.Write(formatter.AppendRequest(make([]byte, 0, 160), request, correlationID)); err != nil {
		return nil, err
	}
	frame, err := link.Frames.Next(n.Patience())
	if err != nil {
		return nil, err
	}
	// The header is the correlation id and an empty list of tags.
	if len(frame) < 5 || binary.BigEndian.Uint32(frame) != correlationID {
		return nil, errors.New("a node's answer has a malformed header")
	}
	response := request.ResponseKind()
	return response, response.ReadFrom(frame[5:])
}

// answers collects an error code for each partition of a request. Those that the
// response leaves out keep the fallback.
type answers struct {
	partitions []txn.Partition
	errs       []*kerr.Error
	next       int
}

func newAnswers(partitions []txn.Partition, fallback *kerr.Error) *answers {
	a := &answers{partitions: partitions, errs: make([]*kerr.Error, len(partitions))}
	for i := range a.errs {
		a.errs[i] = fallback
	}
	return a
}

// add takes the next answer. Nodes answer in the order asked.
func (a *answers) add(topic string, index int32, code int16) {
	if a.next < len(a.partitions) && a.partitions[a.next] == (txn.Partition{Topic: topic, Index: index}) {
		a.errs[a.next] = kerr.TypedErrorForCode(code)
		a.next++
	}
}

// Leader is part of txn.Cluster.
func (n *Node) Leader(p txn.Partition) (node int32, deleted bool) {
	if r := n.Replica(p.Topic, p.Index); r != nil {
		return r.Group.Leadership().Node, false
	}
	return 0, n.CatchUp() && n.Replica(p.Topic, p.Index) == nil
}

// WriteMarker is part of txn.Cluster.
func (n *Node) WriteMarker(node int32, m txn.Marker, partitions []txn.Partition) []*kerr.Error {
	marker := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: m.ID, ProducerEpoch: m.Epoch, Committed: m.Commit, CoordinatorEpoch: m.CoordinatorEpoch, TransactionVersion: 1,
	}
	if m.TV2 {
		marker.TransactionVersion = 2
	}
	txn.ByTopic(partitions, func(topic string, indexes []int32) {
		marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: indexes})
	})
	result := newAnswers(partitions, kerr.NetworkException)
	response, err := n.call(node, &kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}})
	if err == nil {
		for _, answered := range response.(*kmsg.WriteTxnMarkersResponse).Markers {
			for _, topic := range answered.Topics {
				for _, p := range topic.Partitions {
					result.add(topic.Topic, p.Partition, p.ErrorCode)
				}
			}
		}
	}
	return result.errs
}

// Enlist asks a transaction's coordinator about partitions that this node is
// about to write to: under version 2 to add them, and under version 1 whether
// the producer has.
func (n *Node) Enlist(id string, p txn.Producer, tv2 bool, partitions []txn.Partition) []*kerr.Error {
	result := newAnswers(partitions, kerr.CoordinatorNotAvailable)
	var node int32
	if r := n.CoordinatorPartition(metadata.TransactionsTopic, id); r != nil {
		node = r.Group.Leadership().Node
	}
	if node == 0 {
		return result.errs
	}
	transaction := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: id, ProducerID: p.ID, ProducerEpoch: p.Epoch, VerifyOnly: !tv2}
	txn.ByTopic(partitions, func(topic string, indexes []int32) {
		transaction.Topics = append(transaction.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: topic, Partitions: indexes})
	})
	response, err := n.call(node, &kmsg.AddPartitionsToTxnRequest{Version: 5, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{transaction}})
	if err != nil {
		return result.errs
	}
	for _, answered := range response.(*kmsg.AddPartitionsToTxnResponse).Transactions {
		for _, topic := range answered.Topics {
			for _, p := range topic.Partitions {
				result.add(topic.Topic, p.Partition, p.ErrorCode)
			}
		}
	}
	n.Host.ProbeStall(txn.ProbeChecked)
	return result.errs
}
