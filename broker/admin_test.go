package broker

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const adminMillis = 30_000

type newTopic = kmsg.CreateTopicsRequestTopic

func plainTopic(name string) newTopic {
	return newTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
}

func (s *wireSession) create(topics ...newTopic) kmsg.CreateTopicsResponseTopic {
	request := &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: adminMillis}
	return exchange[*kmsg.CreateTopicsResponse](s, request).Topics[0]
}

func (s *wireSession) delete(topic kmsg.DeleteTopicsRequestTopic) kmsg.DeleteTopicsResponseTopic {
	request := &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{topic}, TimeoutMillis: adminMillis}
	return exchange[*kmsg.DeleteTopicsResponse](s, request).Topics[0]
}

func (s *wireSession) deleteNamed(name string) int16 {
	return s.delete(kmsg.DeleteTopicsRequestTopic{Topic: &name}).ErrorCode
}

func (s *wireSession) grow(name string, count int32, validateOnly bool) int16 {
	return exchange[*kmsg.CreatePartitionsResponse](s, &kmsg.CreatePartitionsRequest{
		Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}}, ValidateOnly: validateOnly,
		TimeoutMillis: adminMillis,
	}).Topics[0].ErrorCode
}

func (s *wireSession) config(kind kmsg.ConfigResourceType, resource, name string) (string, kmsg.ConfigSource, int16) {
	described := exchange[*kmsg.DescribeConfigsResponse](s, &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: resource, ConfigNames: []string{name}}},
	}).Resources[0]
	if len(described.Configs) != 1 {
		return "", 0, described.ErrorCode
	}
	return *described.Configs[0].Value, described.Configs[0].Source, described.ErrorCode
}

func (s *wireSession) setConfig(kind kmsg.ConfigResourceType, resource, name string, value *string) int16 {
	return exchange[*kmsg.IncrementalAlterConfigsResponse](s, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kind, ResourceName: resource, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: value}},
	}}}).Resources[0].ErrorCode
}

func TestMetadataDescribesARepeatedTopicOnce(t *testing.T) {
	s := connect(t, startWireCluster(t, Config{}), 1, "")
	s.create(plainTopic("wide"))
	asked := slices.Repeat([]kmsg.MetadataRequestTopic{{Topic: new("wide")}}, 1000)
	if got := exchange[*kmsg.MetadataResponse](s, &kmsg.MetadataRequest{Topics: asked}).Topics; len(got) != 1 || len(got[0].Partitions) != 1 {
		t.Errorf("got %d topics, the first %+v", len(got), got[:min(1, len(got))])
	}
}

func TestCreateTopics(t *testing.T) {
	c := startWireCluster(t, Config{})
	s := connect(t, c, 2, "")
	assigned := func(name string, partition int32, replicas ...int32) newTopic {
		topic := plainTopic(name)
		topic.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: 0, Replicas: []int32{1}}, {Partition: partition, Replicas: replicas}}
		return topic
	}
	configured := func(name string, value *string) newTopic {
		topic := plainTopic(name)
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: value}}
		return topic
	}
	for _, tc := range []struct {
		topic      newTopic
		partitions int
		want       *kerr.Error
	}{
		{plainTopic("defaults"), 1, nil},
		{newTopic{Topic: "defaults", NumPartitions: 2, ReplicationFactor: 9}, 1, kerr.TopicAlreadyExists},
		{newTopic{Topic: "one-replica", NumPartitions: 2, ReplicationFactor: 1}, 2, nil},
		{newTopic{Topic: "three-replicas", NumPartitions: 3, ReplicationFactor: 3}, 3, nil},
		{newTopic{Topic: "four-replicas", NumPartitions: 1, ReplicationFactor: 4}, 0, kerr.InvalidReplicationFactor},
		{newTopic{Topic: "no-replicas", NumPartitions: 1}, 0, kerr.InvalidReplicationFactor},
		{newTopic{Topic: "no-partitions", ReplicationFactor: 1}, 0, kerr.InvalidPartitions},
		{plainTopic("no spaces"), 0, kerr.InvalidTopicException},
		{assigned("assigned", 1, 3, 2), 2, nil},
		{assigned("gap", 2, 1), 0, kerr.InvalidReplicaAssignment},
		{assigned("stranger", 1, 4), 0, kerr.InvalidReplicaAssignment},
		{configured("configured", new("5")), 1, nil},
		{configured("null", nil), 0, kerr.InvalidConfig},
	} {
		wantCode(t, tc.topic.Topic, s.create(tc.topic).ErrorCode, tc.want)
		if got := len(c.nodes[1].node.TopicReplicas(tc.topic.Topic)); got != tc.partitions {
			t.Errorf("%s has %d partitions, want %d", tc.topic.Topic, got, tc.partitions)
		}
	}
	wantCode(t, "twice in a request", s.create(plainTopic("twin"), plainTopic("twin")).ErrorCode, kerr.InvalidRequest)
	dry := exchange[*kmsg.CreateTopicsResponse](s, &kmsg.CreateTopicsRequest{
		Topics: []newTopic{plainTopic("dry")}, ValidateOnly: true, TimeoutMillis: adminMillis,
	})
	wantCode(t, "validating", dry.Topics[0].ErrorCode, nil)
	wantCode(t, "deleting what was only validated", s.deleteNamed("dry"), kerr.UnknownTopicOrPartition)
}

