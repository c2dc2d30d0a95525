package groups

import (
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// groupBytes is the broker's limit on what a group stores at a time. Only the moves of this file come near it.
const groupBytes = 30_000

// fillGroup pads a join so that its group reaches the limit, or passes it by a byte.
func (d *scene) fillGroup(request *kmsg.JoinGroupRequest) {
	subscription := kmsg.ConsumerMemberMetadata{UserData: make([]byte, groupBytes)}
	request.Protocols = []offer{{Name: "range", Metadata: subscription.AppendTo(nil)}}
	excess := d.classic.bytesWith(request, d.from.id) - groupBytes - d.upTo(1)
	subscription.UserData = subscription.UserData[min(excess, groupBytes):]
	request.Protocols[0].Metadata = subscription.AppendTo(nil)
}

// fillManagedGroup has members join a group of its own, which has room for two of them.
func (d *scene) fillManagedGroup() {
	name, rack := d.name+"-full", strings.Repeat("r", groupBytes*2/5)
	beat := func(id string, epoch int32, want *kerr.Error) {
		request := d.consumerRequest(beat{identity: identity{id: id, generation: epoch}, rack: rack, stated: true})
		request.Group, request.SubscribedTopicNames = name, []string{}
		got := send[kmsg.ConsumerGroupHeartbeatResponse](d, d.address, request).ErrorCode
		d.expect(&kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: got},
			&kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: code(want)})
	}
	beat("a", joinEpoch, nil)
	beat("b", joinEpoch, nil)
	if d.chance(50) {
		d.failOver()
	}
	beat("c", joinEpoch, kerr.GroupMaxSizeReached)
	beat("a", joinEpoch, nil)
	beat("b", leaveEpoch, nil)
	beat("c", joinEpoch, nil)
}

// fillOffsets commits under a group id so long that one batch holds it three times.
func (d *scene) fillOffsets() {
	name, topic := d.name+strings.Repeat("x", groupBytes*3/10), d.topics.prefix+"wide"
	if d.retention > 0 {
		return
	}
	d.createTopic(topic, 4)
	commit := func(want *kerr.Error, indexes ...int32) {
		answer := kmsg.OffsetCommitResponseTopic{Topic: topic}
		for _, index := range indexes {
			answer.Partitions = append(answer.Partitions,
				kmsg.OffsetCommitResponseTopicPartition{Partition: index, ErrorCode: code(want)})
		}
		got := send[kmsg.OffsetCommitResponse](d, d.address, outsidersCommit(name, topic, indexes...))
		d.expect(got, &kmsg.OffsetCommitResponse{Topics: []kmsg.OffsetCommitResponseTopic{answer}})
	}
	remove := func() {
		got := send[kmsg.DeleteGroupsResponse](d, d.address, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{name}})
		d.expect(got, &kmsg.DeleteGroupsResponse{Groups: []kmsg.DeleteGroupsResponseGroup{{Group: name}}})
	}
	commit(nil, 0, 1, 2)
	commit(kerr.InvalidCommitOffsetSize, 3)
	commit(nil, 0)
	commit(kerr.InvalidCommitOffsetSize, 0, 1, 2, 0)
	remove()

	// Each of the two fits alone, so the group may end up past its limit. It must work on all the same.
	commit(nil, 0, 1)
	d.race(outsidersCommit(name, topic, 2), outsidersCommit(name, topic, 3))
	commit(nil, 0)
	remove()
	d.deleteTopic(topic)
}

func outsidersCommit(group, topic string, indexes ...int32) *kmsg.OffsetCommitRequest {
	asked := kmsg.OffsetCommitRequestTopic{Topic: topic}
	for _, index := range indexes {
		asked.Partitions = append(asked.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: index})
	}
	return &kmsg.OffsetCommitRequest{
		Version: 9, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{asked},
	}
}

// race has each client send one of the requests at the same instant, and waits for answers that it does not judge.
func (d *scene) race(requests ...kmsg.Request) {
	if d.err != nil {
		return
	}
	for _, c := range d.clients {
		_, _ = c.TryAt(d.address, &kmsg.ApiVersionsRequest{}, 0) // so that neither has to connect first
	}
	left := len(requests)
	for i, request := range requests {
		d.s.Host.Go("race", func() {
			if _, err := d.clients[i].TryAt(d.address, request, 0); err != nil {
				d.stop(fmt.Errorf("%w: %w", errUnanswered, err))
			}
			left--
		})
	}
	for left > 0 {
		d.s.Host.Sleep(d.unit)
	}
}

// tryOddGroupIDs sends requests with the longest id that there can be, and with blank ones.
func (d *scene) tryOddGroupIDs() {
	longest := &kmsg.HeartbeatRequest{Version: 4, Group: strings.Repeat("x", math.MaxInt16)}
	d.expect(send[kmsg.HeartbeatResponse](d, d.address, longest),
		&kmsg.HeartbeatResponse{ErrorCode: kerr.UnknownMemberID.Code})
	d.expect(send[kmsg.OffsetDeleteResponse](d, d.address, &kmsg.OffsetDeleteRequest{}),
		&kmsg.OffsetDeleteResponse{ErrorCode: kerr.InvalidGroupID.Code})

	want := kmsg.NewConsumerGroupDescribeResponseGroup()
	want.Group, want.ErrorCode = " ", kerr.InvalidGroupID.Code
	blank := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{want.Group}}
	d.expect(send[kmsg.ConsumerGroupDescribeResponse](d, d.address, blank),
		&kmsg.ConsumerGroupDescribeResponse{Groups: []kmsg.ConsumerGroupDescribeResponseGroup{want}})
}
