//go:build interop

package interop

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func allow(pattern kadm.ACLPattern, operations ...kadm.ACLOperation) *kadm.ACLBuilder {
	return kadm.NewACLs().Allow("User:app").AllowHosts("*").ResourcePatternType(pattern).Operations(operations...)
}

func (c *cluster) grant(acls ...*kadm.ACLBuilder) {
	c.tb.Helper()
	for _, acl := range acls {
		c.retry("a grant", func(ctx context.Context) error {
			created, err := c.admin.CreateACLs(ctx, acl)
			for _, result := range created {
				err = errors.Join(err, result.Err)
			}
			return err
		})
	}
}

func (c *cluster) revoke(acl *kadm.ACLBuilder) {
	c.tb.Helper()
	c.retry("a revocation", func(ctx context.Context) error {
		deleted, err := c.admin.DeleteACLs(ctx, acl)
		for _, result := range deleted {
			err = errors.Join(err, result.Err)
		}
		return err
	})
}

func TestStreamsWithLeastGrants(t *testing.T) {
	t.Parallel()
	streamsWithLeastGrants(t, clusterOptions{secured: true}, kadm.OpRead)
}

func TestStreamsWithOnlyWriteOnItsGroup(t *testing.T) {
	t.Parallel()
	if againstKafka(t) {
		t.Skip("in Kafka, Write on a group grants no Read")
	}
	streamsWithLeastGrants(t, clusterOptions{secured: true, groupWriteGrantsRead: true}, kadm.OpWrite)
}

func streamsWithLeastGrants(t *testing.T, options clusterOptions, onGroup kadm.ACLOperation) {
	client := kafka4(t)
	c := startCluster(t, options)
	writeOutput := allow(kadm.ACLPatternLiteral, kadm.OpWrite).Topics("word-count")
	c.grant(writeOutput,
		allow(kadm.ACLPatternLiteral, kadm.OpRead).Topics("events"),
		allow(kadm.ACLPatternLiteral, onGroup).Groups(application),
		allow(kadm.ACLPatternPrefixed, kadm.OpWrite).TransactionalIDs(application+"-"),
		allow(kadm.ACLPatternPrefixed, kadm.OpCreate, kadm.OpRead, kadm.OpWrite).Topics(application+"-"),
		allow(kadm.ACLPatternLiteral, kadm.OpDelete).Topics(application+"-counts-repartition"))
	settings := append(c.javaLogin("app", "SCRAM-SHA-256"), exactlyOnce)

	traffic := c.startTraffic("word-count")
	instance := traffic.startStreams(client, "instance", settings...)
	traffic.awaitProgress()
	c.crash(traffic.awaitProgress, leaderOf("word-count", 0), transactionCoordinator(application))

	// Nothing is in flight during the revocation, so any later record was written after it.
	traffic.pause()
	written := c.follow(kgo.ReadUncommitted(), "word-count")
	written.awaitEnd()
	before := written.results("word-count")
	instance.mayFail = true
	c.revoke(writeOutput)
	traffic.resume()
	if failure := instance.awaitEvent("failed", 1); !strings.Contains(failure, "TopicAuthorizationException") || !strings.Contains(failure, "word-count") {
		t.Errorf("the application failed with %q, want a TopicAuthorizationException for word-count", failure)
	}
	instance.stop()
	written.awaitEnd()
	// Kafka does not promise that a revocation has reached every node when it is acknowledged.
	if d := compare(written.results("word-count"), before); d != (difference{}) && !againstKafka(t) {
		t.Errorf("records were written after the revocation: %v", d)
	}

	c.grant(writeOutput)
	instance = traffic.startStreams(client, "instance", settings...)
	traffic.awaitProgress()
	traffic.pause()
	traffic.expectQueriedCounts(instance)
	instance.stop()
	c.awaitConsumed(application, "events")
	traffic.expectExact()
}
