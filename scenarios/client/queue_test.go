package client

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim"
)

const later = time.Hour

// bench is a producer's queue with no network behind it.
type bench struct {
	*Producer
	q   *queue
	all []*Batch
}

// newBench queues batches of one record each, and sends as many as may go.
func newBench(t *testing.T, transactionalID string, batches int) bench {
	world := sim.New(1, sim.Config{})
	t.Cleanup(world.Close)
	p := New(world.Machine("client").Start().Host(), Config{}).NewProducer(ProducerConfig{TransactionalID: transactionalID})
	p.adopt(9, 0)
	b := bench{Producer: p, q: p.queue(Partition{"t", 0})}
	for range batches {
		batch := &Batch{Records: make([]Record, 1), deadline: later}
		b.all, b.q.batches = append(b.all, batch), append(b.q.batches, batch)
		p.unfinished++
	}
	b.drain()
	return b
}

// drain returns the stamps of the batches that go out once every backoff has passed.
func (b bench) drain() (sent []stamp) {
	b.mend(b.q)
	for batch := b.q.ready(later); batch != nil; batch = b.q.ready(later) {
		b.dispatch(b.q, batch)
		var header kmsg.RecordBatch
		must(0, header.ReadFrom(batch.encoded))
		sent = append(sent, stamp{header.ProducerID, header.ProducerEpoch, header.FirstSequence})
	}
	return sent
}

func (b bench) expect(t *testing.T, want ...stamp) {
	t.Helper()
	if got := b.drain(); !slices.Equal(got, want) {
		t.Fatalf("sent %v, want %v", got, want)
	}
}

func TestASixthBatchWaitsForTheFirst(t *testing.T) {
	b := newBench(t, "", 6)
	b.expect(t)
	b.answer(b.q, b.all[0], 0, nil)
	b.expect(t, stamp{9, 0, 5})
}

func TestBatchesBehindABouncedOneKeepTheirSequences(t *testing.T) {
	b := newBench(t, "", 2)
	b.answer(b.q, b.all[0], -1, kerr.NotEnoughReplicas)
	b.answer(b.q, b.all[1], -1, kerr.OutOfOrderSequenceNumber)
	b.expect(t, stamp{9, 0, 0})
	b.answer(b.q, b.all[0], 0, nil)
	b.expect(t, stamp{9, 0, 1})
}

func TestOutOfOrderOnTheOldestBatchResendsUnderANewEpoch(t *testing.T) {
	b := newBench(t, "", 2)
	b.answer(b.q, b.all[0], -1, kerr.OutOfOrderSequenceNumber)
	b.expect(t)
	b.answer(b.q, b.all[1], -1, kerr.OutOfOrderSequenceNumber)
	b.expect(t, stamp{9, 1, 0}, stamp{9, 1, 1})
}

func TestATransactionalProducerNeverResendsUnderANewEpoch(t *testing.T) {
	b := newBench(t, "id", 1)
	b.answer(b.q, b.all[0], -1, kerr.OutOfOrderSequenceNumber)
	b.expect(t)
	if !errors.Is(b.failure, kerr.OutOfOrderSequenceNumber) || b.Fatal() || outcomeOf(b.all[0]) != "failed" {
		t.Errorf("got failure %v, fatal %v, batch %s", b.failure, b.Fatal(), outcomeOf(b.all[0]))
	}
}

func TestARefusalAfterALostReplyStaysInDoubt(t *testing.T) {
	b := newBench(t, "id", 1)
	b.answer(b.q, b.all[0], -1, &networkError{sent: true})
	b.expect(t, stamp{9, 0, 0})
	b.answer(b.q, b.all[0], -1, kerr.InvalidProducerEpoch)
	b.expect(t)
	if got := outcomeOf(b.all[0]); got != "unknown" {
		t.Errorf("the batch is %s", got)
	}
}

func TestAnExpiredBatchTakesThoseSentAfterItAlong(t *testing.T) {
	b := newBench(t, "", 6)
	b.all[0].deadline = -later
	for _, batch := range b.all[:maxInFlight] {
		b.answer(b.q, batch, -1, &networkError{sent: true})
	}
	b.expect(t, stamp{9, 1, 0})
	if first, last := outcomeOf(b.all[0]), outcomeOf(b.all[4]); first != "unknown" || last != "unknown" {
		t.Errorf("the first batch is %s and the fifth %s", first, last)
	}
}

func outcomeOf(b *Batch) string {
	switch {
	case b.Err == nil:
		return "not failed"
	case b.InDoubt:
		return "unknown"
	default:
		return "failed"
	}
}
