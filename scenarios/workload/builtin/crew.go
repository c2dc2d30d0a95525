package builtin

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// crew is the workers of a run, and what they share.
type crew struct {
	// inGroup has them share out the partitions as members of a group.
	inGroup bool
	// replaces has one that freezes replaced under its transactional id.
	replaces bool
	login    client.Login

	builder *workload.Builder
	stages  []*stage
	started int
}

// seat is a place for one worker, and a transactional id. Its holder changes
// when a frozen worker is replaced.
type seat struct {
	index  int
	holder *workload.Process
}

func transactionalID(prefix string, seat int) string {
	return fmt.Sprintf("%sworker-%d", prefix, seat+1)
}

// addWorkers plans the workers that run the stages.
func addWorkers(b *workload.Builder, c crew, stages ...*stage) {
	c.builder, c.stages = b, stages
	for _, st := range stages {
		b.AddApplication(st.Application)
		if st.purged {
			b.Plan.OtherRequests = append(b.Plan.OtherRequests, kmsg.DeleteRecords)
		}
	}
	if c.inGroup {
		planGroup(b)
	}
	if c.replaces {
		b.Plan.Clients = append(b.Plan.Clients, "worker-*")
	}
	for i := range b.Values.Int("workers") {
		c.fill(&seat{index: i}, 0)
	}
}

// fill gives a seat a new process, which starts work after a delay.
func (c *crew) fill(place *seat, delay time.Duration) {
	c.started++
	p := &workload.Process{Name: fmt.Sprintf("worker-%d", c.started), Follows: true}
	p.Main = func(s *workload.Session) {
		s.LogIn(c.login)
		if p.Lives == 1 {
			s.Host.Sleep(delay)
		}
		if place.holder == p {
			newWorker(s, c, place).run()
		}
	}
	place.holder = p
	c.builder.Add(p)
}

// streams lists the partitions that each stand for one task.
func (c *crew) streams() []client.Partition {
	var topics []string
	for _, st := range c.stages {
		topics = append(topics, st.Inputs[0])
	}
	return c.builder.Plan.Partitions(topics...)
}
