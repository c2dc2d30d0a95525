package checker

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// checkSessions allows a repeat to meet a session that has grown since.
func (r *repeatCheck) checkSessions(k *keyTally) {
	all := k.series(r.app)
	for _, s := range all {
		var most int
		if len(s.outputs) > 0 {
			most = r.mostInSession(k.subject, s.outputs[0].Key)
		}
		for _, o := range s.outputs {
			if o.Certain && (most == 0 || o.Value != nil && !isCount(o.Value, most)) {
				r.reportInvented(o)
				return
			}
		}
	}
	for _, e := range k.want {
		if !e.due || r.tally.messages[e.Digest()].possible > 0 {
			continue
		}
		if e.Value != nil && !covers(k.outputs, e) {
			r.reportShort(e)
			return
		}
		began := func(o *facts.Output) bool { return bytes.Equal(o.Key, e.Key) }
		if e.Value == nil && !r.app.MayHaveLostResults && r.workers == 1 && slices.ContainsFunc(k.certain, began) {
			r.reportMissing(r.app, e)
			return
		}
	}
	r.checkSessionsEnd(k, all)
}

// checkSessionsEnd compares the sessions that are left with those that should be. They may differ after a crash
// between the records of one merge, or a replay that was cut short.
func (r *repeatCheck) checkSessionsEnd(k *keyTally, all []*series) {
	for _, s := range all {
		var got, want model.Bytes
		if len(s.outputs) > 0 {
			got = s.outputs[len(s.outputs)-1].Value
		}
		if due := s.due(); len(due) > 0 {
			want = due[len(due)-1].Value
		}
		if (got == nil) != (want == nil) || !atLeast(got, want) {
			r.Undecided("application %q ends with other sessions of key %s than expected, which repeats may explain",
				r.app.Name, show.Bytes([]byte(k.subject)))
			return
		}
	}
}

// mostInSession bounds the count of a session. It is 0 if the subject's events cannot form that session.
func (r *repeatCheck) mostInSession(subject string, key []byte) int {
	_, start, end, _ := model.Window(key)
	timeOf := func(s *Slot) int64 {
		if at, ok := model.EventTime(s.Value); ok {
			return at
		}
		return -1
	}
	events := slices.DeleteFunc(slices.Clone(r.inputs[subject]), func(s *Slot) bool {
		return timeOf(s) < start || timeOf(s) > end
	})
	// In order of time, no event is late.
	slices.SortStableFunc(events, func(a, b *Slot) int { return cmp.Compare(timeOf(a), timeOf(b)) })
	apply := r.app.Spec.New()
	var results []model.Message
	for _, s := range events {
		results = apply(model.Message{Key: s.Key, Value: s.Value})
	}
	if len(results) == 0 || !bytes.Equal(results[len(results)-1].Key, key) {
		return 0
	}
	return r.mostUses(subject, events)
}

// covers reports whether some output is a session that holds e's, and counts no less.
func covers(outputs []*facts.Output, e expectation) bool {
	_, start, end, _ := model.Window(e.Key)
	return slices.ContainsFunc(outputs, func(o *facts.Output) bool {
		_, from, to, _ := model.Window(o.Key)
		return from <= start && end <= to && atLeast(o.Value, e.Value)
	})
}
