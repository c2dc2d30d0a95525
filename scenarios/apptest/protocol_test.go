//go:build synctests

package apptest

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAnApplicationOnTheConsumerProtocol(t *testing.T) {
	app := copier(same)
	app.Settings = []string{"nodes=3", "workers=2", "work-seconds=10"}
	app.Main = func(ctx context.Context, in *Instance) error {
		session, err := kgo.NewGroupTransactSession(
			kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.ConsumerGroup("copier"), kgo.ConsumeTopics("in"), kgo.ServerSideBalancer(),
			kgo.TransactionalID(in.Name), kgo.TransactionTimeout(5*time.Second))
		if err != nil {
			return err
		}
		defer session.Close()
		for ctx.Err() == nil {
			var copies []*kgo.Record
			for _, r := range session.PollFetches(ctx).Records() {
				copies = append(copies, &kgo.Record{Topic: "out", Key: r.Key, Value: r.Value})
			}
			if err := session.Begin(); err != nil {
				return err
			}
			failure := session.ProduceSync(ctx, copies...).FirstErr()
			if _, err := session.End(ctx, failure == nil); err != nil {
				return err
			}
		}
		return nil
	}
	Run(t, app)
}
