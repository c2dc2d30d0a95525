package builtin_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/scenarios/workload/builtin"
	"github.com/oncesim/oncesim/sim"
)

const prefix = "test-7."

// shared is the simulated cluster, treated as one that others use too.
type shared struct{ cluster.Cluster }

func (c shared) Abilities() cluster.Abilities {
	abilities := c.Cluster.Abilities()
	abilities.Prefix = prefix
	return abilities
}

// simulate runs a scenario on the settings' defaults and without faults. It
// returns the history, and the topics that were created.
func simulate(t *testing.T, scenario workload.Scenario, transactions, seconds string) (*model.History, []string) {
	t.Helper()
	script := &faults.Script{Scenario: scenario.Name, Seed: 1}
	for _, s := range scenario.Settings {
		script.Set(s.Name, s.Default)
	}
	script.Set(workload.Size, transactions)
	script.Set(workload.Span, seconds)
	script.Set("exam", "off")

	created := map[string]bool{}
	follow := func(m *tap.Message) {
		if m.Request == nil {
			return
		}
		response, _ := m.ReadResponse()
		if response, ok := response.(*kmsg.CreateTopicsResponse); ok {
			for _, topic := range response.Topics {
				if topic.ErrorCode == 0 {
					created[topic.Topic] = true
				}
			}
		}
	}
	suite := scenarios.Suite{Cluster: func() cluster.Cluster { return shared{cluster.NewSimulated()} }}
	result, err := suite.Run(script, scenarios.Options{
		Listen: func(*sim.World) []cluster.Listener { return []cluster.Listener{{Sent: follow}} },
	})
	if err != nil || result.Verdict != checker.OK {
		t.Fatalf("%v, %v", result, err)
	}
	return result.History, slices.Sorted(maps.Keys(created))
}

func TestWordCount(t *testing.T) {
	all := builtin.Scenarios()
	i := slices.IndexFunc(all, func(s workload.Scenario) bool { return s.Name == "wordcount" })
	history, _ := simulate(t, all[i], "1", "1")
	var lines []string
	counts := map[string]string{}
	for _, op := range history.Ops {
		for _, r := range op.Records {
			switch {
			case op.Final && op.Topic == prefix+"lines":
				lines = append(lines, string(r.Value))
			case op.Final && op.Topic == prefix+"counts-changelog":
				counts[string(r.Key)] = string(r.Value)
			}
		}
	}
	if got := strings.Join(lines, "|"); got != "hello kafka hello|kafka streams kafka" {
		t.Errorf("the input was %q", got)
	}
	if want := map[string]string{"hello": "2", "kafka": "3", "streams": "1"}; !maps.Equal(counts, want) {
		t.Errorf("got %v, want %v", counts, want)
	}
}

func TestScenariosKeepToTheirPrefix(t *testing.T) {
	for _, scenario := range builtin.Scenarios() {
		t.Run(scenario.Name, func(t *testing.T) {
			history, created := simulate(t, scenario, "8", "6")
			// A real cluster is cleaned up by the prefix.
			if slices.ContainsFunc(created, func(topic string) bool { return !strings.HasPrefix(topic, prefix) }) {
				t.Errorf("it created %q", created)
			}
			acknowledged := 0
			for _, op := range history.Ops {
				if op.Kind == model.Send && op.Outcome == model.OK {
					acknowledged++
				}
				for _, name := range []string{op.Topic, op.Group, op.TransactionalID} {
					if name != "" && !strings.HasPrefix(name, prefix) {
						t.Fatalf("%s by %s names %q", op.Kind, op.Client, name)
					}
				}
			}
			if acknowledged < 8 {
				t.Errorf("only %d sends were acknowledged", acknowledged)
			}
		})
	}
}
