package wire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/metadata"
)

// brokerDefault stands for a partition count or a replication factor left to the broker.
const brokerDefault = -1

// kafkaMetadataTopic is a name that Kafka keeps for itself. The metadata's own rules
// allow it, since a stored command that created it must still replay.
const kafkaMetadataTopic = "__cluster_metadata"

// outOfTime is what Kafka's controller answers, without doing anything, to a
// request whose timeout is 0 or less.
func outOfTime() metadata.Result {
	return declined(kerr.RequestTimedOut, "the request's timeout must be more than 0")
}

func (c *connection) createTopics(request *kmsg.CreateTopicsRequest) kmsg.Response {
	response := kmsg.NewPtrCreateTopicsResponse()
	var command metadata.CreateTopic
	eachOnce(request.Topics,
		func(asked kmsg.CreateTopicsRequestTopic) string { return asked.Topic },
		func(asked kmsg.CreateTopicsRequestTopic) (result metadata.Result) {
			if request.TimeoutMillis <= 0 {
				return outOfTime()
			}
			if command, result = c.planTopic(asked); result.Err != nil {
				return result
			}
			return c.change(command, request.ValidateOnly)
		},
		func(asked kmsg.CreateTopicsRequestTopic, result metadata.Result) {
			topic := kmsg.NewCreateTopicsResponseTopic()
			topic.Topic = asked.Topic
			if topic.ErrorCode, topic.ErrorMessage = answer(result); result.Err == nil {
				c.describeCreated(&topic, command)
				if !request.ValidateOnly {
					topic.TopicID = command.ID
				}
			}
			response.Topics = append(response.Topics, topic)
		})
	return response
}

// authorizeTopicOrCluster accepts op on the whole cluster in place of op on the topic.
func (c *connection) authorizeTopicOrCluster(op kmsg.ACLOperation, topic string) *kerr.Error {
	if c.authorizeCluster(op) == nil {
		return nil
	}
	return c.authorizeTopic(op, topic)
}

func (c *connection) planTopic(asked kmsg.CreateTopicsRequestTopic) (metadata.CreateTopic, metadata.Result) {
	if refused := c.admit(c.authorizeTopicOrCluster(kmsg.ACLOperationCreate, asked.Topic)); refused.Err != nil {
		return metadata.CreateTopic{}, refused
	}
	if asked.Topic == kafkaMetadataTopic {
		return metadata.CreateTopic{}, declined(kerr.InvalidRequest, "the name %s is Kafka's own", asked.Topic)
	}
	command := metadata.CreateTopic{
		Name: asked.Topic, ID: c.node.NewTopicID(), Partitions: asked.NumPartitions, Configs: map[string]string{}, Voters: c.node.Voters(),
	}
	if asked.NumPartitions == brokerDefault {
		command.Partitions = int32(max(1, len(asked.ReplicaAssignment)))
	}
	for _, config := range asked.Configs {
		if config.Value == nil {
			return command, declined(kerr.InvalidConfig, "the config %.80q has a null value", config.Name)
		}
		command.Configs[config.Name] = *config.Value
	}
	// As in Kafka, that the topic exists matters more than how it was to be placed.
	if refused := c.node.Metadata.Check(command); refused.Err != nil {
		return command, refused
	}
	return command, c.checkPlacement(asked)
}

// checkPlacement accepts whatever replication on every node satisfies.
func (c *connection) checkPlacement(asked kmsg.CreateTopicsRequestTopic) metadata.Result {
	factor, nodes := int(asked.ReplicationFactor), len(c.node.Endpoints)
	switch {
	case len(asked.ReplicaAssignment) > 0 && (factor != brokerDefault || asked.NumPartitions != brokerDefault):
		return declined(kerr.InvalidRequest, "with an assignment, the partition count and the replication factor must be -1")
	case factor != brokerDefault && (factor < 1 || factor > nodes):
		return declined(kerr.InvalidReplicationFactor, "the replication factor is %d, expected -1 or 1 to %d, the number of nodes", factor, nodes)
	}
	seen := make([]bool, len(asked.ReplicaAssignment))
	for _, assigned := range asked.ReplicaAssignment {
		if assigned.Partition < 0 || int(assigned.Partition) >= len(seen) || seen[assigned.Partition] {
			return declined(kerr.InvalidReplicaAssignment, "an assignment lists each partition once, counting from 0")
		}
		seen[assigned.Partition] = true
		if refused := c.checkReplicas(assigned.Replicas); refused.Err != nil {
			return refused
		}
	}
	return metadata.Result{}
}

func (c *connection) checkReplicas(replicas []int32) metadata.Result {
	if len(replicas) == 0 {
		return declined(kerr.InvalidReplicaAssignment, "a partition is assigned to no node")
	}
	for i, node := range replicas {
		if node < 1 || int(node) > len(c.node.Endpoints) || slices.Contains(replicas[:i], node) {
			return declined(kerr.InvalidReplicaAssignment, "node %d is unknown or listed twice; the nodes are 1 to %d", node, len(c.node.Endpoints))
		}
	}
	return metadata.Result{}
}

