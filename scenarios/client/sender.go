package client

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

// link is a producer's own connection to one broker, on which requests overlap.
type link struct {
	address  string
	conn     *conn // nil while connecting
	inFlight []produceCall
	work     host.Signal
}

type produceCall struct {
	req      *kmsg.ProduceRequest
	parts    []producePart
	deadline time.Duration
}

type producePart struct {
	queue  *queue
	batch  *Batch
	leader leader
}

// pump sends whatever can be sent now. It never waits, and is called after
// everything that may have let a batch through.
func (p *Producer) pump() {
	for _, q := range p.queues {
		p.mend(q)
	}
	if p.failure != nil {
		// A queue that broke above dooms those that came before it too.
		for _, q := range p.queues {
			p.mend(q)
		}
		return
	}
	for _, q := range p.queues {
		for q.ready(p.c.h.Now()) != nil && p.sendToLeaderOf(q) {
		}
	}
	p.armTimer()
}

func (p *Producer) armTimer() {
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	now, wait := p.c.h.Now(), host.Forever
	for _, q := range p.queues {
		// A real clock moves on after pump's look at it, so allow for that.
		if len(q.batches) > 0 && q.notBefore > now-time.Millisecond {
			wait = min(wait, q.notBefore-now+time.Millisecond)
		}
	}
	if wait != host.Forever {
		p.timer = p.c.h.After(wait, p.pump)
	}
}

// sendToLeaderOf reports whether it sent a request. If not, a task or a reply
// will call pump again.
func (p *Producer) sendToLeaderOf(q *queue) bool {
	l, known := p.c.leaders[q.partition]
	if !known {
		if !p.routing {
			p.routing = true
			p.c.h.Go("route", p.route)
		}
		return false
	}
	ln := p.links[l.address]
	if ln == nil {
		ln = &link{address: l.address}
		p.links[l.address] = ln
		p.c.h.Go("produce", func() { p.serve(ln) })
	}
	if ln.conn == nil || len(ln.inFlight) == maxInFlight {
		return false
	}
	call := p.gather(l.address)
	if err := ln.conn.send(call.req); err != nil && !isNetwork(err) {
		for _, part := range call.parts {
			p.answer(part.queue, part.batch, -1, err)
		}
		p.c.h.After(0, p.pump)
		return false
	}
	// After a failed write the connection is closed, which the link's task finds out.
	ln.inFlight = append(ln.inFlight, call)
	ln.work.Broadcast()
	return true
}

// gather builds a request of one batch for each partition that a broker leads.
func (p *Producer) gather(address string) produceCall {
	now, timeout := p.c.h.Now(), p.c.cfg.RequestTimeout
	req := &kmsg.ProduceRequest{Version: p.version(version2Produce), Acks: -1, TimeoutMillis: millis(timeout)}
	if p.transactional() {
		req.TransactionID = &p.cfg.TransactionalID
	}
	call := produceCall{req: req, deadline: now + timeout}
	for _, q := range p.queues {
		l, b := p.c.leaders[q.partition], q.ready(now)
		if b == nil || l.address != address {
			continue
		}
		p.dispatch(q, b)
		call.parts = append(call.parts, producePart{q, b, l})
		i := slices.IndexFunc(req.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == q.partition.Topic })
		if i < 0 {
			i, req.Topics = len(req.Topics), append(req.Topics, kmsg.ProduceRequestTopic{Topic: q.partition.Topic})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: q.partition.Index, Records: p.sometimesGarbled(b.encoded)})
	}
	return call
}

func (p *Producer) sometimesGarbled(batch []byte) []byte {
	random := p.c.h.Rand()
	if p.cfg.GarblePercent == 0 || random.IntN(100) >= p.cfg.GarblePercent {
		return batch
	}
	p.c.h.Probe(probeGarbled)
	garbled := slices.Clone(batch)
	garbled[len(garbled)-1] ^= 1 << random.IntN(8)
	return garbled
}

// route looks for the leaders that waiting batches lack.
func (p *Producer) route() {
	err := p.c.refresh()
	for _, q := range p.queues {
		if _, known := p.c.leaders[q.partition]; !known && len(q.batches) > 0 {
			p.refuse(q, p.c.whyLeaderless(q.partition, err))
		}
	}
	p.routing = false
	p.pump()
}

// refuse handles an error that kept a queue's batches from being sent at all.
func (p *Producer) refuse(q *queue, err error) {
	if Retriable(err) {
		p.delay(q, err)
	} else if q.broken == nil {
		q.broken, q.resend = err, false
	}
}

// serve connects a link, and reads its replies until it fails or the producer closes.
func (p *Producer) serve(ln *link) {
	var err error
	ln.conn, err = p.c.connect(ln.address)
	for err == nil {
		p.pump()
		for len(ln.inFlight) == 0 && !p.closed {
			ln.work.Wait(p.c.h, host.Forever)
		}
		// A connection that still owes the replies to forsaken batches is of no use to others.
		if p.closed && len(ln.inFlight) == 0 {
			p.c.release(ln.conn)
			return
		}
		call := ln.inFlight[0]
		var resp kmsg.Response
		if resp, err = ln.conn.receive(call.req, max(call.deadline-p.c.h.Now(), time.Millisecond)); err == nil {
			ln.inFlight = ln.inFlight[1:]
			p.answerCall(call, resp.(*kmsg.ProduceResponse), nil)
		}
	}
	delete(p.links, ln.address)
	if ln.conn != nil {
		ln.conn.Close()
	}
	for _, call := range ln.inFlight {
		p.answerCall(call, nil, err)
	}
	for _, q := range p.queues {
		if l := p.c.leaders[q.partition]; l.address == ln.address {
			p.c.doubtLeader(q.partition, l, err)
			if len(q.batches) > 0 {
				p.refuse(q, err)
			}
		}
	}
	p.pump()
}

// answerCall takes a request's response, or the error that came in its place.
func (p *Producer) answerCall(call produceCall, resp *kmsg.ProduceResponse, failure error) {
	if failure == nil && p.c.cfg.LeaderHints {
		p.c.followHints(resp)
	}
	for _, part := range call.parts {
		offset, err := int64(-1), failure
		if failure == nil {
			offset, err = produced(resp, part.queue.partition)
		}
		p.c.doubtLeader(part.queue.partition, part.leader, err)
		p.answer(part.queue, part.batch, offset, err)
	}
}

func produced(resp *kmsg.ProduceResponse, partition Partition) (int64, error) {
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			if topic.Topic != partition.Topic || answer.Partition != partition.Index {
				continue
			}
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				return -1, fmt.Errorf("Produce to %s: %w", partition, err) //nolint:staticcheck // the request's name
			}
			if err := checkOffset(answer.BaseOffset); err != nil {
				return -1, err
			}
			return answer.BaseOffset, nil
		}
	}
	return -1, fmt.Errorf("%w to Produce: it leaves out %s", ErrMalformed, partition)
}
