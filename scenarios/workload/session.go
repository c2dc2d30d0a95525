package workload

import (
	"fmt"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// Session is one life of a process. Its methods record what they do in the
// history. Of calls made straight on the Client, only the requests on the wire are recorded.
type Session struct {
	Env     *Env
	Values  Values
	Process *Process
	// Name is the client's in the history, such as worker-1.3.
	Name   string
	Host   host.Host
	Client *client.Client

	// txn numbers the session's latest transaction.
	txn int64
	// hurried counts the calls of Idle that did not wait, at the time hurriedAt.
	hurried   int
	hurriedAt time.Duration
}

// LogIn gives a session that has yet to connect another identity.
func (s *Session) LogIn(login client.Login) {
	if s.Env.Login.User != "" {
		login = s.Env.Login
	}
	s.Client = client.New(s.Host, client.Config{
		ID:             s.Name,
		Bootstrap:      s.Env.Bootstrap,
		Login:          login,
		RequestTimeout: s.Env.Plan.RequestTimeout,
		FetchSessions:  s.Env.Plan.FetchSessions,
		LeaderHints:    s.Env.Plan.LeaderHints,
		Clock:          s.Env.World.Now,
		Recorder:       s.Env.Recorder,
		OnRetry:        func(err error) { s.Process.lastRetry = err },
	})
}

// Complain reports an answer that no correct cluster gives, which ends the work early.
func (s *Session) Complain(err error) {
	if s.Env.Complaint == nil && !s.Over() {
		s.Env.Complaint = fmt.Errorf("%s: %w", s.Name, err)
	}
}

// Working reports whether the work is still being paced.
func (s *Session) Working() bool { return s.Env.Phase == Working }

// Over reports whether the process should return.
func (s *Session) Over() bool { return s.Env.Phase == Over }

// Chance is true so many times in a hundred.
func (s *Session) Chance(percent int) bool { return s.Host.Rand().IntN(100) < percent }

// Around draws a time from half of d to one and a half times d.
func (s *Session) Around(d time.Duration) time.Duration {
	return d/2 + time.Duration(s.Host.Rand().Int64N(int64(d)+1))
}

// Idle waits for about d, but only while the work is being paced.
func (s *Session) Idle(d time.Duration) {
	for left := s.Around(d); left > 0 && s.Working(); left -= time.Second {
		s.Host.Sleep(min(left, time.Second))
	}
	if now := s.Env.World.Now(); now != s.hurriedAt {
		s.hurried, s.hurriedAt = 0, now
	}
	// A loop that waits for nothing else would keep time from ever passing.
	const mostAtOnce = 1000
	s.hurried++
	if s.hurried > mostAtOnce {
		s.Host.Sleep(Glance)
	}
}

// Crash has the process killed, and restarted soon.
func (s *Session) Crash(wipe bool) {
	s.Host.Probe(probeCrashed)
	s.Env.Processes.Crash(s.Process.Name, s.Around(400*time.Millisecond), wipe)
	s.Host.Sleep(time.Millisecond)
}

// Freeze has the process paused, as by a long garbage collection.
func (s *Session) Freeze(d time.Duration) {
	s.Host.Probe(probeFroze)
	s.Env.Processes.Pause(s.Process.Name, d)
	s.Host.Sleep(time.Millisecond)
}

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

// Record runs a call that changes something, as one operation of the history.
// The call may fill in the operation's results.
func (s *Session) Record(op model.Op, call func(*model.Op) client.Result) error {
	op.Client = s.Name
	pending := s.Env.Recorder.Call(op)
	result := call(pending)
	s.Env.Recorder.Return(pending, outcome(result), result.Err)
	return result.Err
}

// Once is the result of a call that was made once, and not retried.
func Once(err error) client.Result { return client.Result{Err: err, InDoubt: client.InDoubt(err)} }

// Tag makes each record tell itself apart from every other.
func (s *Session) Tag(records []model.Record) {
	for i := range records {
		s.Env.tags++
		records[i].Tag = strconv.FormatInt(s.Env.tags, 36)
	}
}

// ChangeACL makes one attempt to grant or revoke.
func (s *Session) ChangeACL(kind model.Kind, rule model.ACL) error {
	return s.Record(model.Op{Kind: kind, ACL: &rule}, func(*model.Op) client.Result {
		if kind == model.Grant {
			return Once(s.Client.TryGrant(rule))
		}
		return Once(s.Client.TryRevoke(rule))
	})
}
