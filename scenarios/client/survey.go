package client

import (
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Survey is who does what in a cluster, by broker id.
type Survey struct {
	Addresses  map[int32]string
	Controller int32
	// Leaders lacks the partitions that have no leader.
	Leaders map[Partition]int32
}

// TrySurvey makes one attempt to learn the brokers and every partition's leader.
func (c *Client) TrySurvey() (Survey, error) {
	resp, err := ask[*kmsg.MetadataResponse](c, c.anyBroker(), &kmsg.MetadataRequest{Version: 12}, 0)
	if err != nil {
		return Survey{}, err
	}
	s := Survey{Addresses: map[int32]string{}, Controller: resp.ControllerID, Leaders: map[Partition]int32{}}
	for _, b := range resp.Brokers {
		s.Addresses[b.NodeID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if topic.Topic != nil && p.Leader >= 0 {
				s.Leaders[Partition{*topic.Topic, p.Partition}] = p.Leader
			}
		}
	}
	return s, nil
}

// TryListTransactions makes one attempt to learn the state of each transactional
// id that the broker at address coordinates.
func (c *Client) TryListTransactions(address string) (map[string]string, error) {
	resp, err := ask[*kmsg.ListTransactionsResponse](c, address, &kmsg.ListTransactionsRequest{}, 0)
	if err != nil {
		return nil, err
	}
	states := map[string]string{}
	for _, t := range resp.TransactionStates {
		states[t.TransactionalID] = t.TransactionState
	}
	return states, kerr.ErrorForCode(resp.ErrorCode)
}
