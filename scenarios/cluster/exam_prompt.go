package cluster

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// examinePromptness demands that no kind of request waits for a tick. A tick picks up
// whatever work a node has left lying, so a wake-up that is lost shows only as delay.
func (s *examiner) examinePromptness(name string) error {
	if promptWrite(s.Values) > s.tick()/2 {
		return nil // the network and the disks could take as long
	}
	p, days := client.Partition{Topic: name + "-prompt"}, int64(1)
	err := steps(
		func() error { return s.createAndAwait(p, nil) },
		s.prompt("writes", func() error {
			_, err := s.Client.TryAppend(p, []model.Record{{Value: []byte("prompt")}})
			return err
		}),
		s.prompt("reads of an offset", func() error {
			_, err := s.Client.ListOffset(p, client.HighWatermark)
			return err
		}),
		s.prompt("changes of a config", func() error {
			days++
			return s.Client.SetTopicConfig(p.Topic, "retention.ms", strconv.FormatInt(days*dayMillis, 10))
		}),
	)
	return cmp.Or(err, s.Client.DeleteTopics(p.Topic))
}

// prompt is a step that makes one request after another. A few may meet a spike of latency.
func (s *examiner) prompt(what string, request func() error) func() error {
	const requests = 5
	return func() error {
		slow := 0
		for range requests {
			began := s.Host.Now()
			if err := request(); err != nil {
				return err
			}
			if s.Host.Now()-began > s.tick()/2 {
				slow++
			}
		}
		if slow > requests/2 {
			return fmt.Errorf("%d of %d %s took over half a tick on an idle cluster", slow, requests, what)
		}
		return nil
	}
}
