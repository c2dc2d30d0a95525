package serve_test

import (
	"archive/zip"
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/serve"
)

var newFixture = flag.String("write-fixture", "", "write a data folder of this version to this zip file")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// threeFreePorts returns the first of three neighbouring ports that were free.
func threeFreePorts() string {
	for {
		first := freeAddress()
		_, port, _ := net.SplitHostPort(first)
		free := true
		for next := 1; next < 3 && free; next++ {
			listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(must(strconv.Atoi(port))+next)))
			if free = err == nil; free {
				listener.Close()
			}
		}
		if free {
			return first
		}
	}
}

// withCluster serves a folder on three nodes while use runs.
func withCluster(t *testing.T, dir string, use func(ctx context.Context, connect func(...kgo.Opt) *kgo.Client)) {
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	ready, ended := make(chan []string, 1), make(chan error, 1)
	go func() {
		options := serve.Options{Dir: dir, Nodes: 3, Listen: threeFreePorts()}
		options.Broker.ReserveBytes = 1 // or a fixture would hold megabytes of filler
		ended <- serve.Run(ctx, options, func(addresses []string) { ready <- addresses })
	}()
	defer stop()
	select {
	case err := <-ended:
		t.Fatalf("the cluster did not start: %v", err)
	case addresses := <-ready:
		defer func() {
			if stop(); <-ended != nil {
				t.Error("the cluster did not stop cleanly")
			}
		}()
		var clients []*kgo.Client
		defer func() {
			for _, client := range clients {
				client.Close()
			}
		}()
		use(ctx, func(options ...kgo.Opt) *kgo.Client {
			clients = append(clients, must(kgo.NewClient(append(options, kgo.SeedBrokers(addresses...), kgo.MetadataMinAge(50*time.Millisecond))...)))
			return clients[len(clients)-1]
		})
	}
}

// transact writes one record, and ends the transaction unless end is nil.
func transact(ctx context.Context, t *testing.T, producer *kgo.Client, value string, end *kgo.TransactionEndTry) {
	err := producer.BeginTransaction()
	if err == nil {
		err = producer.ProduceSync(ctx, &kgo.Record{Topic: "kept", Key: []byte(value), Value: []byte(value)}).FirstErr()
	}
	if err == nil && end != nil {
		err = producer.EndTransaction(ctx, *end)
	}
	if err != nil {
		t.Fatalf("writing %q: %v", value, err)
	}
}

// A fixture is never rewritten: each released format keeps its own. Its first
// half is in a checkpoint and segments, and its second in the write-ahead log.
func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("needs -write-fixture")
	}
	dir := t.TempDir()
	withCluster(t, dir, func(ctx context.Context, connect func(...kgo.Opt) *kgo.Client) {
		configs := map[string]*string{"cleanup.policy": new("compact"), "internal.segment.bytes": new("200")}
		must(kadm.NewClient(connect()).CreateTopic(ctx, 1, -1, configs, "kept"))
		producer := connect(kgo.TransactionalID("writer"))
		transact(ctx, t, producer, "first", new(kgo.TryCommit))
		transact(ctx, t, producer, "aborted", new(kgo.TryAbort))
	})
	withCluster(t, dir, func(ctx context.Context, connect func(...kgo.Opt) *kgo.Client) {
		var offsets kadm.Offsets
		offsets.AddOffset("kept", 0, 2, -1)
		if err := kadm.NewClient(connect()).CommitAllOffsets(ctx, "readers", offsets); err != nil {
			t.Fatal(err)
		}
		join := &kmsg.ConsumerGroupHeartbeatRequest{
			Group: "members", MemberID: "stored", RebalanceTimeoutMillis: 60_000,
			SubscribedTopicNames: []string{"kept"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}
		if joined := must(join.RequestWith(ctx, connect())); joined.ErrorCode != 0 {
			t.Fatalf("joining: %+v", joined)
		}
		producer := connect(kgo.TransactionalID("writer"))
		transact(ctx, t, producer, "second", new(kgo.TryCommit))
		transact(ctx, t, producer, "unfinished", nil)
		time.Sleep(time.Second) // until the files are quiet
		file := must(os.Create(*newFixture))
		defer file.Close()
		archive := zip.NewWriter(file)
		if err := archive.AddFS(os.DirFS(dir)); err != nil || archive.Close() != nil {
			t.Fatal("writing the archive: ", err)
		}
	})
}

func requireStoredMember(ctx context.Context, t *testing.T, client *kgo.Client) {
	var members []kmsg.ConsumerGroupDescribeResponseGroupMember
	for found := false; !found && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) { // until it has a coordinator
		described, err := (&kmsg.ConsumerGroupDescribeRequest{Groups: []string{"members"}}).RequestWith(ctx, client)
		if err == nil && len(described.Groups) == 1 {
			members, found = described.Groups[0].Members, described.Groups[0].ErrorCode == 0
		}
	}
	whole := len(members) == 1 && members[0].MemberID == "stored"
	if !whole || !slices.Equal(members[0].SubscribedTopics, []string{"kept"}) {
		t.Errorf("the consumer group has %+v", members)
	}
}

func TestFoldersOfEveryReleaseOpenWhole(t *testing.T) {
	fixtures := must(filepath.Glob("testdata/data-*.zip"))
	if len(fixtures) == 0 {
		t.Fatal("no fixture")
	}
	for _, fixture := range fixtures {
		archive, dir := must(zip.OpenReader(fixture)), t.TempDir()
		defer archive.Close()
		if err := os.CopyFS(dir, archive); err != nil {
			t.Fatal(err)
		}
		withCluster(t, dir, func(ctx context.Context, connect func(...kgo.Opt) *kgo.Client) {
			if filepath.Base(fixture) != "data-1.zip" { // which is older than the consumer protocol
				requireStoredMember(ctx, t, connect())
			}
			// The same id fences the old producer, and aborts what it left open.
			transact(ctx, t, connect(kgo.TransactionalID("writer")), "new", new(kgo.TryCommit))
			reader := connect(kgo.ConsumeTopics("kept"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))
			var got []string
			for !slices.Contains(got, "new") && ctx.Err() == nil {
				reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
			}
			admin := kadm.NewClient(connect())
			offset, _ := must(admin.FetchOffsets(ctx, "readers")).Lookup("kept", 0)
			got = append(got, fmt.Sprint("offset ", offset.At))
			for _, config := range must(admin.DescribeTopicConfigs(ctx, "kept"))[0].Configs {
				if config.Key == "cleanup.policy" {
					got = append(got, config.MaybeValue())
				}
			}
			if want := []string{"first", "second", "new", "offset 2", "compact"}; !slices.Equal(got, want) {
				t.Errorf("%s holds %q, want %q", fixture, got, want)
			}
		})
		// A node that took its old files for damage would have started new ones.
		if checkpoints := must(filepath.Glob(filepath.Join(dir, "node-*", "*-checkpoint*"))); len(checkpoints) != 3 {
			t.Errorf("%s: a node was rebuilt: %v", fixture, checkpoints)
		}
	}
}
