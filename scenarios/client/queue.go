package client

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// maxInFlight is the number of batches that a partition remembers per producer.
const maxInFlight = 5

// queue is a producer's unfinished batches for one partition, oldest first.
type queue struct {
	partition Partition
	batches   []*Batch
	next      stamp
	// numbered counts the batches that have been given a sequence.
	numbered  int
	failures  int
	notBefore time.Duration

	// broken is why the sequence cannot go on, which takes a new epoch to mend.
	broken error
	// resend is true if the batches already sent are known not to have been
	// appended, and may go again under that epoch.
	resend bool
}

// ready returns the batch to send now, if any. Retries go one at a time.
func (q *queue) ready(now time.Duration) *Batch {
	if q.broken != nil || now < q.notBefore {
		return nil
	}
	for i, b := range q.batches[:min(len(q.batches), maxInFlight)] {
		switch {
		case b.inFlight:
		case b.attempts > 0 && i > 0:
			return nil
		case b.attempts == 0 && i > 0 && q.numbered-q.batches[0].number >= maxInFlight:
			// Later batches can be acknowledged first. One more, and the partition
			// would forget the oldest, whose retry it must still recognise.
			return nil
		default:
			return b
		}
	}
	return nil
}

func (q *queue) anyInFlight() bool {
	return slices.ContainsFunc(q.batches, func(b *Batch) bool { return b.inFlight })
}

// dispatch marks a batch as sent, and numbers it the first time.
func (p *Producer) dispatch(q *queue, b *Batch) {
	if b.encoded == nil {
		codec := p.cfg.Codec
		if codec == Mixed {
			codec = Codec(p.c.h.Rand().IntN(int(Mixed)))
		}
		now := p.c.h.UnixMilli()
		if p.cfg.ZeroIsATime {
			now = 0
		}
		b.encoded = encodeBatch(b.Records, q.next, p.transactional(), codec, now)
		after := advance(q.next.sequence, len(b.Records))
		if after < q.next.sequence {
			p.c.h.Probe(probeSequenceWrapped)
		}
		q.next.sequence = after
		b.number = q.numbered
		q.numbered++
	}
	b.attempts++
	b.inFlight, b.wasFirst = true, b == q.batches[0]
	if len(q.batches) >= maxInFlight && b == q.batches[maxInFlight-1] {
		p.c.h.Probe(probeFiveInFlight)
	}
}

// answer takes the outcome of one attempt at a batch.
func (p *Producer) answer(q *queue, b *Batch, offset int64, err error) {
	if b.forsaken {
		return
	}
	b.inFlight = false
	b.InDoubt = b.InDoubt || InDoubt(err)
	outOfOrder := errors.Is(err, kerr.OutOfOrderSequenceNumber)
	switch {
	case err == nil:
		q.failures = 0
		p.acknowledge(q, b, offset)
	case errors.Is(err, kerr.DuplicateSequenceNumber):
		p.acknowledge(q, b, -1)
	case outOfOrder && !b.wasFirst:
		// An earlier batch was refused, and this one will follow its retry.
		p.c.h.Probe(probeOutOfOrder)
	case Retriable(err):
		p.delay(q, err)
	case q.broken == nil:
		q.broken = err
		q.resend = outOfOrder || errors.Is(err, kerr.UnknownProducerID)
	}
}

func (p *Producer) delay(q *queue, cause error) {
	if now := p.c.h.Now(); now >= q.notBefore {
		p.c.noteRetry(cause)
		q.failures++
		q.notBefore = now + p.c.backoff(q.failures)
	}
}

func (p *Producer) acknowledge(q *queue, b *Batch, offset int64) {
	if b.InDoubt {
		p.c.h.Probe(probeRetriedInDoubt)
	}
	b.Offset, b.InDoubt = offset, false
	p.finish(q, b, nil)
}

func (p *Producer) finish(q *queue, b *Batch, err error) {
	i := slices.Index(q.batches, b)
	q.batches = slices.Delete(q.batches, i, i+1)
	b.Err = err
	p.unfinished--
	if b.OnDone != nil {
		b.OnDone(b)
	}
	p.finished.Broadcast()
}

// mend fails the batches that can no longer be delivered, and moves an
// idempotent producer's partition to a new epoch.
func (p *Producer) mend(q *queue) {
	now := p.c.h.Now()
	if len(q.batches) > 0 && q.broken == nil && !q.batches[0].inFlight && now >= q.batches[0].deadline {
		p.c.h.Probe(probeDeliveryTimedOut)
		q.broken, q.resend = ErrDeliveryTimeout, false
	}
	if q.broken != nil && p.failure == nil && (p.transactional() || q.next.epoch == math.MaxInt16) {
		p.failure = q.broken
	}
	if (q.broken == nil && p.failure == nil) || q.anyInFlight() {
		return
	}
	for i, b := range slices.Clone(q.batches) {
		switch {
		case p.failure != nil:
			p.sequenceLost = p.sequenceLost || b.attempts > 0
			p.finish(q, b, p.failure)
		case !q.resend && (b.attempts > 0 || i == 0):
			p.finish(q, b, q.broken)
		default:
			b.encoded, b.attempts = nil, 0
		}
	}
	if p.failure == nil {
		q.next.epoch++
		q.next.sequence = p.cfg.FirstSequence
		p.c.h.Probe(probeEpochBumped)
	}
	q.broken = nil
}

// fail ends every batch that is not in flight, and those in flight when they return.
func (p *Producer) fail(cause error) {
	if p.failure == nil {
		p.failure = cause
	}
	p.pump()
}
