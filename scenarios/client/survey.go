package client

import (
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Survey is what a broker knows of its whole cluster.
type Survey struct {
	// Addresses has the brokers that are up, by id.
	Addresses map[int32]string
	Topics    []string
	// Degraded counts the partitions that lack a leader, or have a replica out of sync.
	Degraded int
}

// TrySurvey makes one attempt to ask the broker at address.
func (c *Client) TrySurvey(address string) (Survey, error) {
	resp, err := ask[*kmsg.MetadataResponse](c, address, &kmsg.MetadataRequest{Version: 12}, 0)
	if err != nil {
		return Survey{}, err
	}
	s := Survey{Addresses: map[int32]string{}}
	for _, b := range resp.Brokers {
		s.Addresses[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	for _, topic := range resp.Topics {
		if topic.Topic != nil {
			s.Topics = append(s.Topics, *topic.Topic)
		}
		for _, p := range topic.Partitions {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				s.Degraded++
			}
		}
	}
	return s, nil
}

// TryListGroups makes one attempt to learn the groups that the broker at address coordinates.
func (c *Client) TryListGroups(address string) (groups []string, err error) {
	resp, err := ask[*kmsg.ListGroupsResponse](c, address, &kmsg.ListGroupsRequest{Version: 4}, 0)
	if err != nil {
		return nil, err
	}
	for _, g := range resp.Groups {
		groups = append(groups, g.Group)
	}
	return groups, kerr.ErrorForCode(resp.ErrorCode)
}
