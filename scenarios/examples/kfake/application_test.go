//go:build synctests

package kfake_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/scenarios/apptest"
)

// Neither the client nor the broker is ours.
func TestAnApplicationOnKfake(t *testing.T) {
	app := apptest.App{
		Broker: &broker, Main: copyWords, Group: "copier", Outputs: []string{"copies"}, Seeds: "1..3", AtLeastOnce: true,
		Expect: func(in apptest.Record) []apptest.Record { return []apptest.Record{{Key: in.Key, Value: in.Value}} },
		Steer: func(c *apptest.Cluster) {
			c.AwaitProduce("copies")
			c.Inject("shuffle-leaders node 1")
		},
		Settings: []string{"abort-percent=0", "instance-faults=0", "fault-kinds=shuffle-leaders,reset"},
	}
	for i := range 20 {
		word := fmt.Append(nil, "word-", i)
		app.Input = append(app.Input, apptest.Record{Topic: "words", Key: word, Value: word})
	}
	apptest.Run(t, app)
}

func copyWords(ctx context.Context, in *apptest.Instance) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial),
		kgo.ConsumerGroup("copier"), kgo.ConsumeTopics("words"), kgo.DisableAutoCommit())
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx.Err() == nil {
		for _, word := range client.PollFetches(ctx).Records() {
			copied := &kgo.Record{Topic: "copies", Key: word.Key, Value: word.Value}
			if err := client.ProduceSync(ctx, copied).FirstErr(); err != nil {
				return err
			}
			if err := client.CommitRecords(ctx, word); err != nil {
				return err
			}
		}
	}
	return nil
}
