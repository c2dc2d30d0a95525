package builtin

import (
	"regexp"
	"strings"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// planGroup says what the crew's group needs of the cluster.
func planGroup(b *workload.Builder) {
	session := b.Values.Millis("session-timeout-ms")
	b.Plan.Traffic.Groups = true
	b.Plan.Traffic.GroupProtocol = client.GroupProtocol(b.Values.Word("group-protocol"))
	b.Plan.Needs.MinSessionTimeout = session
	b.Plan.Needs.GroupSessionTimeout = session
	b.Plan.Needs.StandbyReplicas = b.Values.Int("standby-replicas")
}

func (c *crew) groupConfig(s *workload.Session) client.GroupConfig {
	v := s.Values
	cfg := client.GroupConfig{
		Group: s.Env.Group(), Protocol: client.GroupProtocol(v.Word("group-protocol")), Partitions: c.streams(),
		SessionTimeout: v.Millis("session-timeout-ms"), RebalanceTimeout: 2 * v.Millis("session-timeout-ms"),
		Cooperative: v.Word("assignor") == "cooperative", BrokerAssignor: v.Word("broker-assignor"),
		// A worker's next life shares its folder, and so is the same process to Streams.
		ProcessID: s.Process.Name,
	}
	if v.On("static-members") {
		cfg.InstanceID = s.Process.Name
	}
	// The operator's topics come, grow and go, and the assignment with them.
	patterns := []string{regexp.QuoteMeta(s.Env.Prefix) + `scratch-\d+`}
	for _, st := range c.stages {
		patterns = append(patterns, regexp.QuoteMeta(st.Inputs[0]))
		sub := client.Subtopology{Inputs: st.Inputs, Outputs: st.Outputs}
		if st.Changelog != "" {
			sub.Changelogs = []string{st.Changelog}
		}
		cfg.Topology = append(cfg.Topology, sub)
	}
	if v.Word("subscription") == "regex" {
		cfg.Regex = strings.Join(patterns, "|")
	}
	// Nobody writes to this one, but the broker must create it before it assigns any task.
	if cfg.Protocol == client.StreamsProtocol && v.On("admin-traffic") {
		cfg.Topology[0].Changelogs = append(cfg.Topology[0].Changelogs, s.Env.Prefix+"spare-changelog")
	}
	return cfg
}
