package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// askAny retries a request that any broker can serve, or else the one that it names as the controller.
func askAny[R kmsg.Response](c *Client, req kmsg.Request, verdict func(R) error) error {
	controller := ""
	err := c.Retry(func() error {
		resp, err := ask[R](c, cmp.Or(controller, c.anyBroker()), req, 0)
		if err == nil {
			err = verdict(resp)
		}
		controller = ""
		if errors.Is(err, kerr.NotController) && c.refresh() == nil {
			controller = c.controller
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return nil
}

// unless takes one error for success: the mark of an earlier attempt that worked.
func unless(done *kerr.Error, code int16) int16 {
	if code == done.Code {
		return 0
	}
	return code
}

// Topic describes a topic to create.
type Topic struct {
	Name       string
	Partitions int32
	Configs    map[string]string
}

// CreateTopics makes sure that the topics exist, with the cluster's default replication.
func (c *Client) CreateTopics(topics ...Topic) error {
	req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: millis(c.cfg.RequestTimeout)}
	for _, t := range topics {
		topic := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: t.Partitions, ReplicationFactor: -1}
		for _, name := range sortedKeys(t.Configs) {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: new(t.Configs[name])})
		}
		req.Topics = append(req.Topics, topic)
	}
	return askAny(c, req, func(resp *kmsg.CreateTopicsResponse) (err error) {
		for _, t := range resp.Topics {
			if err = worst(err, unless(kerr.TopicAlreadyExists, t.ErrorCode)); err != nil && t.ErrorMessage != nil {
				return fmt.Errorf("%s: %s: %w", t.Topic, *t.ErrorMessage, err)
			}
		}
		return err
	})
}

// DeleteTopics makes sure that the topics are gone.
func (c *Client) DeleteTopics(names ...string) error {
	req := &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: names, TimeoutMillis: millis(c.cfg.RequestTimeout)}
	for _, name := range names {
		delete(c.topicErrors, name)
		maps.DeleteFunc(c.leaders, func(p Partition, _ leader) bool { return p.Topic == name })
	}
	return askAny(c, req, func(resp *kmsg.DeleteTopicsResponse) (err error) {
		for _, t := range resp.Topics {
			err = worst(err, unless(kerr.UnknownTopicOrPartition, t.ErrorCode))
		}
		return err
	})
}

// GrowTopic makes sure that a topic has at least that many partitions.
func (c *Client) GrowTopic(name string, partitions int32) error {
	req := &kmsg.CreatePartitionsRequest{
		Version: 3, TimeoutMillis: millis(c.cfg.RequestTimeout),
		Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: partitions}},
	}
	return askAny(c, req, func(resp *kmsg.CreatePartitionsResponse) (err error) {
		for _, t := range resp.Topics {
			err = worst(err, unless(kerr.InvalidPartitions, t.ErrorCode))
		}
		return err
	})
}

// SetTopicConfig sets one config of a topic.
func (c *Client) SetTopicConfig(topic, name, value string) error {
	req := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}},
	}}}
	return askAny(c, req, func(resp *kmsg.IncrementalAlterConfigsResponse) (err error) {
		for _, r := range resp.Resources {
			err = worst(err, r.ErrorCode)
		}
		return err
	})
}

// TryDeleteRecords makes one attempt to delete a partition's records below an offset.
func (c *Client) TryDeleteRecords(before Offset) error {
	req := &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: millis(c.cfg.RequestTimeout), Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: before.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: before.Index, Offset: before.Offset}},
	}}}
	return c.atLeader(before.Partition, func(l leader) error {
		resp, err := ask[*kmsg.DeleteRecordsResponse](c, l.address, req, 0)
		if err != nil {
			return err
		}
		for _, topic := range resp.Topics {
			for _, partition := range topic.Partitions {
				err = worst(err, partition.ErrorCode)
			}
		}
		return err
	})
}

// DeleteGroup deletes a group and its offsets, if it exists.
func (c *Client) DeleteGroup(group string) error {
	req := &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{group}}
	return coordinate(c, groupCoordinator(group), req, func(resp *kmsg.DeleteGroupsResponse) (err error) {
		for _, g := range resp.Groups {
			err = worst(err, unless(kerr.GroupIDNotFound, g.ErrorCode))
		}
		return err
	}).Err
}

// Inspect asks what an operator's tools would about a partition, a group and a
// transactional id, once each. It fails only if an answer cannot be decoded.
func (c *Client) Inspect(p Partition, group, transactionalID string) error {
	var malformed error
	send := func(address string, req kmsg.Request) error {
		_, err := c.call(address, req, 0)
		if errors.Is(err, ErrMalformed) {
			malformed = err
		}
		return err
	}
	_ = send(c.anyBroker(), &kmsg.ListTransactionsRequest{})
	_ = send(c.anyBroker(), &kmsg.ListGroupsRequest{Version: 4})
	_ = send(c.anyBroker(), describeConfigs(p.Topic))
	_ = c.atLeader(p, func(l leader) error {
		return send(l.address, &kmsg.DescribeProducersRequest{
			Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.Topic, Partitions: []int32{p.Index}}},
		})
	})
	_ = c.atCoordinator(groupCoordinator(group), func(address string) error {
		return send(address, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{group}})
	})
	_ = c.atCoordinator(transactionCoordinator(transactionalID), func(address string) error {
		return send(address, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{transactionalID}})
	})
	return malformed
}

func describeConfigs(topic string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"cleanup.policy"},
	}}}
}
