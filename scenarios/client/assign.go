package client

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// claim is what one member says it owns, and since which generation.
type claim struct {
	generation int32
	owned      []Partition
}

// share spreads partitions evenly and moves as few as it can. One that must move
// goes to nobody, because its owner has to give it up first. Of two claims to a
// partition, that of the later generation holds. The turn decides who gets the
// odd ones.
func share(partitions []Partition, claims []claim, turn int) [][]Partition {
	owners := make([]int, len(partitions))
	for i, p := range partitions {
		owners[i] = -1
		for member, c := range claims {
			if slices.Contains(c.owned, p) && (owners[i] < 0 || c.generation > claims[owners[i]].generation) {
				owners[i] = member
			}
		}
	}
	shares := make([][]Partition, len(claims))
	quota := (len(partitions) + len(claims) - 1) / len(claims)
	for i, p := range partitions {
		if member := owners[i]; member >= 0 && len(shares[member]) < quota {
			shares[member] = append(shares[member], p)
		}
	}
	for i, p := range partitions {
		if owners[i] >= 0 {
			continue
		}
		poorest := turn % len(claims)
		for member := range shares {
			if len(shares[member]) < len(shares[poorest]) {
				poorest = member
			}
		}
		shares[poorest] = append(shares[poorest], p)
	}
	for _, s := range shares {
		slices.SortFunc(s, Partition.Compare)
	}
	return shares
}

func subscription(all, owned []Partition, generation int32) []byte {
	meta := kmsg.ConsumerMemberMetadata{Version: 2, Generation: generation}
	byTopic(all, func(topic string, _ []int32) { meta.Topics = append(meta.Topics, topic) })
	byTopic(owned, func(topic string, indexes []int32) {
		meta.OwnedPartitions = append(meta.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition{Topic: topic, Partitions: indexes})
	})
	return meta.AppendTo(nil)
}

// assignments is the group leader's answer to the members' subscriptions.
func assignments(partitions []Partition, members []kmsg.JoinGroupResponseMember) ([]kmsg.SyncGroupRequestGroupAssignment, error) {
	if len(members) == 0 {
		return nil, fmt.Errorf("%w to JoinGroup: the leader got no members", ErrMalformed)
	}
	slices.SortFunc(members, func(a, b kmsg.JoinGroupResponseMember) int { return cmp.Compare(a.MemberID, b.MemberID) })
	claims, turn := make([]claim, len(members)), 0
	for i, member := range members {
		var meta kmsg.ConsumerMemberMetadata
		if err := meta.ReadFrom(member.ProtocolMetadata); err != nil {
			return nil, fmt.Errorf("%w to JoinGroup: the subscription of %s: %w", ErrMalformed, member.MemberID, err)
		}
		claims[i].generation, turn = meta.Generation, max(turn, int(meta.Generation))
		for _, topic := range meta.OwnedPartitions {
			claims[i].owned = appendPartitions(claims[i].owned, topic.Topic, topic.Partitions)
		}
	}
	var answers []kmsg.SyncGroupRequestGroupAssignment
	for i, owned := range share(partitions, claims, turn) {
		var assignment kmsg.ConsumerMemberAssignment
		byTopic(owned, func(topic string, indexes []int32) {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: indexes})
		})
		answers = append(answers, kmsg.SyncGroupRequestGroupAssignment{MemberID: members[i].MemberID, MemberAssignment: assignment.AppendTo(nil)})
	}
	return answers, nil
}

// assigned decodes a member's share of all the partitions.
func assigned(encoded []byte, all []Partition) ([]Partition, error) {
	if len(encoded) == 0 {
		return nil, nil
	}
	var assignment kmsg.ConsumerMemberAssignment
	if err := assignment.ReadFrom(encoded); err != nil {
		return nil, fmt.Errorf("%w to SyncGroup: %w", ErrMalformed, err)
	}
	var owned []Partition
	for _, topic := range assignment.Topics {
		owned = appendPartitions(owned, topic.Topic, topic.Partitions)
	}
	for i, p := range owned {
		if !slices.Contains(all, p) || slices.Contains(owned[:i], p) {
			return nil, fmt.Errorf("%w to SyncGroup: it assigns %s twice, or without being asked to", ErrMalformed, p)
		}
	}
	return owned, nil
}

func appendPartitions(to []Partition, topic string, indexes []int32) []Partition {
	for _, index := range indexes {
		to = append(to, Partition{topic, index})
	}
	return to
}
