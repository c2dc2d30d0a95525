package cluster

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/oncesim/oncesim/broker/internal/budget"
	"github.com/oncesim/oncesim/broker/internal/controller"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/group"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/raft"
	"github.com/oncesim/oncesim/broker/internal/txn"
	"github.com/oncesim/oncesim/sim/host"
)

const probeRecoveryDamage = "recovery.damage-found"

// Probes lists the probes of the node and its parts.
func Probes() []host.ProbeInfo {
	own := []host.ProbeInfo{{Name: probeRecoveryDamage, Help: "a starting node found its data damaged, and is taking a new identity", Stalls: true}}
	own = append(own, termProbes()...)
	return slices.Concat(txn.Probes(), raft.Probes(), own, controller.Probes(), partition.Probes(), group.Probes(), budget.Probes())
}

// Run recovers the node, joins the cluster and starts the node's tasks. It calls
// listen once other nodes can be served, which founding a cluster needs.
func (n *Node) Run(listen func() error) error {
	if err := n.recoverOrRenew(); err != nil {
		return err
	}
	n.mesh = peer.New(n.Host, peer.Config{
		Addresses: n.Config.Nodes, Secret: n.Config.ClusterSecret, Shared: sharedSettings(n.Config),
		Tick: n.Config.Tick, DeadTicks: n.Config.ElectionTicks,
	}, n.raftID())
	if err := listen(); err != nil {
		return err
	}
	founding := n.identity.Founders == nil
	if founding {
		n.identity.Founders = n.mesh.AwaitFounders()
		if err := n.identity.Save(n.Host.Disk()); err != nil {
			return err
		}
		if err := n.openGroups(); err != nil {
			return err
		}
	}
	n.engine.Start(n.mesh, n.identity.Founders)
	n.started = true
	if len(n.Endpoints) == 1 {
		for _, g := range n.engine.Groups() {
			g.Stand()
		}
	}
	n.Host.Go("tick", n.tick)
	n.Host.Go("upkeep", n.upkeep)
	n.Host.Go("scrub", n.scrub)
	return nil
}

func (n *Node) raftID() peer.ID { return peer.NewID(n.identity.Node, n.identity.Incarnation) }

// recoverOrRenew recovers from disk alone. A node that cannot may have lost a
// vote or an acknowledgement, so it starts empty under a new raft identity, of
// which no group takes notice until it has replaced the old one.
func (n *Node) recoverOrRenew() error {
	disk := n.Host.Disk()
	// The last process may have died before its renames were durable.
	if err := disk.SyncDir(); err != nil {
		return fmt.Errorf("syncing the data folder: %w", err)
	}
	n.space = datadir.NewSpace(n.Host, int64(n.Config.ReserveBytes))
	n.space.Measure()
	identity, file, err := datadir.LoadIdentity(disk)
	n.identity = identity
	if err == nil {
		if n.identity.Node != n.Config.NodeID || n.identity.Founders != nil && len(n.identity.Founders) != len(n.Endpoints) {
			return fmt.Errorf("the data folder is that of node %d of %d, and this is node %d of %d",
				n.identity.Node, len(n.identity.Founders), n.Config.NodeID, len(n.Endpoints))
		}
		err = n.recover()
	}
	if err == nil && file.OneCopy {
		return n.copyIdentity(file.Damage)
	}
	if !errors.Is(err, datadir.ErrDamaged) {
		return err
	}
	if used, listErr := datadir.HoldsData(disk); listErr != nil {
		return listErr
	} else if used {
		if len(n.Endpoints) == 1 {
			return fmt.Errorf("%w, and there is no other node to rebuild from", err)
		}
		if n.Host.Tracing() {
			n.Host.Trace("rebuilding", "error", err.Error())
		}
		n.Host.ProbeStall(probeRecoveryDamage)
	}
	if err := n.renew(); err != nil {
		return err
	}
	return n.recover()
}

// copyIdentity gives the identity two good copies again, unless there is no room for that now.
func (n *Node) copyIdentity(damage error) error {
	if damage != nil {
		n.engine.ReportDamage("one copy of the identity", damage)
	}
	err := n.identity.Save(n.Host.Disk())
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

func (n *Node) renew() error {
	n.identity.Node, n.identity.Incarnation = n.Config.NodeID, 1+n.Host.Rand().Uint64N(1<<48-1)
	dir, err := datadir.Open(n.Host.Disk(), n.identity.Incarnation)
	if err != nil {
		return err
	}
	err = raft.Format(dir)
	if err == nil {
		err = n.identity.Prepare(n.Host.Disk())
	}
	if err != nil {
		// The next attempt draws another incarnation.
		return errors.Join(err, dir.RemoveAll())
	}
	return datadir.CommitIdentity(n.Host.Disk())
}

func (n *Node) recover() (err error) {
	n.Metadata, n.replicas, n.byTopic, n.metadataGroup = metadata.New(), nil, nil, nil
	if n.dir, err = datadir.Open(n.Host.Disk(), n.identity.Incarnation); err != nil {
		return err
	}
	n.engine, err = raft.Recover(n.Host, n.dir, n.raftID(), raft.Config{
		BacklogBytes:  n.Config.BacklogBytes,
		ElectionTicks: n.Config.ElectionTicks, CheckpointBytes: n.Config.CheckpointBytes, CatchUpEntries: n.Config.CatchUpEntries,
		SnapshotChunkBytes: n.Config.SnapshotChunkBytes, Sync: !n.Config.UnsafeNoSync,
		Alone: len(n.Endpoints) == 1, Space: n.space,
		AppendBytes: n.Config.AppendBytes, AppendsInFlight: n.Config.AppendsInFlight, Observer: n.Observer,
	})
	if err != nil || n.identity.Founders == nil {
		return err
	}
	return n.openGroups()
}

// openGroups brings the metadata to its commit index first, since only that says
// which partitions exist.
func (n *Node) openGroups() (err error) {
	defer func() {
		if err != nil {
			err = n.engine.AbandonRecovery(err)
		}
	}()
	g, err := n.engine.Open(raft.MetadataGroup, "metadata", n.identity.Founders, metadataMachine{n})
	if err != nil {
		return err
	}
	n.metadataGroup = g
	if err := n.reconcile(); err != nil {
		return err
	}
	return n.engine.FinishRecovery()
}
