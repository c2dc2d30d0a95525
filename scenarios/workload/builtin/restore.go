package builtin

import (
	"errors"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// adopt makes the worker's tasks those of the owned partitions. Those that are
// kept carry on, and the rest are closed or opened. No transaction may be open.
func (w *worker) adopt(owned, kept []client.Partition) {
	w.tasks = slices.DeleteFunc(w.tasks, func(t *task) bool {
		closes := !slices.Contains(kept, t.stream().partition)
		if closes {
			w.closeTask(t)
		}
		return closes
	})
	// These are the kept tasks whose restore a rebalance interrupted.
	idle := slices.DeleteFunc(slices.Clone(w.tasks), func(t *task) bool { return !t.reviving })
	for _, p := range owned {
		if !slices.ContainsFunc(w.tasks, func(t *task) bool { return t.stream().partition == p }) {
			t := w.openTask(p)
			w.tasks, idle = append(w.tasks, t), append(idle, t)
		}
	}
	w.revive(idle)
}

func (w *worker) openTask(stream client.Partition) *task {
	i := slices.IndexFunc(w.crew.stages, func(st *stage) bool { return st.Inputs[0] == stream.Topic })
	t := &task{stage: w.crew.stages[i]}
	for _, topic := range t.stage.Inputs {
		t.feeds = append(t.feeds, &feed{partition: client.Partition{Topic: topic, Index: stream.Index}, committed: -1})
	}
	t.store = &store{rows: map[string][]byte{}}
	if t.stage.Changelog != "" {
		t.store.open(w.s.Host.Disk(), storeName(stream))
	}
	return t
}

func (w *worker) closeTask(t *task) {
	for _, f := range t.feeds {
		w.consumer.Drop(f.partition)
	}
	// A store that misses a tombstone's time on the changelog could never catch up.
	t.store.close(!t.dirty && !w.forgets(t.stage.Changelog))
}

// forgets reports whether a topic may drop a record, other than one that is
// superseded, within the time of a run.
func (w *worker) forgets(topic string) bool {
	soon := func(ms int64) bool { return ms < workload.Day.Milliseconds() }
	for _, t := range w.s.Env.Plan.Header.Topics {
		if t.Name == topic {
			return soon(t.DeleteRetentionMs) || t.RetentionBytes > 0 || (t.RetentionMs > 0 && soon(t.RetentionMs))
		}
	}
	return false
}

// revive puts tasks where the group's offsets say, in their input and their state.
// It gives way to a rebalance, which must then come before any work.
func (w *worker) revive(tasks []*task) {
	for _, t := range tasks {
		t.reviving = true
	}
	for len(tasks) > 0 && !w.s.Over() {
		err := w.tryRevive(tasks)
		if err == nil || errors.Is(err, errInterrupted) {
			return
		}
		w.s.Complain(err)
		w.s.Host.Sleep(time.Second)
	}
}

func (w *worker) tryRevive(tasks []*task) error {
	var partitions []client.Partition
	for _, t := range tasks {
		for _, f := range t.feeds {
			partitions = append(partitions, f.partition)
		}
	}
	slices.SortFunc(partitions, client.Partition.Compare)
	offsets, err := w.s.StableOffsets(w.s.Env.Group(), partitions)
	if err != nil {
		return err
	}
	stable := map[client.Partition]client.Offset{}
	for _, o := range offsets {
		o.Offset = max(o.Offset, 0)
		stable[o.Partition] = o
	}
	for _, t := range tasks {
		if err := w.rewind(t, stable); err != nil {
			return err
		}
		t.reviving = false
	}
	return nil
}

// rewind starts a task from the stable offsets, unless that is where it stands.
func (w *worker) rewind(t *task, stable map[client.Partition]client.Offset) error {
	moved := slices.ContainsFunc(t.feeds, func(f *feed) bool { return f.committed != stable[f.partition].Offset })
	if !moved && !t.dirty && !t.store.partial {
		return nil
	}
	if justOpened := t.stream().committed < 0; !justOpened && !t.store.partial {
		t.store.wipe()
	}
	for _, f := range t.feeds {
		f.committed = stable[f.partition].Offset
		f.waiting, f.fetched = nil, f.committed
		w.consumer.Seek(f.partition, f.committed)
	}
	t.streamTime = integer([]byte(stable[t.stream().partition].Metadata))
	err := w.restore(t)
	t.dirty = err != nil && !errors.Is(err, errInterrupted)
	return err
}

// restore brings a task's store up to date from its table or its changelog.
func (w *worker) restore(t *task) error {
	if len(t.feeds) > 1 {
		table := t.feeds[1]
		return w.load(t, table.partition, table.committed)
	}
	if t.stage.Changelog == "" {
		return nil
	}
	// The high watermark, because committed changes may lie beyond a transaction that is still open.
	changelog := client.Partition{Topic: t.stage.Changelog, Index: t.stream().partition.Index}
	end, err := w.s.EndOffset(changelog)
	if err != nil {
		return err
	}
	return w.load(t, changelog, end)
}

// load applies a partition's committed records to a task's store, up to an offset.
func (w *worker) load(t *task, p client.Partition, end int64) error {
	st := t.store
	whole := st.offset == 0
	op := model.Op{Kind: model.Restore, Client: w.s.Name, Topic: p.Topic, Partition: p.Index, Next: end}
	call := w.s.Env.Recorder.Now()
	apply := func(f client.Fetched) {
		if f.From == f.Next {
			op.From = min(f.From, end)
			st.wipe()
		}
		for _, r := range f.Records {
			st.put(string(r.Key), r.Value)
		}
	}
	st.partial = false
	for _, stop := range w.restoreStops(p, st.offset, end) {
		if err := w.s.ReadRange(p, st.offset, stop, apply); err != nil {
			return err
		}
		// The store is a true copy of its log up to here, so it can be closed cleanly.
		st.offset, st.partial, t.dirty = stop, true, false
		if w.interruptsRestore() {
			return errInterrupted
		}
		st.partial = false
	}
	if err := w.s.ReadRange(p, st.offset, end, apply); err != nil || end == 0 {
		return err
	}
	st.offset = end
	if !whole {
		w.s.Host.Probe(probeResumed)
		return nil
	}
	w.s.Host.Probe(probeRestored)
	for _, key := range st.keys("") {
		op.Records = append(op.Records, model.Record{Key: []byte(key), Value: st.rows[key]})
	}
	w.s.Env.Recorder.Done(call, op)
	return nil
}

// followGlobalTable keeps a copy of the whole of a stage's global table, which may lag.
func (w *worker) followGlobalTable() {
	topic := w.crew.stages[0].Params["global"]
	if topic == "" {
		return
	}
	w.global = map[string][]byte{}
	consumer := w.s.NewConsumer(client.ConsumerConfig{MaxWait: 3 * time.Second}, w.s.Env.Plan.Partitions(topic)...)
	w.s.Host.Go("global", func() {
		for !w.s.Over() {
			for _, f := range w.s.Poll(consumer, time.Second) {
				for _, r := range f.Records {
					w.global[string(r.Key)] = r.Value
				}
			}
		}
	})
}
