package protocol

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topic is the state of a name.
type topic struct {
	// partitions is 0 while no topic has the name.
	partitions int32
	// most is the greatest that partitions has been. A node may serve a partition before it hears of its deletion.
	most int32
	// id is zero until an answer shows it.
	id      topicID
	configs configs
}

const offsetsTopic = "__consumer_offsets"

func internal(name string) bool { return name == offsetsTopic || name == "__transaction_state" }

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func legalName(name string) bool { return topicName.MatchString(name) && name != "." && name != ".." }

// findsPartition holds an answer that says whether a partition exists to the state of its topic.
func (it *item) findsPartition(p place, id topicID) {
	mayBeOld := it.request.Key() == kmsg.Metadata.Int16()
	if id != (topicID{}) {
		_, known := it.names[id]
		it.refuseIf(!known, "no topic has that id", kerr.UnknownTopicID)
		it.mayIf(it.deleted[p.topic] || !it.strict || mayBeOld, kerr.UnknownTopicID, kerr.InconsistentTopicID)
	}
	it.refuseIf(p.index < 0, "no partition has that number")
	it.may(kerr.UnknownTopicOrPartition)
	it.mayIf(!legalName(p.topic), kerr.InvalidTopicException)
	switch {
	case internal(p.topic) || p.index < 0:
	case it.ok():
		it.topics.observe(p.topic, it, func(t topic) bool { return p.index < t.most })
	case it.is(kerr.UnknownTopicOrPartition) && !mayBeOld:
		it.topics.observe(p.topic, it, func(t topic) bool { return p.index >= t.partitions })
	}
}

func metadata(x *exchange, request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) {
	if request.Topics == nil || x.version == 0 && len(request.Topics) == 0 {
		for _, t := range response.Topics {
			it := x.item(text(t.Topic), t.ErrorCode)
			it.need(onTopic(opDescribe, it.name))
			it.describesTopic(request, t)
		}
		return
	}
	name := func(given *string, id topicID) string {
		if id != (topicID{}) && text(given) == "" {
			return x.nameOf(id)
		}
		return text(given)
	}
	pair(x, request.Topics, response.Topics,
		func(q kmsg.MetadataRequestTopic) string { return name(q.Topic, q.TopicID) },
		func(a kmsg.MetadataResponseTopic) string { return name(a.Topic, a.TopicID) },
		func(q kmsg.MetadataRequestTopic, a kmsg.MetadataResponseTopic, _ bool) {
			it := x.item(name(q.Topic, q.TopicID), a.ErrorCode)
			it.need(onTopic(opDescribe, it.name))
			it.findsPartition(place{it.name, int32(max(len(a.Partitions)-1, 0))}, q.TopicID)
			it.describesTopic(request, a)
		})
}

func (it *item) describesTopic(request *kmsg.MetadataRequest, a kmsg.MetadataResponseTopic) {
	if !it.ok() {
		it.require(len(a.Partitions) == 0, "it has partitions of %s beside an error", it.name)
		return
	}
	it.require(len(a.Partitions) > 0, "%s has no partitions", it.name)
	it.require(it.version < 1 || a.IsInternal == internal(it.name) || !it.strict,
		"it mistakes whether %s is internal", it.name)
	seen := map[int32]bool{}
	for _, p := range a.Partitions {
		it.require(!seen[p.Partition] && p.Partition >= 0 && int(p.Partition) < len(a.Partitions),
			"the partitions of %s are not numbered from 0", it.name)
		seen[p.Partition] = true
		it.require(p.ErrorCode != 0 || slices.Contains(p.Replicas, p.Leader), "a leader of %s is no replica", it.name)
	}
	it.permits(request.IncludeTopicAuthorizedOperations, a.AuthorizedOperations, onTopic(0, it.name),
		opRead, opWrite, opCreate, opDelete, opAlter, opDescribe, opDescribeConfigs, opAlterConfigs)
}

