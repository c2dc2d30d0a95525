package wire

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/group"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/txn"
)

type (
	describedConfig = kmsg.DescribeConfigsResponseResourceConfig
	configSynonym   = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (c *connection) describeConfigs(request *kmsg.DescribeConfigsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeConfigsResponse()
	described := seen[configResource]{}
	for _, asked := range request.Resources {
		resource := configResource{asked.ResourceType, asked.ResourceName}
		if described.repeats(resource) {
			continue
		}
		configs, result := c.configsOf(resource)
		reply := kmsg.DescribeConfigsResponseResource{ResourceType: resource.kind, ResourceName: resource.name}
		reply.ErrorCode, reply.ErrorMessage = answer(result)
		for _, config := range configs {
			if !request.IncludeSynonyms {
				config.ConfigSynonyms = nil
			}
			if !request.IncludeDocumentation {
				config.Documentation = nil
			}
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, config.Name) {
				reply.Configs = append(reply.Configs, config)
			}
		}
		response.Resources = append(response.Resources, reply)
	}
	return response
}

func (c *connection) configsOf(resource configResource) ([]describedConfig, metadata.Result) {
	switch resource.kind {
	case kmsg.ConfigResourceTypeTopic:
		topic, refused := c.existingTopic(kmsg.ACLOperationDescribeConfigs, resource.name)
		if topic == nil {
			return nil, refused
		}
		return c.topicConfigs(topic), metadata.Result{}
	case kmsg.ConfigResourceTypeBroker:
		// The empty name stands for the cluster's dynamic defaults, of which there are none.
		if err := c.authorizeCluster(kmsg.ACLOperationDescribeConfigs); err != nil || resource.name == "" {
			return nil, metadata.Result{Err: err}
		}
		if node, _ := strconv.Atoi(resource.name); strconv.Itoa(node) == resource.name && node >= 1 && node <= len(c.node.Endpoints) {
			return c.brokerConfigs(node), metadata.Result{}
		}
		return nil, declined(kerr.InvalidRequest, "the broker is %.80q, expected 1 to %d", resource.name, len(c.node.Endpoints))
	default:
		return nil, declined(kerr.InvalidRequest, "only topics and brokers have configs, not %v", resource.kind)
	}
}

func (c *connection) topicConfigs(topic *metadata.Topic) []describedConfig {
	defaults := c.node.Config.TopicDefaults
	var configs []describedConfig
	for _, def := range metadata.Catalog(topic.Configs) {
		value, source := def.Lookup(defaults, topic.Configs)
		config := describedConfig{Name: def.Name, Value: &value, Source: source, ConfigType: def.Type, Documentation: new(def.Help)}
		if source == kmsg.ConfigSourceDynamicTopicConfig {
			config.ConfigSynonyms = append(config.ConfigSynonyms, configSynonym{Name: def.Name, Value: &value, Source: source})
		}
		if def.BrokerName != "" {
			fallback, source := def.Lookup(defaults, nil)
			config.ConfigSynonyms = append(config.ConfigSynonyms, configSynonym{Name: def.BrokerName, Value: &fallback, Source: source})
		}
		configs = append(configs, config)
	}
	return configs
}

