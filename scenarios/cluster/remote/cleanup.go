package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
)

const (
	// cleanupTimeout outlasts the 45 s for which Kafka keeps a silent member of a consumer group.
	cleanupTimeout = time.Minute
	cleanupRetry   = 300 * time.Millisecond
)

// awaitWhole waits until every node answers and the replicas have caught up, so
// that the next run's faults do not add to this one's.
func (c *Cluster) awaitWhole() error {
	giveUp := time.Now().Add(c.options.Settle)
	for attempt := 0; ; attempt++ {
		err := c.direct(context.Background(), c.bootstrap, c.checkWhole)
		switch {
		case err == nil:
			return nil
		case time.Now().After(giveUp):
			return fmt.Errorf("the cluster is not whole again %v after its faults: %w", c.options.Settle, err)
		case attempt == 0:
			c.progress("waiting for the cluster to be whole again")
		}
		time.Sleep(cleanupRetry)
	}
}

func (c *Cluster) checkWhole(scout *client.Client) error {
	for _, n := range c.nodes {
		survey, err := scout.TrySurvey(n.address())
		if err != nil {
			return err
		}
		if survey.Addresses[n.id] == "" {
			return fmt.Errorf("node %d is not among the brokers", n.id)
		}
		if survey.Degraded > c.degradedAtStart {
			return fmt.Errorf("%d partitions lack a leader or have a replica out of sync, and %d did before the run",
				survey.Degraded, c.degradedAtStart)
		}
	}
	return nil
}

// cleanUp deletes the topics, groups and ACLs that bear the run's prefix.
func (c *Cluster) cleanUp() error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	survey, err := c.reach(ctx)
	if err != nil {
		return err
	}
	brokers := slices.Collect(maps.Values(survey.Addresses))
	topics := c.direct(ctx, brokers, func(scout *client.Client) error { return c.deleteTopics(scout, brokers) })
	var acls error
	if len(c.principals) > 0 {
		acls = c.direct(ctx, brokers, c.deleteACLs)
	}
	groups := c.deleteGroups(ctx, brokers)
	return errors.Join(topics, acls, groups)
}

// ours asks every broker for names, since one may lag or know only its own share,
// and keeps those with the run's prefix. It fails if no broker answers.
func (c *Cluster) ours(brokers []string, list func(address string) ([]string, error)) (names []string, err error) {
	answered := false
	for _, address := range brokers {
		found, listErr := list(address)
		names, answered, err = append(names, found...), answered || listErr == nil, listErr
	}
	if !answered {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, c.prefix) })
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (c *Cluster) deleteTopics(scout *client.Client, brokers []string) error {
	return scout.Retry(func() error {
		topics, err := c.ours(brokers, func(address string) ([]string, error) {
			survey, err := scout.TrySurvey(address)
			return survey.Topics, err
		})
		if len(topics) == 0 {
			return err
		}
		return scout.DeleteTopics(topics...)
	})
}

// deleteGroups waits for dead members to time out, since only an empty group can be deleted.
func (c *Cluster) deleteGroups(ctx context.Context, brokers []string) error {
	deleteAll := func(scout *client.Client) error {
		groups, err := c.ours(brokers, scout.TryListGroups)
		if err != nil {
			groups = c.env.Plan.Groups()
		}
		var failures error
		for _, group := range groups {
			failures = errors.Join(failures, scout.DeleteGroup(group))
		}
		return failures
	}
	err := c.direct(ctx, brokers, deleteAll)
	if errors.Is(err, kerr.NonEmptyGroup) {
		c.progress("waiting for the members of the run's groups to time out, to delete those")
	}
	for errors.Is(err, kerr.NonEmptyGroup) && ctx.Err() == nil {
		time.Sleep(cleanupRetry)
		err = c.direct(ctx, brokers, deleteAll)
	}
	return err
}

// deleteACLs deletes those of the users that the run made up.
func (c *Cluster) deleteACLs(scout *client.Client) error {
	filter := kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	request := &kmsg.DeleteACLsRequest{Version: 3}
	for _, principal := range c.principals {
		filter.Principal = &principal
		request.Filters = append(request.Filters, filter)
	}
	return scout.Retry(func() error {
		_, err := client.TryAny[*kmsg.DeleteACLsResponse](scout, request)
		return err
	})
}

// noteACLs remembers the run's own users for whom a reply says that an ACL was stored.
func (c *Cluster) noteACLs(reply *tap.Message, response *kmsg.CreateACLsResponse) {
	request, err := reply.Request.ReadRequest()
	if err != nil {
		return
	}
	for i, acl := range request.(*kmsg.CreateACLsRequest).Creations {
		stored := i < len(response.Results) && response.Results[i].ErrorCode == 0
		if stored && strings.Contains(acl.Principal, c.prefix) && !slices.Contains(c.principals, acl.Principal) {
			c.principals = append(c.principals, acl.Principal)
		}
	}
}
