package billing

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// RunCommittingOutside writes its receipts in a transaction, and commits the
// offsets afterwards. Whoever takes over in between writes the receipts again.
func (w Worker) RunCommittingOutside(ctx context.Context) error {
	client, err := kgo.NewClient(append(w.options(), kgo.DisableAutoCommit())...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		orders := client.PollFetches(ctx).Records()
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		if err := produce(ctx, client, orders, w.bill); err != nil {
			return err
		}
		if err := client.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return err
		}
		if err := client.CommitRecords(ctx, orders...); err != nil { // The mistake.
			return err
		}
	}
}

// RunWithoutRewinding aborts through the client, which unlike the session leaves
// the consumer where it is. The next commit then moves past the aborted orders.
func (w Worker) RunWithoutRewinding(ctx context.Context) error {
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
		if produce(ctx, session.Client(), orders, w.bill) != nil {
			err = session.Client().EndTransaction(ctx, kgo.TryAbort) // The mistake.
		} else {
			_, err = session.End(ctx, kgo.TryCommit)
		}
		if err != nil {
			return err
		}
	}
}

// RunRememberingOrders skips the orders that it has seen before. An abort takes
// back their receipts but not that memory, so they are skipped when they return.
func (w Worker) RunRememberingOrders(ctx context.Context) error {
	seen := map[string]bool{} // The mistake.
	return w.transact(ctx, func(order *kgo.Record) (*kgo.Record, error) {
		if seen[string(order.Value)] {
			return nil, nil
		}
		result, err := w.bill(order)
		seen[string(order.Value)] = err == nil
		return result, err
	})
}

// RunChargingWithoutKey trusts the transaction to cover the card processor.
func (w Worker) RunChargingWithoutKey(ctx context.Context) error {
	return w.transact(ctx, func(order *kgo.Record) (*kgo.Record, error) {
		return receipt(order), w.Charge(order.Value, "") // The mistake.
	})
}
