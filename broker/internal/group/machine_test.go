package group

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// TestMain makes the property tests repeat unless -rapid.seed says otherwise.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.steps": "120", "rapid.checks": "300"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// machine sends overlapping requests from consumers that act on what they were last told.
type machine struct {
	*partition
	consumers []*Identity
	// assigned is what each member was given in each generation.
	assigned map[string]string
	requests int64
}

func (m *machine) consumer(t *rapid.T) *Identity {
	return rapid.SampledFrom(m.consumers).Draw(t, "consumer")
}

func (m *machine) join(t *rapid.T) {
	who := m.consumer(t)
	req := joinRequest(rapid.SampledFrom([]int16{9, 5, 3}).Draw(t, "version"), "",
		rapid.SampledFrom([][]string{{"range"}, {"range:changed", "sticky"}, {"sticky", "range"}}).Draw(t, "protocols")...)
	req.MemberID, req.InstanceID = who.MemberID, who.InstanceID
	syncsAtOnce := rapid.IntRange(0, 3).Draw(t, "delay") < 3
	m.start(func(c *term) {
		resp := c.Join(req, Client{ID: "client", Host: "/host"})
		switch kerr.TypedErrorForCode(resp.ErrorCode) {
		case nil:
			who.MemberID, who.Generation = resp.MemberID, resp.Generation
			if syncsAtOnce {
				m.syncAs(c, *who)
			}
		case kerr.MemberIDRequired:
			who.MemberID, who.Generation = resp.MemberID, -1
		case kerr.UnknownMemberID, kerr.FencedInstanceID:
			who.MemberID, who.Generation = "", -1
		}
	})
}

// syncAs proposes an assignment that no other request does.
func (m *machine) syncAs(c *term, who Identity) {
	m.requests++
	req := &kmsg.SyncGroupRequest{Group: "g", MemberID: who.MemberID, InstanceID: who.InstanceID, Generation: who.Generation}
	for _, other := range m.consumers {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
			MemberID: other.MemberID, MemberAssignment: fmt.Append(nil, m.requests),
		})
	}
	if resp := c.Sync(req); resp.ErrorCode == 0 {
		key, got := fmt.Sprint(who.MemberID, " in generation ", who.Generation), string(resp.MemberAssignment)
		if earlier, ok := m.assigned[key]; ok && earlier != got {
			m.t.Fatalf("%s was assigned %q, then %q", key, earlier, got)
		}
		m.assigned[key] = got
	}
}

func (m *machine) commit(t *rapid.T) {
	who := Identity{Generation: -1}
	if rapid.IntRange(0, 3).Draw(t, "outsider") < 3 {
		who = *m.consumer(t)
	}
	txn := rapid.SampledFrom([]*Transaction{{ProducerID: 1}, {ProducerID: 2}, nil}).Draw(t, "transaction")
	m.requests++
	// The offset names its author, for checkFence.
	offset := Offset{TopicPartition{"orders", rapid.Int32Range(0, 1).Draw(t, "partition")}, m.topics["orders"], m.requests, who.Generation, who.MemberID}
	m.start(func(c *term) { _ = c.Commit("g", who, txn, []Offset{offset}) })
}

// checkFence fails if a member's offset follows, in the log, a state of the
// group that has replaced it. The partition's next owner could miss that offset.
func (m *machine) checkFence(b batch.Batch) {
	if b.IsControl() {
		return
	}
	loaded := newStore()
	for _, earlier := range m.batches {
		_ = loaded.replay(earlier)
	}
	stored := loaded.metadata["g"]
	_ = b.Each(1<<20, func(r batch.Record) {
		var offset kmsg.OffsetCommitValue
		if r.Key[1] != offsetKeyVersion || offset.ReadFrom(r.Value) != nil || offset.LeaderEpoch < 0 || stored == nil {
			return
		}
		listed := slices.ContainsFunc(stored.Members, func(mem kmsg.GroupMetadataValueMember) bool { return mem.MemberID == offset.Metadata })
		if offset.LeaderEpoch < stored.Generation || offset.LeaderEpoch == stored.Generation && !listed {
			m.t.Fatalf("%s committed in generation %d after the group became %+v", offset.Metadata, offset.LeaderEpoch, stored)
		}
	})
}

