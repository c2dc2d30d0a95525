package tap_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func frame(body ...byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func request(r kmsg.Request, correlation int32) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, r, correlation)
}

func reply(r kmsg.Response, correlation int32) []byte {
	header := binary.BigEndian.AppendUint32(nil, uint32(correlation))
	if r.IsFlexible() && r.Key() != kmsg.ApiVersions.Int16() {
		header = append(header, 0)
	}
	return frame(r.AppendTo(header)...)
}

// connect returns a world with these listeners, and both ends of a connection in it.
func connect(t *testing.T, listeners ...tap.Listener) (world *sim.World, client, server host.Conn) {
	world = sim.New(1, sim.Config{LateRequests: true, SplitChance: 0.5})
	t.Cleanup(world.Close)
	tap.Attach(world, listeners...)
	world.Machine("server").Run(func(h host.Host) {
		listener, _ := h.Listen(":1")
		server, _ = listener.Accept()
	})
	world.Machine("client").Run(func(h host.Host) { client, _ = h.Dial("server:1", time.Second) })
	world.Run()
	return world, client, server
}

func writeInPieces(c host.Conn, p []byte, size int) {
	for piece := range slices.Chunk(p, size) {
		_ = c.Write(piece)
	}
}

func TestFramesAreFoundWhereverWritesAreCut(t *testing.T) {
	requests := slices.Concat(
		request(&kmsg.ProduceRequest{Version: 9}, 1), // acks=0, so it gets no reply
		frame(), frame(0, 1, 2), frame(0xff, 0xfe, 7),
		request(&kmsg.EndTxnRequest{Version: 5, TransactionalID: "t"}, 2),
		request(&kmsg.ApiVersionsRequest{Version: 3}, 3),
	)
	replies := slices.Concat(
		reply(&kmsg.EndTxnResponse{Version: 5, ErrorCode: 47}, 2),
		reply(&kmsg.ProduceResponse{Version: 9}, 1), // out of turn
		reply(&kmsg.ApiVersionsResponse{Version: 3, ErrorCode: 35}, 3),
	)
	wantHeaders := []string{
		"request 0 #1", "request -2 #0", "request 26 #2", "request 18 #3", "reply 26 #2", "reply 18 #3",
	}
	wantMessages := []string{"Produce v9", "EndTxn v5", "ApiVersions v3", "t: 47", "ApiVersions: 35"}
	for size := 1; size <= len(requests); size++ {
		var headers, messages []string
		world, client, server := connect(t, tap.Listener{
			Header: func(h tap.Header) sim.Action {
				headers = append(headers, fmt.Sprintf("%s %d #%d", h.Dir, h.Key, h.Correlation))
				return sim.Action{}
			},
			Arrived: func(m *tap.Message) { messages = append(messages, summary(t, m)) },
		})
		writeInPieces(client, requests, size)
		world.Run()
		writeInPieces(server, replies, size)
		world.Run()
		if !slices.Equal(headers, wantHeaders) || !slices.Equal(messages, wantMessages) {
			t.Fatalf("in writes of %d bytes: %q and %q", size, headers, messages)
		}
	}
}

func summary(t *testing.T, m *tap.Message) string {
	if m.Dir == sim.Request {
		return m.Name()
	}
	asked, requestErr := m.Request.ReadRequest()
	response, err := m.ReadResponse()
	if requestErr != nil || err != nil {
		t.Fatal(requestErr, err)
	}
	if end, ok := response.(*kmsg.EndTxnResponse); ok {
		return fmt.Sprintf("%s: %d", asked.(*kmsg.EndTxnRequest).TransactionalID, end.ErrorCode)
	}
	return fmt.Sprint("ApiVersions: ", response.(*kmsg.ApiVersionsResponse).ErrorCode)
}

func TestLongestHoldWinsAndTheLateRequestIsMarked(t *testing.T) {
	holds := func(d time.Duration) tap.Listener {
		return tap.Listener{Header: func(tap.Header) sim.Action { return sim.Action{Hold: d} }}
	}
	var late *tap.Message
	arrivals := tap.Listener{Arrived: func(m *tap.Message) { late = m }}
	world, client, _ := connect(t, holds(3*time.Second), holds(time.Second), arrivals)
	_ = client.Write(request(&kmsg.EndTxnRequest{}, 1))
	client.Close()
	world.Run()
	if late == nil || !late.Abandoned || (late.Arrived-late.Sent).Round(time.Second) != 3*time.Second {
		t.Errorf("got %+v", late)
	}
}

func TestHeadersCostNoAllocation(t *testing.T) {
	world, _, _ := connect(t, tap.Listener{Header: func(tap.Header) sim.Action { return sim.Action{} }})
	conn := &sim.Conn{}
	question, answer := request(&kmsg.EndTxnRequest{}, 1), reply(&kmsg.EndTxnResponse{}, 1)
	allocations := testing.AllocsPerRun(10, func() {
		world.Hooks.Write(conn, sim.Request, question)
		world.Hooks.Write(conn, sim.Reply, answer)
	})
	if allocations > 0 {
		t.Errorf("%v allocations for a request and its reply", allocations)
	}
}

func TestUndecodableMessagesAreErrors(t *testing.T) {
	var seen []*tap.Message
	_, client, server := connect(t, tap.Listener{Sent: func(m *tap.Message) { seen = append(seen, m) }})
	_ = client.Write(slices.Concat(
		frame(0x7f, 0, 0, 0, 0, 0, 0, 1), // no such API
		frame(0, 26, 0, 99, 0, 0, 0, 2),  // no such version
		frame(0, 26, 0, 5, 0, 0, 0, 3),   // no body
	))
	_ = server.Write(slices.Concat(frame(0, 0, 0, 1), frame(0, 0, 0, 2), frame(0, 0, 0, 3)))
	if len(seen) != 6 {
		t.Fatalf("%d messages", len(seen))
	}
	for i := range 3 {
		_, requestErr := seen[i].ReadRequest()
		_, replyErr := seen[3+i].ReadResponse()
		if requestErr == nil || replyErr == nil {
			t.Errorf("exchange %d gave %v and %v", i+1, requestErr, replyErr)
		}
	}
}

func TestReframeWritesEachReplyWholeAndAlone(t *testing.T) {
	frames := [][]byte{
		reply(&kmsg.EndTxnResponse{}, 1), frame(1, 2, 3, 4, 5), reply(&kmsg.EndTxnResponse{}, 2), {0, 0, 9},
	}
	for _, size := range []int{1, 5, 100} {
		var writes [][]byte
		world, client, server := connect(t, tap.Listener{Write: func(_ *sim.Conn, dir sim.Direction, p []byte) {
			if dir == sim.Reply {
				writes = append(writes, slices.Clone(p))
			}
		}})
		var seenBefore []int
		server = tap.Reframe(server, func(*tap.Message) { seenBefore = append(seenBefore, len(writes)) })
		_ = client.Write(slices.Concat(request(&kmsg.EndTxnRequest{}, 1), request(&kmsg.EndTxnRequest{}, 2)))
		world.Run()
		world.Machine("server").Process().Host().Go("serve", func() {
			_, _ = server.Read(make([]byte, 100), 0)
			writeInPieces(server, slices.Concat(frames...), size)
			server.Close()
		})
		world.Run()
		if !slices.EqualFunc(writes, frames, slices.Equal) || !slices.Equal(seenBefore, []int{0, 2}) {
			t.Errorf("from pieces of %d it wrote %v, and showed replies after %v writes", size, writes, seenBefore)
		}
	}
}
