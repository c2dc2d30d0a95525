package client

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

// ErrDeliveryTimeout ends a batch that was not acknowledged in time.
var ErrDeliveryTimeout = errors.New("the delivery timeout passed")

// ProducerConfig configures an idempotent producer, or with a TransactionalID a
// transactional one.
type ProducerConfig struct {
	TransactionalID string
	// TransactionTimeout is how long the coordinator lets a transaction stay open (1 minute).
	TransactionTimeout time.Duration
	// TransactionVersion is the highest to use, if the cluster offers it (2).
	TransactionVersion int
	// DeliveryTimeout is how long a batch is retried (2 minutes).
	DeliveryTimeout time.Duration
	Codec           Codec
	// FirstSequence is where the cluster expects sequences to start.
	FirstSequence int32
	// GarblePercent of the attempts at a batch have a bit flipped, for which a
	// broker must refuse them.
	GarblePercent int
	// ZeroIsATime sends a timestamp of zero as it is, and not as the producer's clock.
	ZeroIsATime bool
}

// Batch is records that go to one partition together.
type Batch struct {
	Partition Partition
	Records   []Record
	// OnDone, if set, is called when Result and Offset are final. It must not wait.
	OnDone func(*Batch)

	Result
	// Offset is that of the first record, if Err is nil. It is -1 if the broker
	// acknowledged a duplicate without saying where the original lies.
	Offset int64

	deadline time.Duration
	encoded  []byte
	attempts int
	// number is its place among the batches that its queue has numbered.
	number   int
	inFlight bool
	// wasFirst is true if no earlier batch was outstanding when it was last sent.
	wasFirst bool
	// forsaken is true if it was given up in flight, so that its answer goes nowhere.
	forsaken bool
}

// Producer writes batches exactly once and in order. One task at a time may call it.
type Producer struct {
	c     *Client
	cfg   ProducerConfig
	id    int64
	epoch int16

	queues     []*queue
	links      map[string]*link
	unfinished int
	finished   host.Signal
	routing    bool
	timer      host.Timer
	closed     bool
	needsInit  bool

	transaction
}

// NewProducer returns a producer, on which Init must be called first.
func (c *Client) NewProducer(cfg ProducerConfig) *Producer {
	cfg.TransactionTimeout = cmp.Or(cfg.TransactionTimeout, time.Minute)
	cfg.TransactionVersion = cmp.Or(cfg.TransactionVersion, 2)
	cfg.DeliveryTimeout = cmp.Or(cfg.DeliveryTimeout, 2*time.Minute)
	return &Producer{c: c, cfg: cfg, id: -1, epoch: -1, links: map[string]*link{}}
}

func (p *Producer) transactional() bool { return p.cfg.TransactionalID != "" }

// Init obtains a producer id. For a transactional id it fences every earlier
// instance, and ends the transaction that one left open.
func (p *Producer) Init() Result {
	req := &kmsg.InitProducerIDRequest{Version: 5, ProducerID: p.id, ProducerEpoch: p.epoch}
	adopt := func(resp *kmsg.InitProducerIDResponse) error {
		if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
			return err
		}
		if resp.ProducerID < 0 || resp.ProducerEpoch < 0 {
			return fmt.Errorf("%w: it gives producer id %d, epoch %d", ErrMalformed, resp.ProducerID, resp.ProducerEpoch)
		}
		p.adopt(resp.ProducerID, resp.ProducerEpoch)
		return nil
	}
	if !p.transactional() {
		return Result{Err: askAny(p.c, req, adopt)}
	}
	req.TransactionalID = &p.cfg.TransactionalID
	req.TransactionTimeoutMillis = millis(p.cfg.TransactionTimeout)
	if p.needsInit {
		p.c.h.Probe(probeEpochRenewed)
	}
	result := coordinate(p.c, p.coordinator(), req, adopt)
	p.needsInit = result.Err != nil
	p.version2 = p.cfg.TransactionVersion >= 2 && p.c.transactionVersion >= 2
	return result
}

// adopt takes a new identity, under which every sequence starts again.
func (p *Producer) adopt(id int64, epoch int16) {
	p.id, p.epoch = id, epoch
	for _, q := range p.queues {
		q.next = p.firstStamp()
	}
}

func (p *Producer) firstStamp() stamp { return stamp{p.id, p.epoch, p.cfg.FirstSequence} }

// Send queues batches for delivery. It waits only to add their partitions to a
// transaction of version 1. Failures come through each batch's Result.
func (p *Producer) Send(batches ...*Batch) {
	if p.transactional() {
		p.enlist(batches)
	}
	for _, b := range batches {
		b.deadline = p.c.h.Now() + p.cfg.DeliveryTimeout
		q := p.queue(b.Partition)
		q.batches = append(q.batches, b)
		p.unfinished++
	}
	p.pump()
}

// Flush waits until at most that many batches are unfinished.
func (p *Producer) Flush(unfinished int) {
	for p.unfinished > unfinished {
		p.finished.Wait(p.c.h, host.Forever)
	}
}

// Close ends the producer's tasks. It leaves an open transaction open.
func (p *Producer) Close() {
	p.fail(errors.New("the producer is closed"))
	p.Flush(0)
	p.closed = true
	for _, address := range sortedKeys(p.links) {
		p.links[address].work.Broadcast()
	}
}

func (p *Producer) queue(partition Partition) *queue {
	for _, q := range p.queues {
		if q.partition == partition {
			return q
		}
	}
	p.c.Watch(partition.Topic)
	q := &queue{partition: partition, next: p.firstStamp()}
	p.queues = append(p.queues, q)
	return q
}
