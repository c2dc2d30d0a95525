//go:build unix

package app_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// TestMain lets the test binary be the program under test.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "program" {
		log.Fatal(copyRecords(os.Args[2]))
	}
	m.Run()
}

// copyRecords copies "in" to "out" in transactions, with one of several flaws or none.
func copyRecords(flaw string) error {
	ctx := context.Background()
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(os.Getenv("ONCESIM_BOOTSTRAP"), ",")...),
		kgo.ConsumerGroup("copy"), kgo.ConsumeTopics("in"), kgo.DefaultProduceTopic("out"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.HeartbeatInterval(200 * time.Millisecond),
		kgo.MetadataMinAge(50 * time.Millisecond), kgo.FetchMaxWait(200 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}
	if flaw == "uncommitted" {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	}
	if flaw == "no-transactions" {
		return copyPlainly(ctx, options)
	}
	options = append(options, kgo.TransactionalID(os.Getenv("ONCESIM_INSTANCE")))
	session, err := kgo.NewGroupTransactSession(options...)
	if err != nil {
		return err
	}
	// This aborts what an earlier life left open.
	if _, _, err := session.Client().ProducerID(ctx); err != nil {
		return err
	}
	fmt.Println("copying")
	counts := map[string]int{}
	for {
		records := session.PollFetches(ctx).Records()
		if len(records) == 0 {
			continue
		}
		if err := session.Begin(); err != nil {
			return err
		}
		var results []*kgo.Record
		for _, r := range records {
			result := &kgo.Record{Key: r.Key, Value: r.Value}
			switch flaw {
			case "heap":
				counts[string(r.Key)]++
				result.Value = fmt.Append(nil, counts[string(r.Key)])
			case "clock":
				result.Value = fmt.Appendf(nil, `{"value":%q,"at":%d}`, r.Value, time.Now().UnixNano())
			case "poison":
				return fmt.Errorf("cannot digest %s", r.Value)
			}
			results = append(results, result)
		}
		failure := session.ProduceSync(ctx, results...).FirstErr()
		if _, err := session.End(ctx, failure == nil); err != nil {
			return err
		}
	}
}

func copyPlainly(ctx context.Context, options []kgo.Opt) error {
	client, err := kgo.NewClient(append(options, kgo.DisableAutoCommit())...)
	for err == nil {
		records := client.PollFetches(ctx).Records()
		for _, r := range records {
			if err := client.ProduceSync(ctx, &kgo.Record{Key: r.Key, Value: r.Value}).FirstErr(); err != nil {
				return err
			}
		}
		err = client.CommitRecords(ctx, records...)
	}
	return err
}
