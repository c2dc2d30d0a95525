package group

import (
	"encoding/binary"
	"maps"
	"slices"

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
	ids := slices.AppendSeq(c.store.groupIDs(), maps.Keys(c.active))
	slices.Sort(ids)
	var groups []kmsg.ListGroupsResponseGroup
	for _, id := range slices.Compact(ids) {
		m, _ := c.lookup(id)
		groups = append(groups, kmsg.ListGroupsResponseGroup{
			Group: id, ProtocolType: m.protocolType, GroupState: m.state.String(), GroupType: "classic",
		})
	}
	return groups, nil
}

// Describe returns a group's state and members. Subscriptions and assignments
// are shown only while it is stable.
func (c *Coordinator) Describe(group string) (kmsg.DescribeGroupsResponseGroup, *kerr.Error) {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group = group
	m, err := c.existing(group)
	if err != nil {
		return described, err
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
	m, err := c.existing(group)
	if err != nil {
		return err
	}
	if m.state != empty {
		return kerr.NonEmptyGroup
	}
	now := c.host.UnixMilli()
	var tombstones []batch.Record
	for _, tp := range c.store.partitions(group) {
		tombstones = append(tombstones, offsetRecord(group, tp, nil, now))
	}
	if g := c.active[group]; g != nil {
		g.promised, g.saveDue = nil, false
		c.settle(g)
	}
	return c.log.Append(append(tombstones, metadataRecord(group, nil, now)))
}

// DeleteOffsets removes offsets of topics that no member subscribes to. It
// returns an error for each partition, or one for the request.
func (c *Coordinator) DeleteOffsets(group string, partitions []TopicPartition) ([]*kerr.Error, *kerr.Error) {
	if err := c.admit(group); err != nil {
		return nil, err
	}
	m, err := c.existing(group)
	if err != nil {
		return nil, err
	}
	if m.state != empty && m.protocolType != consumerProtocolType {
		return nil, kerr.NonEmptyGroup
	}
	subscribed, known := m.subscribedTopics()
	errs := make([]*kerr.Error, len(partitions))
	var tombstones []batch.Record
	for i, tp := range partitions {
		switch {
		case !known || subscribed[tp.Topic]:
			errs[i] = kerr.GroupSubscribedToTopic
		case c.store.offsets[group][tp] != nil:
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

// existing waits until the group's state is known to be current, and returns it.
func (c *Coordinator) existing(group string) (*membership, *kerr.Error) {
	if err := c.confirm(); err != nil {
		return nil, err
	}
	m, exists := c.lookup(group)
	if !exists {
		return nil, kerr.GroupIDNotFound
	}
	return m, nil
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