func TestEveryNodeKnowsOfAnAcknowledgedChange(t *testing.T) {
	const topic = kmsg.ConfigResourceTypeTopic
	c := startWireCluster(t, Config{TopicDefaults: map[string]string{"segment.ms": "7"}})
	one, two, three := connect(t, c, 1, ""), connect(t, c, 2, ""), connect(t, c, 3, "")
	id := one.create(plainTopic("t")).TopicID
	wantCode(t, "validating growth", two.grow("t", 3, true), nil)
	wantCode(t, "growing", two.grow("t", 2, false), nil)
	wantCode(t, "growing again", three.grow("t", 2, false), kerr.InvalidPartitions)

	wantCode(t, "setting", one.setConfig(topic, "t", "segment.ms", new("9")), nil)
	wantCode(t, "setting null", one.setConfig(topic, "t", "segment.ms", nil), kerr.InvalidRequest)
	if value, source, _ := two.config(topic, "t", "segment.ms"); value != "9" || source != kmsg.ConfigSourceDynamicTopicConfig {
		t.Errorf("after setting: %q from %v", value, source)
	}
	replaced := exchange[*kmsg.AlterConfigsResponse](two, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: topic, ResourceName: "t"}}})
	wantCode(t, "replacing", replaced.Resources[0].ErrorCode, nil)
	if value, source, _ := three.config(topic, "t", "segment.ms"); value != "7" || source != kmsg.ConfigSourceStaticBrokerConfig {
		t.Errorf("after replacing: %q from %v", value, source)
	}

	if deleted := three.delete(kmsg.DeleteTopicsRequestTopic{TopicID: id}); deleted.ErrorCode != 0 || *deleted.Topic != "t" {
		t.Errorf("deleting by id: %+v", deleted)
	}
	wantCode(t, "deleting again", one.delete(kmsg.DeleteTopicsRequestTopic{TopicID: id}).ErrorCode, kerr.UnknownTopicID)
	wantCode(t, "deleting an internal topic", one.deleteNamed("__transaction_state"), kerr.InvalidRequest)
}

func TestDescribingTheCluster(t *testing.T) {
	const broker = kmsg.ConfigResourceTypeBroker
	c := startWireCluster(t, Config{})
	s := connect(t, c, 1, "")
	if value, _, _ := s.config(broker, "1", "default.replication.factor"); value != "3" {
		t.Errorf("default.replication.factor is %q", value)
	}
	_, _, unknown := s.config(broker, "4", "node.id")
	wantCode(t, "an unknown broker", unknown, kerr.InvalidRequest)
	wantCode(t, "altering a broker", s.setConfig(broker, "1", "log.roll.ms", new("1")), kerr.InvalidRequest)

	c.machines[2].Kill()
	c.run(5 * time.Second)
	described := exchange[*kmsg.DescribeClusterResponse](s, &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true})
	fenced := slices.IndexFunc(described.Brokers, func(b kmsg.DescribeClusterResponseBroker) bool { return b.IsFenced })
	if len(described.Brokers) != 3 || fenced != 2 || described.ControllerID == 3 || described.ClusterID == "" {
		t.Errorf("with node 3 down: %+v", described)
	}
}

func TestNodeWithoutAQuorumAnswersRetriably(t *testing.T) {
	c := startWireCluster(t, securedConfig())
	root, app := connect(t, c, 1, "root"), connect(t, c, 1, "app")
	c.machines[1].Kill()
	c.machines[2].Kill()
	c.run(5 * time.Second)
	wantCode(t, "creating", root.create(plainTopic("t")).ErrorCode, kerr.NotController)
	wantCode(t, "creating under rules that may be stale", app.create(plainTopic("t")).ErrorCode, kerr.NotController)
	wantCode(t, "granting", root.grant(kmsg.ACLOperationRead, "t")[0].ErrorCode, kerr.RequestTimedOut)
	_, _, described := root.config(kmsg.ConfigResourceTypeTopic, "t", "segment.ms")
	wantCode(t, "describing", described, kerr.RequestTimedOut)
}