func (m *machine) checkReload(t *rapid.T) {
	loaded := m.load()
	defer loaded.Close()
	if !reflect.DeepEqual(loaded.store, m.store) {
		t.Fatalf("the loaded store is %+v, the live one %+v", loaded.store, m.store)
	}
	live := m.active["g"]
	if live == nil || live.state != stable || live.writes > 0 {
		return
	}
	encode := func(g *group) []byte { return metadataRecord("g", g.snapshot(), 1).Value }
	if restored := loaded.active["g"]; restored == nil || !slices.Equal(encode(restored), encode(live)) {
		t.Fatalf("the loaded group is %+v, the live one %+v", restored, live)
	}
}

func TestCoordinatorUnderOverlappingRequestsAndFailovers(t *testing.T) {
	reached := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{partition: newPartition(t), assigned: map[string]string{}}
		defer m.world.Close()
		m.applying = m.checkFence
		for _, instance := range []*string{nil, new("s"), nil, new("s")} {
			m.consumers = append(m.consumers, &Identity{InstanceID: instance, Generation: -1})
		}
		pauses := []time.Duration{replicationTime, replicationTime / 2, 200 * time.Millisecond, session / 2, rebalanceTimeout}
		pass := func(t *rapid.T) { m.pass(rapid.SampledFrom(pauses).Draw(t, "pause")) }
		t.Repeat(map[string]func(*rapid.T){
			"":     m.checkReload,
			"join": m.join, "join again": m.join, "join once more": m.join,
			"commit": m.commit, "commit again": m.commit,
			"pass": pass, "pass again": pass,
			"sync": func(t *rapid.T) {
				who := *m.consumer(t)
				m.start(func(c *term) { m.syncAs(c, who) })
			},
			"heartbeat": func(t *rapid.T) { _ = m.Heartbeat("g", *m.consumer(t)) },
			"leave": func(t *rapid.T) {
				leaver := kmsg.LeaveGroupRequestMember{MemberID: m.consumer(t).MemberID}
				m.start(func(c *term) { _, _ = c.Leave("g", []kmsg.LeaveGroupRequestMember{leaver}) })
			},
			"marker": func(t *rapid.T) {
				marker := batch.BuildMarker(rapid.Int64Range(1, 2).Draw(t, "producer"), 0, 0, rapid.Bool().Draw(t, "commit"), 1)
				m.start(func(c *term) { _ = c.propose(marker) })
			},
			"remove": func(t *rapid.T) {
				if rapid.Bool().Draw(t, "whole group") {
					m.start(func(c *term) { _ = c.Delete("g") })
				} else {
					m.start(func(c *term) { _, _ = c.DeleteOffsets("g", []TopicPartition{orders}) })
				}
			},
			"fetch":     func(*rapid.T) { m.start(func(c *term) { _, _ = c.FetchAll("g", true) }) },
			"upkeep":    func(*rapid.T) { m.compact() },
			"term ends": func(t *rapid.T) { m.failOver(rapid.IntRange(0, 3).Draw(t, "survivors")) },
		})

		m.pass(10 * rebalanceTimeout)
		_, busy := m.world.NextTime()
		if stored := m.store.metadata["g"]; m.parked > 0 || len(m.active) > 0 || busy || stored != nil && len(stored.Members) > 0 {
			t.Fatalf("after a long silence: %d parked requests, %d groups in memory, timers: %v, stored: %+v", m.parked, len(m.active), busy, stored)
		}
		for probe, count := range m.world.Probes() {
			reached[probe] += count
		}
	})
	for _, probe := range ownProbes() {
		if reached[probe.Name] == 0 && !t.Failed() {
			t.Errorf("no run reached %s", probe.Name)
		}
	}
	t.Log(reached)
}
