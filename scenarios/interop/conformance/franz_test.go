package conformance

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestFranzGoCommitsOverTCP(t *testing.T) {
	t.Parallel()
	cl := realCluster(t, baseConfig())
	cl.one(t, (*client).awaitCluster)
	transactWithFranzGo(t, kgo.SeedBrokers(cl.nodes...))
}

// transactWithFranzGo has an unmodified client consume, transform and produce
// three records in a transaction that aborts, and again in one that commits.
func transactWithFranzGo(t *testing.T, connect ...kgo.Opt) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	poll := func(fetch func(context.Context) kgo.Fetches) (values []string) {
		t.Helper()
		for len(values) < 3 {
			fetches := fetch(ctx)
			must(fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
		}
		return values
	}
	options := slices.Clip(append(connect,
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond), kgo.MetadataMinAge(10*time.Millisecond)))

	plain, err := kgo.NewClient(options...)
	must(err)
	defer plain.Close()
	for _, topic := range []string{"in", "out"} {
		created, err := createRequest(topic, 1).RequestWith(ctx, plain)
		must(err)
		if err := errorIn(created); err != nil {
			t.Fatal(err)
		}
	}
	for _, value := range []string{"a", "b", "c"} {
		must(plain.ProduceSync(ctx, &kgo.Record{Topic: "in", Value: []byte(value)}).FirstErr())
	}

	session, err := kgo.NewGroupTransactSession(append(options, kgo.TransactionalID("worker"), kgo.ConsumerGroup("workers"), kgo.ConsumeTopics("in"))...)
	must(err)
	defer session.Close()
	for _, attempt := range []struct {
		prefix string
		end    kgo.TransactionEndTry
	}{{"aborted-", kgo.TryAbort}, {"committed-", kgo.TryCommit}} {
		must(session.Begin())
		for _, value := range poll(session.PollFetches) {
			must(session.ProduceSync(ctx, &kgo.Record{Topic: "out", Value: []byte(attempt.prefix + value)}).FirstErr())
		}
		committed, err := session.End(ctx, attempt.end)
		if must(err); committed != bool(attempt.end) {
			t.Fatalf("the %stransaction reports committed=%v", attempt.prefix, committed)
		}
	}

	plain.AddConsumeTopics("out")
	if got, want := strings.Join(poll(plain.PollFetches), " "), "committed-a committed-b committed-c"; got != want {
		t.Errorf("a committed reader sees %q, want %q", got, want)
	}
	offsets, err := (&member{group: "workers"}).fetchRequest(partition{"in", 0}, true).RequestWith(ctx, plain)
	if must(err); offsets.Topics[0].Partitions[0].Offset != 3 {
		t.Errorf("the group's offsets are %+v, want 3", offsets.Topics)
	}
}
