// Package answers carries out the faults that change what a cluster answers. It works on the
// wire, between clients and nodes, so no broker knows of it and a real one can be behind it.
// It may import sim, faults and the tap.
package answers

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// exchange names a request and its reply.
type exchange struct {
	conn        *sim.Conn
	correlation int32
}

// session names a fetch session.
type session struct {
	node *sim.Machine
	id   int32
}

// A rewrite makes the response that a client gets of the reply that the node sent.
type rewrite func(reply *tap.Message) kmsg.Response

type wire struct {
	world       *sim.World
	injector    *faults.Injector
	random      *rand.Rand
	metadata    metadata
	hidesTopics bool
	// rewrites await the replies to requests that were struck.
	rewrites map[exchange]rewrite
	// kept holds the requests whose replies a fault may fail.
	kept map[exchange]kmsg.Request
	// muted says until when the node serves nothing on a throttled connection.
	muted map[*sim.Conn]time.Duration
	// evicted has the fetch sessions that are over for their clients.
	evicted map[session]bool
}

// Listener alters messages as the injector's faults demand. Unless hidesTopics is true,
// stale metadata lacks only new leaders.
func Listener(world *sim.World, injector *faults.Injector, hidesTopics bool) tap.Listener {
	w := &wire{
		world: world, injector: injector, random: world.Rand("answers"), metadata: newMetadata(),
		hidesTopics: hidesTopics, evicted: map[session]bool{},
		rewrites: map[exchange]rewrite{}, kept: map[exchange]kmsg.Request{}, muted: map[*sim.Conn]time.Duration{},
	}
	return tap.Listener{Alter: w.alter, Header: w.holdIfMuted}
}

func (w *wire) alter(m tap.Message) ([]byte, bool) {
	if m.Dir == sim.Request {
		return w.alterRequest(m)
	}
	response := w.alterReply(m)
	if response == nil {
		return nil, false
	}
	response.SetVersion(m.Version)
	return tap.ReplyFrame(m.Correlation, response), true
}

func (w *wire) alterRequest(m tap.Message) ([]byte, bool) {
	due, keeps := w.injector.Alter(m.Conn, m.Dir, m.Key), w.injector.WillFailReply(m.Key)
	watched := m.Key == kmsg.CreateTopics.Int16() || m.Key == kmsg.Fetch.Int16() && len(w.evicted) > 0
	if len(due) == 0 && !keeps && !watched {
		return nil, false
	}
	m.Frame = slices.Clone(m.Frame)
	request, err := m.ReadRequest()
	if err != nil {
		return nil, false
	}
	id := exchange{m.Conn, m.Correlation}
	fetch, isFetch := request.(*kmsg.FetchRequest)
	if isFetch && inSession(fetch) && w.evicted[session{m.Conn.Server.Machine(), fetch.SessionID}] {
		return w.answerInstead(id, &kmsg.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code}), true
	}
	for _, fault := range due {
		switch {
		case fault.Kind == faults.LoseWrite && canBeLost(request):
			return w.loseWrite(id, request.(*kmsg.ProduceRequest), fault), true
		case fault.Kind == faults.Fail && suits(fault.KafkaError(), request):
			return w.failRequest(id, request, fault)
		}
	}
	if keeps {
		w.kept[id] = request
	}
	if create, ok := request.(*kmsg.CreateTopicsRequest); ok && w.hidesTopics {
		w.metadata.creating(create, w.world.Now())
	}
	return nil, false
}

func (w *wire) failRequest(id exchange, request kmsg.Request, fault faults.Alteration) ([]byte, bool) {
	fault.Done()
	fetch, isFetch := request.(*kmsg.FetchRequest)
	if request.Key() == kmsg.Metadata.Int16() || isFetch && inSession(fetch) {
		// These need the true reply: even a refusal lists the brokers, and a session counts its requests.
		w.rewrites[id] = func(reply *tap.Message) kmsg.Response {
			response, err := reply.ReadResponse()
			if err != nil {
				return nil
			}
			return w.fail(id.conn, request, response, fault)
		}
		return nil, false
	}
	return w.answerInstead(id, refusal(request, fault.KafkaError())), true
}

// alterReply returns nil to leave the reply as it is.
func (w *wire) alterReply(m tap.Message) kmsg.Response {
	id := exchange{m.Conn, m.Correlation}
	request, rewritten := w.kept[id], w.rewrites[id]
	delete(w.kept, id)
	delete(w.rewrites, id)
	if rewritten != nil {
		return rewritten(new(m))
	}
	due := w.injector.Alter(m.Conn, m.Dir, m.Key)
	if len(due) == 0 && m.Key != kmsg.Metadata.Int16() {
		return nil
	}
	response, err := m.ReadResponse()
	if err != nil {
		return nil
	}
	changed := false
	if described, ok := response.(*kmsg.MetadataResponse); ok {
		w.metadata.learn(described, w.world.Now())
		if since, stale := w.injector.StaleSince(m.Conn.Server.Machine()); stale {
			w.metadata.turnBack(described, since)
			changed = true
		}
	}
	for _, fault := range due {
		if struck := w.strikeReply(m.Conn, request, response, fault); struck != nil {
			fault.Done()
			response, changed = struck, true
		}
	}
	if !changed {
		return nil
	}
	return response
}

// strikeReply returns the response as the fault leaves it, or nil if the fault does not suit it.
func (w *wire) strikeReply(
	c *sim.Conn, request kmsg.Request, response kmsg.Response, fault faults.Alteration,
) kmsg.Response {
	switch {
	case fault.Kind == faults.Throttle && throttle(response, fault.For):
		w.muted[c] = max(w.muted[c], w.world.Now()+fault.For)
		return response
	case fault.Kind == faults.CutBatch && cutBatch(response.(*kmsg.FetchResponse), w.random):
		return response
	case fault.Kind == faults.Fail && request != nil && succeeded(response) && suits(fault.KafkaError(), request):
		return w.fail(c, request, response, fault)
	}
	return nil
}

// fail changes a true response. A node that has not seen the error would say nothing more of those
// partitions in their fetch session, where Kafka says that they are well again. So the session is evicted.
func (w *wire) fail(c *sim.Conn, request kmsg.Request, response kmsg.Response, fault faults.Alteration) kmsg.Response {
	if fetch, ok := request.(*kmsg.FetchRequest); ok && inSession(fetch) {
		w.evicted[session{c.Server.Machine(), fetch.SessionID}] = true
	}
	return failed(request, response, fault.KafkaError())
}

// answerInstead sends the node a harmless request in the place of the client's. So the
// response keeps its place among the replies, and a node that is down gives none.
func (w *wire) answerInstead(id exchange, response kmsg.Response) []byte {
	w.rewrites[id] = func(*tap.Message) kmsg.Response { return response }
	return tap.RequestFrame(id.correlation, kmsg.NewPtrApiVersionsRequest())
}

// throttle reports false of a version so old that it has no way to tell the client.
func throttle(response kmsg.Response, d time.Duration) bool {
	if _, clientWaits := response.(kmsg.ThrottleResponse).Throttle(); !clientWaits {
		return false
	}
	response.(kmsg.SetThrottleResponse).SetThrottle(int32(d.Milliseconds()))
	return true
}

func (w *wire) holdIfMuted(h tap.Header) (action sim.Action) {
	if len(w.muted) == 0 || h.Dir != sim.Request {
		return action
	}
	action.Hold = max(w.muted[h.Conn]-w.world.Now(), 0)
	delete(w.muted, h.Conn)
	return action
}
