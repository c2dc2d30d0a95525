//go:build interop

package interop

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncesim/oncesim/scenarios/internal/loopback"
	"github.com/oncesim/oncesim/scenarios/interop/internal/apachekafka"
)

// ourNodes are three processes of oncesim serve.
type ourNodes struct {
	c       *cluster
	command []string
	running [nodeCount + 1]*process
}

func (c *cluster) startOncesim() *ourNodes {
	c.tb.Helper()
	port := loopback.Reserve(c.tb)
	o := &ourNodes{c: c, command: []string{
		"env", "ONCESIM_CLUSTER_SECRET=" + rand.Text(),
		must(oncesimBinary())(c.tb), "serve", "--nodes", strconv.Itoa(nodeCount), "--listen", loopback.Address(port),
		// In the newer group protocols the broker decides how soon a killed member is missed.
		"--group-session-timeout", "6s", "--group-heartbeat-interval", "1s", "--standby-replicas", "1",
	}}
	if c.transactionVersion1 {
		o.command = append(o.command, "--transaction-version", "1")
	}
	if c.secured {
		users := filepath.Join(c.dir, "users")
		check(c.tb, os.WriteFile(users, fmt.Appendf(nil, "admin=%s\napp=%s\n", passwords["admin"], passwords["app"]), 0o600))
		o.command = append(o.command, "--users", users, "--acls", "--super-user", "admin")
	}
	if c.groupWriteGrantsRead {
		o.command = append(o.command, "--group-write-grants-read")
	}
	for node := range nodeCount {
		c.addresses = append(c.addresses, loopback.Address(port+node))
	}
	o.start(1, 2, 3)
	c.nodes, c.admin = o, kadm.NewClient(c.client())
	return o
}

// start launches nodes together, and waits until each is ready.
func (o *ourNodes) start(nodes ...int) {
	o.c.tb.Helper()
	for _, node := range nodes {
		name := "node-" + strconv.Itoa(node)
		o.running[node] = o.c.start(name, slices.Concat(o.command, []string{"--node", strconv.Itoa(node), "--dir", filepath.Join(o.c.dir, name)}))
	}
	for _, node := range nodes {
		o.running[node].awaitEvent("ready", 1)
	}
}

func (o *ourNodes) Kill(node int)    { o.running[node].kill() }
func (o *ourNodes) Restart(node int) { o.start(node) }
func (o *ourNodes) PID(node int) int { return o.running[node].cmd.Process.Pid }

// quickFailover makes Kafka notice a dead node in 3 s, in place of 9.
var quickFailover = []string{"broker.session.timeout.ms=3000", "broker.heartbeat.interval.ms=500"}

func (c *cluster) startKafka(settings ...string) {
	c.tb.Helper()
	for _, group := range []string{"group.consumer.", "group.streams."} {
		settings = append(settings, group+"min.session.timeout.ms=6000", group+"session.timeout.ms=6000",
			group+"min.heartbeat.interval.ms=1000", group+"heartbeat.interval.ms=1000")
	}
	settings = append(settings, "group.streams.num.standby.replicas=1")
	if c.transactionVersion1 {
		settings = append(settings, "transaction.version=1")
	}
	if c.secured {
		settings = append(settings,
			"listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
			"inter.broker.listener.name=PLAINTEXT",
			"sasl.enabled.mechanisms=PLAIN",
			"sasl.mechanism.inter.broker.protocol=PLAIN",
			fmt.Sprintf(`listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password=%[1]q user_admin=%[1]q user_app=%[2]q;`,
				passwords["admin"], passwords["app"]),
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users=User:admin;User:ANONYMOUS")
	}
	kafka := apachekafka.Start(c.tb, nodeCount, settings...)
	c.nodes, c.addresses = kafka, kafka.Addresses
	c.admin = kadm.NewClient(c.client())
}

// mechanism falls back to PLAIN on Kafka, whose SCRAM users take more setting up.
func (c *cluster) mechanism(preferred string) string {
	if againstKafka(c.tb) {
		return "PLAIN"
	}
	return preferred
}

// javaLogin returns the settings with which a Java client signs in.
func (c *cluster) javaLogin(user, mechanism string) []string {
	mechanism = c.mechanism(mechanism)
	module := "scram.ScramLoginModule"
	if mechanism == "PLAIN" {
		module = "plain.PlainLoginModule"
	}
	return []string{
		"security.protocol=SASL_PLAINTEXT", "sasl.mechanism=" + mechanism,
		fmt.Sprintf("sasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;", module, user, passwords[user]),
	}
}
