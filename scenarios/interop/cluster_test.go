//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

const (
	nodeCount  = 3
	partitions = 3
)

// On a secured cluster, admin is a super user and app has no rights yet.
var passwords = map[string]string{"admin": "admin-password", "app": "app-password"}

type clusterOptions struct {
	// secured turns on SASL and ACLs.
	secured bool
	// groupWriteGrantsRead is an option of ours, which Kafka lacks.
	groupWriteGrantsRead bool
	// transactionVersion1 switches version 2 off in the broker.
	transactionVersion1 bool
}

// nodes are the three server processes: ours, or Apache Kafka's.
type nodes interface {
	Kill(node int)
	Restart(node int)
	PID(node int) int
}

// A cluster is one test's world: three nodes, its programs and their folder.
type cluster struct {
	clusterOptions
	nodes
	tb        testing.TB
	dir       string
	addresses []string
	admin     *kadm.Client
	processes []*process
}

// againstKafka runs the tests on Apache Kafka, which shows that they ask
// nothing of our broker that Kafka does not do.
func againstKafka(tb testing.TB) bool {
	name := os.Getenv("ONCESIM_INTEROP_BROKER")
	if name != "" && name != "oncesim" && name != "kafka" {
		tb.Fatalf("ONCESIM_INTEROP_BROKER is %q, expected oncesim or kafka", name)
	}
	return name == "kafka"
}

func startCluster(tb testing.TB, options clusterOptions) *cluster {
	tb.Helper()
	c := newCluster(tb, options)
	if againstKafka(tb) {
		c.startKafka(quickFailover...)
	} else {
		c.startOncesim()
	}
	return c
}

func newCluster(tb testing.TB, options clusterOptions) *cluster {
	c := &cluster{clusterOptions: options, tb: tb, dir: must(os.MkdirTemp("", "oncesim-interop-"))(tb)}
	tb.Cleanup(func() {
		if !tb.Failed() {
			_ = os.RemoveAll(c.dir)
			return
		}
		logs, _ := filepath.Glob(filepath.Join(c.dir, "*.log"))
		for _, path := range logs {
			text, _ := os.ReadFile(path)
			tb.Logf("%s ends with:\n%s", filepath.Base(path), text[max(0, len(text)-2000):])
		}
		tb.Logf("logs and data are kept in %s", c.dir)
	})
	return c
}

func (c *cluster) bootstrap() string { return strings.Join(c.addresses, ",") }

// clientOptions connects a franz-go client as admin.
func (c *cluster) clientOptions(more ...kgo.Opt) []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(c.addresses...), kgo.MetadataMinAge(100 * time.Millisecond)}
	if c.secured {
		options = append(options, kgo.SASL(plain.Auth{User: "admin", Pass: passwords["admin"]}.AsMechanism()))
	}
	return append(options, more...)
}

func (c *cluster) client(options ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(c.clientOptions(options...)...))(c.tb)
	c.tb.Cleanup(client.Close)
	return client
}

// retry repeats a request that may meet a dead node or an election.
func (c *cluster) retry(what string, request func(context.Context) error) {
	c.tb.Helper()
	c.await(what, func() error {
		ctx, cancel := context.WithTimeout(c.tb.Context(), 10*time.Second)
		defer cancel()
		return request(ctx)
	})
}

func (c *cluster) createTopics(partitions int32, names ...string) {
	c.tb.Helper()
	c.retry("topics to be created", func(ctx context.Context) error {
		created, err := c.admin.CreateTopics(ctx, partitions, -1, nil, names...)
		for _, topic := range created {
			if !errors.Is(topic.Err, kerr.TopicAlreadyExists) {
				err = errors.Join(err, topic.Err)
			}
		}
		return err
	})
	c.endOffsets(names...)
}

// endOffsets returns high watermarks.
func (c *cluster) endOffsets(topics ...string) (ends kadm.ListedOffsets) {
	c.tb.Helper()
	c.retry("end offsets", func(ctx context.Context) (err error) {
		ends, err = c.admin.ListEndOffsets(ctx, topics...)
		return errors.Join(err, ends.Error(), equal(len(ends), len(topics)))
	})
	return ends
}

// awaitConsumed waits until a group has committed the end of a topic that holds no markers.
func (c *cluster) awaitConsumed(group, topic string) {
	c.tb.Helper()
	ends := c.endOffsets(topic)
	c.retry(group+" to commit the end of "+topic, func(ctx context.Context) error {
		committed, err := c.admin.FetchOffsets(ctx, group)
		ends.Each(func(end kadm.ListedOffset) {
			offset, _ := committed.Lookup(topic, end.Partition)
			err = errors.Join(err, equal(max(offset.At, 0), end.Offset))
		})
		return err
	})
}

// A role names the node that does some job at the moment.
type role struct {
	name string
	find func(context.Context, *kadm.Client) (int32, error)
}

func leaderOf(topic string, partition int32) role {
	return role{fmt.Sprintf("the leader of %s-%d", topic, partition), func(ctx context.Context, admin *kadm.Client) (int32, error) {
		// Only a leader answers ListOffsets, so the metadata that led to it was current.
		ends, err := admin.ListEndOffsets(ctx, topic)
		if err = errors.Join(err, ends.Error()); err != nil {
			return 0, err
		}
		topics, err := admin.ListTopics(ctx, topic)
		return topics[topic].Partitions[partition].Leader, err
	}}
}

func groupCoordinator(group string) role {
	return role{"the coordinator of group " + group, func(ctx context.Context, admin *kadm.Client) (int32, error) {
		found := admin.FindGroupCoordinators(ctx, group)[group]
		return found.NodeID, found.Err
	}}
}

// transactionCoordinator takes a prefix, because Streams makes up the rest of its ids.
func transactionCoordinator(prefix string) role {
	return role{"the transaction coordinator of " + prefix, func(ctx context.Context, admin *kadm.Client) (int32, error) {
		open, err := admin.ListTransactions(ctx, nil, []string{"Ongoing"})
		for _, id := range slices.Sorted(maps.Keys(open)) {
			if strings.HasPrefix(id, prefix) {
				return open[id].Coordinator, nil
			}
		}
		return 0, errors.Join(err, errors.New("no such transaction is open"))
	}}
}

// crash kills the node that has each role in turn. Work must go on without
// it, as progress shows, and then it comes back.
func (c *cluster) crash(progress func(), roles ...role) {
	c.tb.Helper()
	for _, victim := range roles {
		var node int32
		c.retry(victim.name, func(ctx context.Context) (err error) {
			node, err = victim.find(ctx, c.admin)
			return errors.Join(err, atLeast(int(node), 1))
		})
		killed := time.Now()
		c.Kill(int(node))
		progress()
		c.tb.Logf("%s killed node %d, %s; work went on after %.1f s", killed.Format("15:04:05.000"), node, victim.name, time.Since(killed).Seconds())
		c.Restart(int(node))
		c.awaitInSync()
	}
}

func (c *cluster) awaitInSync() {
	c.tb.Helper()
	c.retry("every replica to be in sync", func(ctx context.Context) error {
		topics, err := c.admin.ListTopicsWithInternal(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < nodeCount {
				err = fmt.Errorf("%s-%d has %v", p.Topic, p.Partition, p.ISR)
			}
		})
		return err
	})
}
