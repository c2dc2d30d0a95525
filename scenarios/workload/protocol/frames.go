package protocol

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

func header(key kmsg.Key, version int16) []byte {
	const correlationID, noClientID = 1, -1
	start := kbin.AppendInt16(kbin.AppendInt16(nil, key.Int16()), version)
	return kbin.AppendInt16(kbin.AppendInt32(start, correlationID), noClientID)
}

// cutShort is a request without its last byte.
func cutShort(request kmsg.Request) []byte {
	frame := header(kmsg.Key(request.Key()), request.GetVersion())
	if request.IsFlexible() {
		frame = append(frame, 0) // no tags
	}
	frame = request.AppendTo(frame)
	return frame[:len(frame)-1]
}

// badFrame draws one that no broker can serve. Large ones are rare, since they are slow to send.
func (c *caller) badFrame() []byte {
	const large = 1<<20 + 1
	if c.s.Chance(8) {
		return cutShort(&kmsg.ProduceRequest{Version: pick[int16](c, 8, 9), Acks: -1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: c.prefix, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, large)}}},
		}})
	}
	const longName = 1 << 15
	overlong := slices.Concat(header(kmsg.DeleteGroups, 2), []byte{0, 2},
		kbin.AppendUvarint(nil, longName+1), make([]byte, longName), []byte{0})
	return pick(c,
		header(kmsg.Metadata, 1)[:5], header(kmsg.Metadata, 9), header(kmsg.Metadata, 999), header(9999, 0), overlong,
		cutShort(&kmsg.HeartbeatRequest{Version: int16(c.upTo(4)), Group: c.prefix}))
}

// garble sends what is not a request that the broker knows. A history cannot hold that, so the caller judges it.
func (c *caller) garble() {
	timeout := c.s.Env.Plan.RequestTimeout
	conn, err := c.s.Host.Dial(c.anyBroker(), timeout)
	if err != nil {
		return
	}
	defer conn.Close()
	frame, fromTheFuture := c.badFrame(), c.s.Chance(20)
	if fromTheFuture {
		frame = append(header(kmsg.ApiVersions, 999), 0)
	}
	if conn.Write(kbin.AppendBytes(nil, frame)) != nil {
		return
	}
	frames := host.FrameReader{Conn: conn, Limit: 1 << 20}
	answer, err := frames.Next(timeout)
	if err != nil {
		return
	}
	// An ApiVersions of any version is told which there are.
	if !fromTheFuture || len(answer) < 6 || int16(binary.BigEndian.Uint16(answer[4:])) != kerr.UnsupportedVersion.Code {
		c.s.Complain(fmt.Errorf("the frame %.16x, which is no request, got the answer %.16x", frame, answer))
	}
}
