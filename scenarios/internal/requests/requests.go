// Package requests puts Kafka's requests and their answers into a history, for our own client and for the wiretap
// alike. It imports only package model of oncesim.
package requests

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

// A Route is one client's way to one broker.
type Route struct {
	Recorder       *model.Recorder
	Client, Broker string
	// TopicNames names the topics that newer requests give by id. It may be nil.
	TopicNames map[[16]byte]string
	// Sessions is shared by all of the client's routes.
	Sessions FetchSessions
}

// Pending is a request that awaits its response. Nil stands for one that a history has no use for.
type Pending struct {
	Route
	call time.Duration
	// ops has one operation for each part of the request that is answered on its own.
	ops []*model.Op
	// fetch is recorded only once it has been refused.
	fetch *kmsg.FetchRequest
}

// Call records a request that is about to leave.
func (r Route) Call(request kmsg.Request) *Pending {
	if r.Recorder == nil {
		return nil
	}
	if fetch, ok := request.(*kmsg.FetchRequest); ok {
		return &Pending{Route: r, call: r.Recorder.Now(), fetch: r.Sessions.whole(r.Broker, fetch)}
	}
	var ops []*model.Op
	for _, op := range r.parts(request) {
		op.Kind, op.Client = model.Request, r.Client
		op.Asked.Version, op.Asked.Broker = request.GetVersion(), r.Broker
		ops = append(ops, r.Recorder.Call(op))
	}
	if ops == nil {
		return nil
	}
	return &Pending{Route: r, ops: ops}
}

// Fetch returns a fetch with the partitions that it leaves to its session, or nil if that is unknown.
func (p *Pending) Fetch() *kmsg.FetchRequest { return p.fetch }

// Answer records the response. A part that the response leaves out stays unanswered.
func (p *Pending) Answer(response kmsg.Response) {
	if p == nil {
		return
	}
	if p.fetch != nil {
		p.Sessions.answered(p.Broker, p.fetch, response.(*kmsg.FetchResponse))
		p.recordOutOfRange(response.(*kmsg.FetchResponse))
	}
	for _, op := range p.ops {
		answer, codes := p.answerTo(op, response)
		if len(codes) == 0 {
			continue
		}
		outcome, err := Outcome(codes...)
		if err != nil {
			answer = model.Answer{Code: err.Message}
		}
		op.Answer = &answer
		p.Recorder.Return(op, outcome, nil)
	}
}

// GiveUp records that the client no longer waits for the response.
func (p *Pending) GiveUp(cause error) {
	if p == nil {
		return
	}
	for _, op := range p.ops {
		p.Recorder.Return(op, model.Unknown, cause)
	}
}

// Outcome says how a request ended, given an error code for each of its parts, and returns the most telling error.
func Outcome(codes ...int16) (model.Outcome, *kerr.Error) {
	var telling *kerr.Error
	refused := 0
	for _, code := range codes {
		if code == 0 {
			continue
		}
		err := kerr.TypedErrorForCode(code)
		if !InDoubt(err) {
			refused++
		}
		if telling == nil || telling == kerr.OperationNotAttempted { //nolint:errorlint // neither is wrapped
			telling = err
		}
	}
	switch {
	case telling == nil:
		return model.OK, nil
	case refused == len(codes):
		return model.Failed, telling
	}
	return model.Unknown, telling
}

// InDoubt reports whether a request that a broker answered with err may take effect all the same.
func InDoubt(err error) bool {
	inconclusive := []error{
		kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, kerr.NotLeaderForPartition, kerr.KafkaStorageError,
		kerr.UnknownServerError, kerr.UnknownTopicOrPartition, kerr.NetworkException, kerr.NotCoordinator,
		kerr.CoordinatorNotAvailable, kerr.NotController,
	}
	return slices.ContainsFunc(inconclusive, func(target error) bool { return errors.Is(err, target) })
}

// topic names a topic that a message gives by name or by id.
func (r Route) topic(name string, id [16]byte) string {
	if name == "" {
		return r.TopicNames[id]
	}
	return name
}
