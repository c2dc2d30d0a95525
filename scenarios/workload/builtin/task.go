package builtin

import (
	"hash/fnv"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// stage is one step of a topology. Its first input is the stream, and a second
// is a table that is partitioned like it.
type stage struct {
	model.Application
	// logic is the workers' own version of what the model's reference computes.
	logic logic
	// purged has the workers delete the input that they have committed.
	purged bool
}

// logic returns the results of one record.
type logic func(st state, in model.Record) []model.Record

// state is what a stage's logic can see.
type state struct {
	*store
	// streamTime is committed with the offsets, so that it outlasts an expiring changelog.
	streamTime *int64
	global     map[string][]byte
}

// task is a stage's work on one partition.
type task struct {
	stage *stage
	feeds []*feed
	store *store
	// streamTime is the greatest event time so far, in a stage that has any.
	streamTime int64
	// dirty is true while the task is ahead of what is committed.
	dirty bool
	// reviving is true until the task has found its place in its input and its state.
	reviving bool
}

// feed is a task's place in one input partition.
type feed struct {
	partition client.Partition
	// committed is -1 until the task has been started from the group's offsets.
	committed int64
	// waiting holds the records that were fetched, up to the offset fetched.
	waiting []model.Record
	fetched int64
}

func (t *task) stream() *feed { return t.feeds[0] }

// next is the offset that committing now would record.
func (f *feed) next() int64 {
	if len(f.waiting) > 0 {
		return f.waiting[0].Offset
	}
	return f.fetched
}

func (t *task) settle() {
	t.dirty = false
	for _, f := range t.feeds {
		f.committed = f.next()
	}
}

func (w *worker) eachFeed(visit func(*task, *feed)) {
	for _, t := range w.tasks {
		for _, f := range t.feeds {
			visit(t, f)
		}
	}
}

// receive hands the consumer's next records to their tasks.
func (w *worker) receive(timeout time.Duration) {
	for _, fetched := range w.s.Poll(w.consumer, timeout) {
		w.eachFeed(func(_ *task, f *feed) {
			if f.partition == fetched.Partition {
				f.waiting, f.fetched = append(f.waiting, fetched.Records...), fetched.Next
			}
		})
	}
}

func (w *worker) backlog() (records int) {
	w.eachFeed(func(_ *task, f *feed) { records += len(f.waiting) })
	return records
}

func (w *worker) backlogged() bool { return w.backlog() > 3 }

// hasWork reports whether a transaction is called for. At the end one is also
// needed to commit past the markers after the last record.
func (w *worker) hasWork() bool {
	return w.backlog() > 0 || (w.s.Env.Phase == workload.Finishing && len(w.progress()) > 0)
}

// progress lists the offsets that have moved since the last commit.
func (w *worker) progress() []client.Offset {
	var offsets []client.Offset
	w.eachFeed(func(t *task, f *feed) {
		if f.next() > f.committed {
			offsets = append(offsets, client.Offset{Partition: f.partition, Offset: f.next(), Metadata: string(decimal(t.streamTime))})
		}
	})
	slices.SortFunc(offsets, func(a, b client.Offset) int { return a.Compare(b.Partition) })
	return offsets
}

// transform processes at most room waiting records of the streams, with the
// table rows that lie between, sends their results, and returns how many it took.
func (w *worker) transform(room int) (taken int) {
	var batches []*client.Batch
	// Without lingering, a partition has several of the transaction's batches in flight.
	lingers := w.s.Chance(70)
	for taken < room && w.backlog() > 0 {
		t := workload.Pick(w.s.Host.Rand(), w.tasks)
		f := workload.Pick(w.s.Host.Rand(), t.feeds)
		if len(f.waiting) == 0 {
			continue
		}
		in := f.waiting[0]
		f.waiting, t.dirty = f.waiting[1:], true
		if f != t.stream() {
			t.store.put(string(in.Key), in.Value)
			continue
		}
		batches = w.route(batches, t, in)
		taken++
		if !lingers {
			w.writer.Send(batches...)
			batches = nil
		}
	}
	w.writer.Send(batches...)
	return taken
}

// route adds one record's results to the batches of every output. In a stage
// with a changelog they are also the new state.
func (w *worker) route(batches []*client.Batch, t *task, in model.Record) []*client.Batch {
	stream := t.stream().partition
	source := model.Position{Topic: stream.Topic, Partition: stream.Index, Offset: in.Offset}
	changelog := client.Partition{Topic: t.stage.Changelog, Index: source.Partition}
	for _, result := range t.stage.logic(state{t.store, &t.streamTime, w.global}, in) {
		result.Source = &source
		if changelog.Topic != "" {
			t.store.put(string(result.Key), result.Value)
			batches = workload.AddToBatch(batches, changelog, result)
		}
		for _, topic := range t.stage.Outputs {
			index := partitionFor(result.Key, w.s.Values.Int("partitions"))
			batches = workload.AddToBatch(batches, client.Partition{Topic: topic, Index: index}, result)
		}
	}
	return batches
}

func partitionFor(key []byte, partitions int) int32 {
	hash := fnv.New32a()
	hash.Write(key)
	return int32(hash.Sum32() % uint32(partitions))
}

// purge sometimes deletes committed records of a repartition topic.
func (w *worker) purge() {
	for _, t := range w.tasks {
		f := t.stream()
		if !t.stage.purged || f.committed <= 0 || !w.s.Chance(15) {
			continue
		}
		op := model.Op{Kind: model.DeleteRecords, Topic: f.partition.Topic, Partition: f.partition.Index, Offset: f.committed}
		err := w.s.Record(op, func(*model.Op) client.Result {
			return workload.Once(w.s.Client.TryDeleteRecords(client.Offset{Partition: f.partition, Offset: f.committed}))
		})
		if err == nil {
			w.s.Host.Probe(probePurged)
		}
	}
}
