//go:build synctests

package examples_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/scenarios/apptest"
	"github.com/oncesim/oncesim/scenarios/examples/internal/outbox"
)

// fewSeeds keeps the correct examples quick. ONCESIM_SEEDS=1..500 tries them properly.
const fewSeeds = "1..8"

var fail = flag.Bool("fail", false, "have the mistaken services fail their tests, shrunk and with a report")

func catch(t *testing.T, app apptest.App, kinds ...string) {
	t.Helper()
	if *fail {
		apptest.Run(t, app)
	} else {
		apptest.Catch(t, app, kinds...)
	}
}

func kafka(in *apptest.Instance) []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial)}
}

// ledgerDatabase is one instance's connection to the ledger's offsets. Its rows are effects.
type ledgerDatabase struct {
	in      *apptest.Instance
	offsets map[int32]int64
}

func (db ledgerDatabase) Offsets(ctx context.Context) (map[int32]int64, error) {
	found := map[int32]int64{}
	return found, db.in.Call(ctx, "database", func() ([]apptest.Record, error) {
		maps.Copy(found, db.offsets)
		return nil, nil
	})
}

func (db ledgerDatabase) Store(ctx context.Context, payment *kgo.Record, ok func(int64) bool) error {
	return db.in.Call(ctx, "database", func() ([]apptest.Record, error) {
		if !ok(db.offsets[payment.Partition]) {
			return nil, nil
		}
		db.offsets[payment.Partition] = payment.Offset + 1
		return []apptest.Record{{Topic: "rows", Key: payment.Key, Value: payment.Value}}, nil
	})
}

// shop is the database of a shop that takes so many orders, and has an outbox.
type shop struct {
	orders, lastID int
	rows           []outbox.Row
}

func (s *shop) isDone() bool {
	return len(s.rows) >= s.orders && !slices.ContainsFunc(s.rows, func(row outbox.Row) bool { return !row.Sent })
}

// shopDatabase is one instance's connection to it.
type shopDatabase struct {
	in *apptest.Instance
	*shop
}

func (db shopDatabase) call(ctx context.Context, do func()) error {
	return db.in.Call(ctx, "database", func() ([]apptest.Record, error) {
		do()
		return nil, nil
	})
}

// takeOrders is the shop's own work. Each order draws an ID and then commits, or fails and is forgotten.
func (db shopDatabase) takeOrders(ctx context.Context) {
	for ; ctx.Err() == nil && len(db.rows) < db.orders; time.Sleep(400 * time.Millisecond) {
		var row outbox.Row
		draw := func() {
			db.lastID++
			row = outbox.Row{ID: db.lastID, Key: fmt.Append(nil, "order-", db.lastID), Value: []byte("placed")}
		}
		if db.call(ctx, draw) == nil {
			_ = db.call(ctx, func() { db.rows = append(db.rows, row) })
		}
	}
}

func (db shopDatabase) Unsent(ctx context.Context) ([]outbox.Row, error) {
	var unsent []outbox.Row
	err := db.call(ctx, func() {
		unsent = slices.DeleteFunc(slices.Clone(db.rows), func(row outbox.Row) bool { return row.Sent })
		slices.SortFunc(unsent, func(a, b outbox.Row) int { return a.ID - b.ID })
	})
	if err != nil {
		return nil, err
	}
	return unsent, nil
}

func (db shopDatabase) MarkSent(ctx context.Context, matches func(int) bool) error {
	return db.call(ctx, func() {
		for i, row := range db.rows {
			db.rows[i].Sent = row.Sent || matches(row.ID)
		}
	})
}
