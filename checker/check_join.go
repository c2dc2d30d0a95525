package checker

import (
	"bytes"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const promiseJoined = "A join sees a committed table row, " +
	"no older than the offsets it started from and no newer than those it commits."

// checkJoin judges the table rows in a join's output. The stream's part is for
// the other checks.
func checkJoin(c *check) {
	for _, a := range c.Apps {
		if a.Spec.Join == nil {
			continue
		}
		j := &joinCheck{check: c, app: a, tasks: tasksByResult(a)}
		j.table, j.global = c.versions(a.Spec.Join.Table), c.versions(a.Spec.Join.Global)
		if a.Opaque || !slices.Contains(a.Inputs, a.Spec.Join.Table) {
			for _, o := range a.Produced {
				j.checkRows(o, nil)
			}
			continue
		}
		if a.Guarantee == model.AtLeastOnce {
			j.checkRepeatedRows()
		} else {
			j.checkSteps()
		}
	}
}

// checkSteps holds each output to the offsets between which its step ran.
func (j *joinCheck) checkSteps() {
	// One task's steps follow each other in time, so call order will do.
	bounds := map[*Partition]tableBounds{}
	for _, s := range j.app.Steps {
		for _, to := range s.Offsets {
			b := bounds[to.Input.Partition]
			bounds[to.Input.Partition] = tableBounds{b.least, max(b.most, to.Offset)}
		}
		for _, o := range s.Outputs {
			j.checkRows(o, bounds)
		}
		for _, to := range s.Offsets {
			if b := bounds[to.Input.Partition]; s.Certain {
				bounds[to.Input.Partition] = tableBounds{to.Offset, b.most}
			}
		}
	}
}

// checkRepeatedRows is for at least once. Work that is never committed shows too, so nothing bounds a row from above.
// A worker has still seen the table as far as the last offset that it fetched or committed itself.
func (j *joinCheck) checkRepeatedRows() {
	told := map[string][]*model.Op{}
	for _, op := range j.Ops {
		aboutOffsets := op.Kind == model.FetchOffsets || op.Kind == model.CommitOffsets && op.Txn == 0
		if aboutOffsets && op.Group == j.app.Group && op.Outcome == model.OK {
			told[op.Client] = append(told[op.Client], op)
		}
	}
	for _, o := range j.app.Produced {
		bounds := map[*Partition]tableBounds{}
		for _, p := range j.Topics[j.app.Spec.Join.Table] {
			bounds[p] = tableBounds{lastOffset(told[o.Op.Client], p, madeBy(o)), math.MaxInt64}
		}
		j.checkRows(o, bounds)
	}
}

// lastOffset returns the offset of p in the last of ops that had returned by some time, or 0.
func lastOffset(ops []*model.Op, p *Partition, by time.Duration) int64 {
	called := sort.Search(len(ops), func(i int) bool { return ops[i].Call > by })
	for _, op := range slices.Backward(ops[:called]) {
		for _, at := range op.Offsets {
			if op.Return <= by && at == p.At(at.Offset) {
				return at.Offset
			}
		}
	}
	return 0
}

// tableBounds are the offsets of a table between which a step ran.
type tableBounds struct{ least, most int64 }

type joinCheck struct {
	*check
	app           *facts.App
	table, global map[string][]*Slot
	tasks         map[model.Digest][]int32
}

// tasksByResult says which input partitions give each result.
func tasksByResult(a *facts.App) map[model.Digest][]int32 {
	tasks := map[model.Digest][]int32{}
	for _, in := range a.Sources {
		for _, r := range in.Records {
			for _, m := range r.Results {
				if id := m.Digest(); !slices.Contains(tasks[id], in.Partition.Index) {
					tasks[id] = append(tasks[id], in.Partition.Index)
				}
			}
		}
	}
	return tasks
}

// versions returns, by key, the rows of a table that may be committed.
func (c *check) versions(topic string) map[string][]*Slot {
	rows := map[string][]*Slot{}
	for _, p := range c.Topics[topic] {
		for _, s := range p.Slots {
			if s.Fate() != Aborted {
				rows[string(s.Key)] = append(rows[string(s.Key)], s)
			}
		}
	}
	return rows
}

func (j *joinCheck) checkRows(o *facts.Output, bounds map[*Partition]tableBounds) {
	if !o.Certain {
		return
	}
	j.Count(1)
	join := j.app.Spec.Join
	stream, table, global, ok := facts.SplitJoined(o.Record.Value)
	if !ok {
		j.ReportFunc(WrongOutput, promiseCorrect, func() Finding {
			return Found("Application %q put out %s, which lacks the rows it should be joined with.", j.app.Name, o).
				CiteOutput(o, "")
		})
		return
	}
	if current, ok := j.seesTableRow(o, bounds); !ok {
		j.reportRow(o, join.Table, table, current)
	}
	heldUnseen := func(p *Partition) bool { return j.mayHaveHeld(p, globalKey(stream), global) }
	if len(global) > 0 && !hasVersion(j.global[string(globalKey(stream))], global, madeBy(o)) &&
		!slices.ContainsFunc(j.Topics[join.Global], heldUnseen) {
		j.reportRow(o, join.Global, global, nil)
	}
}

// madeBy is a time by which an output had been computed.
func madeBy(o *facts.Output) time.Duration {
	if o.Send != nil {
		return o.Send.Call
	}
	return o.Op.Return
}

// seesTableRow reports whether some task that gives o can have seen its row. current is the row that it had to know.
func (j *joinCheck) seesTableRow(o *facts.Output, bounds map[*Partition]tableBounds) (current *Slot, ok bool) {
	_, value, _, _ := facts.SplitJoined(o.Record.Value)
	tasks := j.tasks[o.Digest()]
	for _, task := range tasks {
		p := j.PartitionAt[facts.PartitionID{Topic: j.app.Spec.Join.Table, Index: task}]
		rows := slices.DeleteFunc(slices.Clone(j.table[string(o.Key)]), func(s *Slot) bool { return s.Partition != p })
		current = nil
		if bounds != nil && len(rows) > 0 {
			rows, current = narrow(rows, bounds[p], madeBy(o))
		}
		mayBeMissing := len(value) == 0 && current == nil
		if mayBeMissing || hasVersion(rows, value, madeBy(o)) || p != nil && j.mayHaveHeld(p, o.Key, value) {
			return current, true
		}
	}
	return current, len(tasks) == 0
}

// mayHaveHeld reports whether a table can have had a row that was compacted before any recorded read.
func (j *joinCheck) mayHaveHeld(p *Partition, key, value model.Bytes) bool {
	if len(value) == 0 {
		value = nil
	}
	return j.MayHoldUnseen(p, &model.Record{Key: key, Value: value})
}

// narrow returns the rows that a step within b may see, and the oldest of them
// if it cannot have found the key missing.
func narrow(rows []*Slot, b tableBounds, by time.Duration) (legal []*Slot, current *Slot) {
	start, end := 0, 0
	for i, s := range rows {
		if s.Offset >= b.most {
			break
		}
		end = i + 1
		if s.Offset < b.least && s.Fate() == Committed {
			start, current = i, s
		}
	}
	// A restore from a compacted table may have missed what was superseded.
	if current != nil && current.Partition.Config.Compact && (current.SupersededAt <= by || current.Value == nil) {
		return rows[:end], nil
	}
	return rows[start:end], current
}

func hasVersion(rows []*Slot, value []byte, by time.Duration) bool {
	for _, s := range slices.Backward(rows) {
		if bytes.Equal(s.Value, value) && (s.Owner == nil || s.Owner.Send.VisibleFrom() <= by) {
			return true
		}
	}
	return false
}

func (j *joinCheck) reportRow(o *facts.Output, table string, value []byte, current *Slot) {
	j.ReportFunc(WrongOutput, promiseJoined, func() Finding {
		return Found("Application %q put out %s, but cannot then have seen the row %s in table %s.",
			j.app.Name, o, show.Bytes(value), table).
			CiteSlot(current, "the row as of the offset it started from").CiteOutput(o, "")
	})
}

// globalKey returns the key under which a stream value finds its global row.
func globalKey(stream model.Bytes) model.Bytes {
	return stream[bytes.LastIndexByte(stream, ',')+1:]
}
