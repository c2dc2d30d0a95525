// Package protocol is the built-in scenario that speaks all of Kafka's protocol. Its callers send generated requests,
// legal or not, about a few shared names. They record each as an exchange, and leave all judgment to the checker.
//
// It uses only what packages workload and client give a user's scenario.
package protocol

import (
	"fmt"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Scenario returns the scenario.
func Scenario() workload.Scenario {
	day := strconv.FormatInt(workload.Day.Milliseconds(), 10)
	return workload.Build(workload.Scenario{
		Name: "protocol",
		Help: "generated requests of every API and version, legal or not, each held to a model of Kafka",
		Settings: []workload.Setting{
			workload.Length(),
			{Name: "callers", Help: "processes that send generated requests",
				Min: 1, Max: 8, Default: "3", Shrinks: true, Draw: workload.Between(3, 4)},
			{Name: "odd-percent", Help: "the chance that a field of a generated request is unusual or illegal",
				Min: 0, Max: 50, Default: "4", Shrinks: true, Draw: workload.Among(1, 3, 5, 8)},
			{Name: "secured", Help: "whether clients log in, and some requests come from a user whom ACLs bind",
				Choices: workload.OnOff(), Default: "off", Simplest: "off", Draw: workload.Among("on", "off")},
			{Name: "first-sequence", Help: "where producers' sequences start; the model of the protocol needs 0",
				Choices: []string{"0"}, Default: "0"},
		},
		// The model says less about what can have expired or run out, and takes an unknown topic at its word.
		Defaults: workload.Values{
			"producer-expiry-ms": day, "txn-id-expiry-ms": day, "first-epoch": "0", "lagging-brokers": "off",
		},
	}, plan)
}

const superUser, password = "admin", "secret"

func plan(b *workload.Builder) {
	w := newWorld(b.Prefix)
	b.Plan.Traffic = workload.Traffic{Transactions: true, Groups: true, ACLs: b.Values.On("secured")}
	needs := &b.Plan.Needs
	needs.MinSessionTimeout, needs.GroupSessionTimeout = 500*time.Millisecond, 4*time.Second
	if b.Values.On("secured") {
		needs.EnforceACLs, needs.SuperUsers = true, []string{superUser}
		needs.Users = map[string]string{superUser: password, w.user: password}
		b.Plan.Login = client.Login{Mechanism: "PLAIN", User: superUser, Password: password}
	}
	for i := range b.Values.Int("callers") {
		b.Add(&workload.Process{Name: fmt.Sprintf("caller-%d", i+1), Main: func(s *workload.Session) {
			c := newCaller(s, w)
			c.work()
			if i == 0 {
				c.audit()
			}
		}})
	}
	addBystander(b)
}

// addBystander plans an ordinary producer, whose records must come to no harm.
func addBystander(b *workload.Builder) {
	const transactions = 8
	p := client.Partition{Topic: b.AddTopicOf(1, model.Topic{Name: "bystander"})}
	committed := 0
	b.Add(&workload.Process{Name: "bystander", Main: func(s *workload.Session) {
		w := s.NewWriter(b.Values.ProducerConfig(b.Prefix + "bystander"))
		for committed < transactions && !s.Over() {
			w.Ready()
			w.Put(p, nil, []byte(strconv.Itoa(committed)))
			if w.CommitOrAbort() {
				committed++
			}
			s.Idle(b.Values.Pace(transactions))
		}
	}})
}

// A move is one request, or a few that belong together.
type move struct {
	weight int
	make   func(*caller)
}

var moves = []move{
	{2, (*caller).apiVersions}, {1, (*caller).logIn}, {2, (*caller).findCoordinators}, {1, (*caller).describeCluster},
	{1, (*caller).describeLogDirs},
	{4, (*caller).metadata}, {5, (*caller).createTopics}, {3, (*caller).deleteTopics}, {2, (*caller).createPartitions},
	{3, (*caller).describeConfigs}, {2, (*caller).alterConfigs}, {3, (*caller).alterConfigsIncrementally},
	{4, (*caller).createACLs}, {3, (*caller).deleteACLs}, {2, (*caller).describeACLs},
	{6, (*caller).producePlainly}, {6, (*caller).produceInSequence}, {10, (*caller).fetch}, {6, (*caller).listOffsets},
	{2, (*caller).offsetForLeaderEpoch}, {2, (*caller).deleteRecords}, {2, (*caller).describeProducers},
	{3, (*caller).fetchInSession},
	{8, (*caller).transact}, {5, (*caller).meddle}, {1, (*caller).writeMarkers},
	{3, (*caller).describeTransactions}, {1, (*caller).listTransactions},
	{6, (*caller).commitOffsets}, {8, (*caller).fetchOffsets}, {2, (*caller).deleteOffsets},
	{3, (*caller).join}, {2, (*caller).sync}, {3, (*caller).heartbeat}, {2, (*caller).leave},
	{7, (*caller).consumerHeartbeat}, {5, (*caller).streamsHeartbeat},
	{4, (*caller).describeGroups}, {2, (*caller).listGroups}, {2, (*caller).deleteGroups},
	{8, (*caller).repeat}, {2, (*caller).garble},
}

// work makes moves in bursts. All callers begin theirs at the same moments, so that their requests meet.
func (c *caller) work() {
	const movesInBurst = 4
	if c.deck == nil {
		// Each run favours some moves, and so goes deeper with them than an even mix would.
		for _, m := range moves {
			for range m.weight * pick(c, 1, 1, 1, 4) {
				c.deck = append(c.deck, m.make)
			}
		}
	}
	period := c.s.Values.Pace(c.s.Values.Int(workload.Size))
	for c.s.Working() {
		c.prepare()
		c.troubled = false
		for i := 0; i < movesInBurst && !c.troubled; i++ {
			c.asUser = c.user != nil && c.s.Chance(35)
			pick(c, c.deck...)(c)
		}
		c.asUser = false
		c.s.Host.Sleep(period - c.s.Env.World.Now()%period)
	}
}

// audit reads everything once more. A healed cluster must give final answers, so it asks until it gets them.
func (c *caller) audit() {
	c.oddPercent = 0
	insist := func(ask func()) {
		for c.troubled = true; c.troubled && !c.s.Over(); {
			c.troubled = false
			ask()
			if c.troubled {
				c.s.Host.Sleep(workload.Glance)
			}
		}
	}
	for _, t := range c.allTransactions {
		insist(func() { c.describeTransactionsOf(t) })
		insist(func() { c.initProducer(t, producer{-1, -1}) })
	}
	for _, t := range c.allTopics {
		insist(func() { c.describeConfigsOf(t) })
		for index := range t.partitions {
			insist(func() { c.listOffsetsOf(partition{t, index}, latest) })
			insist(func() { c.fetchFrom([]partition{{t, index}}, true) })
		}
	}
	for _, g := range c.allGroups {
		insist(func() { c.fetchOffsetsOf(g, nil) })
	}
	insist(c.describeACLs)
}
