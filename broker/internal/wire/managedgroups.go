package wire

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/group"
	"github.com/oncesim/oncesim/broker/internal/group/managed"
	"github.com/oncesim/oncesim/broker/internal/metadata"
)

// heartbeatCoordinator authorizes a heartbeat that names some topics. It waits for
// current metadata: with old metadata, members would lose a topic that exists.
func (c *connection) heartbeatCoordinator(id string, topics []string) (*group.Coordinator, *managed.Refusal) {
	err := cmp.Or(c.authorizeGroup(kmsg.ACLOperationRead, id), c.authorizeDescribing(topics))
	var coordinator *group.Coordinator
	if err == nil {
		coordinator, err = c.node.GroupCoordinator(id)
	}
	if err == nil && !c.catchUp() {
		err = c.api.unavailable
	}
	if err != nil {
		return nil, &managed.Refusal{Err: err}
	}
	return coordinator, nil
}

func (c *connection) authorizeDescribing(topics []string) *kerr.Error {
	for _, name := range topics {
		if err := c.authorizeTopic(kmsg.ACLOperationDescribe, name); err != nil {
			return err
		}
	}
	return nil
}

// caller asks the rules directly, since the coordinator's own rules must not wait.
func (c *connection) caller() managed.Caller {
	client := c.aclClient()
	return managed.Caller{ClientID: c.clientID, Host: "/" + client.Host, MayDescribe: func(topic string) bool {
		return !c.subjectToACLs() ||
			c.node.Metadata.ACLs().Allows(client, kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, topic)
	}}
}

func (c *connection) consumerHeartbeat(request *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	coordinator, refusal := c.heartbeatCoordinator(request.Group, request.SubscribedTopicNames)
	if refusal != nil {
		return refusal.Consumer()
	}
	if c.conn.WasReset() {
		return nil
	}
	return coordinator.ConsumerHeartbeat(request, c.caller())
}

func (c *connection) streamsHeartbeat(request *kmsg.StreamsGroupHeartbeatRequest) kmsg.Response {
	var topics []string
	if request.Topology != nil {
		topics = managed.TopologyTopics(request.Topology)
	}
	coordinator, refusal := c.heartbeatCoordinator(request.Group, topics)
	if refusal = cmp.Or(refusal, checkTopologyTopics(topics)); refusal != nil {
		return refusal.Streams()
	}
	if c.conn.WasReset() {
		return nil
	}
	response, missing := coordinator.StreamsHeartbeat(request, c.caller())
	if problem := c.createInternalTopics(missing); problem != "" {
		managed.ExplainMissingTopics(response, problem)
	}
	return response
}

func checkTopologyTopics(names []string) *managed.Refusal {
	for _, name := range names {
		if err := metadata.ValidateTopicName(name); err != nil {
			return managed.InvalidTopology("%v", err)
		}
		if name == metadata.OffsetsTopic || name == metadata.TransactionsTopic {
			return managed.InvalidTopology("it uses the broker's own topic %s", name)
		}
	}
	return nil
}

// createInternalTopics acts as the caller's own CreateTopics would, and describes
// the first failure. The group finds the new topics at its next heartbeat.
func (c *connection) createInternalTopics(topics []kmsg.TopicInfo) (problem string) {
	for _, topic := range topics {
		asked := kmsg.CreateTopicsRequestTopic{
			Topic: topic.Topic, NumPartitions: topic.NumPartitions,
			ReplicationFactor: cmp.Or(topic.ReplicationFactor, brokerDefault),
		}
		for _, config := range topic.Configs {
			asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: config.Key, Value: &config.Value})
		}
		command, result := c.planTopic(asked)
		if result.Err == nil {
			result = c.change(command, false)
		}
		if result.Err != nil && result.Err != kerr.TopicAlreadyExists && problem == "" {
			problem = fmt.Sprintf("Creating %s failed: %s", topic.Topic, cmp.Or(result.Message, result.Err.Description))
		}
	}
	return problem
}

// managedGroup finds a group to describe. It must be read before anything waits.
func (c *connection) managedGroup(id string, protocol managed.Protocol) (*managed.Group, *kerr.Error) {
	coordinator, err := c.groupCoordinator(kmsg.ACLOperationDescribe, id)
	if err != nil {
		return nil, err
	}
	return coordinator.Managed(id, protocol)
}

func describeFailure(err *kerr.Error, id string, protocol managed.Protocol) (int16, *string) {
	if err == kerr.GroupIDNotFound {
		return err.Code, new(fmt.Sprintf("Group %.250s is not a %s group.", id, protocol))
	}
	return err.Code, nil
}

func (c *connection) describeConsumerGroups(request *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	response, asked := kmsg.NewPtrConsumerGroupDescribeResponse(), seen[string]{}
	for _, id := range slices.DeleteFunc(request.Groups, asked.repeats) {
		var described kmsg.ConsumerGroupDescribeResponseGroup
		g, err := c.managedGroup(id, managed.Consumer)
		if err == nil {
			described = g.DescribeConsumers()
			err = c.authorizeDescribing(assignedTopics(described))
		}
		if err != nil {
			described = kmsg.NewConsumerGroupDescribeResponseGroup()
			described.ErrorCode, described.ErrorMessage = describeFailure(err, id, managed.Consumer)
		} else if request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.permittedOnGroup(id)
		}
		described.Group = id
		response.Groups = append(response.Groups, described)
	}
	return response
}

func assignedTopics(described kmsg.ConsumerGroupDescribeResponseGroup) (names []string) {
	for _, member := range described.Members {
		for _, topic := range slices.Concat(member.Assignment.TopicPartitions, member.TargetAssignment.TopicPartitions) {
			names = append(names, topic.Topic)
		}
	}
	return names
}

func (c *connection) describeStreamsGroups(request *kmsg.StreamsGroupDescribeRequest) kmsg.Response {
	response, asked := kmsg.NewPtrStreamsGroupDescribeResponse(), seen[string]{}
	for _, id := range slices.DeleteFunc(request.Groups, asked.repeats) {
		var described kmsg.StreamsGroupDescribeResponseGroup
		g, err := c.managedGroup(id, managed.Streams)
		if err == nil {
			described = g.DescribeStreams()
			err = c.authorizeDescribing(g.TopologyTopics())
		}
		if err != nil {
			described = kmsg.NewStreamsGroupDescribeResponseGroup()
			described.ErrorCode, described.ErrorMessage = describeFailure(err, id, managed.Streams)
		} else if request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.permittedOnGroup(id)
		}
		described.Group = id
		response.Groups = append(response.Groups, described)
	}
	return response
}
