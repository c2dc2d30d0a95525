package cluster

import (
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	checkReplicas = "replicas"
	// kindDiverged is replicas that differ once the run is over.
	kindDiverged checker.Kind = "diverged"
)

// Audit implements [Cluster]: a comparison of the replicas, and the exam and the
// drill that the settings ask for.
func (c *Simulated) Audit(h host.Host, history *model.History) ([]checker.CheckResult, error) {
	run, read := c.env.Runner, lastRead(history)
	if sitsExam(c.env.Values) {
		run.Enter("exam")
		if err := c.examine(h); err != nil {
			return nil, err
		}
	}
	c.env.Supervisor.EndClients()
	result := c.awaitReplicas(h, read)
	if result.Difference == "" && c.holdsDrill() {
		run.Enter("drill")
		run.RenewDeadline()
		if err := c.runDrill(h); err != nil {
			return nil, err
		}
		result = c.awaitReplicas(h, read)
	}
	if result.Difference != "" {
		run.Fail(checker.Violation{
			Check: checkReplicas, Kind: kindDiverged, Summary: result.Difference,
			Promise: "Replicas apply the same entries and hold the same committed records.",
		}, "")
		return nil, nil
	}
	if sitsExam(c.env.Values) {
		run.Enter("exam")
		run.RenewDeadline()
		if err := c.awaitSilence(h); err != nil {
			return nil, err
		}
	}
	return []checker.CheckResult{{Name: checkReplicas, Verdict: checker.OK, Ops: result.Groups}}, nil
}

// lastRead has the offset of the last record that the final read got from each partition.
func lastRead(history *model.History) map[broker.TopicPartition]int64 {
	last := map[broker.TopicPartition]int64{}
	for _, op := range history.Ops {
		if op.Kind == model.Read && op.Final && len(op.Records) > 0 {
			last[broker.TopicPartition{Topic: op.Topic, Partition: op.Partition}] = op.Records[len(op.Records)-1].Offset
		}
	}
	return last
}

// awaitReplicas compares the replicas once all have caught up, and any rot has been found.
func (c *Simulated) awaitReplicas(h host.Host, read map[broker.TopicPartition]int64) comparison {
	const firstWait, longestWait = 7 * time.Millisecond, 1777 * time.Millisecond
	c.env.Runner.Enter("replica comparison")
	scrubbedBy := h.Now() + 2*c.scrubRound()
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		// A node that finds damage as it reads exits, which must not unwind this task.
		result := comparison{Waiting: "a node exited while its records were read"}
		c.env.World.After(0, func() { result = c.compareReplicas(read) })
		h.Sleep(wait)
		if result.Damaged && h.Now() < scrubbedBy {
			c.env.Runner.RenewDeadline() // a scrub that has had its time and missed the rot leaves the run stuck
		}
		if result.Waiting == "" {
			return result
		}
		c.env.Awaiting = "the replicas to agree, but " + result.Waiting
	}
}
