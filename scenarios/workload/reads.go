package workload

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// NewConsumer has the isolation level of the settings, and starts at the
// beginning of each of the partitions.
func (s *Session) NewConsumer(cfg client.ConsumerConfig, partitions ...client.Partition) *client.Consumer {
	cfg.ReadUncommitted = s.readsUncommitted()
	consumer := s.Client.NewConsumer(cfg)
	for _, p := range partitions {
		consumer.Seek(p, 0)
	}
	return consumer
}

func (s *Session) readsUncommitted() bool { return s.Values["isolation"] == "read_uncommitted" }

// Poll returns the next records of a consumer from [Session.NewConsumer].
func (s *Session) Poll(consumer *client.Consumer, timeout time.Duration) []client.Fetched {
	results := consumer.Poll(timeout)
	for _, f := range results {
		if f.Err != nil {
			s.Complain(f.Err)
		}
		s.recordRead(f, s.readsUncommitted())
	}
	return results
}

func (s *Session) recordRead(f client.Fetched, uncommitted bool) {
	if f.From == f.Next {
		return
	}
	s.Env.Recorder.Done(f.Call, model.Op{
		Kind: model.Read, Client: s.Name, Topic: f.Topic, Partition: f.Index,
		From: f.From, Next: f.Next, Records: f.Records, Uncommitted: uncommitted, Pass: f.Pass,
	})
}

// ReadRange visits fetches at read_committed until they have covered the
// offsets from one up to another. An empty range marks a jump over deleted records.
func (s *Session) ReadRange(p client.Partition, from, to int64, visit func(client.Fetched)) error {
	return s.fetchRange(p, from, to, func(f client.Fetched) {
		s.recordRead(f, false)
		f.Records = below(to, f.Records)
		visit(f)
	})
}

// fetchRange is ReadRange without a record, and its last fetch may go beyond the range.
func (s *Session) fetchRange(p client.Partition, from, to int64, visit func(client.Fetched)) error {
	consumer := s.Client.NewConsumer(client.ConsumerConfig{MaxWait: 500 * time.Millisecond})
	consumer.Seek(p, from)
	for from < to {
		for _, f := range consumer.Poll(time.Minute) {
			if f.Err != nil {
				return f.Err
			}
			visit(f)
			from = f.Next
		}
	}
	return nil
}

// below returns the records before an offset.
func below(offset int64, records []model.Record) []model.Record {
	if i := slices.IndexFunc(records, func(r model.Record) bool { return r.Offset >= offset }); i >= 0 {
		return records[:i]
	}
	return records
}

// FinalRead reads every partition of the plan up to its high watermark, which
// takes the end of any open transaction, and then the stable offsets. The
// runner calls it.
func (s *Session) FinalRead() error {
	plan := &s.Env.Plan
	partitions := plan.Partitions()
	var found map[string][]client.Partition
	if s.Env.Found != nil {
		partitions, found = append(partitions, s.Env.Found.Created()...), s.Env.Found.Groups()
	}
	for _, p := range partitions {
		if err := s.readWhole(p); err != nil {
			return err
		}
	}
	for _, group := range plan.Groups() {
		if err := s.readOffsets(group, plan.Inputs(group)); err != nil {
			return err
		}
	}
	for _, group := range slices.Sorted(maps.Keys(found)) {
		planned := func(p client.Partition) bool { return slices.Contains(plan.Inputs(group), p) }
		if err := s.readOffsets(group, slices.DeleteFunc(found[group], planned)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) readOffsets(group string, of []client.Partition) error {
	if len(of) == 0 {
		return nil
	}
	s.Env.Awaiting = "stable offsets of group " + group
	_, err := s.stableOffsets(group, of, true)
	return err
}

func (s *Session) readWhole(p client.Partition) (err error) {
	s.Env.Awaiting = "the end of " + p.String()
	call := s.Env.Recorder.Now()
	end, known := s.Env.ReadUpTo[p]
	if !known {
		if end, err = s.EndOffset(p); err != nil {
			return err
		}
	}
	s.Env.Awaiting = fmt.Sprintf("%s to be readable up to offset %d", p, end)
	read := model.Op{Kind: model.Read, Client: s.Name, Final: true, Topic: p.Topic, Partition: p.Index, Next: end, End: end}
	err = s.fetchRange(p, 0, end, func(f client.Fetched) {
		if f.From == f.Next {
			read.From, read.Records = min(f.From, end), nil
		}
		read.Records = append(read.Records, below(end, f.Records)...)
	})
	if err == nil {
		s.Env.Recorder.Done(call, read)
	}
	return err
}

func (s *Session) tryEndOffset(p client.Partition) (int64, error) {
	call := s.Env.Recorder.Now()
	end, err := s.Client.TryListOffset(p, client.HighWatermark)
	if err == nil {
		s.Env.Recorder.Done(call, model.Op{
			Kind: model.EndOffset, Client: s.Name, Topic: p.Topic, Partition: p.Index, Offset: end,
		})
	}
	return end, err
}

// EndOffset returns a partition's high watermark.
func (s *Session) EndOffset(p client.Partition) (end int64, err error) {
	err = s.Client.Retry(func() error {
		end, err = s.tryEndOffset(p)
		return err
	})
	return end, err
}

// StableOffsets returns what a group has committed, once no transaction holds any of it pending.
func (s *Session) StableOffsets(group string, partitions []client.Partition) ([]client.Offset, error) {
	return s.stableOffsets(group, partitions, false)
}

func (s *Session) stableOffsets(group string, of []client.Partition, final bool) (offsets []client.Offset, err error) {
	err = s.Client.Retry(func() error {
		offsets, err = s.tryStableOffsets(group, of, final)
		return err
	})
	return offsets, err
}

func (s *Session) tryStableOffsets(group string, of []client.Partition, final bool) ([]client.Offset, error) {
	call := s.Env.Recorder.Now()
	offsets, err := s.Client.TryStableOffsets(group, of)
	if err == nil {
		s.Env.Recorder.Done(call, model.Op{
			Kind: model.FetchOffsets, Client: s.Name, Group: group, Offsets: positions(offsets), Final: final,
		})
	}
	return offsets, err
}

func positions(offsets []client.Offset) []model.Position {
	all := make([]model.Position, len(offsets))
	for i, o := range offsets {
		all[i] = model.Position{Topic: o.Topic, Partition: o.Index, Offset: o.Offset}
	}
	return all
}
