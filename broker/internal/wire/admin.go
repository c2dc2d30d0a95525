package wire

import (
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/acl"
	"github.com/oncesim/oncesim/broker/internal/metadata"
)

func adminAPIs() []api {
	return []api{
		// The Java client retries these by itself after NOT_CONTROLLER.
		serves(kmsg.CreateTopics, 2, 7, kerr.NotController, (*connection).createTopics),
		serves(kmsg.DeleteTopics, 1, 6, kerr.NotController, (*connection).deleteTopics),
		serves(kmsg.CreatePartitions, 0, 3, kerr.NotController, (*connection).createPartitions),
		serves(kmsg.ListPartitionReassignments, 0, 0, kerr.NotController, (*connection).listPartitionReassignments),

		serves(kmsg.DescribeCluster, 0, 2, kerr.RequestTimedOut, (*connection).describeCluster),
		serves(kmsg.DescribeLogDirs, 1, 4, kerr.RequestTimedOut, (*connection).describeLogDirs),
		serves(kmsg.DescribeConfigs, 1, 4, kerr.RequestTimedOut, (*connection).describeConfigs),
		serves(kmsg.AlterConfigs, 0, 2, kerr.RequestTimedOut, (*connection).alterConfigs),
		serves(kmsg.IncrementalAlterConfigs, 0, 1, kerr.RequestTimedOut, (*connection).incrementalAlterConfigs),
		serves(kmsg.DescribeACLs, 1, 3, kerr.RequestTimedOut, (*connection).describeACLs),
		serves(kmsg.CreateACLs, 1, 3, kerr.RequestTimedOut, (*connection).createACLs),
		serves(kmsg.DeleteACLs, 1, 3, kerr.RequestTimedOut, (*connection).deleteACLs),

		serves(kmsg.SASLHandshake, 0, 1, nil, (*connection).saslHandshake),
		serves(kmsg.SASLAuthenticate, 0, 2, nil, (*connection).saslAuthenticate),
	}
}

func declined(err *kerr.Error, format string, args ...any) metadata.Result {
	return metadata.Result{Err: err, Message: fmt.Sprintf(format, args...)}
}

// answer is a result as responses carry it.
func answer(result metadata.Result) (errorCode int16, message *string) {
	if result.Message != "" {
		message = new(result.Message)
	}
	return code(result.Err), message
}

// admit refuses a request that authorization has denied, or for which this node
// cannot learn the current metadata.
func (c *connection) admit(denial *kerr.Error) metadata.Result {
	switch {
	case c.rulesUnknown || denial == nil && !c.catchUp():
		return declined(c.api.unavailable, "node %d cannot reach the metadata quorum", c.node.Config.NodeID)
	case denial != nil:
		return metadata.Result{Err: denial}
	}
	return metadata.Result{}
}

// existingTopic admits op on a topic, and finds it.
func (c *connection) existingTopic(op kmsg.ACLOperation, name string) (*metadata.Topic, metadata.Result) {
	if refused := c.admit(c.authorizeTopic(op, name)); refused.Err != nil {
		return nil, refused
	}
	if topic := c.node.Metadata.Topic(name); topic != nil {
		return topic, metadata.Result{}
	}
	return nil, declined(kerr.UnknownTopicOrPartition, "the topic %.250q does not exist", name)
}

// change carries out a command of an admitted request. One that the current
// metadata refuses stays out of the log.
func (c *connection) change(command metadata.Command, validateOnly bool) metadata.Result {
	if err := metadata.CheckFrameSize(metadata.ConfigsSetBy(command), c.node.Config.MaxFrameBytes); err != nil {
		return declined(kerr.InvalidConfig, "%v", err)
	}
	if err := metadata.AdmitConfigs(metadata.ConfigsSetBy(command)); err != nil {
		return declined(kerr.InvalidConfig, "%v", err)
	}
	if result := c.node.Metadata.Check(command); result.Err != nil || validateOnly {
		return result
	}
	if c.conn.WasReset() {
		return metadata.Result{Err: c.api.unavailable}
	}
	result := c.node.Submit(command, c.node.Patience())
	if result.Err == kerr.RequestTimedOut {
		// The request's other items would each wait as long in vain.
		c.caughtUp = new(false)
	}
	return result
}

// changeTopic is change for a topic that the client named, and that may have
// been deleted since it was looked up.
func (c *connection) changeTopic(command metadata.Command, validateOnly bool) metadata.Result {
	result := c.change(command, validateOnly)
	if result.Err == kerr.UnknownTopicID {
		return declined(kerr.UnknownTopicOrPartition, "the topic has been deleted")
	}
	return result
}

// eachOnce serves each distinct item of a request. An item whose key comes more
// than once is ambiguous, and is answered once with a refusal.
func eachOnce[Item any, Key comparable](items []Item, key func(Item) Key, serve func(Item) metadata.Result, reply func(Item, metadata.Result)) {
	counts := make(map[Key]int, len(items))
	for _, item := range items {
		counts[key(item)]++
	}
	for _, item := range items {
		if count := counts[key(item)]; count == 1 {
			reply(item, serve(item))
		} else if count > 1 {
			reply(item, declined(kerr.InvalidRequest, "the request names it more than once"))
		}
		delete(counts, key(item))
	}
}

func (c *connection) describeCluster(request *kmsg.DescribeClusterRequest) kmsg.Response {
	const brokerEndpoints = 1
	response := kmsg.NewPtrDescribeClusterResponse()
	response.ClusterID, response.ControllerID = c.node.ClusterID(), c.node.ControllerID()
	response.EndpointType, response.ClusterAuthorizedOperations = brokerEndpoints, math.MinInt32
	if request.Version >= 1 && request.EndpointType != brokerEndpoints {
		response.ErrorCode, response.ErrorMessage = answer(declined(kerr.MismatchedEndpointType, "this cluster has only brokers' endpoints"))
		return response
	}
	if request.IncludeClusterAuthorizedOperations {
		if c.rulesUnknown {
			response.ErrorCode = c.api.unavailable.Code
			return response
		}
		response.ClusterAuthorizedOperations = c.clusterOperations()
	}
	alive := c.node.Brokers()
	for i, endpoint := range c.node.Endpoints {
		node := int32(i + 1)
		if fenced := !slices.Contains(alive, node); !fenced || request.IncludeFencedBrokers {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: node, Host: endpoint.Host, Port: endpoint.Port, IsFenced: fenced})
		}
	}
	return response
}

// clusterOperations is what the client may do to the cluster, if it may describe it.
func (c *connection) clusterOperations() int32 {
	if c.authorizeCluster(kmsg.ACLOperationDescribe) != nil {
		return 0
	}
	return c.permittedOperations(kmsg.ACLResourceTypeCluster, acl.ClusterName,
		kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationClusterAction,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite)
}

// listPartitionReassignments finds none, because every partition is on every
// node. Kafka's topic tool asks whenever it describes a topic.
func (c *connection) listPartitionReassignments(*kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	return &kmsg.ListPartitionReassignmentsResponse{ErrorCode: code(c.authorizeCluster(kmsg.ACLOperationDescribe))}
}