// brokerConfigs states the node's configuration under Kafka's names, which
// clients such as ksqlDB read to learn what the cluster does.
func (c *connection) brokerConfigs(node int) []describedConfig {
	var configs []describedConfig
	add := func(name string, kind kmsg.ConfigType, value any, source kmsg.ConfigSource) {
		text := new(fmt.Sprint(value))
		configs = append(configs, describedConfig{
			Name: name, Value: text, ReadOnly: true, Source: source, ConfigType: kind,
			ConfigSynonyms: []configSynonym{{Name: name, Value: text, Source: source}},
		})
	}
	config, nodes, authorizer := &c.node.Config, len(c.node.Endpoints), ""
	if config.EnforceACLs {
		authorizer = "oncesim"
	}
	leastCopies := min(nodes, max(nodes/2+1, metadata.Resolve(config.TopicDefaults, nil).MinInSync))
	for _, static := range []struct {
		name  string
		kind  kmsg.ConfigType
		value any
	}{
		{"authorizer.class.name", kmsg.ConfigTypeString, authorizer},
		{"auto.create.topics.enable", kmsg.ConfigTypeBoolean, config.AutoCreateTopics},
		{"broker.id", kmsg.ConfigTypeInt, node},
		{"default.replication.factor", kmsg.ConfigTypeInt, nodes},
		{"delete.topic.enable", kmsg.ConfigTypeBoolean, true},
		{"group.consumer.heartbeat.interval.ms", kmsg.ConfigTypeInt, config.GroupHeartbeatInterval.Milliseconds()},
		{"group.consumer.session.timeout.ms", kmsg.ConfigTypeInt, config.GroupSessionTimeout.Milliseconds()},
		{"group.initial.rebalance.delay.ms", kmsg.ConfigTypeInt, config.InitialRebalanceDelay.Milliseconds()},
		{"group.max.session.timeout.ms", kmsg.ConfigTypeInt, group.MaxSessionTimeout.Milliseconds()},
		{"group.min.session.timeout.ms", kmsg.ConfigTypeInt, config.MinSessionTimeout.Milliseconds()},
		{"group.streams.heartbeat.interval.ms", kmsg.ConfigTypeInt, config.GroupHeartbeatInterval.Milliseconds()},
		{"group.streams.num.standby.replicas", kmsg.ConfigTypeInt, config.StandbyReplicas},
		{"group.streams.session.timeout.ms", kmsg.ConfigTypeInt, config.GroupSessionTimeout.Milliseconds()},
		{"max.connections", kmsg.ConfigTypeInt, config.MaxConnections},
		{"node.id", kmsg.ConfigTypeInt, node},
		{"num.partitions", kmsg.ConfigTypeInt, 1},
		{"offsets.retention.minutes", kmsg.ConfigTypeInt, int64(config.OffsetsRetention.Minutes())},
		{"offsets.topic.num.partitions", kmsg.ConfigTypeInt, len(c.node.TopicReplicas(metadata.OffsetsTopic))},
		{"offsets.topic.replication.factor", kmsg.ConfigTypeShort, nodes},
		{"producer.id.expiration.ms", kmsg.ConfigTypeInt, config.ProducerExpiry.Milliseconds()},
		{"socket.request.max.bytes", kmsg.ConfigTypeInt, config.MaxFrameBytes},
		{"transaction.max.timeout.ms", kmsg.ConfigTypeInt, txn.MaxTimeout.Milliseconds()},
		{"transaction.state.log.min.isr", kmsg.ConfigTypeInt, leastCopies},
		{"transaction.state.log.num.partitions", kmsg.ConfigTypeInt, len(c.node.TopicReplicas(metadata.TransactionsTopic))},
		{"transaction.state.log.replication.factor", kmsg.ConfigTypeShort, nodes},
		{"transactional.id.expiration.ms", kmsg.ConfigTypeInt, config.TransactionalIDExpiry.Milliseconds()},
	} {
		add(static.name, static.kind, static.value, kmsg.ConfigSourceStaticBrokerConfig)
	}
	for _, def := range metadata.Catalog(nil) {
		if def.BrokerName != "" {
			value, source := def.Lookup(config.TopicDefaults, nil)
			add(def.BrokerName, def.Type, value, source)
		}
	}
	return configs
}

func (c *connection) alterConfigs(request *kmsg.AlterConfigsRequest) kmsg.Response {
	response := kmsg.NewPtrAlterConfigsResponse()
	key := func(asked kmsg.AlterConfigsRequestResource) configResource {
		return configResource{asked.ResourceType, asked.ResourceName}
	}
	eachOnce(request.Resources, key,
		func(asked kmsg.AlterConfigsRequestResource) metadata.Result {
			command := metadata.AlterConfigs{Replace: true}
			for _, config := range asked.Configs {
				change := metadata.ConfigChange{Op: kmsg.IncrementalAlterConfigOpDelete, Name: config.Name}
				if config.Value != nil {
					change.Op, change.Value = kmsg.IncrementalAlterConfigOpSet, *config.Value
				}
				command.Changes = append(command.Changes, change)
			}
			return c.alter(key(asked), command, request.ValidateOnly)
		},
		func(asked kmsg.AlterConfigsRequestResource, result metadata.Result) {
			reply := kmsg.AlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
			reply.ErrorCode, reply.ErrorMessage = answer(result)
			response.Resources = append(response.Resources, reply)
		})
	return response
}

func (c *connection) incrementalAlterConfigs(request *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	key := func(asked kmsg.IncrementalAlterConfigsRequestResource) configResource {
		return configResource{asked.ResourceType, asked.ResourceName}
	}
	eachOnce(request.Resources, key,
		func(asked kmsg.IncrementalAlterConfigsRequestResource) metadata.Result {
			command := metadata.AlterConfigs{Defaults: c.node.Config.TopicDefaults}
			for _, config := range asked.Configs {
				change := metadata.ConfigChange{Op: config.Op, Name: config.Name}
				if config.Value != nil {
					change.Value = *config.Value
				} else if config.Op != kmsg.IncrementalAlterConfigOpDelete {
					return declined(kerr.InvalidRequest, "the config %.80q has a null value", config.Name)
				}
				command.Changes = append(command.Changes, change)
			}
			return c.alter(key(asked), command, request.ValidateOnly)
		},
		func(asked kmsg.IncrementalAlterConfigsRequestResource, result metadata.Result) {
			reply := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
			reply.ErrorCode, reply.ErrorMessage = answer(result)
			response.Resources = append(response.Resources, reply)
		})
	return response
}

// alter fills in the command's topic.
func (c *connection) alter(resource configResource, command metadata.AlterConfigs, validateOnly bool) metadata.Result {
	if resource.kind != kmsg.ConfigResourceTypeTopic {
		if err := c.authorizeCluster(kmsg.ACLOperationAlterConfigs); err != nil {
			return metadata.Result{Err: err}
		}
		return declined(kerr.InvalidRequest, "only a topic's configs can be altered; a broker's are fixed when it starts")
	}
	topic, refused := c.existingTopic(kmsg.ACLOperationAlterConfigs, resource.name)
	if topic == nil {
		return refused
	}
	command.ID = topic.ID
	return c.changeTopic(command, validateOnly)
}
