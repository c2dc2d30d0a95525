package facts

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// A worker can lose state through nobody's fault: a row expires from the changelog, or a tombstone does while a restore
// is under way. Later results then follow from what was restored, and not from the whole input.

// A lossyRestore is one that retention may have affected.
type lossyRestore struct {
	op    *model.Op
	table map[string]model.Bytes
}

// allowForLostState corrects the expected results of the keys that lost state, or else leaves them out.
func (f *Facts) allowForLostState(a *App) {
	restores, subjects, ownRowLost := f.findLostState(a)
	if ownRowLost {
		a.Unpredictable = "a row that its workers keep for themselves expired from its changelog"
		a.leaveOut(func(model.Message) bool { return true })
		return
	}
	for _, subject := range slices.Sorted(maps.Keys(subjects)) {
		if !a.follow(subject, restores) {
			a.Unpredictable = fmt.Sprintf("the state of key %s expired from its changelog", show.Bytes([]byte(subject)))
			a.leaveOut(func(m model.Message) bool { return string(a.Spec.Subject(m.Key)) == subject })
		}
	}
}

// findLostState returns the input keys for which a restore lacked a row that was needed again, or kept a deleted one.
func (f *Facts) findLostState(a *App) (restores []lossyRestore, subjects map[string]bool, ownRowLost bool) {
	subjects = map[string]bool{}
	var expected map[string]int
	for _, p := range f.Topics[a.Changelog] {
		for _, op := range p.Restores {
			slow := p.Config.Compact && f.Outlasts(op.Call, op.Return, p.Config.DeleteRetentionMs)
			if op.From == 0 && !slow {
				continue
			}
			if expected == nil {
				expected = a.resultsByKey(a.Changelog)
			}
			table := TableOf(op)
			restores = append(restores, lossyRestore{op, table})
			rows, _ := p.Rows(0, op.Next)
			for _, r := range rows {
				s := r.Latest
				if s == nil {
					continue
				}
				expired := s.Value != nil && s.Offset < op.From && f.deletable(p, s.Offset, f.sentAt(s), op.Return)
				neededAgain := r.countCommitted() < expected[string(s.Key)]
				revived := slow && s.Value == nil && table[string(s.Key)] != nil
				switch {
				case expired && Private(s.Key):
					ownRowLost = true
				case expired && neededAgain, revived:
					subjects[string(a.Spec.Subject(s.Key))] = true
				}
			}
		}
	}
	return restores, subjects, ownRowLost
}

func (a *App) resultsByKey(topic string) map[string]int {
	counts := map[string]int{}
	for _, in := range a.Sources {
		for _, r := range in.Records {
			for _, m := range r.Results {
				if m.Topic == topic {
					counts[string(m.Key)]++
				}
			}
		}
	}
	return counts
}

// A course is one way to read a key's changelog as the results of its inputs so far.
type course struct {
	before *course
	// results are those of the last input.
	results []model.Message
	// next is the first output that is still to be explained, and rows has the last output for each row.
	next int
	rows map[string]*Output
}

// follow replaces the expected results of one input key with those that its changelog shows, for as long as each
// follows from a state that a worker could have. It reports false if it cannot tell.
func (a *App) follow(subject string, restores []lossyRestore) bool {
	hasSubject := func(r InputRecord) bool { return string(r.Slot.Key) == subject }
	sources := slices.DeleteFunc(slices.Clone(a.Sources), func(in *Input) bool {
		return !slices.ContainsFunc(in.Records, hasSubject)
	})
	if a.Spec.Resume == nil || a.Opaque || a.Guarantee == model.AtLeastOnce || len(sources) != 1 {
		return false
	}
	t := tracker{App: a, restores: restores}
	for _, o := range a.Produced {
		if o.Topic == a.Changelog && o.Send != nil && string(a.Spec.Subject(o.Key)) == subject {
			t.outputs = append(t.outputs, o)
		}
	}
	slices.SortStableFunc(t.outputs, func(x, y *Output) int { return cmp.Compare(x.Send.Call, y.Send.Call) })

	courses := []*course{{}}
	var followed []*InputRecord
	for i, r := range sources[0].Records {
		if hasSubject(r) {
			next := t.advance(courses, model.Message{Key: r.Slot.Key, Value: r.Slot.Value})
			if len(next) == 0 {
				break // the output is wrong from here on, as the checks will say
			}
			courses, followed = next, append(followed, &sources[0].Records[i])
		}
		if at, ok := model.EventTime(r.Slot.Value); ok {
			t.streamTime = max(t.streamTime, at)
		}
	}
	best := slices.MaxFunc(courses, func(x, y *course) int { return cmp.Compare(x.next, y.next) })
	for _, r := range slices.Backward(followed) {
		r.Results, best = a.address(best.results), best.before
	}
	return true
}

// A tracker follows the changelog records of one input key.
type tracker struct {
	*App
	outputs    []*Output
	restores   []lossyRestore
	streamTime int64
}

// advance returns the courses that also explain the next input. There are several if an output may not have committed.
func (t *tracker) advance(courses []*course, in model.Message) []*course {
	var next []*course
	for _, c := range courses {
		for at := c.next; at == c.next || at <= len(t.outputs) && !t.outputs[at-1].Certain; at++ {
			for _, rows := range t.states(c, at) {
				results := t.Spec.Resume(model.State{Rows: rows, StreamTime: t.streamTime})(in)
				longer := t.take(c, at, results)
				same := func(other *course) bool {
					return other.next == longer.next && maps.Equal(other.rows, longer.rows)
				}
				if longer != nil && !slices.ContainsFunc(next, same) {
					next = append(next, longer)
				}
			}
		}
	}
	return next
}

// states returns the tables that the worker can have had when it sent the output at: the one that lost nothing, and
// each earlier restore with what was written since.
func (t *tracker) states(c *course, at int) []map[string]model.Bytes {
	whole := map[string]model.Bytes{}
	for key, o := range c.rows {
		whole[key] = o.Value
	}
	states := []map[string]model.Bytes{whole}
	for _, restore := range t.restores {
		if at < len(t.outputs) && restore.op.Return > t.outputs[at].Send.Call {
			continue
		}
		rows := maps.Clone(whole)
		for key, o := range c.rows {
			if o.Slot != nil && o.Slot.Partition.Index == restore.op.Partition && o.Slot.Offset < restore.op.Next {
				rows[key] = restore.table[key]
			}
		}
		known := func(other map[string]model.Bytes) bool {
			return maps.EqualFunc(other, rows, func(a, b model.Bytes) bool { return SameBytes(a, b) })
		}
		if !slices.ContainsFunc(states, known) {
			states = append(states, rows)
		}
	}
	return states
}

// take extends c if the outputs from at on are the given results, in any order. Otherwise it returns nil.
func (t *tracker) take(c *course, at int, results []model.Message) *course {
	if at+len(results) > len(t.outputs) {
		return nil
	}
	longer := &course{before: c, results: results, next: at + len(results), rows: map[string]*Output{}}
	for key, o := range c.rows {
		if !t.Spec.Closed(o.Key, t.streamTime) {
			longer.rows[key] = o
		}
	}
	var balance model.Digest
	for i, o := range t.outputs[at:longer.next] {
		balance += results[i].Digest() - model.Message{Key: o.Key, Value: o.Value}.Digest()
		longer.rows[string(o.Key)] = o
	}
	if balance != 0 {
		return nil
	}
	return longer
}
