package wire

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/cluster"
)

// anyEpoch skips the check of the leader epoch.
const anyEpoch = -1

// replica finds a partition. It may wait, because it calls one unknown only when
// the metadata is current.
func (c *connection) replica(topic string, index int32) (*cluster.Replica, *kerr.Error) {
	r := c.node.Replica(topic, index)
	if r == nil {
		if !c.catchUp() {
			return nil, c.api.unavailable
		}
		if r = c.node.Replica(topic, index); r == nil {
			return nil, kerr.UnknownTopicOrPartition
		}
	}
	return r, nil
}

// topicName finds a topic by id, as replica does by name.
func (c *connection) topicName(id [16]byte) (string, *kerr.Error) {
	if c.node.Metadata.TopicByID(id) == nil && !c.catchUp() {
		return "", c.api.unavailable
	}
	if topic := c.node.Metadata.TopicByID(id); topic != nil {
		return topic.Name, nil
	}
	return "", kerr.UnknownTopicID
}

// led is a partition that this node led in term, when the request looked.
type led struct {
	*cluster.Replica
	term uint64
}

// lead authorizes op on a partition, and finds it if this node is its leader in
// the epoch that the client expects.
func (c *connection) lead(op kmsg.ACLOperation, topic string, index, epoch int32) (led, *kerr.Error) {
	if err := c.authorizeTopic(op, topic); err != nil {
		return led{}, err
	}
	return c.leadAnyway(topic, index, epoch)
}

// leadAnyway is lead for a request that is authorized otherwise.
func (c *connection) leadAnyway(topic string, index, epoch int32) (led, *kerr.Error) {
	r, err := c.replica(topic, index)
	if err != nil {
		return led{}, err
	}
	p := led{r, r.Group.ServingTerm()}
	switch {
	case p.term == 0:
		return led{}, kerr.NotLeaderForPartition
	case epoch >= 0 && uint64(epoch) < p.term:
		return led{}, kerr.FencedLeaderEpoch
	case epoch >= 0 && uint64(epoch) > p.term:
		return led{}, kerr.UnknownLeaderEpoch
	}
	return p, nil
}

// leadNow is lead for an answer that must be current, and not a deposed leader's.
func (c *connection) leadNow(op kmsg.ACLOperation, topic string, index, epoch int32) (led, *kerr.Error) {
	return confirmed(c.lead(op, topic, index, epoch))
}

// confirmed waits for a quorum to say that a partition which was found is still led here.
func confirmed(p led, err *kerr.Error) (led, *kerr.Error) {
	if err == nil && !p.Confirm(p.term) {
		return led{}, kerr.NotLeaderForPartition
	}
	return p, err
}

// readableEnd is the offset at which a reader of this isolation level must stop.
func (p led) readableEnd(committedOnly bool) int64 {
	if committedOnly {
		return p.Log.LastStableOffset()
	}
	return p.Log.HighWatermark()
}
