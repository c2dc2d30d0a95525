package wire

import (
	"cmp"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/metadata"
)

func (c *connection) metadata(request *kmsg.MetadataRequest) kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		if !c.catchUp() && (c.rulesUnknown || len(c.node.Replicas()) == 0) {
			// An empty list would be a lie, and this response has no retriable error.
			c.hangUp = true
			return nil
		}
		for _, topic := range c.node.Metadata.Topics() {
			allowed := c.authorizeTopic(kmsg.ACLOperationDescribe, topic.Name) == nil
			if allowed && c.node.Metadata.TopicByID(topic.ID) != nil { // a long list waits, and topics can go meanwhile
				response.Topics = append(response.Topics, c.describeTopic(request, topic))
			}
		}
	}
	described := seen[*metadata.Topic]{}
	for _, asked := range request.Topics {
		topic, err := c.findTopic(asked, request.Version < 4 || request.AllowAutoTopicCreation)
		if err == nil {
			if !described.repeats(topic) {
				response.Topics = append(response.Topics, c.describeTopic(request, topic))
			}
			continue
		}
		refused := kmsg.NewMetadataResponseTopic()
		refused.ErrorCode, refused.Topic, refused.TopicID = err.Code, asked.Topic, asked.TopicID
		if request.Version < 12 {
			refused.Topic = cmp.Or(asked.Topic, new(""))
		}
		response.Topics = append(response.Topics, refused)
	}
	for _, node := range c.node.Brokers() {
		endpoint := c.node.Endpoints[node-1]
		response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: node, Host: endpoint.Host, Port: endpoint.Port})
	}
	response.ClusterID, response.ControllerID = new(c.node.ClusterID()), c.node.ControllerID()
	if request.IncludeClusterAuthorizedOperations && !c.rulesUnknown {
		response.AuthorizedOperations = c.clusterOperations()
	}
	return response
}

func (c *connection) findTopic(asked kmsg.MetadataRequestTopic, mayCreate bool) (*metadata.Topic, *kerr.Error) {
	var name string
	var err *kerr.Error
	if asked.TopicID != [16]byte{} || asked.Topic == nil {
		name, err = c.topicName(asked.TopicID)
	} else {
		name = *asked.Topic
	}
	if err = cmp.Or(err, c.authorizeTopic(kmsg.ACLOperationDescribe, name)); err != nil {
		return nil, err
	}
	r, err := c.replica(name, 0)
	switch {
	case err == nil:
		return r.Topic, nil
	case metadata.ValidateTopicName(name) != nil:
		return nil, kerr.InvalidTopicException
	case err == kerr.UnknownTopicOrPartition && mayCreate && c.node.Config.AutoCreateTopics:
		return nil, c.autoCreate(name)
	}
	return nil, err
}

// autoCreate creates a topic, and returns the error that has the client ask
// again, unless asking again cannot help.
func (c *connection) autoCreate(name string) *kerr.Error {
	if c.authorizeCluster(kmsg.ACLOperationCreate) != nil {
		if err := c.authorizeTopic(kmsg.ACLOperationCreate, name); err != nil {
			return err
		}
	}
	if name == kafkaMetadataTopic {
		return kerr.InvalidRequest
	}
	command := metadata.CreateTopic{Name: name, ID: c.node.NewTopicID(), Partitions: 1, Voters: c.node.Voters()}
	if err := c.node.Metadata.Check(command).Err; err == kerr.InvalidTopicException || err == kerr.PolicyViolation {
		return err
	}
	c.node.Submit(command, c.node.Patience())
	return kerr.LeaderNotAvailable
}

func (c *connection) describeTopic(request *kmsg.MetadataRequest, topic *metadata.Topic) kmsg.MetadataResponseTopic {
	described := kmsg.MetadataResponseTopic{Topic: &topic.Name, TopicID: topic.ID, IsInternal: topic.Internal, AuthorizedOperations: math.MinInt32}
	if request.IncludeTopicAuthorizedOperations {
		described.AuthorizedOperations = c.permittedOperations(kmsg.ACLResourceTypeTopic, topic.Name,
			kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter,
			kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)
	}
	nodes := make([]int32, len(c.node.Endpoints))
	for i := range nodes {
		nodes[i] = int32(i + 1)
	}
	replicas := c.node.TopicReplicas(topic.Name)
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(replicas))
	for i, r := range replicas {
		leadership := r.Group.Leadership()
		p := kmsg.MetadataResponseTopicPartition{
			Partition: r.Index, Leader: leadership.Node, LeaderEpoch: int32(leadership.Term), Replicas: nodes, ISR: make([]int32, 0, len(nodes)),
		}
		if leadership.Node == 0 {
			p.Leader, p.ErrorCode = -1, kerr.LeaderNotAvailable.Code
		}
		for _, node := range nodes {
			if leadership.InSync.Has(node) {
				p.ISR = append(p.ISR, node)
			}
		}
		described.Partitions[i] = p
	}
	return described
}

func (c *connection) findCoordinator(request *kmsg.FindCoordinatorRequest) kmsg.Response {
	response := kmsg.NewPtrFindCoordinatorResponse()
	if request.Version < 4 {
		found := c.locateCoordinator(request.CoordinatorType, request.CoordinatorKey)
		response.ErrorCode, response.NodeID, response.Host, response.Port = found.ErrorCode, found.NodeID, found.Host, found.Port
	}
	for _, key := range request.CoordinatorKeys {
		response.Coordinators = append(response.Coordinators, c.locateCoordinator(request.CoordinatorType, key))
	}
	return response
}

func (c *connection) locateCoordinator(kind int8, key string) kmsg.FindCoordinatorResponseCoordinator {
	topic, err := "", kerr.InvalidRequest
	switch kind {
	case 0:
		topic, err = metadata.OffsetsTopic, c.authorizeGroup(kmsg.ACLOperationDescribe, key)
	case 1:
		topic, err = metadata.TransactionsTopic, c.authorizeTransaction(kmsg.ACLOperationDescribe, key)
	}
	if r := c.node.CoordinatorPartition(topic, key); err == nil && r != nil {
		if node := r.Group.Leadership().Node; node != 0 {
			endpoint := c.node.Endpoints[node-1]
			return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: node, Host: endpoint.Host, Port: endpoint.Port}
		}
	}
	return kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: cmp.Or(err, kerr.CoordinatorNotAvailable).Code}
}
