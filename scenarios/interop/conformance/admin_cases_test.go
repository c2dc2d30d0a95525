package conformance

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *client) apiVersions() *kmsg.ApiVersionsResponse {
	return ask[*kmsg.ApiVersionsResponse](c, anyNode, &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: clientID, ClientSoftwareVersion: "1"})
}

// maxVersion is the highest version that both the broker and kmsg speak.
func (c *client) maxVersion(key kmsg.Key) int16 {
	for _, api := range c.apiVersions().ApiKeys {
		if api.ApiKey == key.Int16() {
			return min(api.MaxVersion, key.Request().MaxVersion())
		}
	}
	c.failf("%s is not advertised", key.Name())
	return 0
}

func (c *client) transactionVersion() int16 {
	resp := c.apiVersions()
	for _, feature := range resp.FinalizedFeatures {
		if feature.Name == "transaction.version" && resp.FinalizedFeaturesEpoch >= 0 {
			return feature.MaxVersionLevel
		}
	}
	return 0
}

func describeConfigRequest(topic, name string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name},
	}}}
}

func alterConfigRequest(topic string, op kmsg.IncrementalAlterConfigOp, name, value string) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Op: op, Value: &value}},
	}}}
}

func growRequest(topic string, count int32) *kmsg.CreatePartitionsRequest {
	return &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}}
}

func deleteRecordsRequest(p partition, before int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: p.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.index, Offset: before}},
	}}}
}

func describeProducersRequest(p partition) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic, Partitions: []int32{p.index}}}}
}

var adminCases = cases{
	"admin/a future ApiVersions is answered in version 0": func(c *client) {
		conn := c.dial(c.nodes[0])
		c.write(conn, frameOf(&kmsg.ApiVersionsRequest{Version: 99}))
		resp := c.receive(conn, &kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse)
		c.expect(resp, kerr.UnsupportedVersion)
		equal(c, slices.ContainsFunc(resp.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == kmsg.ApiVersions.Int16() }), true)
		c.ok(c.exchange(conn, &kmsg.ApiVersionsRequest{}))
	},
	"admin/metadata in every version": func(c *client) {
		topic := c.createTopic("topic", 2)[0].topic
		req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		for req.Version = 0; req.Version <= c.maxVersion(kmsg.Metadata); req.Version++ {
			resp := ask[*kmsg.MetadataResponse](c, anyNode, req)
			c.ok(resp)
			equal(c, []int{len(resp.Brokers), len(resp.Topics[0].Partitions)}, []int{len(c.nodes), 2})
		}
		c.expect(c.metadata(c.name("absent")), kerr.UnknownTopicOrPartition)
	},
	"admin/bad topics are not created": func(c *client) {
		taken, topic := c.newPartition().topic, c.name("new")
		c.expect(c.send(anyNode, createRequest(taken, 1)), kerr.TopicAlreadyExists)
		c.expect(c.send(anyNode, createRequest("no/slash", 1)), kerr.InvalidTopicException)
		c.expect(c.send(anyNode, createRequest(topic, 0)), kerr.InvalidPartitions)
		c.expect(c.send(anyNode, createRequest(topic, 1, "no.such.config=1")), kerr.InvalidConfig)
		c.expect(c.send(anyNode, createRequest(topic, 1, "retention.ms=soon")), kerr.InvalidConfig)
		req := createRequest(topic, 1)
		req.Topics[0].ReplicationFactor = int16(len(c.nodes) + 1)
		c.expect(c.send(anyNode, req), kerr.InvalidReplicationFactor)
		req.Topics[0].ReplicationFactor, req.ValidateOnly = 1, true
		c.ok(c.send(anyNode, req))
		c.expect(c.send(anyNode, deleteRequest(topic)), kerr.UnknownTopicOrPartition)
	},
	"admin/topics grow and never shrink": func(c *client) {
		topic := c.newPartition().topic
		c.ok(c.send(anyNode, growRequest(topic, 2)))
		c.expect(c.send(anyNode, growRequest(topic, 1)), kerr.InvalidPartitions)
		added := partition{topic, 1}
		c.until("the new partition", func() bool { return c.produce(added, c.plainRequest(added, "a")).ErrorCode == 0 })
		equal(c, c.read(added, 0, readCommitted), "0:a")
	},
	"admin/configs": func(c *client) {
		topic := c.newPartition("cleanup.policy=compact").topic
		becomes := func(want string) {
			c.until("cleanup.policy="+want, func() bool {
				resp := ask[*kmsg.DescribeConfigsResponse](c, anyNode, describeConfigRequest(topic, "cleanup.policy"))
				return *resp.Resources[0].Configs[0].Value == want
			})
		}
		becomes("compact")
		c.ok(c.send(anyNode, alterConfigRequest(topic, kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy", "delete")))
		becomes("compact,delete")
		c.expect(c.send(anyNode, alterConfigRequest(topic, kmsg.IncrementalAlterConfigOpSet, "cleanup.policy", "shred")), kerr.InvalidConfig)
		c.ok(c.send(anyNode, alterConfigRequest(topic, kmsg.IncrementalAlterConfigOpDelete, "cleanup.policy", "")))
		becomes("delete")
		c.expect(c.send(anyNode, describeConfigRequest(c.name("absent"), "cleanup.policy")), kerr.UnknownTopicOrPartition)
	},
	"admin/delete records": func(c *client) {
		p, compacted := c.newPartition(), c.createTopic("compacted", 1, "cleanup.policy=compact")[0]
		c.append(p, "a", "b", "c")
		c.expect(c.send(leaderOf(p), deleteRecordsRequest(p, 4)), kerr.OffsetOutOfRange)
		equal(c, ask[*kmsg.DeleteRecordsResponse](c, leaderOf(p), deleteRecordsRequest(p, 2)).Topics[0].Partitions[0].LowWatermark, 2)
		equal(c, c.offsetAt(p, earliest, readUncommitted), 2)
		c.expect(c.fetch(p, fetchRequest(p, 1, readUncommitted)), kerr.OffsetOutOfRange)
		equal(c, c.read(p, 2, readCommitted), "2:c")
		c.expect(c.send(leaderOf(compacted), deleteRecordsRequest(compacted, 0)), kerr.PolicyViolation)
	},
	"admin/transactions and producers are described": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv2, "id")
		c.append(p, "a")
		w.put(p, "b", "c")
		active := ask[*kmsg.DescribeProducersResponse](c, leaderOf(p), describeProducersRequest(p)).Topics[0].Partitions[0].ActiveProducers
		equal(c, len(active), 1)
		equal(c, []int64{active[0].ProducerID, int64(active[0].LastSequence), active[0].CurrentTxnStartOffset}, []int64{w.id, 1, 1})
		equal(c, w.settled().Topics[0].Topic, p.topic)
		list := &kmsg.ListTransactionsRequest{ProducerIDFilters: []int64{w.id}, StateFilters: []string{"Ongoing"}}
		listed := ask[*kmsg.ListTransactionsResponse](c, w.coordinator(), list).TransactionStates
		equal(c, listed, []kmsg.ListTransactionsResponseTransactionState{{TransactionalID: *w.txnID, ProducerID: w.id, TransactionState: "Ongoing"}})
		c.expect(c.uninitialized(tv2, new(c.name("absent"))).settled(), kerr.TransactionalIDNotFound)
	},
}
