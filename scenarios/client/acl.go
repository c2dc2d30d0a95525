package client

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

func creation(rule model.ACL) kmsg.CreateACLsRequestCreation {
	c := kmsg.CreateACLsRequestCreation{
		ResourceType:        must(kmsg.ParseACLResourceType(rule.Resource)),
		ResourceName:        rule.Name,
		ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal:           rule.Principal,
		Host:                "*",
		Operation:           must(kmsg.ParseACLOperation(rule.Operation)),
		PermissionType:      kmsg.ACLPermissionTypeAllow,
	}
	if rule.Prefixed {
		c.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	}
	if rule.Deny {
		c.PermissionType = kmsg.ACLPermissionTypeDeny
	}
	return c
}

// TryGrant makes one attempt to create an ACL.
func (c *Client) TryGrant(rule model.ACL) error {
	req := &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{creation(rule)}}
	resp, err := ask[*kmsg.CreateACLsResponse](c, c.anyBroker(), req, 0)
	if err != nil {
		return err
	}
	if len(resp.Results) != 1 {
		return fmt.Errorf("%w to CreateAcls: expected one result", ErrMalformed)
	}
	return kerr.ErrorForCode(resp.Results[0].ErrorCode)
}

// TryRevoke makes one attempt to delete exactly that ACL.
func (c *Client) TryRevoke(rule model.ACL) error {
	exact := creation(rule)
	req := &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: exact.ResourceType, ResourceName: &exact.ResourceName, ResourcePatternType: exact.ResourcePatternType,
		Principal: &exact.Principal, Host: &exact.Host, Operation: exact.Operation, PermissionType: exact.PermissionType,
	}}}
	resp, err := ask[*kmsg.DeleteACLsResponse](c, c.anyBroker(), req, 0)
	if err != nil {
		return err
	}
	if len(resp.Results) != 1 {
		return fmt.Errorf("%w to DeleteAcls: expected one result", ErrMalformed)
	}
	return kerr.ErrorForCode(resp.Results[0].ErrorCode)
}

// Denied reports whether err is a broker's refusal of the request itself for
// want of a permission, rather than of the look-up that routes it.
func Denied(err error) bool {
	_, routing := errors.AsType[*routeError](err)
	return !routing && IsAny(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed)
}

// TryAccess makes one request that needs just that permission and changes
// nothing. It returns nil if the request was let through. The permissions are
// read, describe and describe-configs on a topic, read and describe on a group,
// and write on a transactional id that no producer uses.
func (c *Client) TryAccess(need model.ACL) error {
	switch need.Resource + " " + need.Operation {
	case "topic read":
		return c.tryFetch(Partition{Topic: need.Name})
	case "topic describe":
		req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &need.Name}}}
		resp, err := ask[*kmsg.MetadataResponse](c, c.anyBroker(), req, 0)
		if err != nil || len(resp.Topics) != 1 {
			return errors.Join(err, kerr.LeaderNotAvailable)
		}
		return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	case "topic describe-configs":
		resp, err := ask[*kmsg.DescribeConfigsResponse](c, c.anyBroker(), describeConfigs(need.Name), 0)
		if err != nil || len(resp.Resources) != 1 {
			return errors.Join(err, kerr.LeaderNotAvailable)
		}
		return kerr.ErrorForCode(resp.Resources[0].ErrorCode)
	case "group describe":
		resp, err := ask[*kmsg.FindCoordinatorResponse](c, c.anyBroker(), &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: need.Name}, 0)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	case "group read":
		return c.atCoordinator(groupCoordinator(need.Name), func(address string) error {
			resp, err := ask[*kmsg.HeartbeatResponse](c, address, &kmsg.HeartbeatRequest{Version: 4, Group: need.Name, MemberID: "nobody"}, 0)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(unless(kerr.UnknownMemberID, resp.ErrorCode))
		})
	case "transactional-id write":
		return c.atCoordinator(transactionCoordinator(need.Name), func(address string) error {
			resp, err := ask[*kmsg.EndTxnResponse](c, address, &kmsg.EndTxnRequest{Version: 4, TransactionalID: need.Name}, 0)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(unless(kerr.InvalidProducerIDMapping, resp.ErrorCode))
		})
	default:
		return fmt.Errorf("no request needs just %s on a %s", need.Operation, need.Resource)
	}
}

func (c *Client) tryFetch(p Partition) error {
	return c.atLeader(p, func(l leader) error {
		req := c.NewConsumer(ConsumerConfig{PartitionBytes: 1}).fetchRequest([]fetchPart{{&cursor{partition: p}, l}})
		resp, err := ask[*kmsg.FetchResponse](c, l.address, req, 0)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err == nil {
			_, err = fetchedPartition(resp, p)
		}
		return err
	})
}

// TryAppend makes one attempt to append records without a producer id, which
// needs just write on the topic.
func (c *Client) TryAppend(p Partition, records []Record) (offset int64, err error) {
	req := &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: millis(c.cfg.RequestTimeout), Topics: []kmsg.ProduceRequestTopic{{
		Topic: p.Topic,
		Partitions: []kmsg.ProduceRequestTopicPartition{{
			Partition: p.Index, Records: encodeBatch(records, stamp{-1, -1, -1}, false, Uncompressed, c.h.UnixMilli()),
		}},
	}}}
	err = c.atLeader(p, func(l leader) error {
		resp, err := ask[*kmsg.ProduceResponse](c, l.address, req, 0)
		if err == nil {
			offset, err = produced(resp, p)
		}
		return err
	})
	return offset, err
}
