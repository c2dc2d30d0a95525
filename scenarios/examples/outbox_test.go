//go:build synctests

package examples_test

import (
	"context"
	"testing"

	"github.com/oncesim/oncesim/scenarios/apptest"
	"github.com/oncesim/oncesim/scenarios/examples/internal/outbox"
)

// An outbox has no input in Kafka. The rows of its table say what must be published, and when that is done.
func outboxApp(marksRange bool, seeds string) apptest.App {
	db := new(shop)
	return apptest.App{
		Main: func(ctx context.Context, in *apptest.Instance) error {
			table := shopDatabase{in, db}
			go table.takeOrders(ctx)
			return outbox.Relay{Kafka: kafka(in), Table: table, MarksRange: marksRange}.Run(ctx)
		},
		Calls: []string{"database"}, Outputs: []string{"events"}, AtLeastOnce: true,
		Invariant: func(topics apptest.Topics) error {
			var events []apptest.Record
			for _, row := range db.rows {
				events = append(events, apptest.Record{Key: row.Key, Value: row.Value})
			}
			return topics.Holds("events", events)
		},
		Done: db.isDone, Reset: func() { *db = shop{orders: 50} }, Seeds: seeds,
	}
}

func TestOutbox(t *testing.T) { apptest.Run(t, outboxApp(false, fewSeeds)) }

func TestMarkingARangeAsSent(t *testing.T) { catch(t, outboxApp(true, ""), "invariant") }
