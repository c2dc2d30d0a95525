package realtime

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

const (
	scoutTimeout = 2 * time.Second
	scoutRetry   = 100 * time.Millisecond
)

// scout asks the cluster who does what. It has a host of its own, outside the
// workload's group.
type scout struct {
	host   *oshost.Host
	config client.Config
	prefix string
}

// with runs ask on a fresh client, which holds no connection to a dead node.
func (s *scout) with(timeout time.Duration, bootstrap []string, ask func(*client.Client) error) (err error) {
	config := s.config
	config.Bootstrap, config.RequestTimeout = bootstrap, timeout
	if ended := s.host.Do(func() {
		c := client.New(s.host, config)
		defer c.Close()
		err = ask(c)
	}); ended != nil {
		return ended
	}
	return err
}

// reach surveys the cluster through each bootstrap address in turn, until one
// answers or refuses for good, or ctx ends.
func (s *scout) reach(ctx context.Context, timeout time.Duration) (survey client.Survey, err error) {
	for {
		for _, address := range s.config.Bootstrap {
			err = s.with(timeout, []string{address}, func(c *client.Client) (err error) {
				survey, err = c.TrySurvey()
				return err
			})
			if err == nil || !client.Retriable(err) || ctx.Err() != nil {
				return survey, err
			}
		}
		if !sleep(ctx, scoutRetry) {
			return survey, err
		}
	}
}

// candidates returns those of the healthy nodes that have a role at present.
// A node comes once for each partition or transaction that gives it the role.
func (s *scout) candidates(t faults.Target, healthy map[int32]string) []int32 {
	var found []int32
	// A failed attempt finds nobody, and the caller tries again.
	_ = s.with(scoutTimeout, slices.Collect(maps.Values(healthy)), func(c *client.Client) error {
		if t.Role == faults.Coordinator {
			if found = s.coordinators(c, healthy); len(found) > 0 {
				return nil
			}
		}
		survey, err := c.TrySurvey()
		if err == nil {
			found = s.holders(t, survey, healthy)
		}
		return err
	})
	return slices.DeleteFunc(found, func(node int32) bool { return healthy[node] == "" })
}

// coordinators prefers those of the run's unfinished transactions.
func (s *scout) coordinators(c *client.Client, healthy map[int32]string) []int32 {
	var busy, idle []int32
	for node, address := range healthy {
		states, _ := c.TryListTransactions(address)
		for id, state := range states {
			switch {
			case !strings.HasPrefix(id, s.prefix):
			case state == "Ongoing" || strings.HasPrefix(state, "Prepare"):
				busy = append(busy, node)
			default:
				idle = append(idle, node)
			}
		}
	}
	if len(busy) > 0 {
		return busy
	}
	return idle
}

func (s *scout) holders(t faults.Target, survey client.Survey, healthy map[int32]string) []int32 {
	var found []int32
	led := map[int32]int{}
	for p, node := range survey.Leaders {
		name, ours := strings.CutPrefix(p.Topic, s.prefix)
		if ours {
			led[node]++
		}
		named := name == t.Name && int(p.Index) == t.Index
		switch {
		case t.Role == faults.Leader && (named || ours && t.Name == ""),
			t.Role == faults.Coordinator && p.Topic == "__consumer_offsets":
			found = append(found, node)
		}
	}
	switch t.Role {
	case faults.Controller:
		return []int32{survey.Controller}
	case faults.Follower:
		return []int32{slices.MinFunc(slices.Collect(maps.Keys(healthy)), func(a, b int32) int { return led[a] - led[b] })}
	default:
		return found
	}
}

// pickOne returns one of the items, or none if there are none.
func pickOne[T any](items []T) []T {
	if len(items) == 0 {
		return nil
	}
	return []T{items[rand.IntN(len(items))]}
}
