package txn

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so it can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// rig is a coordinator's surroundings: a log that outlives it, and partitions
// that remember how each transaction ended.
type rig struct {
	t           *rapid.T
	world       *sim.World
	host        host.Host
	config      Config
	coordinator *Coordinator
	log         []batch.Batch
	lastID      int64
	unreachable bool
	// open is, for each partition, the transaction that its next marker ends.
	open map[Partition]*transaction
}

type transaction struct {
	partitions []Partition
	// outcomes are those of the markers, and told is what EndTxn acknowledged.
	outcomes []bool
	told     *bool
}

// termLog is the log during one term.
type termLog struct {
	*rig
	epoch int32
}

func (l termLog) Append(records []batch.Record) *kerr.Error {
	if l.epoch == l.config.Epoch {
		l.log = append(l.log, batch.Build(batch.Producer{ID: -1, Epoch: -1}, 1, records))
	}
	return l.Confirm()
}

func (l termLog) Confirm() *kerr.Error {
	if l.host.Sleep(time.Millisecond); l.epoch != l.config.Epoch {
		return kerr.NotCoordinator
	}
	return nil
}

func (r *rig) NewProducerID() (int64, *kerr.Error) {
	r.lastID++
	return r.lastID, nil
}

func (r *rig) Leader(p Partition) (int32, bool) { return p.Index + 1, false }

func (r *rig) WriteMarker(_ int32, m Marker, partitions []Partition) []*kerr.Error {
	r.host.Sleep(time.Millisecond)
	errs := make([]*kerr.Error, len(partitions))
	for i, p := range partitions {
		switch txn := r.open[p]; {
		case r.unreachable:
			errs[i] = kerr.NetworkException
		case m.CoordinatorEpoch < r.config.Epoch:
			errs[i] = kerr.TransactionCoordinatorFenced
		case txn != nil:
			txn.outcomes = append(txn.outcomes, m.Commit)
			delete(r.open, p)
		}
	}
	return errs
}

func (r *rig) failOver() {
	if r.coordinator != nil {
		r.coordinator.Close()
	}
	r.config.Epoch++
	r.coordinator = New(r.host, termLog{r, r.config.Epoch}, r, r.config)
	for _, b := range r.log {
		if err := r.coordinator.Replay(b); err != nil {
			r.t.Fatal(err)
		}
	}
	r.coordinator.Start()
}

func (r *rig) run(d time.Duration) { r.world.RunUntil(r.world.Now() + d) }

// call repeats a request, as a client does, until its answer is final or it has tried enough.
func (r *rig) call(request func(*Coordinator) *kerr.Error) (err *kerr.Error) {
	done := false
	r.host.Go("client", func() {
		for range 5 {
			if err = request(r.coordinator); err != kerr.ConcurrentTransactions && err != kerr.NotCoordinator {
				break
			}
			r.host.Sleep(5 * time.Millisecond)
		}
		done = true
	})
	for !done {
		r.run(time.Millisecond)
	}
	return err
}

func TestTransactionsEndOneWayOnAllPartitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		world := sim.New(1, sim.Config{})
		defer world.Close()
		world.Hooks.Exit = func(_ *sim.Process, cause error) { t.Errorf("the coordinator stopped: %v", cause) }
		tv2 := rapid.Bool().Draw(t, "tv2")
		r := &rig{t: t, world: world, host: world.Machine("node").Start().Host(), open: map[Partition]*transaction{}, config: Config{
			TV2: tv2, FirstEpoch: rapid.SampledFrom([]int16{0, lastEpoch - 2}).Draw(t, "first epoch"),
			ScanInterval: 100 * time.Millisecond, IDExpiry: time.Hour, Backoff: 10 * time.Millisecond,
		}}
		r.failOver()
		var all []*transaction
		var current *transaction
		var owner Producer
		var zombies []Producer
		usable := false
		t.Repeat(map[string]func(*rapid.T){
			"init": func(*rapid.T) {
				var next Producer
				err := r.call(func(c *Coordinator) (err *kerr.Error) {
					next, err = c.InitProducer(nil, "id", Producer{none, none}, 500)
					return err
				})
				if usable, current = err == nil, nil; usable {
					zombies, owner = append(zombies, owner), next
				}
			},
			"add": func(t *rapid.T) {
				if !usable {
					t.Skip()
				}
				p := Partition{"t", rapid.Int32Range(0, 2).Draw(t, "partition")}
				if usable = r.call(func(c *Coordinator) *kerr.Error { return c.Add(nil, "id", owner, []Partition{p}) }) == nil; !usable {
					return
				}
				if current == nil {
					current = &transaction{}
					all = append(all, current)
				}
				if !slices.Contains(current.partitions, p) {
					if r.open[p] != nil {
						t.Fatalf("%v was added before the last transaction's marker reached it", p)
					}
					current.partitions, r.open[p] = append(current.partitions, p), current
				}
			},
			"end": func(t *rapid.T) {
				if !usable || current == nil {
					t.Skip()
				}
				commit, next := rapid.Bool().Draw(t, "commit"), owner
				err := r.call(func(c *Coordinator) (err *kerr.Error) {
					next, err = c.End(nil, "id", owner, commit, tv2)
					return err
				})
				if usable = err == nil; usable {
					current.told, owner = &commit, next
				}
				current = nil
			},
			"zombie": func(t *rapid.T) {
				if len(zombies) == 0 {
					t.Skip()
				}
				zombie := rapid.SampledFrom(zombies).Draw(t, "zombie")
				if r.call(func(c *Coordinator) *kerr.Error { _, err := c.End(nil, "id", zombie, true, tv2); return err }) == nil {
					t.Fatalf("%v committed after %v replaced it", zombie, owner)
				}
			},
			"fail over soon": func(t *rapid.T) {
				r.host.After(time.Duration(rapid.IntRange(0, 6000).Draw(t, "µs"))*time.Microsecond, r.failOver)
			},
			"lose markers": func(t *rapid.T) { r.unreachable = rapid.Bool().Draw(t, "unreachable") },
			"wait":         func(t *rapid.T) { r.run(time.Millisecond << rapid.IntRange(0, 10).Draw(t, "log2 ms")) },
		})
		r.unreachable = false
		r.run(2 * time.Second)
		for _, txn := range all {
			want := txn.told != nil && *txn.told
			if txn.told == nil && len(txn.outcomes) > 0 {
				want = txn.outcomes[0]
			}
			if !slices.Equal(txn.outcomes, slices.Repeat([]bool{want}, len(txn.partitions))) {
				t.Fatalf("markers %v on %v, and want all %v", txn.outcomes, txn.partitions, want)
			}
		}
	})
}
