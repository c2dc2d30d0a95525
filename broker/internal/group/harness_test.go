package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/group/managed"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const replicationTime = 10 * time.Millisecond

type tester interface {
	Fatalf(format string, args ...any)
}

// partition is a log whose coordinators come and go, on the simulator.
type partition struct {
	t     tester
	world *sim.World
	host  host.Host
	*term
	batches []batch.Batch
	end     int64
	topics  map[string][16]byte
	// retention applies from the next failover.
	retention time.Duration
	// refusing makes every write fail, as when too few replicas are in sync.
	refusing bool
	// applying sees each batch before the coordinator does.
	applying func(batch.Batch)
	// parked counts the requests that have no answer yet.
	parked int
}

// topics have two partitions each.
type topics map[string][16]byte

func (t topics) Find(name string) (managed.Topic, bool) {
	id, exists := t[name]
	return managed.Topic{ID: id, Partitions: 2}, exists
}

func (t topics) Names() []string { return slices.Sorted(maps.Keys(t)) }
func (t topics) Version() uint64 { return uint64(len(t)) }

// term is the Log of one coordinator.
type term struct {
	*Coordinator
	partition         *partition
	proposed          []batch.Batch
	applied, appended int
	lost              bool
	changed           host.Signal
}

func newPartition(t tester) *partition {
	p := &partition{t: t, world: sim.New(1, sim.Config{}), topics: map[string][16]byte{"orders": {1}, "stock": {2}}}
	p.world.Hooks.Exit = func(_ *sim.Process, cause error) { t.Fatalf("%v\n%s", cause, cause.(*sim.PanicError).Stack) }
	p.host = p.world.Machine("node").Start().Host()
	p.term = p.load()
	return p
}

func (p *partition) load() *term {
	next := &term{partition: p}
	next.Coordinator = New(p.host, next, Config{
		MinSessionTimeout: time.Second, InitialRebalanceDelay: 100 * time.Millisecond,
		OffsetsRetention: p.retention,
		Managed:          managed.Config{SessionTimeout: session, HeartbeatInterval: time.Second, Topics: topics(p.topics)},
	})
	for _, b := range p.batches {
		next.replay(b)
	}
	next.Start()
	return next
}

// replay spoils its copy of the batch afterwards, since the bytes are only lent.
func (t *term) replay(b batch.Batch) {
	lent := slices.Clone(b)
	if err := t.Replay(lent); err != nil {
		t.partition.t.Fatalf("%v", err)
	}
	clear(lent)
}

// failOver ends the term. The first few proposals survive it, unacknowledged.
func (p *partition) failOver(survivors int) {
	p.lost = true
	p.Close()
	p.changed.Broadcast()
	for _, b := range p.proposed[:min(survivors, len(p.proposed))] {
		p.add(b)
	}
	p.term = p.load()
}

func (p *partition) add(b batch.Batch) {
	b.Place(p.end, 0)
	if p.applying != nil {
		p.applying(b)
	}
	p.batches, p.end = append(p.batches, b), b.LastOffset()+1
}

func (t *term) propose(b batch.Batch) *kerr.Error {
	if t.partition.refusing {
		return kerr.CoordinatorNotAvailable
	}
	t.proposed = append(t.proposed, b)
	t.appended++
	t.partition.host.After(replicationTime, func() {
		if !t.lost {
			t.partition.add(t.proposed[0])
			t.replay(t.proposed[0])
			t.proposed = t.proposed[1:]
			t.applied++
			t.changed.Broadcast()
		}
	})
	for mine := t.appended; t.applied < mine; t.changed.Wait(t.partition.host, host.Forever) {
		if t.lost {
			return kerr.NotCoordinator
		}
	}
	return nil
}

func (t *term) Append(records []batch.Record) *kerr.Error {
	return t.propose(batch.Build(batch.Producer{ID: -1}, 1, records))
}

func (t *term) AppendInTransaction(producerID int64, epoch int16, _ int64, _ bool, records []batch.Record) *kerr.Error {
	return t.propose(batch.Build(batch.Producer{ID: producerID, Epoch: epoch, Transactional: true}, 1, records))
}

func (t *term) Confirm() *kerr.Error {
	if t.partition.host.Sleep(time.Millisecond); t.lost {
		return kerr.NotCoordinator
	}
	return nil
}

// start sends a request to the current coordinator, and runs it until it waits.
func (p *partition) start(request func(t *term)) {
	p.parked++
	t := p.term
	p.host.Go("request", func() {
		request(t)
		p.parked--
	})
	p.pass(0)
}

// finish is start for a request that must be answered.
func (p *partition) finish(request func(t *term)) {
	before := p.parked
	for p.start(request); p.parked > before; {
		if !p.world.Step() {
			p.t.Fatalf("the request is never answered")
		}
	}
}

func (p *partition) pass(d time.Duration) { p.world.RunUntil(p.world.Now() + d) }

// compact keeps the last committed record of each key, unless it is a
// tombstone, in the part of the log that no open transaction touches.
func (p *partition) compact() {
	stable, committed := len(p.batches), map[int]bool{}
	outcome := map[int64]bool{}
	for i, b := range slices.Backward(p.batches) {
		if commit, ok := b.Marker(); ok {
			outcome[b.ProducerID()] = commit
			continue
		}
		commit, ended := outcome[b.ProducerID()]
		if committed[i] = commit || !b.IsTransactional(); b.IsTransactional() && !ended && b.Count() > 0 {
			stable = i
		}
	}
	superseded := map[string]bool{}
	for i, b := range slices.Backward(p.batches[:stable]) {
		if b.IsControl() {
			continue
		}
		records, _ := b.Records(1 << 20)
		kept := map[int64]bool{}
		for _, r := range slices.Backward(records) {
			if committed[i] && !superseded[string(r.Key)] {
				superseded[string(r.Key)], kept[r.Offset] = true, r.Value != nil
			}
		}
		var err error
		opened, _ := b.Open(new(batch.Room), 1<<20)
		if p.batches[i], err = opened.Rewrite(batch.NoHorizon, func(r batch.Record) bool { return kept[r.Offset] }); err != nil {
			p.t.Fatalf("%v", err)
		}
	}
}
