//go:build synctests

package apptest

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// copierAt is a correct at-least-once application, but for the acks that it asks for.
func copierAt(acks kgo.Acks) App {
	app := copier(same)
	app.AtLeastOnce, app.Settings, app.Seeds = true, nil, ""
	app.Main = func(ctx context.Context, in *Instance) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial),
			kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite(), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.ConsumerGroup("copier"), kgo.ConsumeTopics("in"), kgo.DisableAutoCommit(), kgo.SessionTimeout(6*time.Second))
		if err != nil {
			return err
		}
		defer client.Close()
		for ctx.Err() == nil {
			records := client.PollFetches(ctx).Records()
			for _, r := range records {
				if err := client.ProduceSync(ctx, &kgo.Record{Topic: "out", Key: r.Key, Value: r.Value}).FirstErr(); err != nil {
					return err
				}
			}
			if err := client.CommitRecords(ctx, records...); err != nil {
				return err
			}
		}
		return nil
	}
	return app
}

func TestSeedsLoseAWriteAtAcksOne(t *testing.T) { Catch(t, copierAt(kgo.LeaderAck()), "lost") }

func TestAWriteAtAcksZeroIsLost(t *testing.T) {
	app := copierAt(kgo.NoAck())
	app.Script = "version 1\nset abort-percent 0\non request Produce 4: lose-write for 1s"
	Catch(t, app, "lost")
}

func TestNoWriteAtAcksAllIsLost(t *testing.T) {
	app := copierAt(kgo.AllISRAcks())
	app.Seeds, app.Settings = "1..4", []string{"fault-kinds=lose-write,fail,throttle,cut-batch,stale-metadata"}
	Run(t, app)
}
