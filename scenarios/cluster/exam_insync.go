package cluster

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// longestSilence is well within the shortest request timeout under which there is an exam.
const longestSilence = 60 * time.Millisecond

// examineMinInSync writes to a topic that needs every node, while one node after
// another hears nothing. The silence is too short to cause an election.
func (s *examiner) examineMinInSync(name string) error {
	nodes, world := s.cluster.nodes, s.Env.World
	if len(nodes) == 1 {
		return nil
	}
	p := client.Partition{Topic: name + "-in-sync"}
	configs := map[string]string{"min.insync.replicas": strconv.Itoa(len(nodes))}
	err := s.createAndAwait(p, configs)
	silence := min(electionTimeout(s.Values)/2, longestSilence)
	// At least one of any two is a follower.
	for i := 0; i < 2 && err == nil; i++ {
		hearsAgain := world.Now() + silence
		for _, from := range nodes {
			world.Link(from, nodes[i]).Clog(silence)
		}
		_, err = s.Client.TryAppend(p, []model.Record{{Value: []byte("everywhere")}})
		if err == nil && world.Now() < hearsAgain {
			err = fmt.Errorf("a write was acknowledged before %s could have it", nodes[i].Name())
		}
	}
	return cmp.Or(err, s.Client.DeleteTopics(p.Topic))
}
