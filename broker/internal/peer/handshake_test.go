package peer

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// testNode is a mesh on a simulated machine, with what it has logged.
type testNode struct {
	host.Host
	mesh     *Mesh
	refusals []string
	sessions int
	founders []uint64
}

func (n *testNode) Tracing() bool { return true }

func (n *testNode) Trace(_ string, attrs ...any) { n.refusals = append(n.refusals, attrs[1].(string)) }

func (n *testNode) SessionOpened(int32)      { n.sessions++ }
func (n *testNode) NodeDied(int32)           {}
func (n *testNode) Receive(ID, []byte) error { return nil }

type testWorld struct {
	*sim.World
	t *testing.T
}

func newWorld(t *testing.T) testWorld {
	w := testWorld{sim.New(1, sim.Config{}), t}
	w.Hooks.Exit = func(_ *sim.Process, cause error) { t.Errorf("a process ended: %v", cause) }
	t.Cleanup(w.Close)
	return w
}

func (w testWorld) pass() { w.RunUntil(w.Now() + 5*time.Second) }

func testConfig(size int) Config {
	c := Config{
		Secret: "a secret", Tick: 100 * time.Millisecond, DeadTicks: 10,
		Shared: []Setting{{"users", "alice=hunter2"}, {"ACLs", "on"}},
	}
	for node := range size {
		c.Addresses = append(c.Addresses, fmt.Sprintf("node-%d:9092", node+1))
	}
	return c
}

// listen runs serve for each connection to a machine, with its first frame.
func (w testWorld) listen(h host.Host, address string, serve func(frames *host.FrameReader, first []byte)) {
	h.Go("accept", func() {
		listener, err := h.Listen(address)
		for err == nil {
			var conn host.Conn
			if conn, err = listener.Accept(); err == nil {
				h.Go("connection", func() {
					defer conn.Close()
					frames := &host.FrameReader{Conn: conn, Limit: 1 << 20}
					if first, err := frames.Next(time.Second); err == nil {
						serve(frames, first)
					}
				})
			}
		}
	})
}

// start runs a node at the address of node at. Without founders it waits to learn them.
func (w testWorld) start(at int32, id ID, config Config, founders []uint64) *testNode {
	n := &testNode{Host: w.Machine(fmt.Sprint("node-", at)).Start().Host(), founders: founders}
	n.mesh = New(n, config, id)
	w.listen(n, fmt.Sprintf("node-%d:9092", at), func(frames *host.FrameReader, first []byte) {
		if link, err := n.mesh.Accept(frames, first); err == nil {
			n.mesh.RunSession(link)
		}
	})
	n.Go("open", func() {
		if n.founders == nil {
			n.founders = n.mesh.AwaitFounders()
		}
		n.mesh.Open(n.founders, n)
	})
	return n
}

func (n *testNode) wantRefusal(t *testing.T, want string) {
	t.Helper()
	if n.sessions != 0 || len(n.refusals) != 1 || !strings.Contains(n.refusals[0], want) {
		t.Errorf("%d sessions and the refusals %q, want none and one with %q", n.sessions, n.refusals, want)
	}
}

var (
	one, two, three = NewID(1, 7), NewID(2, 8), NewID(3, 9)
	pair            = []uint64{uint64(one), uint64(two)}
)

func TestNewNodesFoundOneClusterOnceAllAreUp(t *testing.T) {
	w := newWorld(t)
	nodes := []*testNode{w.start(1, one, testConfig(3), nil), w.start(2, two, testConfig(3), nil)}
	w.pass()
	if nodes[0].founders != nil || nodes[1].founders != nil {
		t.Fatal("two nodes of three founded a cluster")
	}
	nodes = append(nodes, w.start(3, three, testConfig(3), nil))
	w.pass()
	for i, n := range nodes {
		if !slices.Equal(n.founders, append(pair, uint64(three))) || n.sessions != 2 || n.refusals != nil {
			t.Errorf("node %d has founders %v, %d sessions and refusals %q", i+1, n.founders, n.sessions, n.refusals)
		}
	}
}

func TestAWipedNodeJoinsTheClusterThatExists(t *testing.T) {
	w := newWorld(t)
	wiped, kept := w.start(1, NewID(1, 70), testConfig(2), nil), w.start(2, two, testConfig(2), pair)
	w.pass()
	if !slices.Equal(wiped.founders, pair) || kept.mesh.CurrentID(1) != NewID(1, 70) {
		t.Errorf("it has founders %v, and is known as %v", wiped.founders, kept.mesh.CurrentID(1))
	}
}

