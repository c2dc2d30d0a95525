package broker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

var longestString = strings.Repeat("x", math.MaxInt16)

// overlong encodes a request with longestString one byte longer, which kmsg will not.
func overlong(request kmsg.Request) []byte {
	compact := func(s string) []byte { return append(binary.AppendUvarint(nil, uint64(len(s)+1)), s...) }
	frame := new(kmsg.RequestFormatter).AppendRequest(nil, request, 1)
	frame = bytes.Replace(frame, compact(longestString), compact(longestString+"x"), 1)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

// Such a string could be neither echoed nor logged.
func TestStringsBeyondKafkasLimitCloseTheConnection(t *testing.T) {
	c := startWireCluster(t, Config{})
	c.run(time.Second)
	for _, request := range []kmsg.Request{
		&kmsg.InitProducerIDRequest{Version: 5, TransactionalID: &longestString, TransactionTimeoutMillis: 1000, ProducerID: -1, ProducerEpoch: -1},
		&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: []string{longestString}},
		&kmsg.ProduceRequest{Version: 12, Acks: -1, TransactionID: &longestString},
		&kmsg.ProduceRequest{Version: 12, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: longestString}}},
	} {
		for node := range c.nodes {
			s := connect(t, c, node+1, "")
			if _, err := s.try(request); err != nil {
				t.Fatalf("%T at the limit: %v", request, err)
			}
			err := s.do(func() error {
				err := s.frames.Conn.Write(overlong(request))
				if err == nil {
					_, err = s.frames.Next(time.Second)
				}
				return err
			})
			if err == nil || errors.Is(err, host.ErrTimeout) || len(c.exits) > 0 {
				t.Errorf("%T past the limit: error %v, exits %v", request, err, c.exits)
			}
		}
	}
}

func TestDescribingAMissingGroupWithTheLongestName(t *testing.T) {
	c := startWireCluster(t, Config{})
	c.run(time.Second)
	found := false
	for node := range c.nodes {
		described := exchange[*kmsg.DescribeGroupsResponse](connect(t, c, node+1, ""), &kmsg.DescribeGroupsRequest{Groups: []string{longestString}})
		found = found || described.Groups[0].ErrorCode == kerr.GroupIDNotFound.Code
	}
	if !found {
		t.Error("no node said that the group does not exist")
	}
}
