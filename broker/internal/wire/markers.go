package wire

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/cluster"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/broker/internal/txn"
	"github.com/oncesim/oncesim/sim/host"
)

// marking is one marker on its way to one partition.
type marking struct {
	led
	command partition.Marker
	write   cluster.Write
	code    *int16
}

// writeTxnMarkers serves coordinators, and operators who abort a hanging transaction.
func (c *connection) writeTxnMarkers(request *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	response := kmsg.NewPtrWriteTxnMarkersResponse()
	markings := c.resolveMarkers(request, response)
	for i := range markings {
		if c.conn.WasReset() {
			return nil // the sender gave up during a wait, and the producer may have moved on
		}
		m := &markings[i]
		if !c.fromNode {
			c.node.ObserveOverruled(m.command.ProducerID)
		}
		m.command.Now = c.host.UnixMilli()
		m.write = m.Propose(m.term, m.command.Encode())
		c.pace(c.node.Config.WorkSliceBytes / accessesPerSlice)
	}
	for _, m := range markings {
		if *m.code = code(m.write.Wait(host.Forever).Err); *m.code == 0 {
			c.host.ProbeStall(txn.ProbeMarkerWritten)
		}
	}
	return response
}

func (c *connection) resolveMarkers(request *kmsg.WriteTxnMarkersRequest, response *kmsg.WriteTxnMarkersResponse) (markings []marking) {
	denied := c.authorizeCluster(kmsg.ACLOperationAlter)
	if denied != nil {
		denied = c.authorizeCluster(kmsg.ACLOperationClusterAction)
	}
	for _, marker := range request.Markers {
		answered := kmsg.WriteTxnMarkersResponseMarker{ProducerID: marker.ProducerID}
		command := partition.Marker{
			ProducerID: marker.ProducerID, Epoch: marker.ProducerEpoch, CoordinatorEpoch: marker.CoordinatorEpoch,
			Commit: marker.Committed, TV2: marker.TransactionVersion >= 2,
		}
		for _, topic := range marker.Topics {
			answers := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(topic.Partitions))
			answered.Topics = append(answered.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic, Partitions: answers})
			for i, index := range topic.Partitions {
				m, err := marking{command: command, code: &answers[i].ErrorCode}, denied
				switch {
				case err != nil:
				case topic.Topic == metadata.TransactionsTopic || marker.ProducerID < 0 || marker.ProducerEpoch < 0:
					err = kerr.InvalidRequest
				default:
					m.led, err = c.leadAnyway(topic.Topic, index, anyEpoch)
				}
				if answers[i].Partition, answers[i].ErrorCode = index, code(err); err == nil {
					markings = append(markings, m)
				}
			}
		}
		response.Markers = append(response.Markers, answered)
	}
	return markings
}
