package apptest

import (
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
)

// Cluster lets [App.Steer] strike at moments of its choosing. No time passes
// between two calls, except in the Await methods and in time.Sleep. A length of
// zero means until healing, which begins once Steer has returned.
//
// A bad argument, or a fault that never fires, fails the test.
type Cluster struct {
	run *guest.Run
}

// AwaitProduce waits until the cluster next acknowledges records that an
// instance sent to one of the outputs, and says who sent them where.
func (c *Cluster) AwaitProduce(topic string) (instance string, partition int32) {
	found := c.run.Await("a produce to "+topic, func(op *model.Op) bool { return op.Kind == model.Send && op.Topic == topic })
	return found.Instance, found.Partition
}

// AwaitCommit waits until an instance next commits a transaction, or offsets outside one.
func (c *Cluster) AwaitCommit() (instance string) {
	return c.run.Await("a commit", func(op *model.Op) bool {
		return op.Kind == model.Commit || op.Kind == model.CommitOffsets && op.Txn == 0
	}).Instance
}

// KillLeader kills the node that leads a partition, and restarts it after a while.
func (c *Cluster) KillLeader(topic string, partition int32, down time.Duration) {
	c.run.Strike(faults.Fault{Kind: faults.Kill, Target: faults.Target{Role: faults.Leader, Name: topic, Index: int(partition)}, For: down}, false)
}

// Crash kills an instance, and restarts it after a while.
func (c *Cluster) Crash(instance string, down time.Duration) {
	c.run.Strike(faults.Fault{Kind: faults.Kill, Target: faults.Target{Role: faults.Client, Name: instance}, For: down}, false)
}

// Zombie freezes an instance and starts another with the same name. The first
// wakes after a while, and carries on as if nothing had happened.
func (c *Cluster) Zombie(instance string, frozen time.Duration) {
	c.run.Strike(faults.Fault{Kind: faults.Pause, Target: faults.Target{Role: faults.Client, Name: instance}, For: frozen}, true)
}

// Inject adds any fault of the script language, whose time or count starts from
// now: "on request EndTxn 1: hold for 5s". One without a trigger strikes at once:
// "isolate coordinator for 3s".
func (c *Cluster) Inject(fault string) { c.run.Inject(fault) }
