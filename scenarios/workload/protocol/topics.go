package protocol

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const timeoutMs int32 = 5000

func (c *caller) metadata() {
	request := &kmsg.MetadataRequest{
		Version: c.version(kmsg.Metadata), AllowAutoTopicCreation: c.coin(),
		IncludeClusterAuthorizedOperations: c.coin(), IncludeTopicAuthorizedOperations: c.coin(),
	}
	byID := request.Version >= 12 && c.coin()
	for _, t := range some(c, c.readTopic) {
		asked := kmsg.MetadataRequestTopic{Topic: &t.text}
		if byID {
			asked = kmsg.MetadataRequestTopic{TopicID: t.id}
		}
		request.Topics = append(request.Topics, asked)
	}
	if c.s.Chance(15) {
		request.Topics = pick(c, nil, request.Topics[:0])
	}
	response, _ := ask[kmsg.MetadataResponse](c, request, route{})
	c.learnMetadata(response)
}

func creation(t *topic, configs []string) kmsg.CreateTopicsRequestTopic {
	asked := kmsg.CreateTopicsRequestTopic{Topic: t.text, NumPartitions: t.partitions, ReplicationFactor: -1}
	for _, config := range configs {
		key, value := splitConfig(config)
		asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
	}
	return asked
}

// splitConfig gives a null value to a config without "=".
func splitConfig(config string) (key string, value *string) {
	if key, value, found := strings.Cut(config, "="); found {
		return key, &value
	}
	return config, nil
}

// create wears no name, since lost copies of one request leave the checker no real choice.
func (c *caller) create(t *topic) {
	response, _ := ask[kmsg.CreateTopicsResponse](c, &kmsg.CreateTopicsRequest{
		Version: c.versionWithin(kmsg.CreateTopics, 4, 7), TimeoutMillis: timeoutMs,
		Topics: []kmsg.CreateTopicsRequestTopic{creation(t, t.configs)},
	}, route{})
	for _, answer := range response.Topics {
		t.id = cmp.Or(answer.TopicID, t.id)
		t.created = t.created || answer.ErrorCode == 0 || answer.ErrorCode == kerr.TopicAlreadyExists.Code
	}
}

func (c *caller) drawConfigs() []string {
	configs := []string{
		"cleanup.policy=" + pick(c, "compact", "delete", "compact,delete", mostly(c, "delete", "keep")),
		"max.message.bytes=" + mostly(c, strconv.Itoa(300+c.unique()), "-5", "big"),
		"retention.ms=" + mostly(c, strconv.Itoa(1000+c.unique()), "-1", "-2", "1.5"),
		"delete.retention.ms=" + mostly(c, strconv.Itoa(c.unique()), "0", "-1"),
	}
	configs = slices.DeleteFunc(configs, func(string) bool { return c.s.Chance(60) })
	if c.odd() {
		configs = append(configs, "nonsense=1")
	}
	return configs
}

func (c *caller) drawReplicas() []int32 {
	return mostly(c, []int32{1}, nil, []int32{1, 1}, []int32{999})
}

func (c *caller) createTopics() {
	request := &kmsg.CreateTopicsRequest{
		Version: c.version(kmsg.CreateTopics), TimeoutMillis: mostly(c, timeoutMs, 0, -1), ValidateOnly: c.s.Chance(15),
	}
	var writes []*name
	for _, t := range some(c, c.scratchTopic) {
		asked := creation(t, c.drawConfigs())
		asked.Topic = mostly(c, asked.Topic, asked.Topic, "__cluster_metadata", "")
		asked.NumPartitions = mostly(c, pick[int32](c, 1, 2, -1), 0, -2)
		asked.ReplicationFactor = mostly(c, pick[int16](c, 1, -1), 0, -2, 999)
		if c.s.Chance(20) {
			asked.NumPartitions, asked.ReplicationFactor = mostly[int32](c, -1, 1), -1
			for i := range int32(1 + c.upTo(1)) {
				asked.ReplicaAssignment = append(asked.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{
					Partition: mostly(c, i, 0, 5), Replicas: c.drawReplicas(),
				})
			}
		}
		if c.odd() {
			asked.Configs = append(asked.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: "retention.ms"})
		}
		request.Topics, writes = append(request.Topics, asked), append(writes, &t.name)
	}
	c.tell(request, route{}, writes...)
}

