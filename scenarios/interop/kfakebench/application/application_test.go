//go:build synctests && unix

package application

import (
	"bytes"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	inputTopic, outputTopic, group = "orders", "shipments", "confirm"
	recordsPerTxn                  = 5
)

// confirm is the application: it turns each order into a shipment, exactly once, until ctx ends.
func confirm(ctx context.Context, name string, connect ...kgo.Opt) error {
	session, err := kgo.NewGroupTransactSession(append(connect,
		kgo.TransactionalID(name), kgo.ConsumerGroup(group), kgo.ConsumeTopics(inputTopic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	if err != nil {
		return err
	}
	defer session.Close()
	for ctx.Err() == nil {
		orders := session.PollRecords(ctx, recordsPerTxn).Records()
		if len(orders) == 0 {
			continue
		}
		if err := ship(ctx, session, orders); err != nil {
			return err
		}
	}
	return nil
}

func ship(ctx context.Context, session *kgo.GroupTransactSession, orders []*kgo.Record) error {
	if err := session.Begin(); err != nil {
		return err
	}
	sent := kgo.AbortingFirstErrPromise(session.Client())
	for _, o := range orders {
		session.Produce(ctx, &kgo.Record{Topic: outputTopic, Key: o.Key, Value: shipment(o.Value)}, sent.Promise())
	}
	if err := session.Client().Flush(ctx); err != nil {
		return err
	}
	_, err := session.End(ctx, sent.Err() == nil)
	return err
}

func shipment(order []byte) []byte { return append([]byte("OK "), bytes.ToUpper(order)...) }

// order returns the input record with that number.
func order(number int) (key, value []byte) {
	return fmt.Appendf(nil, "customer-%d", number%20), fmt.Appendf(nil, "order-%d", number)
}
