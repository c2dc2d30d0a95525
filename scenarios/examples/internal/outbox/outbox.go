// Package outbox publishes the rows of an outbox table to Kafka, at least once. It knows nothing of oncesim.
package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Row is an event that a business transaction left in the table. Its ID is drawn before that commits.
type Row struct {
	ID         int
	Key, Value []byte
	Sent       bool
}

// Table is what the relay needs of its database.
type Table interface {
	// Unsent returns the committed rows that are not marked, in order of ID.
	Unsent(context.Context) ([]Row, error)
	// MarkSent marks the committed rows whose ID matches.
	MarkSent(ctx context.Context, matches func(id int) bool) error
}

// Relay is one instance.
type Relay struct {
	Kafka []kgo.Opt
	Table Table
	// MarksRange is a mistake: it marks every row up to the last that it has sent. A row with
	// a lower ID, whose transaction has committed in the meantime, is then never sent.
	MarksRange bool
}

// Run returns when ctx ends, or on an error that calls for a restart.
func (r Relay) Run(ctx context.Context) error {
	client, err := kgo.NewClient(r.Kafka...)
	if err != nil {
		return err
	}
	defer client.Close()
	for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
		if err := r.publish(ctx, client); err != nil {
			return err
		}
	}
	return nil
}

func (r Relay) publish(ctx context.Context, client *kgo.Client) error {
	rows, err := r.Table.Unsent(ctx)
	if err != nil || len(rows) == 0 {
		return err
	}
	var events []*kgo.Record
	for _, row := range rows {
		events = append(events, &kgo.Record{Topic: "events", Key: row.Key, Value: row.Value})
	}
	if err := client.ProduceSync(ctx, events...).FirstErr(); err != nil {
		return err
	}
	return r.Table.MarkSent(ctx, func(id int) bool {
		if r.MarksRange {
			return id <= rows[len(rows)-1].ID
		}
		return slices.ContainsFunc(rows, func(row Row) bool { return row.ID == id })
	})
}
