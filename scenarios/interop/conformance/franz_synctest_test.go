//go:build synctests

package conformance

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/sim/bridge"
)

func TestFranzGoCommitsInTheSimulation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world, nodes := startWorld(t, broker.Config{}, time.Now())
		driver := bridge.NewDriver(world)
		defer driver.Close()
		endpoint := driver.Endpoint(world.Machine("application").Start(), nil)
		driver.Run(func() {
			time.Sleep(10 * time.Second) // The cluster forms.
			transactWithFranzGo(t, kgo.SeedBrokers(nodes...), kgo.Dialer(endpoint.Dial))
		})
		if ended := world.Probes()["txn.prepared"]; ended != 2 {
			t.Errorf("the simulated brokers decided %d transactions, want 2", ended)
		}
	})
}
