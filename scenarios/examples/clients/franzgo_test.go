package clients

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/scenarios/apptest"
)

// This module requires franz-go 1.20.7 for this test. The broker stores the first record,
// and its answer is lost. The retry finds that the leader has moved, and the client then lets the
// record's context cancel it. The second record takes its sequence number, and passes for its duplicate.
func TestFranzGoLosesAnAcknowledgedRecord(t *testing.T) {
	var acknowledged []string
	done := false
	app := apptest.App{
		Outputs: []string{"notes"},
		Reset:   func() { acknowledged, done = nil, false },
		Done:    func() bool { return done },
		Main: func(ctx context.Context, in *apptest.Instance) error {
			client, err := kgo.NewClient(kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial))
			if err != nil {
				return err
			}
			defer client.Close()
			write := func(value string, patience time.Duration) {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				if client.ProduceSync(ctx, &kgo.Record{Topic: "notes", Value: []byte(value)}).FirstErr() == nil {
					acknowledged = append(acknowledged, value)
				}
			}
			write("first", 500*time.Millisecond)
			write("second", time.Minute)
			done = true
			<-ctx.Done()
			return nil
		},
		Invariant: func(topics apptest.Topics) error {
			for _, value := range acknowledged {
				hasIt := func(r apptest.Record) bool { return string(r.Value) == value }
				if !slices.ContainsFunc(topics.Records("notes"), hasIt) {
					return fmt.Errorf("%q was acknowledged, and is not in the topic", value)
				}
			}
			return nil
		},
	}
	app.Script = "version 1\nset workers 1\nset partitions 1\nset nodes 3\non reply Produce 1: drop for 1s"
	apptest.Run(t, app)
	app.Script += "\non reply Produce 1: move-leader this"
	apptest.Catch(t, app, "lost")
}