// administers is for an item that the controller serves.
func (it *item) administers(repeated bool, timeoutMs int32) {
	it.refuseIf(repeated, "the request names it twice", kerr.InvalidRequest)
	it.refuseIf(timeoutMs <= 0, "the request has no time")
}

// changeTopic applies a change to a topic that must exist, unless the request is only to be validated.
func (it *item) changeTopic(name string, validateOnly bool, r rule[topic]) {
	it.may(kerr.UnknownTopicOrPartition)
	it.topics.change(name, it, func(t topic) []topic {
		if t.partitions == 0 {
			return only(it.could(kerr.UnknownTopicOrPartition), t)
		}
		next := r(t)
		if validateOnly {
			return only(len(next) > 0, t)
		}
		return next
	})
}

// places checks one partition's replicas. Which brokers there are is not modelled, beyond that they are few.
func (it *item) places(replicas []int32) {
	const noSuchBroker = 100
	distinct := slices.Compact(slices.Sorted(slices.Values(replicas)))
	unknown := slices.ContainsFunc(replicas, func(node int32) bool { return node < 0 || node >= noSuchBroker })
	it.refuseIf(len(replicas) == 0 || len(distinct) < len(replicas) || unknown,
		"its replicas are not distinct brokers", kerr.InvalidReplicaAssignment)
	it.mayIf(!it.strict, kerr.InvalidReplicaAssignment)
}

func (it *item) plansTopic(q kmsg.CreateTopicsRequestTopic) {
	const tooManyReplicas = 100
	it.refuseIf(!legalName(q.Topic), "its name is illegal", kerr.InvalidTopicException)
	it.refuseIf(q.Topic == "__cluster_metadata", "its name is Kafka's own", kerr.InvalidRequest)
	it.refuseIf(q.NumPartitions == 0 || q.NumPartitions < -1, "it has no partitions", kerr.InvalidPartitions)
	it.refuseIf(q.ReplicationFactor == 0 || q.ReplicationFactor < -1 || q.ReplicationFactor >= tooManyReplicas,
		"its replication factor cannot be met", kerr.InvalidReplicationFactor)
	it.mayIf(!it.strict, kerr.InvalidReplicationFactor) // Kafka counts only the brokers that are up
	it.refuseIf(len(q.ReplicaAssignment) > 0 && (q.NumPartitions != -1 || q.ReplicationFactor != -1),
		"it has both counts and an assignment", kerr.InvalidRequest)
	seen := map[int32]bool{}
	for _, a := range q.ReplicaAssignment {
		it.refuseIf(seen[a.Partition] || a.Partition < 0 || int(a.Partition) >= len(q.ReplicaAssignment),
			"its partitions are not numbered from 0", kerr.InvalidReplicaAssignment)
		seen[a.Partition] = true
		it.places(a.Replicas)
	}
}

func createTopics(x *exchange, request *kmsg.CreateTopicsRequest, response *kmsg.CreateTopicsResponse) {
	pair(x, request.Topics, response.Topics,
		func(q kmsg.CreateTopicsRequestTopic) string { return q.Topic },
		func(a kmsg.CreateTopicsResponseTopic) string { return a.Topic },
		func(q kmsg.CreateTopicsRequestTopic, a kmsg.CreateTopicsResponseTopic, repeated bool) {
			it := x.item(q.Topic, a.ErrorCode)
			it.need(onTopic(opCreate, q.Topic), onCluster(opCreate))
			it.administers(repeated, request.TimeoutMillis)
			it.plansTopic(q)
			asked, valid := configsOf(q)
			it.refuseIf(!valid, "a config is invalid", kerr.InvalidConfig)
			it.may(kerr.TopicAlreadyExists)
			count := max(q.NumPartitions, int32(len(q.ReplicaAssignment)), 1)
			described := it.ok() && x.version >= 5 && a.ConfigErrorCode == 0 && a.NumPartitions >= 0
			x.require(!described || a.NumPartitions == count, "it gives %s %d partitions", q.Topic, a.NumPartitions)
			x.topics.change(q.Topic, it, func(t topic) []topic {
				switch {
				case t.partitions > 0:
					return only(it.could(kerr.TopicAlreadyExists), t)
				case request.ValidateOnly || it.is(kerr.InvalidReplicationFactor, kerr.InvalidReplicaAssignment):
					return only(!it.is(kerr.TopicAlreadyExists), t)
				}
				return only(it.could(nil), topic{count, max(count, t.most), a.TopicID, asked})
			})
		})
}

