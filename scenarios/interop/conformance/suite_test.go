package conformance

import (
	"maps"
	"slices"
	"testing"

	"github.com/oncesim/oncesim/broker"
)

// cases are tests by name. Those of one suite run together on one cluster.
type cases map[string]func(c *client)

const notAddedCase = "transaction/version 1 refuses a write that was not added"

// kafkaCases hold of Apache Kafka too.
func kafkaCases() cases {
	all := cases{}
	for _, some := range []cases{
		producerCases, fetchCases, transactionCases, transactionTables(), groupCases, offsetCases, adminCases,
		strictnessCases, topicCases, sessionCases,
	} {
		maps.Copy(all, some)
	}
	maps.Copy(all, managedCases())
	return all
}

func (suite cases) run(t *testing.T, cl cluster, user string) {
	cl.one(t, func(c *client) {
		c.user = user
		c.awaitCluster()
	})
	names := slices.Sorted(maps.Keys(suite))
	failures := cl.each(len(names), 32, func(c *client, i int) {
		c.user = user
		suite[names[i]](c)
	})
	for i, name := range names {
		t.Run(name, func(t *testing.T) {
			if failures[i] != "" {
				t.Error(failures[i])
			}
		})
	}
}

func onBothHosts(t *testing.T, cfg broker.Config, suite cases, user string) {
	t.Parallel()
	t.Run("simulated", func(t *testing.T) {
		t.Parallel()
		suite.run(t, simulatedCluster(t, cfg), user)
	})
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		suite.run(t, realCluster(t, cfg), user)
	})
}

func TestConformance(t *testing.T) {
	suite := kafkaCases()
	maps.Copy(suite, ownCases)
	maps.Copy(suite, frameCases())
	onBothHosts(t, baseConfig(), suite, "")
}

func TestConformanceWithoutTransactionVersion2(t *testing.T) {
	cfg := baseConfig()
	cfg.TransactionVersion = 1
	onBothHosts(t, cfg, version1ClusterCases, "")
}

func TestConformanceWithACLs(t *testing.T) {
	suite := aclCases()
	cfg := baseConfig()
	cfg.EnforceACLs, cfg.SuperUsers, cfg.Users = true, []string{root}, aclUsers(len(suite))
	cfg.SCRAMIterations = 1
	onBothHosts(t, cfg, suite, root)
}

func TestConformanceWhereWriteOnAGroupGrantsRead(t *testing.T) {
	cfg := baseConfig()
	cfg.EnforceACLs, cfg.SuperUsers, cfg.Users = true, []string{root}, aclUsers(1)
	cfg.SCRAMIterations, cfg.GroupWriteGrantsRead = 1, true
	cases{"heartbeat": func(c *client) {
		m := c.consumer()
		c.asUser(func(user *client) { c.needs(user, groupOf(m.group), m.heartbeatRequest(), "write group group") })
	}}.run(t, simulatedCluster(t, cfg), root)
}

// TestSuiteAgreesWithKafka checks the suite's expectations, not our broker.
func TestSuiteAgreesWithKafka(t *testing.T) {
	kafka := kafkaCluster(t)
	suite := kafkaCases()
	kafka.one(t, func(c *client) {
		if c.transactionVersion() < 2 {
			suite = version1ClusterCases
		}
	})
	// Kafka words this refusal for whichever producer shares its check: see refusalWording.
	if body, ok := suite[notAddedCase]; ok {
		alone := kafka
		alone.prefix += "alone-"
		cases{notAddedCase: body}.run(t, alone, "")
		delete(suite, notAddedCase)
	}
	suite.run(t, kafka, "")
}
