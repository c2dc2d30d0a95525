package verify_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/broker/serve"
	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/verify"
)

func TestFaultsOnTheWireAreTracedAndReported(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, broker.Config{})
	script := quick(t, "set request-timeout-ms 400",
		"on request EndTxn 2: hold for 1s", "on reply Produce 2: drop for 100ms",
		"on reply Fetch 3: reset this", "at 500ms: isolate node 1 for 100ms", "at 0s: block client to leader for 100ms")
	var trace strings.Builder
	result, err := verify.Runner{Trace: &trace}.Run(t.Context(), script, verify.Options{Bootstrap: bootstrap})
	if err != nil || result.Verdict != checker.OK || len(result.Faults) != len(script.Faults) {
		t.Fatalf("got %v, %v", result, err)
	}
	for _, want := range []string{"LATE request EndTxn", "on an abandoned connection"} {
		if !strings.Contains(trace.String(), want) {
			t.Errorf("the trace lacks %q", want)
		}
	}
	dir := t.TempDir()
	if err := result.Save(dir); err != nil {
		t.Fatal(err)
	}
	if report, _ := os.ReadFile(filepath.Join(dir, scenarios.ReportFile)); !bytes.Contains(report, []byte("EndTxn v")) {
		t.Error("the report shows no requests")
	}
}

// proxy stands before a node, and passes each of its replies through change.
type proxy struct {
	net.Listener
	// node is the node's own address. It is set before the first connection.
	node   atomic.Value
	change func(key kmsg.Key, reply []byte) []byte
}

func newProxy(t *testing.T, change func(key kmsg.Key, reply []byte) []byte) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	p := &proxy{Listener: listener, change: change}
	go func() {
		for client, err := p.Accept(); err == nil; client, err = p.Accept() {
			go p.serve(client)
		}
	}()
	return p
}

// startNode starts a node that advertises the proxy, and returns the node's own address.
func (p *proxy) startNode(t *testing.T) []string {
	own := freeAddress()
	p.node.Store(own)
	startNodeWith(t, serve.Options{Listen: own, Advertise: []string{p.Addr().String()}, Broker: prompt})
	return []string{own}
}

func (p *proxy) port() []byte {
	return binary.BigEndian.AppendUint32(nil, uint32(p.Addr().(*net.TCPAddr).Port))
}

func (p *proxy) serve(client net.Conn) {
	node, err := net.Dial("tcp", p.node.Load().(string))
	if err != nil {
		_ = client.Close()
		return
	}
	var keys sync.Map // by correlation id
	go copyFrames(node, client, func(request []byte) []byte {
		if key := kmsg.Key(binary.BigEndian.Uint16(request)); key >= 0 { // not the node calling itself
			keys.Store(string(request[4:8]), key)
		}
		return request
	})
	copyFrames(client, node, func(reply []byte) []byte {
		if key, asked := keys.Load(string(reply[:min(len(reply), 4)])); asked {
			return p.change(key.(kmsg.Key), reply)
		}
		return reply
	})
}

func copyFrames(to, from net.Conn, change func([]byte) []byte) {
	defer to.Close()
	var size uint32
	for binary.Read(from, binary.BigEndian, &size) == nil {
		frame := make([]byte, size)
		if _, err := io.ReadFull(from, frame); err != nil {
			return
		}
		frame = change(frame)
		_, _ = to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	}
}

func TestMalformedAnswerIsAFinding(t *testing.T) {
	t.Parallel()
	for _, api := range []kmsg.Key{kmsg.CreateTopics, kmsg.Fetch, kmsg.EndTxn, kmsg.FindCoordinator} {
		t.Run(api.Name(), func(t *testing.T) {
			t.Parallel()
			p := newProxy(t, func(key kmsg.Key, reply []byte) []byte {
				if key == api {
					return reply[:7]
				}
				return reply
			})
			p.startNode(t)
			bootstrap := []string{p.Addr().String()}
			script := quick(t, "set txn-timeout-ms 1000")
			result, err := verify.Run(t.Context(), script, verify.Options{Bootstrap: bootstrap})
			if err != nil || result.Verdict != checker.Violated {
				t.Fatalf("got %v, %v", result, err)
			}
			found := result.Violations[0]
			if found.Kind != "wrong-answer" || !strings.Contains(found.Summary, "malformed") {
				t.Error(result.Explain())
			}
		})
	}
}

func TestBrokerThatMovesIsFollowed(t *testing.T) {
	t.Parallel()
	var moved atomic.Bool
	var first *proxy
	var servedAfterMoving atomic.Int32
	second := newProxy(t, func(_ kmsg.Key, reply []byte) []byte {
		servedAfterMoving.Add(1)
		return reply
	})
	first = newProxy(t, func(key kmsg.Key, reply []byte) []byte {
		if moved.Load() && key == kmsg.FindCoordinator {
			return bytes.ReplaceAll(reply, first.port(), second.port())
		}
		return reply
	})
	second.node.Store(first.startNode(t)[0])
	options := verify.Options{Bootstrap: []string{first.Addr().String()}, Progress: func(string) { moved.Store(true) }}
	result, err := verify.Run(t.Context(), quick(t), options)
	if err != nil || result.Verdict != checker.OK || servedAfterMoving.Load() == 0 {
		t.Fatalf("got %v, %v, with %d replies from the new address", result, err, servedAfterMoving.Load())
	}
}

func TestProbesAreSeenOnTheWire(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, prompt)
	script := unhurried(t, "scenario rebalance", "set workers 1", "set txn-version 1", "set leave-percent 0",
		"on group.joined: reset client worker-1", "on group.assigned: reset client source",
		"on txn.partitions-added: stall for 10ms", "on txn.produced: stall for 10ms",
		"on group.offsets-pending: stall for 300ms", "on txn.replying 2: kill coordinator for 10ms")
	options := verify.Options{Bootstrap: bootstrap, FaultCommand: "true", KeepTopics: true}
	result, err := verify.Run(t.Context(), script, options)
	if err != nil {
		t.Fatal(err)
	}
	if result.Verdict != checker.OK {
		t.Fatalf("got %v\n%s", result, result.Explain())
	}
	requests := func(api model.API) []*model.Op {
		return slices.DeleteFunc(slices.Clone(result.History.Ops), func(op *model.Op) bool {
			return op.Kind != model.Request || op.Asked.API != api || op.Outcome == model.Failed
		})
	}
	if first := requests(model.TxnOffsetCommit)[0]; first.Return-first.Call < 300*time.Millisecond {
		t.Errorf("the stalled reply took %v", first.Return-first.Call)
	}
	if ends := requests(model.EndTxn); ends[0].Outcome != model.OK || ends[1].Outcome != model.Unknown {
		t.Errorf("the first two EndTxn ended %v and %v, want the second unanswered", ends[0].Outcome, ends[1].Outcome)
	}
}
