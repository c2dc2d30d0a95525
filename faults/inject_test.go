package faults

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const ms = time.Millisecond

// toy is a cluster whose nodes answer each frame with its correlation id.
type toy struct {
	t        *testing.T
	world    *sim.World
	injector *Injector
	nodes    []*sim.Machine
	client   *sim.Machine
	holds    map[*sim.Machine]int
	standing []int
	log      []string
}

func newToy(t *testing.T, nodes int, lines ...string) *toy {
	return newToyIn(t, Builtin(), nodes, lines...)
}

// newToyIn gives the toy itself to the faults as their workload.
func newToyIn(t *testing.T, language *Language, nodes int, lines ...string) *toy {
	c := &toy{t: t, world: sim.New(1, sim.Config{LateRequests: true}), holds: map[*sim.Machine]int{}, standing: make([]int, nodes)}
	t.Cleanup(c.world.Close)
	for i := range nodes {
		c.nodes = append(c.nodes, c.world.Machine(fmt.Sprint("node", i+1)))
		c.nodes[i].Run(serve)
	}
	c.client = c.world.Machine("worker")
	c.client.Start()
	cluster := Cluster{
		Nodes: c.Nodes, Clients: c.Clients, Standing: c.Standing, KeepDown: c.KeepDown, Crashing: c.Crashing,
		Stop: c.Stop, Freeze: c.Freeze, MoveLeadership: c.MoveLeadership, RotOptions: c.RotOptions,
	}
	script, err := language.Parse("toy.sim", strings.NewReader("version 1\n"+strings.Join(lines, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	c.injector = language.NewInjector(c.world, cluster, script.Faults, c)
	c.world.Hooks = sim.Hooks{Probe: c.injector.Probe, Write: c.written}
	return c
}

// written relies on each write being one frame, and on one request at a time.
func (c *toy) written(conn *sim.Conn, dir sim.Direction, p []byte) sim.Action {
	if dir == sim.Request {
		conn.State = int16(binary.BigEndian.Uint16(p[4:]))
	}
	return c.injector.Message(conn, dir, conn.State.(int16))
}

func serve(h host.Host) {
	file, _ := h.Disk().Create("data")
	_, _ = file.WriteAt(make([]byte, 100), 0)
	_ = file.Sync()
	listener, _ := h.Listen(":1")
	conn, _ := listener.Accept()
	for frames := (host.FrameReader{Conn: conn, Limit: 100}); ; {
		frame, err := frames.Next(host.Forever)
		if err != nil {
			return
		}
		h.ProbeStall("served")
		_ = conn.Write(append([]byte{0, 0, 0, 4}, frame[4:8]...))
	}
}

func (c *toy) note(format string, args ...any) {
	c.log = append(c.log, fmt.Sprintf(format, args...))
}

func (c *toy) Nodes() []*sim.Machine                  { return c.nodes }
func (c *toy) Clients() []*sim.Machine                { return []*sim.Machine{c.client} }
func (c *toy) Standing(Target) []int                  { return c.standing }
func (c *toy) Crashing([]*sim.Machine)                {}
func (c *toy) RotOptions(*sim.Machine) sim.RotOptions { return sim.RotOptions{} }
func (c *toy) Freeze(m *sim.Machine) func()           { m.Pause(); return m.Resume }

func (c *toy) Stop(m *sim.Machine, done func()) {
	c.note("stop %s, %d up", m.Name(), c.up())
	m.Kill()
	done()
}

func (c *toy) KeepDown(m *sim.Machine) func() {
	c.holds[m]++
	return func() {
		if c.holds[m]--; c.holds[m] == 0 && !m.Up() {
			m.Run(serve)
		}
	}
}

func (c *toy) MoveLeadership(from, _ *sim.Machine) func() {
	c.note("away from %s", from.Name())
	return func() { c.note("back") }
}

func (c *toy) up() (n int) {
	for _, m := range c.nodes {
		n += score(m.Up())
	}
	return n
}

func (c *toy) runUntil(t time.Duration) *toy {
	c.world.At(t, func() {})
	for at, ok := c.world.NextTime(); ok && at <= t; at, ok = c.world.NextTime() {
		c.injector.BeforeStep()
		c.world.Step()
	}
	return c
}

// shut lists the links that are not open, as "1>2" and "w>1".
func (c *toy) shut() string {
	short := strings.NewReplacer("node", "", "worker", "w", "late", "l").Replace
	var links []string
	for _, from := range c.world.Machines() {
		for _, to := range c.world.Machines() {
			if !c.world.Link(from, to).Open() {
				links = append(links, short(from.Name()+">"+to.Name()))
			}
		}
	}
	return strings.Join(links, " ")
}

// call sends node 2 requests of the given APIs, and records how long each took.
func (c *toy) call(keys ...uint16) *[]time.Duration {
	var took []time.Duration
	h := c.client.Process().Host()
	h.Go("caller", func() {
		h.Sleep(100 * ms)
		conn, _ := h.Dial("node2:1", time.Second)
		frames := host.FrameReader{Conn: conn, Limit: 100}
		for i, key := range keys {
			start := h.Now()
			_ = conn.Write(append(binary.BigEndian.AppendUint16([]byte{0, 0, 0, 8}, key), 0, 0, 0, 0, 0, byte(i)))
			_, err := frames.Next(time.Minute)
			if took = append(took, (h.Now() - start).Round(100*ms)); err != nil {
				c.note("%v", err)
				return
			}
		}
	})
	return &took
}

func (c *toy) expect(what string, got, want any) {
	c.t.Helper()
	if !reflect.DeepEqual(got, want) {
		c.t.Errorf("%s at %v: got %v, want %v", what, c.world.Now(), got, want)
	}
}

func TestNetworkFaultsShutTheirLinksAndOpenThemAgain(t *testing.T) {
	for line, want := range map[string]string{
		"isolate node 2":          "1>2 2>1 2>3 2>w 3>2 w>2",
		"isolate client":          "1>w 2>w 3>w w>1 w>2 w>3",
		"partition node 2":        "1>2 2>1 2>3 3>2",
		"bridge node 2":           "1>3 3>1",
		"block node 1 to all":     "1>2 1>3",
		"block client to node 3":  "w>3",
		"flap node 3 every 600ms": "1>3 2>3 3>1 3>2 3>w w>3",
		"clog node 1 every 10ms":  "1>2 1>3 2>1 3>1",
	} {
		c := newToy(t, 3, "at 1s: "+line+" for 2s")
		c.expect(line, c.runUntil(999*ms).shut(), "")
		c.expect(line, c.runUntil(1500*ms).shut(), want)
		c.expect(line, c.runUntil(2000*ms).shut() == "", strings.HasPrefix(line, "flap"))
		c.expect(line, c.runUntil(2500*ms).shut(), want)
		c.expect(line, c.runUntil(3100*ms).shut(), "")
	}
}

func TestABlockFromANodeToItselfDoesNotFire(t *testing.T) {
	c := newToy(t, 3, "at 1s: block leader to node 3 for 1s", "at 1s: block node 1 to node 1")
	c.standing[2] = 1
	c.runUntil(1500 * ms)
	for i, o := range c.injector.Outcomes() {
		c.expect("fired", o.Fired, false)
		c.expect("reason", o.Reason, "both of its ends were "+[]string{"node3", "node1"}[i])
	}
}

func TestIsolationCoversMachinesThatComeLater(t *testing.T) {
	c := newToy(t, 3, "at 0s: isolate node 1 for 2s").runUntil(time.Second)
	c.injector.MachineAdded(c.world.Machine("late"))
	c.expect("links", c.shut(), "1>2 1>3 1>w 1>l 2>1 3>1 w>1 l>1")
	c.expect("links", c.runUntil(2*time.Second).shut(), "")
}

func TestOverlappingCrashesKeepANodeDownUntilTheLastEnds(t *testing.T) {
	c := newToy(t, 3, "at 1s: kill node 1 for 3s", "at 2s: power-off node 1 for 1s", "at 5s: kill node 1", "at 7s: restart node 1")
	for i, up := range []bool{true, false, false, false, true, false, false, true} {
		c.expect("up", c.runUntil(time.Duration(i)*time.Second + 500*ms).nodes[0].Up(), up)
	}
}

func TestRollStopsOneNodeAtATime(t *testing.T) {
	c := newToy(t, 3, "at 1s: roll every 1s").runUntil(5 * time.Second)
	slices.Sort(c.log)
	c.expect("stops", c.log, []string{"stop node1, 3 up", "stop node2, 3 up", "stop node3, 3 up"})
}

func TestMessagesAreCountedByAPI(t *testing.T) {
	const produce, endTxn = 0, 26
	for line, want := range map[string][]time.Duration{
		"on request EndTxn 2: hold for 5s":         {0, 0, 0, 5000 * ms},
		"on reply Produce 2: hold for 1s":          {0, 0, 1000 * ms, 0},
		"on served 2: stall for 2s":                {0, 2000 * ms, 0, 0},
		"on served 3: pause this for 700ms":        {0, 0, 700 * ms, 0},
		"on request Produce: isolate this for 3s":  {3000 * ms, 0, 0, 0},
		"on reply EndTxn: drop for 4s":             {0, 4000 * ms},
		"on request EndTxn 3: hold for 1s # never": {0, 0, 0, 0},
	} {
		c := newToy(t, 3, line)
		took := c.call(produce, endTxn, produce, endTxn)
		c.runUntil(time.Minute).expect(line, *took, want)
	}
}

func TestRolePrefersTheMachineOfTheTrigger(t *testing.T) {
	for _, test := range []struct {
		standing []int
		want     string
	}{{[]int{3, 1, 2}, "node2"}, {[]int{1, 0, 2}, "node3"}} {
		c := newToy(t, 3, "on served: kill leader")
		c.standing = test.standing
		c.call(0)
		c.runUntil(time.Second).expect("victim", c.injector.Outcomes()[0].Machines, []string{test.want})
	}
}

func TestFaultWaitsForItsRoleToBeFilled(t *testing.T) {
	c := newToy(t, 3, "at 1s: move-leader leader for 1s").runUntil(2 * time.Second)
	c.expect("reason", c.injector.Outcomes()[0].Reason, `no machine fitted "leader"`)
	c.standing[2] = 1
	c.runUntil(4*time.Second).expect("moves", c.log, []string{"away from node3", "back"})
}

func TestOnlyAMinorityIsEverDamaged(t *testing.T) {
	for nodes, want := range map[int]int{3: 1, 5: 2} {
		var lines []string
		for i := range 20 {
			lines = append(lines, fmt.Sprintf("at %ds: %s", i+1, []string{"rot any", "wipe any for 10ms"}[i%2]))
		}
		c := newToy(t, nodes, lines...).runUntil(time.Minute)
		victims := map[string]bool{}
		for _, o := range c.injector.Outcomes() {
			c.expect("fired", o.Fired, true)
			victims[o.Machines[0]] = true
		}
		c.expect("damaged nodes", len(victims), want)
	}
	c := newToy(t, 3, "at 1s: wipe node 1", "at 2s: rot node 2").runUntil(time.Minute)
	c.expect("reason", c.injector.Outcomes()[1].Reason,
		"it would have damaged the same data on more than a minority of the nodes")
	c.expect("node 1 lost all", c.injector.MayHaveLostAll(c.nodes[0]), true)
	c.expect("node 2 lost all", c.injector.MayHaveLostAll(c.nodes[1]), false)
}

func TestRotStrikesEveryNodeButNoPieceOnAMajority(t *testing.T) {
	var lines []string
	for i := range 12 {
		lines = append(lines, fmt.Sprintf("at %ds: rot node %d", i+1, i%3+1))
	}
	c := newToy(t, 3, append(lines, "at 20s: wipe any")...)
	// Nodes 1 and 2 hold the same piece.
	c.injector.cluster.Pieces = func(m *sim.Machine, _ string, _ int64) ([]uint64, bool) {
		return []uint64{uint64(slices.Index(c.nodes, m) / 2)}, true
	}
	c.runUntil(time.Minute)
	var damaged []bool
	for _, m := range c.nodes {
		damaged = append(damaged, c.injector.MayFindDamage(m))
		c.expect("lost all", c.injector.MayHaveLostAll(m), false)
	}
	c.expect("damaged", damaged, []bool{true, false, true})
	c.expect("wiped", c.injector.Outcomes()[12].Fired, false)
}

func TestHealingWaitsForTimedFaultsAndUndoesTheRest(t *testing.T) {
	c := newToy(t, 3, "at 0s: drift node 3 by 50%", "at 1s: kill node 1", "at 1s: isolate node 2", "at 1s: jump node 2 by -3s",
		"at 8s: pause node 2 for 2s", "on served 2: kill all")
	var healed time.Duration
	c.call(0)
	c.world.At(5*time.Second, func() { c.injector.Heal(func() { healed = c.world.Now() }) })
	c.runUntil(20 * time.Second)
	c.expect("healing", healed.Round(100*ms), 10*time.Second)
	c.expect("cluster", []any{c.up(), c.shut(), c.nodes[1].Paused()}, []any{3, "", false})
	c.expect("jump undone", c.nodes[1].WallClock(), c.nodes[0].WallClock())
	c.expect("gain by drift", c.nodes[2].WallClock().Sub(c.nodes[0].WallClock()).Round(100*ms), 5*time.Second)
	c.expect("skew", c.injector.ClockSkew().Round(100*ms), 11*time.Second)
	c.expect("reason", c.injector.Outcomes()[5].Reason, "that happened only once before healing")
}

func TestReseedChangesOnlyWhatFollows(t *testing.T) {
	digests := func(lines ...string) (before, after uint64) {
		c := newToy(t, 3, lines...)
		c.call(make([]uint16, 50)...)
		for c.injector.BeforeStep(); c.world.Step(); c.injector.BeforeStep() {
			if c.world.Events() == 99 {
				before = c.world.Digest()
			}
		}
		return before, c.world.Digest()
	}
	before, after := digests()
	branchBefore, branchAfter := digests("at event 100: reseed 9")
	if before == 0 || before != branchBefore || after == branchAfter {
		t.Errorf("digests %x then %x, and with a reseed %x then %x", before, after, branchBefore, branchAfter)
	}
}
