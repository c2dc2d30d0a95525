package group

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

const consumerProtocolType = "consumer"

// List returns the coordinator's groups in order of id.
func (c *Coordinator) List() ([]kmsg.ListGroupsResponseGroup, *kerr.Error) {
	if err := c.confirm(); err != nil {
		return nil, err
	}
	var groups []kmsg.ListGroupsResponseGroup
	for _, id := range c.groupIDs() {
		if g := c.managed[id]; g != nil {
			kind := g.Protocol().String()
			groups = append(groups, kmsg.ListGroupsResponseGroup{
				Group: id, ProtocolType: kind, GroupState: g.State(), GroupType: kind,
			})
			continue
		}
		m, _ := c.lookup(id)
		groups = append(groups, kmsg.ListGroupsResponseGroup{
			Group: id, ProtocolType: m.protocolType, GroupState: m.state.String(), GroupType: "classic",
		})
	}
	assertListedInOrder(groups)
	c.assertTidy()
	return groups, nil
}

// Describe returns a classic group's state and members. Subscriptions and assignments
// are shown only while it is stable.
func (c *Coordinator) Describe(group string) (kmsg.DescribeGroupsResponseGroup, *kerr.Error) {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group = group
	if err := c.confirm(); err != nil {
		return described, err
	}
	m, exists := c.lookup(group)
	if !exists || c.managed[group] != nil {
		return described, kerr.GroupIDNotFound
	}
	described.State, described.ProtocolType = m.state.String(), m.protocolType
	for _, mem := range m.members {
		shown := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: mem.id, InstanceID: mem.instanceID, ClientID: mem.client.ID, ClientHost: mem.client.Host,
		}
		if m.state == stable {
			described.Protocol, shown.MemberAssignment = m.protocol, mem.assignment
			shown.ProtocolMetadata, _ = mem.metadata(m.protocol)
		}
		described.Members = append(described.Members, shown)
	}
	return described, nil
}

// Delete removes an empty group with its offsets, pending ones included.
func (c *Coordinator) Delete(group string) *kerr.Error {
	if err := c.confirm(); err != nil {
		return err
	}
	classic, exists := c.lookup(group)
	switch g := c.managed[group]; {
	case g == nil && !exists:
		return kerr.GroupIDNotFound
	case g != nil && g.Size() > 0, classic.state != empty:
		return kerr.NonEmptyGroup
	}
	var tombstones []batch.Record
	for _, tp := range c.store.partitions(group) {
		tombstones = append(tombstones, offsetRecord(group, tp, nil, c.host.UnixMilli()))
	}
	return c.remove(group, tombstones)
}

// remove deletes an empty group, in one write with the tombstones of its offsets.
func (c *Coordinator) remove(group string, tombstones []batch.Record) *kerr.Error {
	if g := c.managed[group]; g != nil {
		return c.dissolve(g, tombstones)
	}
	c.abandonClassic(group)
	return c.log.Append(append(tombstones, metadataRecord(group, nil, c.host.UnixMilli())))
}

// DeleteOffsets removes offsets of topics that no member subscribes to. It
// returns an error for each partition, or one for the request.
func (c *Coordinator) DeleteOffsets(group string, partitions []TopicPartition) ([]*kerr.Error, *kerr.Error) {
	if err := c.admit(group); err != nil {
		return nil, err
	}
	if err := c.confirm(); err != nil {
		return nil, err
	}
	subscribes, err := c.subscription(group)
	if err != nil {
		return nil, err
	}
	errs := make([]*kerr.Error, len(partitions))
	var tombstones []batch.Record
	deleted := map[TopicPartition]bool{} // each tombstone repeats the group's id, so none is written twice
	for i, tp := range partitions {
		switch {
		case subscribes(tp.Topic):
			errs[i] = kerr.GroupSubscribedToTopic
		case c.store.offsets[group][tp] != nil && !deleted[tp]:
			deleted[tp] = true
			tombstones = append(tombstones, offsetRecord(group, tp, nil, c.host.UnixMilli()))
		}
	}
	if len(tombstones) > 0 {
		if err := c.log.Append(tombstones); err != nil {
			return nil, err
		}
	}
	return errs, nil
}

// subscription tells the topics that a group's members may be reading.
func (c *Coordinator) subscription(group string) (func(topic string) bool, *kerr.Error) {
	if g := c.managed[group]; g != nil {
		return g.Subscribes, nil
	}
	m, exists := c.lookup(group)
	switch {
	case !exists:
		return nil, kerr.GroupIDNotFound
	case m.state != empty && m.protocolType != consumerProtocolType:
		return nil, kerr.NonEmptyGroup
	}
	subscribed, known := m.subscribedTopics()
	return func(topic string) bool { return !known || subscribed[topic] }, nil
}

// subscribedTopics reads the members' consumer subscriptions. It reports false
// if one cannot be read, since that member may be consuming anything.
func (m *membership) subscribedTopics() (map[string]bool, bool) {
	topics := map[string]bool{}
	for _, mem := range m.members {
		for _, p := range mem.protocols {
			if len(p.Metadata) < 2 {
				return nil, false
			}
			// Every version starts with the fields of version 0.
			asVersion0 := append(binary.BigEndian.AppendUint16(nil, 0), p.Metadata[2:]...)
			var subscription kmsg.ConsumerMemberMetadata
			if subscription.ReadFrom(asVersion0) != nil {
				return nil, false
			}
			for _, topic := range subscription.Topics {
				topics[topic] = true
			}
		}
	}
	return topics, true
}
