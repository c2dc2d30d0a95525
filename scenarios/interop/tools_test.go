//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// tool runs one of Kafka's command-line tools as a user.
func (c *cluster) tool(user, name, arguments string) (string, error) {
	config := filepath.Join(c.dir, user+".properties")
	check(c.tb, os.WriteFile(config, []byte(strings.Join(c.javaLogin(user, "SCRAM-SHA-512"), "\n")), 0o600))
	return output("", "./kafka", slices.Concat(
		[]string{"tool", name, "--bootstrap-server", c.bootstrap(), "--command-config", config}, strings.Fields(arguments))...)
}

// expectTool runs a tool as admin, and expects its output to match each pattern.
func (c *cluster) expectTool(name, arguments string, patterns ...string) {
	c.tb.Helper()
	check(c.tb, matches(c.tool("admin", name, arguments))(patterns...))
}

// awaitTool is for state that takes a moment to reach every node.
func (c *cluster) awaitTool(user, name, arguments string, patterns ...string) {
	c.tb.Helper()
	c.await("the "+name+" tool, with "+arguments, func() error { return matches(c.tool(user, name, arguments))(patterns...) })
}

func matches(printed string, err error) func(patterns ...string) error {
	return func(patterns ...string) error {
		for _, pattern := range patterns {
			if err == nil && !regexp.MustCompile("(?m)"+pattern).MatchString(printed) {
				return fmt.Errorf("nothing matches %s in:\n%s", pattern, printed)
			}
		}
		return err
	}
}

func TestKafkaTools(t *testing.T) {
	t.Parallel()
	installed(t, "broker")
	c := startCluster(t, clusterOptions{secured: true})
	c.expectTool("topics", "--create --topic orders --partitions 2 --replication-factor 3 --config retention.ms=7200000", `^Created topic orders`)
	c.awaitTool("admin", "topics", "--describe --topic orders", `PartitionCount: 2\s+ReplicationFactor: 3.*retention.ms=7200000`, `Partition: 1\s+Leader: [123]\s+Replicas: \d,\d,\d`)

	// One transaction is committed and one stays open, while a member of a group reads.
	producer := c.client(kgo.TransactionalID("till"), kgo.TransactionTimeout(3*patience), kgo.DefaultProduceTopic("orders"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	write := func() {
		check(t, producer.BeginTransaction())
		check(t, producer.ProduceSync(t.Context(), kgo.StringRecord("tea"), kgo.StringRecord("milk")).FirstErr())
	}
	write()
	check(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	write()
	member := c.client(kgo.ConsumerGroup("billing"), kgo.ClientID("clerk"), kgo.ConsumeTopics("orders"), kgo.DisableAutoCommit())
	check(t, member.CommitRecords(t.Context(), member.PollRecords(t.Context(), 1).Records()...))

	c.crash(func() {
		c.awaitTool("admin", "transactions", "list", `^till\s+[123]\s+\d+\s+Ongoing`)
		c.awaitTool("admin", "transactions", "describe --transactional-id till", `till\s.*\sOngoing\s.*orders-0`)
	}, transactionCoordinator("till"))
	c.crash(func() {
		c.awaitTool("admin", "groups", "--describe --group billing", `^billing\s+orders\s+0\s+1\s+5\s+4\s+clerk-`)
	}, groupCoordinator("billing"))
	c.awaitTool("admin", "transactions", "describe-producers --topic orders --partition 0", `^\d+\s+\d+\s+-?\d+\s+\d+\s+\d+\s+3\s*$`)
	c.awaitTool("admin", "transactions", "find-hanging --topic orders --partition 0", `\ATopic\s.*\z`)
	c.expectTool("transactions", "forceTerminateTransaction --transactionalId till")
	if err := producer.EndTransaction(t.Context(), kgo.TryCommit); err == nil {
		t.Error("a transaction committed after the tool had terminated it")
	}
	committed := c.follow(kgo.ReadCommitted(), "orders")
	committed.awaitEnd()
	check(t, equal(len(committed.sightings()), 2))

	c.awaitTool("admin", "groups", "--list --state", `^billing\s+Stable`)
	c.expectTool("groups", "--describe --group billing --members --verbose", `^billing\s+clerk-.*orders:0,1`)
	member.Close()
	c.expectTool("groups", "--reset-offsets --group billing --topic orders:0 --to-offset 2 --execute", `^billing\s+orders\s+0\s+2`)
	c.expectTool("groups", "--describe --group billing", `^billing\s+orders\s+0\s+2\s+6\s+4\s`)
	c.expectTool("groups", "--delete --group billing", `was successful`)

	c.awaitTool("app", "topics", "--list", `\A\z`)
	c.expectTool("acls", "--add --allow-principal User:app --consumer --topic orders --group billing", `Adding ACLs`)
	c.awaitTool("admin", "acls", "--list --topic orders", `principal=User:app, host=\*, operation=READ, permissionType=ALLOW`)
	c.awaitTool("app", "topics", "--list", `\Aorders\z`)
	if _, err := c.tool("app", "topics", "--delete --topic orders"); err == nil || !strings.Contains(err.Error(), "uthorization") {
		t.Errorf("a reader's deletion of a topic gave %v, want an authorization error", err)
	}
	c.expectTool("acls", "--remove --force --topic orders")
	c.awaitTool("app", "topics", "--list", `\A\z`)

	c.expectTool("topics", "--delete --topic orders")
	c.awaitTool("admin", "topics", "--list --exclude-internal", `\A\z`)
}
