package cluster

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// raftGroup is a group as scripts name it.
type raftGroup struct{ sort, name string }

// raftTraffic carries out what the injector decides for single messages of raft's. It
// does so on the wire: it takes a message out of its frame, and sends it in another.
type raftTraffic struct {
	*Simulated
	groups map[uint64]raftGroup
}

func (c *Simulated) raftListener() Listener {
	t := &raftTraffic{c, map[uint64]raftGroup{0: {faults.MetadataGroup, faults.MetadataGroup}}}
	return Listener{NodeFrame: t.sent}
}

func (t *raftTraffic) sent(f tap.NodeFrame) (action sim.Action) {
	if t.meddle == nil && !t.env.Runner.Injector().WatchesRaft() {
		return action
	}
	messages := broker.SplitPeerFrame(broker.PeerFrame{
		Frame: f.Bytes, Hello: f.First, FromDialler: f.Dir == sim.Request, Earlier: f.Earlier,
	})
	taken := false
	for i, m := range messages {
		fate := t.fate(f, m)
		if m.Bytes == nil {
			return sim.Action{Hold: fate.Delay, Drop: fate.Lost}
		}
		if fate.Again > 0 {
			t.sendLater(f, m, fate.Again)
		}
		if fate.Delay > 0 && !fate.Lost {
			t.sendLater(f, m, fate.Delay)
		}
		if fate.Delay > 0 || fate.Lost {
			messages[i].Bytes, taken = nil, true
		}
	}
	if taken {
		var rest []byte
		for _, m := range messages {
			rest = append(rest, m.Bytes...)
		}
		// Even an empty frame goes out, since it says that its node is alive.
		action.Replace = broker.JoinPeerFrame(rest)
	}
	return action
}

func (t *raftTraffic) fate(f tap.NodeFrame, m broker.PeerMessage) faults.Fate {
	if t.meddle != nil {
		return t.meddle(f, m)
	}
	injector := t.env.Runner.Injector()
	if !injector.WatchesRaftType(m.Type) {
		return faults.Fate{}
	}
	group := t.group(m.Group)
	fate := injector.Raft(faults.RaftMessage{
		Type: m.Type, Sort: group.sort, Group: group.name,
		From: f.Conn.Sender(f.Dir).Machine(), To: f.Conn.Receiver(f.Dir).Machine(),
	})
	switch {
	case fate.Lost:
		t.trace("raft-lost", f, m)
	case fate.Delay > 0:
		t.trace("raft-delayed", f, m, "by", fate.Delay)
	}
	if fate.Again > 0 {
		t.trace("raft-repeated", f, m, "by", fate.Again)
	}
	return fate
}

// sendLater uses the message's own connection, so it is lost if that has ended by then.
func (t *raftTraffic) sendLater(f tap.NodeFrame, m broker.PeerMessage, lateness time.Duration) {
	frame := broker.JoinPeerFrame(m.Bytes)
	t.env.World.After(lateness, func() {
		if f.Conn.Insert(f.Dir, frame) {
			t.trace("raft-late", f, m, "after", lateness)
		}
	})
}

func (t *raftTraffic) trace(event string, f tap.NodeFrame, m broker.PeerMessage, more ...any) {
	if world := t.env.World; world.Tracing() {
		from, to := f.Conn.Sender(f.Dir).Machine().Name(), f.Conn.Receiver(f.Dir).Machine().Name()
		attrs := []any{"type", m.Type, "group", t.groups[m.Group].name, "term", m.Term, "to", to}
		world.Trace(from, event, append(attrs, more...)...)
	}
}

// group asks the nodes what an id stands for. Only while a topic is being created or
// deleted may none of them know.
func (t *raftTraffic) group(id uint64) raftGroup {
	if group, known := t.groups[id]; known {
		return group
	}
	for _, status := range t.view() {
		i := slices.IndexFunc(status.Partitions, func(p broker.PartitionStatus) bool { return p.Group == id })
		if i < 0 {
			continue
		}
		p := status.Partitions[i]
		group := raftGroup{faults.PartitionGroup, fmt.Sprintf("%s/%d", p.Topic, p.Partition)}
		if isInternal(p.Topic) {
			group.sort = faults.CoordinatorGroup
		}
		t.groups[id] = group
		return group
	}
	return raftGroup{faults.PartitionGroup, fmt.Sprint(id)}
}
