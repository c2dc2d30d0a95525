// Package billing is a small application on franz-go, and four versions of it
// with a mistake that people make. None of them knows of oncesim.
package billing

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Group is the application's consumer group.
const Group = "billing"

// Worker reads orders, charges a card for each, and writes a receipt.
type Worker struct {
	// ID is this instance's transactional id.
	ID string
	// Kafka says how to reach the cluster.
	Kafka []kgo.Opt
	// Charge calls the card processor, which ignores a repeated idempotency key.
	Charge func(order []byte, idempotencyKey string) error
}

func (w Worker) options() []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.ConsumerGroup(Group),
		kgo.ConsumeTopics("orders"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.TransactionalID(w.ID),
		kgo.TransactionTimeout(5 * time.Second),
		kgo.SessionTimeout(6 * time.Second),
		kgo.HeartbeatInterval(time.Second),
	}, w.Kafka)
}

// Run is the correct application. It returns when ctx ends, or on an error that
// calls for a restart.
func (w Worker) Run(ctx context.Context) error { return w.transact(ctx, w.bill) }

// bill may see an order again after an abort, so the order is its own idempotency key.
func (w Worker) bill(order *kgo.Record) (*kgo.Record, error) {
	return receipt(order), w.Charge(order.Value, string(order.Value))
}

// transact makes one transaction of each poll: its results, and its offsets.
func (w Worker) transact(ctx context.Context, process func(order *kgo.Record) (*kgo.Record, error)) error {
	session, err := kgo.NewGroupTransactSession(w.options()...)
	if err != nil {
		return err
	}
	defer session.Close()
	for {
		orders := session.PollFetches(ctx).Records()
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := session.Begin(); err != nil {
			return err
		}
		failure := produce(ctx, session.Client(), orders, process)
		// End aborts by itself after a rebalance. It rewinds after any abort.
		if _, err := session.End(ctx, failure == nil); err != nil {
			return err
		}
	}
}

func produce(ctx context.Context, client *kgo.Client, orders []*kgo.Record, process func(*kgo.Record) (*kgo.Record, error)) error {
	var results []*kgo.Record
	for _, order := range orders {
		result, err := process(order)
		if err != nil {
			return err
		}
		if result != nil {
			results = append(results, result)
		}
	}
	return client.ProduceSync(ctx, results...).FirstErr()
}

func receipt(order *kgo.Record) *kgo.Record {
	return &kgo.Record{Topic: "receipts", Key: order.Key, Value: append([]byte("paid "), order.Value...)}
}
