package client

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

// cluster is the client's cache of metadata. An entry stays until using it fails.
type cluster struct {
	addresses    []string
	controller   string
	leaders      map[Partition]leader
	topicErrors  map[string]error // has every topic of interest
	coordinators map[coordinator]string

	refreshing bool
	refreshed  host.Signal
	refreshErr error
}

type leader struct {
	address string
	epoch   int32
}

type coordinator struct {
	kind int8
	key  string
}

func groupCoordinator(group string) coordinator    { return coordinator{0, group} }
func transactionCoordinator(id string) coordinator { return coordinator{1, id} }

// routeError is a failure to find out where a request should go.
type routeError struct {
	what  string
	cause error
}

func (e *routeError) Error() string { return fmt.Sprintf("finding %s: %v", e.what, e.cause) }
func (e *routeError) Unwrap() error { return e.cause }

func unrouted(what string, cause error) error {
	if network, ok := cause.(*networkError); ok { //nolint:errorlint // call returns it bare
		cause = &networkError{address: network.address, cause: network.cause}
	}
	return &routeError{what, cause}
}

func newCluster(bootstrap []string) cluster {
	return cluster{
		addresses:    slices.Clone(bootstrap),
		leaders:      map[Partition]leader{},
		topicErrors:  map[string]error{},
		coordinators: map[coordinator]string{},
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// anyBroker picks a broker at random, avoiding those that failed lately.
func (c *Client) anyBroker() string {
	if len(c.addresses) == 0 {
		return ""
	}
	first := c.h.Rand().IntN(len(c.addresses))
	for i := range c.addresses {
		address := c.addresses[(first+i)%len(c.addresses)]
		if at, failed := c.failedAt[address]; !failed || c.h.Now()-at > 2*c.cfg.RequestTimeout+time.Second {
			return address
		}
	}
	return c.addresses[first]
}

// refresh makes one attempt to update the metadata, or joins the one under way.
func (c *Client) refresh() error {
	if c.refreshing {
		c.refreshed.Wait(c.h, host.Forever)
		return c.refreshErr
	}
	req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range sortedKeys(c.topicErrors) {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	c.refreshing = true
	resp, err := ask[*kmsg.MetadataResponse](c, c.anyBroker(), req, 0)
	if err == nil {
		c.learn(resp)
	}
	c.refreshing, c.refreshErr = false, err
	c.refreshed.Broadcast()
	return err
}

func (c *Client) learn(resp *kmsg.MetadataResponse) {
	brokers := make(map[int32]string, len(resp.Brokers))
	for _, b := range resp.Brokers {
		address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		brokers[b.NodeID] = address
		if !slices.Contains(c.addresses, address) {
			c.addresses = append(c.addresses, address)
		}
	}
	c.controller = brokers[resp.ControllerID]
	for _, topic := range resp.Topics {
		if topic.Topic == nil {
			continue
		}
		c.topicErrors[*topic.Topic] = kerr.ErrorForCode(topic.ErrorCode)
		for _, p := range topic.Partitions {
			name := Partition{*topic.Topic, p.Partition}
			known, cached := c.leaders[name]
			if address, ok := brokers[p.Leader]; ok && (!cached || p.LeaderEpoch >= known.epoch) {
				c.leaders[name] = leader{address, p.LeaderEpoch}
			}
		}
	}
}

// Watch has every later metadata request cover the topics, which saves asking
// for them one by one.
func (c *Client) Watch(topics ...string) {
	for _, topic := range topics {
		if _, ok := c.topicErrors[topic]; !ok {
			c.topicErrors[topic] = nil
		}
	}
}

// leaderOf makes one attempt to find a partition's leader.
func (c *Client) leaderOf(p Partition) (leader, error) {
	if l, ok := c.leaders[p]; ok {
		return l, nil
	}
	c.Watch(p.Topic)
	err := c.refresh()
	if l, ok := c.leaders[p]; ok {
		return l, nil
	}
	return leader{}, c.whyLeaderless(p, err)
}

func (c *Client) whyLeaderless(p Partition, refreshErr error) error {
	cause := refreshErr
	if cause == nil {
		cause = c.topicErrors[p.Topic]
	}
	if cause == nil {
		cause = kerr.LeaderNotAvailable
	}
	return unrouted("the leader of "+p.String(), cause)
}

// doubtLeader forgets a leader whose answer suggests that it may have changed.
func (c *Client) doubtLeader(p Partition, l leader, err error) {
	if Retriable(err) && !IsAny(err, kerr.ConcurrentTransactions) && c.leaders[p] == l {
		delete(c.leaders, p)
	}
}

// followHints takes the leaders that a response names, where they are newer than those known.
func (c *Client) followHints(resp *kmsg.ProduceResponse) {
	for _, b := range resp.Brokers {
		address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		for _, topic := range resp.Topics {
			for _, answer := range topic.Partitions {
				p, hint := Partition{topic.Topic, answer.Partition}, answer.CurrentLeader
				if known, cached := c.leaders[p]; cached && hint.LeaderID == b.NodeID && hint.LeaderEpoch > known.epoch {
					c.h.Probe(probeHintFollowed)
					c.leaders[p] = leader{address, hint.LeaderEpoch}
				}
			}
		}
	}
}

// atLeader makes one attempt at a partition's leader.
func (c *Client) atLeader(p Partition, attempt func(leader) error) error {
	l, err := c.leaderOf(p)
	if err != nil {
		return err
	}
	if err = attempt(l); err != nil {
		c.doubtLeader(p, l, err)
		return fmt.Errorf("%s: %w", p, err)
	}
	return nil
}

// atCoordinator makes one attempt at a coordinator.
func (c *Client) atCoordinator(of coordinator, attempt func(address string) error) error {
	address, ok := c.coordinators[of]
	if !ok {
		req := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: of.key, CoordinatorType: of.kind}
		resp, err := ask[*kmsg.FindCoordinatorResponse](c, c.anyBroker(), req, 0)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			return unrouted("the coordinator of "+of.key, err)
		}
		address = net.JoinHostPort(resp.Host, strconv.Itoa(int(resp.Port)))
		c.coordinators[of] = address
	}
	err := attempt(address)
	moved := isNetwork(err) || IsAny(err, kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.RequestTimedOut)
	if moved && c.coordinators[of] == address {
		delete(c.coordinators, of)
	}
	return err
}

// Result is the final answer to a request that changes something.
type Result struct {
	Err error
	// InDoubt is true if Err is set but some attempt may still take effect.
	InDoubt bool
}

// coordinate retries a request at a coordinator. verdict finds the response's error.
func coordinate[R kmsg.Response](c *Client, of coordinator, req kmsg.Request, verdict func(R) error) Result {
	inDoubt := false
	err := c.Retry(func() error {
		err := c.atCoordinator(of, func(address string) error {
			resp, err := ask[R](c, address, req, 0)
			if err != nil {
				return err
			}
			return verdict(resp)
		})
		inDoubt = inDoubt || InDoubt(err)
		return err
	})
	if err != nil {
		return Result{fmt.Errorf("%s for %s: %w", kmsg.NameForKey(req.Key()), of.key, err), inDoubt}
	}
	return Result{}
}
