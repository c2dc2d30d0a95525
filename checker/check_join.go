package checker

import (
	"bytes"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

const promiseJoined = "A join sees a committed table row, no older than the offsets it started from and no newer than those it commits."

// checkJoin judges the table rows in a join's output. The stream's part is for
// the other checks.
func checkJoin(c *check) {
	for _, a := range c.apps {
		if a.spec.Join == nil {
			continue
		}
		j := &joinCheck{check: c, app: a, table: c.versions(a.spec.Join.Table), global: c.versions(a.spec.Join.Global), tasks: a.tasksByResult()}
		if a.Opaque || !slices.Contains(a.Inputs, a.spec.Join.Table) {
			for _, o := range a.outputs {
				j.checkRows(o, nil)
			}
			continue
		}
		// One task's steps follow each other in time, so call order will do.
		bounds := map[*partition]tableBounds{}
		for _, s := range a.steps {
			for _, to := range s.offsets {
				b := bounds[to.input.partition]
				bounds[to.input.partition] = tableBounds{b.least, max(b.most, to.offset)}
			}
			for _, o := range s.outputs {
				j.checkRows(o, bounds)
			}
			for _, to := range s.offsets {
				if b := bounds[to.input.partition]; s.certain {
					bounds[to.input.partition] = tableBounds{to.offset, b.most}
				}
			}
		}
	}
}

// tableBounds are the offsets of a table between which a step ran.
type tableBounds struct{ least, most int64 }

type joinCheck struct {
	*check
	app           *app
	table, global map[string][]*slot
	tasks         map[model.Digest][]int32
}

// tasksByResult says which input partitions give each result.
func (a *app) tasksByResult() map[model.Digest][]int32 {
	tasks := map[model.Digest][]int32{}
	for _, in := range a.inputs {
		for _, r := range in.records {
			for _, m := range r.results {
				if id := m.Digest(); !slices.Contains(tasks[id], in.partition.index) {
					tasks[id] = append(tasks[id], in.partition.index)
				}
			}
		}
	}
	return tasks
}

// versions returns, by key, the rows of a table that may be committed.
func (c *check) versions(topic string) map[string][]*slot {
	rows := map[string][]*slot{}
	for _, p := range c.topics[topic] {
		for _, s := range p.slots {
			if s.fate() != aborted {
				rows[string(s.Key)] = append(rows[string(s.Key)], s)
			}
		}
	}
	return rows
}

func (j *joinCheck) checkRows(o *output, bounds map[*partition]tableBounds) {
	if !o.certain {
		return
	}
	j.Ops++
	join := j.app.spec.Join
	stream, table, global, ok := splitJoined(o.record.Value)
	if !ok {
		j.report(WrongOutput, promiseCorrect, func() finding {
			return found("Application %q put out %s, which lacks the rows it should be joined with.", j.app.Name, o).citeOutput(o, "")
		})
		return
	}
	by := o.op.Return
	if o.send != nil {
		by = o.send.call
	}
	var current *slot
	sees := func(task int32) bool {
		rows := slices.DeleteFunc(slices.Clone(j.table[string(o.Key)]), func(s *slot) bool { return s.partition.index != task })
		if current = nil; bounds != nil && len(rows) > 0 {
			rows, current = narrow(rows, bounds[rows[0].partition], by)
		}
		return hasVersion(rows, table, by) || len(table) == 0 && current == nil
	}
	if tasks := j.tasks[o.Digest()]; len(tasks) > 0 && !slices.ContainsFunc(tasks, sees) {
		j.reportRow(o, join.Table, table, current)
	}
	if len(global) > 0 && !hasVersion(j.global[string(globalKey(stream))], global, by) {
		j.reportRow(o, join.Global, global, nil)
	}
}

// narrow returns the rows that a step within b may see, and the oldest of them
// if it cannot have found the key missing.
func narrow(rows []*slot, b tableBounds, by time.Duration) (legal []*slot, current *slot) {
	start, end := 0, 0
	for i, s := range rows {
		if s.offset >= b.most {
			break
		}
		end = i + 1
		if s.offset < b.least && s.fate() == committed {
			start, current = i, s
		}
	}
	// A restore from a compacted table may have missed what was superseded.
	if current != nil && current.partition.config.Compact && (current.supersededAt <= by || current.Value == nil) {
		return rows[:end], nil
	}
	return rows[start:end], current
}

func hasVersion(rows []*slot, value []byte, by time.Duration) bool {
	for _, s := range slices.Backward(rows) {
		if bytes.Equal(s.Value, value) && (s.owner == nil || s.guessed || s.owner.send.visibleFrom() <= by) {
			return true
		}
	}
	return false
}

func (j *joinCheck) reportRow(o *output, table string, value []byte, current *slot) {
	j.report(WrongOutput, promiseJoined, func() finding {
		return found("Application %q put out %s, but cannot then have seen the row %s in table %s.", j.app.Name, o, quote(value), table).
			citeSlot(current, "the row as of the offset it started from").citeOutput(o, "")
	})
}

// splitJoined takes a join's output apart. ok is false if it lacks a separator.
func splitJoined(value model.Bytes) (stream, table, global model.Bytes, ok bool) {
	last := bytes.LastIndexByte(value, '|')
	first := bytes.LastIndexByte(value[:max(last, 0)], '|')
	if first < 0 {
		return nil, nil, nil, false
	}
	return value[:first], value[first+1 : last], value[last+1:], true
}

// globalKey returns the key under which a stream value finds its global row.
func globalKey(stream model.Bytes) model.Bytes {
	return stream[bytes.LastIndexByte(stream, ',')+1:]
}
