package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// glance is how often a process that waits looks at the run's shared state.
const glance = 200 * time.Millisecond

// Finish lets the work's time run out, ends the workload's own mischief, and
// waits until the work is done. The error is an answer that no correct cluster
// gives; FinalRead is still worth calling after it, and after a missed deadline.
func (r *Run) Finish(h host.Host) error {
	s := r.drive(h, "the work's time to pass")
	defer func() { r.phase = over }()
	if !r.await(h, func() bool { return r.env.Clock()-r.started >= r.env.Values.WorkTime() }) {
		return r.complaint
	}
	r.phase = finishing
	r.awaitProcesses(h, "finish", func(p *process) bool { return p.follows })
	// A dead source's last request may arrive at any time, so the workers stop
	// only if they are still level with their input once they hold still.
	for r.await(h, func() bool { return r.consumed(s) }) {
		r.phase = resting
		r.awaitProcesses(h, "stop", func(p *process) bool { return p.resting })
		if r.consumed(s) {
			break
		}
		r.phase = finishing
	}
	return r.complaint
}

// await reports false if a complaint came before the condition.
func (r *Run) await(h host.Host, condition func() bool) bool {
	for r.complaint == nil {
		if condition() {
			return true
		}
		h.Sleep(glance)
	}
	return false
}

// awaitProcesses waits until each process has ended or is excused.
func (r *Run) awaitProcesses(h host.Host, verb string, excused func(*process) bool) {
	r.await(h, func() bool {
		i := slices.IndexFunc(r.processes, func(p *process) bool { return !p.ended && !excused(p) })
		if i >= 0 {
			r.awaiting = r.processes[i].name + " to " + verb
		}
		return i < 0
	})
}

// consumed reports whether the committed offsets are level with the input's ends.
func (r *Run) consumed(s *session) bool {
	r.inputEnds = nil
	if len(r.stages) == 0 {
		return true
	}
	r.awaiting = "stable offsets"
	offsets, err := s.stableOffsets(r.inputs(), false)
	if err != nil {
		s.complain(err)
		return false
	}
	ends := map[client.Partition]int64{}
	for _, committed := range offsets {
		r.awaiting = "the end of " + committed.String()
		end, err := s.endOffset(committed.Partition)
		if err != nil {
			s.complain(err)
			return false
		}
		if max(committed.Offset, 0) < end {
			r.awaiting = fmt.Sprintf("the workers to get from offset %d of %s to %d", committed.Offset, committed.Partition, end)
			return false
		}
		ends[committed.Partition] = end
	}
	r.inputEnds = ends
	return true
}

// FinalRead reads every partition up to its high watermark, which takes the end
// of any open transaction, and then the stable offsets.
func (r *Run) FinalRead(h host.Host) error {
	r.phase = over
	s := r.drive(h, "")
	defer s.client.Close()
	for _, p := range r.allPartitions() {
		r.awaiting = "the end of " + p.String()
		call := r.recorder.Now()
		end, known := r.inputEnds[p]
		if !known || !r.fedBySource(p.Topic) {
			var err error
			if end, err = s.endOffset(p); err != nil {
				return err
			}
		}
		r.awaiting = fmt.Sprintf("%s to be readable up to offset %d", p, end)
		read := model.Op{Kind: model.Read, Client: s.name, Final: true, Topic: p.Topic, Partition: p.Index, Next: end, End: end}
		err := s.readRange(p, 0, end, func(f client.Fetched) {
			if f.From == f.Next {
				read.From, read.Records = min(f.From, end), nil
			}
			read.Records = append(read.Records, below(end, f.Records)...)
		})
		if err != nil {
			return err
		}
		r.recorder.Done(call, read)
	}
	if len(r.stages) == 0 {
		return nil
	}
	r.awaiting = "stable offsets"
	_, err := s.stableOffsets(r.inputs(), true)
	return err
}

func (r *Run) fedBySource(topic string) bool {
	return !slices.ContainsFunc(r.stages, func(st *stage) bool { return slices.Contains(st.Outputs, topic) })
}

// below returns the records before an offset.
func below(offset int64, records []model.Record) []model.Record {
	if i := slices.IndexFunc(records, func(r model.Record) bool { return r.Offset >= offset }); i >= 0 {
		return records[:i]
	}
	return records
}