func (c *connection) describeCreated(topic *kmsg.CreateTopicsResponseTopic, command metadata.CreateTopic) {
	if err := c.authorizeTopic(kmsg.ACLOperationDescribeConfigs, command.Name); err != nil {
		topic.ConfigErrorCode = err.Code
		return
	}
	topic.NumPartitions, topic.ReplicationFactor = command.Partitions, int16(len(c.node.Endpoints))
	for _, def := range metadata.Catalog(command.Configs) {
		value, source := def.Lookup(c.node.Config.TopicDefaults, command.Configs)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: def.Name, Value: &value, Source: int8(source)})
	}
}

// topicRef is a topic by name or by id.
type topicRef struct {
	name string
	id   [16]byte
}

func (c *connection) deleteTopics(request *kmsg.DeleteTopicsRequest) kmsg.Response {
	var refs []topicRef
	for _, name := range request.TopicNames {
		refs = append(refs, topicRef{name: name})
	}
	for _, asked := range request.Topics {
		ref := topicRef{id: asked.TopicID}
		if asked.Topic != nil {
			ref.name = *asked.Topic
		}
		refs = append(refs, ref)
	}
	response := kmsg.NewPtrDeleteTopicsResponse()
	var deleted *metadata.Topic
	eachOnce(refs,
		func(ref topicRef) topicRef { return ref },
		func(ref topicRef) (result metadata.Result) {
			if request.TimeoutMillis <= 0 {
				return outOfTime()
			}
			deleted, result = c.deleteTopic(ref)
			return result
		},
		func(ref topicRef, result metadata.Result) {
			if result.Err == nil {
				ref = topicRef{deleted.Name, deleted.ID}
			}
			topic := kmsg.DeleteTopicsResponseTopic{TopicID: ref.id}
			if ref.name != "" || ref.id == [16]byte{} {
				topic.Topic = &ref.name
			}
			topic.ErrorCode, topic.ErrorMessage = answer(result)
			response.Topics = append(response.Topics, topic)
		})
	return response
}

func (c *connection) deleteTopic(ref topicRef) (*metadata.Topic, metadata.Result) {
	byID := ref.id != [16]byte{}
	if byID && ref.name != "" {
		return nil, declined(kerr.InvalidRequest, "a topic is given by its name or by its id, not both")
	}
	if refused := c.admit(nil); refused.Err != nil {
		return nil, refused
	}
	topic := c.node.Metadata.Topic(ref.name)
	if byID {
		if topic = c.node.Metadata.TopicByID(ref.id); topic == nil {
			return nil, metadata.Result{Err: kerr.UnknownTopicID}
		}
		ref.name = topic.Name
	}
	denial := c.authorizeTopicOrCluster(kmsg.ACLOperationDelete, ref.name)
	switch {
	case topic == nil && (denial == nil || c.authorizeTopic(kmsg.ACLOperationDescribe, ref.name) == nil):
		return nil, declined(kerr.UnknownTopicOrPartition, "the topic %.250q does not exist", ref.name)
	case denial != nil:
		return nil, metadata.Result{Err: denial}
	case byID:
		return topic, c.change(metadata.DeleteTopic{ID: topic.ID}, false)
	}
	return topic, c.changeTopic(metadata.DeleteTopic{ID: topic.ID}, false)
}

func (c *connection) createPartitions(request *kmsg.CreatePartitionsRequest) kmsg.Response {
	response := kmsg.NewPtrCreatePartitionsResponse()
	eachOnce(request.Topics,
		func(asked kmsg.CreatePartitionsRequestTopic) string { return asked.Topic },
		func(asked kmsg.CreatePartitionsRequestTopic) metadata.Result {
			if request.TimeoutMillis <= 0 {
				return outOfTime()
			}
			return c.growTopic(asked, request.ValidateOnly)
		},
		func(asked kmsg.CreatePartitionsRequestTopic, result metadata.Result) {
			topic := kmsg.CreatePartitionsResponseTopic{Topic: asked.Topic}
			topic.ErrorCode, topic.ErrorMessage = answer(result)
			response.Topics = append(response.Topics, topic)
		})
	return response
}

func (c *connection) growTopic(asked kmsg.CreatePartitionsRequestTopic, validateOnly bool) metadata.Result {
	topic, refused := c.existingTopic(kmsg.ACLOperationAlter, asked.Topic)
	if topic == nil {
		return refused
	}
	if added := int(asked.Count) - len(topic.Partitions); added > 0 && len(asked.Assignment) > 0 && len(asked.Assignment) != added {
		return declined(kerr.InvalidReplicaAssignment, "%d partitions are added and %d assigned", added, len(asked.Assignment))
	}
	for _, assigned := range asked.Assignment {
		if refused := c.checkReplicas(assigned.Replicas); refused.Err != nil {
			return refused
		}
	}
	return c.changeTopic(metadata.GrowTopic{ID: topic.ID, Partitions: asked.Count, Voters: c.node.Voters()}, validateOnly)
}
