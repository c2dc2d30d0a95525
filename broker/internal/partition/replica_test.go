package partition

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const noLimit = 1 << 30

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// replica is a partition on a simulated machine, with the duties of a node
// around it: checkpoints, recovery and snapshots.
type replica struct {
	*Partition
	world   *sim.World
	machine *sim.Machine
	probes  map[string]int
	now     int64
	term    uint64

	saved datadir.Image
	since []applied // The write-ahead log.
}

type applied struct {
	term    uint64
	command []byte
	outcome string
}

func newReplica(t interface{ Cleanup(func()) }, seed uint64, cfg Config) *replica {
	r := &replica{world: sim.New(seed, sim.Config{}), probes: map[string]int{}, now: 1000, term: 1}
	t.Cleanup(r.world.Close)
	r.machine = r.world.Machine("node")
	r.boot(cfg)
	r.saved = r.Image()
	return r
}

func (r *replica) boot(cfg Config) {
	r.Partition = New(must(datadir.Open(r.machine.Start().Host().Disk(), 1)), func(name string) { r.probes[name]++ }, cfg)
}

func (r *replica) committedRecords() (records []batch.Record) {
	check(r.EachCommitted(func(record batch.Record) {
		record.Key, record.Value = slices.Clone(record.Key), slices.Clone(record.Value)
		record.Headers = slices.Clone(record.Headers)
		records = append(records, record)
	}))
	return records
}

func (r *replica) host() host.Host { return r.machine.Process().Host() }

func outcome(result Result) string {
	return fmt.Sprintf("%v at %d, time %d, stored %x", result.Err, result.BaseOffset, result.LogAppendTime, result.Appended)
}

func (r *replica) apply(command []byte) Result {
	given := slices.Clone(command)
	result := must(r.Apply(r.term, given))
	if !bytes.Equal(given, command) {
		panic("Apply modified its command")
	}
	r.since = append(r.since, applied{r.term, command, outcome(result)})
	return result
}

func (r *replica) sync(files []datadir.FileRef) {
	done := false
	r.host().Go("sync", func() { done = r.dir.Sync(files) == nil && r.dir.Disk().SyncDir() == nil })
	if r.world.Run(); !done {
		panic("a sync failed")
	}
}

func (r *replica) checkpoint() {
	r.saved, r.since = r.Image(), nil
	r.sync(r.saved.Files)
	check(r.dir.Remove(r.dir.TakeRetired()))
}

func (r *replica) powerCut() {
	r.machine.PowerOff()
	r.boot(r.cfg)
	check(r.Restore(r.saved))
	check(r.dir.RetireAllBut(r.saved.Files))
	for _, a := range r.since {
		if got := outcome(must(r.Apply(a.term, a.command))); got != a.outcome {
			panic(fmt.Sprintf("a command gave %s, and after recovery %s", a.outcome, got))
		}
	}
}

func (r *replica) installSnapshotOf(leader *replica) {
	image := leader.Image()
	for i, ref := range image.Files {
		source, copied, contents := must(leader.dir.Pin(ref)), must(r.dir.Create()), make([]byte, ref.Size)
		check(source.ReadAt(contents, 0))
		check(copied.Append(contents))
		source.Close()
		copied.Close()
		image.Files[i] = copied.Ref()
	}
	r.sync(image.Files)
	check(r.Restore(image))
	r.checkpoint()
}

// records reads "a=1 b" as a value for a and a tombstone for b. An empty key is null.
func records(text string) (list []batch.Record) {
	for field := range strings.FieldsSeq(text) {
		var r batch.Record
		key, value, hasValue := strings.Cut(field, "=")
		if key != "" {
			r.Key = []byte(key)
		}
		if hasValue {
			r.Value = []byte(value)
		}
		list = append(list, r)
	}
	return list
}

func (r *replica) put(text string) {
	r.apply(Append{Batch: batch.Build(batch.Producer{ID: -1}, r.now, records(text)), Now: r.now}.Encode())
}

// send writes in a producer's transaction, at epoch 0.
func (r *replica) send(id int64, text string) {
	b := batch.Build(batch.Producer{ID: id, Transactional: true}, r.now, records(text))
	r.apply(Append{Batch: b, Now: r.now, FromCoordinator: true, CheckedAt: r.HighWatermark()}.Encode())
}

func (r *replica) commit(id int64) {
	r.apply(Marker{ProducerID: id, Commit: true, Now: r.now}.Encode())
}
func (r *replica) abort(id int64) { r.apply(Marker{ProducerID: id, Now: r.now}.Encode()) }

// compactAfter lets time pass, and finishes the pass that is then due.
func (r *replica) compactAfter(wait int64) {
	r.now += wait
	for check(r.Compact(r.now)); r.Compacting(); {
		check(r.Compact(r.now))
	}
}

func show(list []batch.Record) string {
	var fields []string
	for _, r := range list {
		field := fmt.Sprintf("%d:%s", r.Offset, r.Key)
		if r.Value != nil {
			field += "=" + string(r.Value)
		}
		fields = append(fields, field)
	}
	return strings.Join(fields, " ")
}

// contents shows what is stored. A star marks a batch with a delete horizon.
func (r *replica) contents() string {
	var fields []string
	check(r.Scan(func(b batch.Batch) (bool, error) {
		field := show(must(b.Records(noLimit)))
		if commit, ok := b.Marker(); ok {
			field = fmt.Sprintf("%d:%s", b.BaseOffset(), map[bool]string{true: "COMMIT", false: "ABORT"}[commit])
		} else if b.Count() == 0 {
			field = fmt.Sprintf("%d:EMPTY", b.BaseOffset())
		}
		if _, stamped := b.DeleteHorizon(); stamped {
			field += "*"
		}
		fields = append(fields, field)
		return true, nil
	}))
	return strings.Join(fields, " ")
}

// consume reads to the last stable offset by the rules of Kafka's Java consumer.
func (r *replica) consume(offset int64, maxBytes int) (got []batch.Record) {
	for offset < r.LastStableOffset() {
		slice := must(r.Read(offset, maxBytes, true))
		if len(slice.Batches) == 0 {
			panic(fmt.Sprintf("a consumer is stuck at offset %d", offset))
		}
		dropping := map[int64]bool{}
		for rest := slice.Batches; len(rest) > 0; {
			var b batch.Batch
			b, rest, _ = batch.Cut(rest)
			slice.Aborted = slices.DeleteFunc(slice.Aborted, func(a Aborted) bool {
				begun := a.FirstOffset <= b.LastOffset()
				dropping[a.ProducerID] = dropping[a.ProducerID] || begun
				return begun
			})
			if commit, ok := b.Marker(); ok && !commit {
				delete(dropping, b.ProducerID())
			}
			if !b.IsControl() && (!b.IsTransactional() || !dropping[b.ProducerID()]) {
				got = append(got, slices.DeleteFunc(must(b.Records(noLimit)), func(r batch.Record) bool { return r.Offset < offset })...)
			}
			offset = b.LastOffset() + 1
		}
	}
	return got
}
