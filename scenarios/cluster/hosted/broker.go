// Package hosted runs your own Kafka-compatible broker, written in Go, inside the
// simulation. Its nodes run on ordinary goroutines, in virtual time and on the
// simulated network. Test one with package brokertest, or put a Go application on
// it with apptest. docs/brokers.md has a tutorial.
//
// The package may import anything of ours but those two.
package hosted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/scenarios/workload/builtin"
)

const mostNodes = 9

// Broker is how to run a broker, and what it claims to bear. It needs only Start.
type Broker struct {
	// Start begins one life of one node, and returns once the node listens. It is
	// called again after each kill or restart. It may wait for other nodes, until ctx
	// ends with this life. An error is a finding.
	//
	// stop shuts the node down cleanly. After a kill it is called too, to free the
	// goroutines, but by then nothing that they do reaches the network or the next life.
	Start func(ctx context.Context, node *Node) (stop func(), err error)
	// Nodes is how many there are, from 1 to 9. The default is 1.
	Nodes int
	// Reset, if set, is called before each run, to clear what the broker keeps in package
	// variables. A counter or a pool of random bytes there would keep a seed from replaying.
	Reset func()

	// ACLs is true if Start sets up the users and ACLs of [Node.Needs]. Otherwise
	// the scenarios that need them are skipped.
	ACLs bool
	// Only lists, for any setting, all the values that the broker supports. Seeds
	// draw no other, and a script that has another is refused.
	Only map[string][]string
	// Without lists the kinds of fault that the nodes are not meant to survive, such
	// as [faults.Kill] for a broker that stores nothing. They may still strike clients.
	Without []faults.Kind
	// Profile is the promises that it is held to. The default is [model.Kafka].
	Profile model.Profile

	// Faults are its own kinds of fault, which scripts can name and seeds draw.
	Faults []Fault
	// Settings are its own, which Start reads from [Node.Values].
	Settings []workload.Setting
	// Probes are the names that it passes to [Node.Probe].
	Probes []string
}

// Suite returns a suite with the broker as its cluster. Its runs must be inside a
// bubble of the seeded runtime, as those of brokertest and apptest are.
func (b Broker) Suite(suite scenarios.Suite) (scenarios.Suite, error) {
	b.Nodes, b.Profile = cmp.Or(b.Nodes, 1), cmp.Or(b.Profile, model.Kafka)
	if len(suite.Scenarios) == 0 {
		suite.Scenarios = builtin.Scenarios()
	}
	if err := cmp.Or(b.check(), b.checkOnly(suite.Scenarios)); err != nil {
		return suite, err
	}
	b.Only = b.supportedValues()
	suite.Scenarios = slices.Clone(suite.Scenarios)
	for i := range suite.Scenarios {
		suite.Scenarios[i].Settings = b.narrowed(suite.Scenarios[i].Settings)
	}
	suite.Faults = slices.Clone(suite.Faults)
	for _, f := range b.Faults {
		suite.Faults = append(suite.Faults, f.spec())
	}
	suite.Cluster = func() cluster.Cluster { return &hostedCluster{broker: b} }
	_, err := suite.Language()
	return suite, err
}

func (b Broker) check() error {
	switch {
	case b.Start == nil:
		return errors.New("a Broker needs Start")
	case b.Nodes < 1 || b.Nodes > mostNodes:
		return fmt.Errorf("the Broker's Nodes is %d, expected 1 to %d", b.Nodes, mostNodes)
	case b.Profile != model.Kafka && b.Profile != model.Strict:
		return fmt.Errorf("the Broker's Profile is %q, expected kafka or strict", b.Profile)
	}
	for _, kind := range b.Without {
		if !slices.ContainsFunc(faults.Kinds(), func(info faults.Info) bool { return info.Name == string(kind) }) {
			return fmt.Errorf("the Broker's Without has %q, expected a built-in kind of fault", kind)
		}
	}
	for _, f := range b.Faults {
		if f.Do == nil {
			return fmt.Errorf("fault %q: expected a Do function", f.Kind)
		}
	}
	return nil
}