func doomedTopics(request *kmsg.DeleteTopicsRequest) []kmsg.DeleteTopicsRequestTopic {
	doomed := slices.Clone(request.Topics)
	for _, name := range request.TopicNames {
		doomed = append(doomed, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return doomed
}

func deleteTopics(x *exchange, request *kmsg.DeleteTopicsRequest, response *kmsg.DeleteTopicsResponse) {
	pair(x, doomedTopics(request), response.Topics,
		func(q kmsg.DeleteTopicsRequestTopic) string { return cmp.Or(text(q.Topic), x.nameOf(q.TopicID)) },
		func(a kmsg.DeleteTopicsResponseTopic) string { return cmp.Or(text(a.Topic), x.nameOf(a.TopicID)) },
		func(q kmsg.DeleteTopicsRequestTopic, a kmsg.DeleteTopicsResponseTopic, repeated bool) {
			name, byID := cmp.Or(text(q.Topic), x.nameOf(q.TopicID)), q.TopicID != topicID{}
			it := x.item(name, a.ErrorCode)
			it.need(onTopic(opDelete, name), onCluster(opDelete))
			it.administers(repeated, request.TimeoutMillis)
			it.refuseIf(byID && q.Topic != nil, "it has both a name and an id", kerr.InvalidRequest)
			missing := kerr.UnknownTopicOrPartition
			if byID {
				missing = kerr.UnknownTopicID
			}
			it.may(missing)
			x.topics.change(name, it, func(t topic) []topic {
				unseen := t.id == topicID{}
				found := t.partitions > 0 && (!byID || unseen || t.id == q.TopicID)
				return slices.Concat(
					only(found && it.could(nil), topic{most: t.most}),
					only((!found || byID && unseen) && it.is(missing), t))
			})
		})
}

func createPartitions(x *exchange, request *kmsg.CreatePartitionsRequest, response *kmsg.CreatePartitionsResponse) {
	pair(x, request.Topics, response.Topics,
		func(q kmsg.CreatePartitionsRequestTopic) string { return q.Topic },
		func(a kmsg.CreatePartitionsResponseTopic) string { return a.Topic },
		func(q kmsg.CreatePartitionsRequestTopic, a kmsg.CreatePartitionsResponseTopic, repeated bool) {
			it := x.item(q.Topic, a.ErrorCode)
			it.need(onTopic(opAlter, q.Topic))
			it.administers(repeated, request.TimeoutMillis)
			it.may(kerr.InvalidPartitions)
			it.mayIf(len(q.Assignment) > 0, kerr.InvalidReplicaAssignment)
			it.mayIf(!x.strict, kerr.InvalidReplicationFactor)
			for _, assigned := range q.Assignment {
				it.places(assigned.Replicas)
			}
			it.changeTopic(q.Topic, request.ValidateOnly, func(t topic) []topic {
				switch added := int(q.Count - t.partitions); {
				case added <= 0:
					return only(it.could(kerr.InvalidPartitions), t)
				case len(q.Assignment) > 0 && len(q.Assignment) != added:
					return only(it.could(kerr.InvalidReplicaAssignment), t)
				case it.is(kerr.InvalidReplicaAssignment, kerr.InvalidReplicationFactor):
					return only(!x.strict, t)
				}
				t.partitions, t.most = q.Count, max(t.most, q.Count)
				return only(it.could(nil), t)
			})
		})
}
