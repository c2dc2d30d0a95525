package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// session is one life of a process. Its methods are the client's calls, recorded.
type session struct {
	*Run
	h       host.Host
	process *process
	// name is the client's in the history, such as worker-1.3.
	name   string
	client *client.Client
	// txn numbers the session's latest transaction.
	txn int64
}

func (r *Run) newSession(h host.Host, p *process) *session {
	p.lives++
	p.lastRetry = nil
	s := &session{Run: r, h: h, process: p, name: p.name + "." + strconv.Itoa(p.lives)}
	s.logIn(r.adminLogin)
	return s
}

// logIn gives a session that has yet to connect another identity.
func (s *session) logIn(login client.Login) {
	s.client = client.New(s.h, client.Config{
		ID:             s.name,
		Bootstrap:      s.env.Bootstrap,
		Login:          login,
		RequestTimeout: s.env.Values.millis("request-timeout-ms"),
		Clock:          s.env.Clock,
		OnRetry:        func(err error) { s.process.lastRetry = err },
	})
}

// complain reports an answer that no correct cluster gives, which ends the run early.
func (s *session) complain(err error) {
	if s.complaint == nil && s.phase != over {
		s.complaint = fmt.Errorf("%s: %w", s.name, err)
	}
}

func (s *session) chance(percent int) bool { return s.h.Rand().IntN(100) < percent }

// around draws a time from half of d to one and a half times d.
func (s *session) around(d time.Duration) time.Duration {
	return d/2 + time.Duration(s.h.Rand().Int64N(int64(d)+1))
}

// idle waits for about d, but only while the work is being paced.
func (s *session) idle(d time.Duration) {
	for left := s.around(d); left > 0 && s.phase == working; left -= time.Second {
		s.h.Sleep(min(left, time.Second))
	}
}

func pick[T any](random *rand.Rand, values []T) T { return values[random.IntN(len(values))] }

func outcome(result client.Result) model.Outcome {
	switch {
	case result.Err == nil:
		return model.OK
	case result.InDoubt:
		return model.Unknown
	default:
		return model.Failed
	}
}

// record runs a call that changes something, as one operation of the history.
func (s *session) record(op model.Op, call func(*model.Op) client.Result) error {
	op.Client = s.name
	pending := s.recorder.Call(op)
	result := call(pending)
	s.recorder.Return(pending, outcome(result), result.Err)
	return result.Err
}

// attempt is the result of a call that was made once.
func attempt(err error) client.Result { return client.Result{Err: err, InDoubt: client.InDoubt(err)} }

// tag makes each record tell itself apart from every other.
func (s *session) tag(records []model.Record) {
	for i := range records {
		s.tags++
		records[i].Tag = strconv.FormatInt(s.tags, 36)
	}
}

func (s *session) recordRead(f client.Fetched, uncommitted bool) {
	if f.From == f.Next {
		return
	}
	s.recorder.Done(f.Call, model.Op{
		Kind: model.Read, Client: s.name, Topic: f.Topic, Partition: f.Index,
		From: f.From, Next: f.Next, Records: f.Records, Uncommitted: uncommitted,
	})
}

// poll returns the consumer's next records. The consumer has the isolation level of the settings.
func (s *session) poll(consumer *client.Consumer, timeout time.Duration) []client.Fetched {
	results := consumer.Poll(timeout)
	for _, f := range results {
		if f.Err != nil {
			s.complain(f.Err)
		}
		s.recordRead(f, s.readsUncommitted())
	}
	return results
}

func (r *Run) readsUncommitted() bool { return r.env.Values["isolation"] == "read_uncommitted" }

// readRange visits fetches at read_committed until they have covered the
// offsets from one up to another. The last may go beyond. An empty range marks
// a jump over deleted records.
func (s *session) readRange(p client.Partition, from, to int64, visit func(client.Fetched)) error {
	consumer := s.client.NewConsumer(client.ConsumerConfig{MaxWait: 500 * time.Millisecond})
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

func (s *session) tryEndOffset(p client.Partition) (int64, error) {
	call := s.recorder.Now()
	end, err := s.client.TryListOffset(p, client.HighWatermark)
	if err == nil {
		s.recorder.Done(call, model.Op{Kind: model.EndOffset, Client: s.name, Topic: p.Topic, Partition: p.Index, Offset: end})
	}
	return end, err
}

func (s *session) endOffset(p client.Partition) (end int64, err error) {
	err = s.client.Retry(func() error {
		end, err = s.tryEndOffset(p)
		return err
	})
	return end, err
}

func (s *session) tryStableOffsets(partitions []client.Partition, final bool) ([]client.Offset, error) {
	call := s.recorder.Now()
	offsets, err := s.client.TryStableOffsets(s.group(), partitions)
	if err == nil {
		s.recorder.Done(call, model.Op{Kind: model.FetchOffsets, Client: s.name, Group: s.group(), Offsets: positions(offsets), Final: final})
	}
	return offsets, err
}

func (s *session) stableOffsets(partitions []client.Partition, final bool) (offsets []client.Offset, err error) {
	err = s.client.Retry(func() error {
		offsets, err = s.tryStableOffsets(partitions, final)
		return err
	})
	return offsets, err
}

func position(p client.Partition, offset int64) model.Position {
	return model.Position{Topic: p.Topic, Partition: p.Index, Offset: offset}
}

func positions(offsets []client.Offset) []model.Position {
	all := make([]model.Position, len(offsets))
	for i, o := range offsets {
		all[i] = position(o.Partition, o.Offset)
	}
	return all
}

// crash has the process killed, and restarted soon.
func (s *session) crash(wipe bool) {
	s.h.Probe(probeCrashed)
	s.env.Processes.Crash(s.process.name, s.around(400*time.Millisecond), wipe)
	s.h.Sleep(time.Millisecond)
}

// freeze has the process paused, as by a long garbage collection.
func (s *session) freeze(d time.Duration) {
	s.h.Probe(probeFroze)
	s.env.Processes.Pause(s.process.name, d)
	s.h.Sleep(time.Millisecond)
}