func (c *caller) deleteTopics() {
	request := &kmsg.DeleteTopicsRequest{Version: c.version(kmsg.DeleteTopics), TimeoutMillis: mostly(c, timeoutMs, 0)}
	var writes []*name
	byID := c.coin()
	for _, t := range some(c, c.scratchTopic) {
		asked := kmsg.DeleteTopicsRequestTopic{Topic: &t.text}
		if byID {
			asked = kmsg.DeleteTopicsRequestTopic{Topic: mostly(c, nil, &t.text), TopicID: t.id}
		}
		// One topic under two spellings would have two answers, which the model cannot tell apart.
		if i := slices.Index(writes, &t.name); i >= 0 {
			asked = request.Topics[i]
		}
		request.TopicNames, request.Topics = append(request.TopicNames, t.text), append(request.Topics, asked)
		writes = append(writes, &t.name)
	}
	c.tell(request, route{}, writes...)
}

func (c *caller) createPartitions() {
	request := &kmsg.CreatePartitionsRequest{
		Version: c.version(kmsg.CreatePartitions), TimeoutMillis: mostly(c, timeoutMs, 0), ValidateOnly: c.s.Chance(20),
	}
	var writes []*name
	for _, t := range some(c, c.scratchTopic) {
		asked := kmsg.CreatePartitionsRequestTopic{Topic: t.text, Count: mostly(c, int32(1+c.upTo(2)), 0, -1)}
		for range pick(c, 0, 0, 1, 2) {
			asked.Assignment = append(asked.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: c.drawReplicas()})
		}
		request.Topics, writes = append(request.Topics, asked), append(writes, &t.name)
	}
	c.tell(request, route{}, writes...)
}

func (c *caller) describeConfigs() { c.describeConfigsOf(pick(c, c.readTopic(), c.scratchTopic())) }

func (c *caller) describeConfigsOf(t *topic) {
	request := &kmsg.DescribeConfigsRequest{
		Version: c.version(kmsg.DescribeConfigs), IncludeSynonyms: c.coin(), IncludeDocumentation: c.s.Chance(10),
		Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.text,
			ConfigNames: pick(c, nil, nil, []string{"retention.ms", "cleanup.policy", "nonsense"}),
		}},
	}
	if c.s.Chance(20) {
		request.Resources = append(request.Resources, pick(c, request.Resources[0], kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: pick(c, "1", "", "999", "x"),
			ConfigNames: []string{"num.partitions"},
		}, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBrokerLogger, ResourceName: "999"}))
	}
	c.tell(request, route{})
}

// kindOfResource may make a topic's name that of a broker, which no cluster has.
func (c *caller) kindOfResource() kmsg.ConfigResourceType {
	return mostly(c, kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker)
}

func (c *caller) alterConfigs() {
	request := &kmsg.AlterConfigsRequest{Version: c.version(kmsg.AlterConfigs), ValidateOnly: c.s.Chance(20)}
	var writes []*name
	for _, t := range some(c, c.scratchTopic) {
		asked := kmsg.AlterConfigsRequestResource{ResourceType: c.kindOfResource(), ResourceName: t.text}
		for _, config := range c.drawConfigs() {
			key, value := splitConfig(config)
			asked.Configs = append(asked.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: key, Value: value})
		}
		request.Resources, writes = append(request.Resources, asked), append(writes, &t.name)
	}
	c.tell(request, route{}, writes...)
}

func (c *caller) alterConfigsIncrementally() {
	request := &kmsg.IncrementalAlterConfigsRequest{
		Version: c.version(kmsg.IncrementalAlterConfigs), ValidateOnly: c.s.Chance(20),
	}
	var writes []*name
	for _, t := range some(c, c.scratchTopic) {
		asked := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: c.kindOfResource(), ResourceName: t.text}
		for _, config := range c.drawConfigs() {
			var change kmsg.IncrementalAlterConfigsRequestResourceConfig
			change.Name, change.Value = splitConfig(config)
			switch {
			case change.Name == "nonsense":
			case c.s.Chance(25):
				change.Op, change.Value = mostly(c, kmsg.IncrementalAlterConfigOpDelete, kmsg.IncrementalAlterConfigOpSet), nil
			case change.Name == "cleanup.policy" && c.coin() || c.odd():
				change.Op = kmsg.IncrementalAlterConfigOpAppend
			}
			asked.Configs = append(asked.Configs, change)
			if c.odd() {
				asked.Configs = append(asked.Configs, change)
			}
		}
		request.Resources, writes = append(request.Resources, asked), append(writes, &t.name)
	}
	c.tell(request, route{}, writes...)
}
