package cluster

import (
	"math"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/group"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/broker/internal/txn"
	"github.com/oncesim/oncesim/sim/host"
)

// CoordinatorPartition returns the partition of an internal topic that holds a
// group or a transactional id, or nil before this node knows the topic. It
// places keys as Kafka does, by Java's string hash.
func (n *Node) CoordinatorPartition(topic, key string) *Replica {
	replicas := n.byTopic[topic]
	if len(replicas) == 0 {
		return nil
	}
	var hash int32
	var units [2]uint16
	for _, r := range key {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + int32(unit)
		}
	}
	if hash == math.MinInt32 {
		hash = 0
	}
	return replicas[int(max(hash, -hash))%len(replicas)]
}

// TransactionCoordinator returns an id's coordinator, if this node is it.
func (n *Node) TransactionCoordinator(id string) (*txn.Coordinator, *kerr.Error) {
	r := n.CoordinatorPartition(metadata.TransactionsTopic, id)
	if r == nil || r.Transactions == nil {
		return nil, n.whyNotCoordinator(r)
	}
	return r.Transactions, nil
}

// GroupCoordinator returns a group's coordinator, if this node is it.
func (n *Node) GroupCoordinator(id string) (*group.Coordinator, *kerr.Error) {
	r := n.CoordinatorPartition(metadata.OffsetsTopic, id)
	if r == nil || r.Groups == nil {
		return nil, n.whyNotCoordinator(r)
	}
	return r.Groups, nil
}

func (n *Node) whyNotCoordinator(r *Replica) *kerr.Error {
	switch {
	case r == nil:
		return kerr.CoordinatorNotAvailable
	case r.Group.Leadership().Node == n.Config.NodeID:
		return kerr.CoordinatorLoadInProgress
	}
	return kerr.NotCoordinator
}

// loadCoordinator builds an internal partition's coordinator from its log, which
// by now holds all that any earlier leader committed. It waits, and gives up if
// the term ends.
func (r *Replica) loadCoordinator(term uint64) error {
	n, log := r.node, coordinatorLog{r, term}
	switch r.Topic.Name {
	case metadata.TransactionsTopic:
		c := txn.New(n.Host, log, n, txn.Config{
			Epoch: int32(term), TV2: n.Config.TransactionVersion == 2, FirstEpoch: n.Config.FirstProducerEpoch,
			ScanInterval: n.Config.TransactionScanInterval, IDExpiry: n.Config.TransactionalIDExpiry, Backoff: n.Config.Tick,
			Reads: r.Group,
		})
		if err := log.replay(c.Replay); err != nil || log.over() {
			return err
		}
		r.Transactions = c
		c.Start()
	case metadata.OffsetsTopic:
		c := group.New(n.Host, log, n.groupConfig(r))
		if err := log.replay(c.Replay); err != nil || log.over() {
			return err
		}
		r.Groups = c
		c.Start()
	}
	return nil
}

func (r *Replica) closeCoordinator() {
	if r.Transactions != nil {
		r.Transactions.Close()
	}
	if r.Groups != nil {
		r.Groups.Close()
	}
	r.Transactions, r.Groups = nil, nil
}

// coordinatorLog is an internal partition during one term. Appends have no
// timeout, so a coordinator is never left unsure of its own state: either the
// write is applied, or the term ends and the coordinator with it.
type coordinatorLog struct {
	replica *Replica
	term    uint64
}

func (l coordinatorLog) over() bool { return l.replica.Group.ServingTerm() != l.term }

func (l coordinatorLog) replay(visit func(batch.Batch) error) error {
	h, batches, nextMark := l.replica.node.Host, 0, 1
	return l.replica.Log.Scan(func(b batch.Batch) (bool, error) {
		batches++
		if batches == nextMark {
			nextMark *= 4 // a long log is marked only a few times
			h.ProbeStall(probeLoading)
		}
		if l.over() {
			h.Probe(probeLoadAbandoned)
			return false, nil
		}
		return true, visit(b)
	})
}

func (l coordinatorLog) Append(records []batch.Record) *kerr.Error {
	return l.append(batch.Producer{ID: -1, Epoch: -1}, records, partition.Append{})
}

func (l coordinatorLog) AppendInTransaction(producerID int64, epoch int16, checkedAt int64, tv2 bool, records []batch.Record) *kerr.Error {
	return l.append(batch.Producer{ID: producerID, Epoch: epoch, Transactional: true}, records, partition.Append{CheckedAt: checkedAt, TV2: tv2})
}

func (l coordinatorLog) append(writer batch.Producer, records []batch.Record, command partition.Append) *kerr.Error {
	if l.replica.LacksReplicas() {
		return kerr.CoordinatorNotAvailable
	}
	command.Now, command.FromCoordinator = l.replica.node.Host.UnixMilli(), true
	command.Batch = batch.Build(writer, command.Now, records)
	err := l.replica.Propose(l.term, command.Encode()).Wait(host.Forever).Err
	if err == nil {
		err = l.awaitReplicas()
	}
	switch err {
	case kerr.NotLeaderForPartition:
		return kerr.NotCoordinator
	case kerr.KafkaStorageError:
		return kerr.CoordinatorNotAvailable
	}
	return err
}

// awaitReplicas outlasts a node's absence, since the write can no longer be refused.
func (l coordinatorLog) awaitReplicas() *kerr.Error {
	n := l.replica.node
	for {
		if err := l.replica.AwaitReplicas(l.term, host.Forever); err != kerr.NotEnoughReplicasAfterAppend {
			return err
		}
		n.Host.Sleep(n.Config.Tick)
	}
}

func (l coordinatorLog) Confirm() *kerr.Error {
	if !l.replica.Confirm(l.term) {
		return kerr.NotCoordinator
	}
	return nil
}