func TestBothSidesSayOnceWhyTheyRefuseEachOther(t *testing.T) {
	for _, test := range []struct {
		want     string
		change   func(*Config)
		founders []uint64
	}{
		{"has another cluster secret", func(c *Config) { c.Secret = "another" }, pair},
		{"disagrees about users:", func(c *Config) { c.Shared[0].Value = "alice=hunter3" }, pair},
		{"disagrees about users and ACLs:", func(c *Config) { c.Shared[0].Value, c.Shared[1].Value = "", "off" }, pair},
		{"disagrees about ACLs:", func(c *Config) { c.Shared[1].Value = "off" }, nil},
		{"belongs to another cluster", func(*Config) {}, []uint64{uint64(NewID(1, 70)), uint64(two)}},
	} {
		w, changed := newWorld(t), testConfig(2)
		test.change(&changed)
		dialler, acceptor := w.start(1, one, testConfig(2), pair), w.start(2, two, changed, test.founders)
		w.pass()
		dialler.wantRefusal(t, "node 2 "+test.want)
		acceptor.wantRefusal(t, "node 1 "+test.want)
		if !slices.Equal(acceptor.founders, test.founders) {
			t.Errorf("%s: the refused node learned of the cluster", test.want)
		}
	}
}

func TestEachRefusedNodeIsLoggedOnce(t *testing.T) {
	w, odd := newWorld(t), testConfig(3)
	odd.Shared[1].Value = "off"
	founders := append(pair, uint64(three))
	w.start(1, one, testConfig(3), founders)
	w.start(2, two, testConfig(3), founders)
	outsider := w.start(3, three, odd, founders)
	w.pass()
	if len(outsider.refusals) != 2 {
		t.Errorf("it logged %q", outsider.refusals)
	}
}

func TestAWrongSizeOrAddressIsNamed(t *testing.T) {
	w := newWorld(t)
	dialler := w.start(1, one, testConfig(2), pair)
	acceptor := w.start(2, two, testConfig(3), append(pair, uint64(three)))
	w.pass()
	dialler.wantRefusal(t, "node 2 hangs up when it is greeted")
	acceptor.wantRefusal(t, "node 1 belongs to a cluster of another size")

	w = newWorld(t)
	dialler = w.start(1, one, testConfig(3), nil)
	w.start(2, three, testConfig(3), nil)
	w.pass()
	dialler.wantRefusal(t, "node 3 answers at the address of node 2")
}

// exchange sends node 2 a hello, and then the proof that prove makes of its reply.
func (w testWorld) exchange(hello []byte, prove func(theirs []byte) []byte) (theirs []byte) {
	h := w.Machine(fmt.Sprint("caller-", len(w.Machines()))).Start().Host()
	h.Go("call", func() {
		h.Sleep(time.Millisecond)
		conn, err := h.Dial("node-2:9092", time.Second)
		if err != nil {
			w.t.Error(err)
			return
		}
		link := &Link{Frames: &host.FrameReader{Conn: conn, Limit: handshakeLimit}}
		_ = link.Send(hello)
		reply, _ := link.Receive(time.Second)
		theirs = bytes.Clone((&codec.Reader{Buf: reply}).Bytes())
		_ = link.Send(prove(theirs))
	})
	w.pass()
	return theirs
}

func TestAProofServesOnce(t *testing.T) {
	w, config := newWorld(t), testConfig(2)
	acceptor := w.start(2, two, config, pair)
	dialler := Mesh{host: acceptor, self: one, founders: pair, settings: config.fingerprints()}
	hello := dialler.encodeHello(Session)
	var proof []byte
	theirs := w.exchange(hello, func(theirs []byte) []byte {
		proof = config.sign("dialler", hello, theirs)
		return proof
	})
	if acceptor.sessions != 1 || bytes.Contains(theirs, []byte("hunter2")) {
		t.Fatalf("%d sessions after the hello %q", acceptor.sessions, theirs)
	}
	w.exchange(hello, func([]byte) []byte { return proof })
	w.exchange(hello, func(theirs []byte) []byte { return config.sign("acceptor", hello, theirs) })
	if acceptor.sessions != 1 {
		t.Error("an old proof, or the acceptor's own, opened a session")
	}
}

func TestAnotherReleaseIsNamed(t *testing.T) {
	w := newWorld(t)
	acceptor := w.start(2, two, testConfig(2), pair)
	w.exchange([]byte{1, byte(Session)}, func([]byte) []byte { return nil })
	acceptor.wantRefusal(t, "speaks version 1 of the node protocol, and this one 2")
}

func TestAHelloThatIsCutShortIsRefused(t *testing.T) {
	w := newWorld(t)
	acceptor := w.start(2, two, testConfig(2), pair)
	w.exchange([]byte{protocolVersion, byte(Session), 0}, func([]byte) []byte { return nil })
	acceptor.wantRefusal(t, "malformed")
}
