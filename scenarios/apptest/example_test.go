package apptest_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/scenarios/apptest"
)

// These stand for a test's own: the application, and the argument of the test function.
var (
	shout func(ctx context.Context, transactionalID string, options ...kgo.Opt) error
	t     *testing.T
)

func ExampleRun() {
	apptest.Run(t, apptest.App{
		Main: func(ctx context.Context, in *apptest.Instance) error {
			return shout(ctx, in.Name, kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial))
		},
		Group:   "shout",
		Input:   []apptest.Record{{Topic: "words", Value: []byte("hello")}},
		Outputs: []string{"shouts"},
		Expect: func(in apptest.Record) []apptest.Record {
			return []apptest.Record{{Value: bytes.ToUpper(in.Value)}}
		},
	})
}

func ExampleCluster() {
	var app apptest.App // as for Run
	app.Steer = func(c *apptest.Cluster) {
		instance, partition := c.AwaitProduce("shouts")
		c.KillLeader("shouts", partition, 2*time.Second)
		c.Zombie(instance, 8*time.Second)
	}
	apptest.Run(t, app)
}
