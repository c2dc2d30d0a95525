package remote

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
)

// rolesLast is how long an answer about roles is trusted. The injector, which
// looks again every 50 ms, finds it in that time.
const rolesLast = 200 * time.Millisecond

// roles is who did what when the cluster was last asked.
type roles struct {
	client.Survey
	// transactions has, by node, the state of each transactional id that it coordinates.
	transactions map[int32]map[string]string
	expires      time.Duration
}

// standing cannot wait for the cluster. Without a fresh answer it asks for one and
// finds nobody, so that the injector tries again.
func (c *Cluster) standing(t faults.Target) []int {
	standing := make([]int, len(c.nodes))
	if c.env.World.Now() >= c.roles.expires {
		c.askForRoles()
		return standing
	}
	for i, n := range c.nodes {
		if n.owed == "" {
			standing[i] = c.roles.fit(t, n.id, c.prefix)
		}
	}
	return standing
}

func (c *Cluster) askForRoles() {
	healthy := map[int32]string{}
	for _, n := range c.nodes {
		if n.owed == "" {
			healthy[n.id] = n.address()
		}
	}
	if c.asking || len(healthy) == 0 {
		return
	}
	c.asking = true
	go func() {
		found := roles{transactions: map[int32]map[string]string{}}
		err := c.direct(c.ctx, slices.Collect(maps.Values(healthy)), func(scout *client.Client) (err error) {
			for id, address := range healthy {
				// Not every cluster can list them, and then the groups' coordinators will do.
				found.transactions[id], _ = scout.TryListTransactions(address)
			}
			found.Survey, err = scout.TrySurvey()
			return err
		})
		c.env.Driver.Post(func() {
			c.asking = false
			if err == nil {
				found.expires = c.env.World.Now() + rolesLast
				c.roles = found
			}
		})
	}()
}

// fit says how well a node has a role in the run with that prefix. Zero is not at all.
func (r roles) fit(t faults.Target, node int32, prefix string) int {
	led, leadsGroups := 0, false
	for p, leader := range r.Leaders {
		if leader == node && strings.HasPrefix(p.Topic, prefix) {
			led++
		}
		leadsGroups = leadsGroups || leader == node && p.Topic == "__consumer_offsets"
	}
	switch t.Role {
	case faults.Controller:
		return score(r.Controller == node)
	case faults.Follower:
		return 1 + len(r.Leaders) - led
	case faults.Coordinator:
		const hasIdle, hasOpen = 2, 3
		best := score(leadsGroups)
		for id, state := range r.transactions[node] {
			switch {
			case !strings.HasPrefix(id, prefix):
			case state == "Ongoing" || strings.HasPrefix(state, "Prepare"):
				return hasOpen
			default:
				best = hasIdle
			}
		}
		return best
	}
	if t.Name == "" {
		return score(led > 0)
	}
	leader, hasLeader := r.Leaders[client.Partition{Topic: prefix + t.Name, Index: int32(t.Index)}]
	return score(hasLeader && leader == node)
}

func score(fits bool) int {
	if fits {
		return 1
	}
	return 0
}
