//go:build synctests

package examples_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/oncesim/oncesim/scenarios/apptest"
	"github.com/oncesim/oncesim/scenarios/examples/internal/billing"
)

// describe gives one version of the application, with a fake card processor.
// In about half of the runs the processor refuses one call, which forces an abort.
func describe(run func(billing.Worker, context.Context) error) apptest.App {
	keys, untilOutage := map[string]bool{}, 0
	app := apptest.App{
		Group: billing.Group, Outputs: []string{"receipts"}, Effects: []string{"charges"},
		Expect: func(order apptest.Record) []apptest.Record {
			return []apptest.Record{
				{Topic: "receipts", Key: order.Key, Value: append([]byte("paid "), order.Value...)},
				{Topic: "charges", Value: order.Value},
			}
		},
		Reset: func() { keys, untilOutage = map[string]bool{}, 1+rand.IntN(200) },
		Main: func(ctx context.Context, in *apptest.Instance) error {
			charge := func(order []byte, key string) error {
				time.Sleep(50 * time.Millisecond)
				var refusal error
				err := in.Outside(func() []apptest.Record {
					if untilOutage--; untilOutage == 0 {
						refusal = errors.New("the card processor is unavailable")
						return nil
					}
					if key != "" && keys[key] {
						return nil
					}
					keys[key] = true
					return []apptest.Record{{Topic: "charges", Value: order}}
				})
				return cmp.Or(err, refusal)
			}
			return run(billing.Worker{ID: in.Name, Charge: charge, Kafka: kafka(in)}, ctx)
		},
	}
	for i := range 80 {
		app.Input = append(app.Input, apptest.Record{Topic: "orders", Key: fmt.Appendf(nil, "customer-%d", i%13), Value: fmt.Appendf(nil, "order-%d", i)})
	}
	return app
}

func TestCorrect(t *testing.T) { apptest.Run(t, describe(billing.Worker.Run)) }

func TestOffsetsOutsideTheTransaction(t *testing.T) {
	apptest.Catch(t, describe(billing.Worker.RunCommittingOutside), "duplicate")
}

// The aborted orders are lost if a later commit passes them, and stuck if none does.
func TestNoRewindAfterAnAbort(t *testing.T) {
	apptest.Catch(t, describe(billing.Worker.RunWithoutRewinding), "lost", "stuck")
}

func TestStateKeptAcrossAnAbort(t *testing.T) {
	apptest.Catch(t, describe(billing.Worker.RunRememberingOrders), "lost")
}

func TestChargeWithoutAKey(t *testing.T) {
	apptest.Catch(t, describe(billing.Worker.RunChargingWithoutKey), "duplicate")
}

func TestFaultsByCall(t *testing.T) {
	app := describe(billing.Worker.Run)
	app.Seeds, app.Settings = "1..5", []string{"fault-kinds=none"}
	app.Steer = func(c *apptest.Cluster) {
		_, partition := c.AwaitProduce("receipts")
		c.KillLeader("receipts", partition, 2*time.Second)

		instance, _ := c.AwaitProduce("receipts")
		c.Zombie(instance, 8*time.Second)
	}
	apptest.Run(t, app)
}

func TestFaultsByScript(t *testing.T) {
	app := describe(billing.Worker.Run)
	app.Script = `version 1
on txn.prepared 3: kill coordinator for 2s
on worker.offsets-sent 5: kill client for 1s
on request EndTxn 8: hold for 12s`
	apptest.Run(t, app)
}

// BenchmarkCorrect measures TestCorrect in a process of its own, because only a
// test can start a synctest bubble.
func BenchmarkCorrect(b *testing.B) {
	const seeds = 50
	var cpu time.Duration
	for b.Loop() {
		child := exec.Command(os.Args[0], "-test.run=^TestCorrect$")
		child.Env = append(os.Environ(), fmt.Sprint("ONCESIM_SEEDS=1..", seeds), "ONCESIM_SELFCHECK=off")
		if output, err := child.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, output)
		}
		cpu += child.ProcessState.UserTime() + child.ProcessState.SystemTime()
	}
	b.ReportMetric(float64(b.N*seeds)/cpu.Seconds(), "seeds/cpu-s")
}
