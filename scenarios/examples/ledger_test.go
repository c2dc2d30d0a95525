//go:build synctests

package examples_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/oncesim/oncesim/scenarios/apptest"
	"github.com/oncesim/oncesim/scenarios/examples/internal/ledger"
)

// The sink has no Group, since its offsets are not in Kafka. It is done when every row is there.
func ledgerApp(trustsGroup bool, seeds string) apptest.App {
	offsets := map[int32]int64{}
	app := apptest.App{
		Main: func(ctx context.Context, in *apptest.Instance) error {
			return ledger.Sink{Kafka: kafka(in), Database: ledgerDatabase{in, offsets}, TrustsGroup: trustsGroup}.Run(ctx)
		},
		Calls: []string{"database"}, Effects: []string{"rows"},
		Expect: func(payment apptest.Record) []apptest.Record {
			return []apptest.Record{{Key: payment.Key, Value: payment.Value}}
		},
		Reset: func() { clear(offsets) }, Seeds: seeds,
	}
	for i := range 60 {
		payment := apptest.Record{Topic: "payments", Key: fmt.Append(nil, "account-", i%7), Value: fmt.Append(nil, i)}
		app.Input = append(app.Input, payment)
	}
	return app
}

func TestLedger(t *testing.T) { apptest.Run(t, ledgerApp(false, fewSeeds)) }

func TestAZombieWritesARowTwice(t *testing.T) { catch(t, ledgerApp(true, ""), "duplicate") }
