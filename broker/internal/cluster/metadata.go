package cluster

import (
	"encoding/binary"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/broker/internal/partlog"
	"github.com/oncesim/oncesim/broker/internal/raft"
	"github.com/oncesim/oncesim/sim/host"
)

// metadataMachine applies metadata commands, and keeps the replicas in step.
type metadataMachine struct{ *Node }

func (m metadataMachine) Apply(_ uint64, command []byte) (any, error) {
	if len(command) == 0 {
		return nil, nil
	}
	result, err := m.Metadata.Apply(command)
	if err != nil {
		return nil, err
	}
	return result, m.followTopics()
}

func (m metadataMachine) Image() datadir.Image { return m.Metadata.Image() }

func (m metadataMachine) Restore(image datadir.Image) error {
	if err := m.Metadata.Restore(image); err != nil {
		return err
	}
	return m.followTopics()
}

func (m metadataMachine) Lead(term uint64) error {
	if term != 0 {
		m.Host.Go("internal-topics", func() { m.createInternalTopics(term) })
	}
	return nil
}

// followTopics does nothing during recovery, when the metadata is still behind
// the partitions on disk.
func (n *Node) followTopics() error {
	if !n.started || n.topicsVersion == n.Metadata.TopicsVersion() {
		return nil
	}
	return n.reconcile()
}

// reconcile opens a replica for each partition in the metadata, and drops the others.
func (n *Node) reconcile() error {
	n.topicsVersion = n.Metadata.TopicsVersion()
	var deleted []*raft.Group
	for _, r := range n.replicas {
		if n.Metadata.TopicByID(r.Topic.ID) == nil {
			deleted = append(deleted, r.Group)
			r.Log.Retire()
			n.producerIDs = producerIDs{} // so that a later producer's id shows that it never knew the topic
		}
	}
	if err := n.engine.Drop(deleted); err != nil {
		return err
	}
	var all []*Replica
	byTopic := make(map[string][]*Replica, len(n.byTopic)+1)
	for _, topic := range n.Metadata.Topics() {
		replicas := n.byTopic[topic.Name]
		if len(replicas) > 0 && replicas[0].Topic.ID != topic.ID {
			replicas = nil
		}
		if len(replicas) == 0 || replicas[0].Topic != topic {
			var err error
			if replicas, err = n.updateReplicas(topic, replicas); err != nil {
				return err
			}
		}
		byTopic[topic.Name], all = replicas, append(all, replicas...)
	}
	n.replicas, n.byTopic = all, byTopic
	return nil
}

func (n *Node) updateReplicas(topic *metadata.Topic, replicas []*Replica) ([]*Replica, error) {
	s := metadata.Resolve(n.Config.TopicDefaults, topic.Configs)
	config := partition.Config{
		Compact: s.Compact, Delete: s.Delete, LogAppendTime: s.LogAppendTime, SegmentBytes: s.SegmentBytes, SegmentMs: s.SegmentMs,
		RetentionMs: s.RetentionMs, RetentionBytes: s.RetentionBytes, DeleteRetentionMs: s.DeleteRetentionMs,
		MinCompactionLagMs: s.MinCompactionLagMs, MaxCompactionLagMs: s.MaxCompactionLagMs, MinDirtyRatio: s.MinDirtyRatio,
		MaxDecompressedBytes: n.Config.MaxDecompressedBytes, PassKeys: n.Config.CompactionKeys, Work: n.Work,
		StepBytes: int64(n.Config.CompactionStepBytes), Eager: n.Config.EagerSegments,
		FileBytes: int64(n.Config.SegmentFileBytes),
		Limits: partlog.Limits{
			ChunkBytes: int64(n.Config.IndexChunkBytes), WindowBytes: n.Config.ReadWindowBytes,
			LoadedFooters: n.Config.LoadedIndexes,
		},
	}
	for _, r := range replicas {
		r.Topic, r.Settings = topic, s
		r.Log.Configure(config)
	}
	for index := len(replicas); index < len(topic.Partitions); index++ {
		p := topic.Partitions[index]
		r := &Replica{node: n, Topic: topic, Index: int32(index), Settings: s, Log: partition.New(n.dir, n.Host.Probe, config)}
		r.name = fmt.Sprintf("%s-%d", topic.Name, index)
		r.Log.ObserveCompaction = r.observeCompacted
		var err error
		if r.Group, err = n.engine.Open(raft.GroupID(p.Group), r.name, p.Voters, r); err != nil {
			return nil, err
		}
		// New partitions take turns at the nodes, without waiting for the controller.
		if n.started && int32(p.Group%uint64(len(n.Endpoints)))+1 == n.Config.NodeID {
			r.Group.Stand()
		}
		replicas = append(replicas, r)
	}
	return replicas, nil
}

func (n *Node) createInternalTopics(term uint64) {
	for _, name := range [...]string{metadata.TransactionsTopic, metadata.OffsetsTopic} {
		for n.metadataGroup.ServingTerm() == term && n.Metadata.Topic(name) == nil {
			configs := map[string]string{"cleanup.policy": "compact"}
			if _, ok := n.Config.TopicDefaults["segment.bytes"]; !ok {
				// A new coordinator reads its whole partition, and only closed segments are compacted.
				configs["segment.bytes"] = "4194304"
			}
			maps.Copy(configs, n.Config.InternalTopicConfigs)
			result := n.Submit(metadata.CreateTopic{
				Name: name, ID: n.NewTopicID(), Partitions: n.Config.InternalPartitions, Configs: configs, Internal: true, Voters: n.Voters(),
			}, host.Forever/2)
			if result.Err != nil {
				n.Host.Sleep(n.Config.Tick)
			}
		}
	}
}

// NewTopicID draws an id for a topic.
func (n *Node) NewTopicID() (id [16]byte) {
	// The top bits keep it from being zero, or from printing with a leading dash.
	binary.BigEndian.PutUint64(id[:], n.Host.Rand().Uint64()>>2|1<<62)
	binary.BigEndian.PutUint64(id[8:], n.Host.Rand().Uint64())
	return id
}

// Voters are the raft ids with which to found a new partition.
func (n *Node) Voters() []uint64 { return n.metadataGroup.CurrentMembers(n.identity.Founders) }

// Patience is how long a request waits for a quorum: enough for an election.
func (n *Node) Patience() time.Duration { return 2 * n.mesh.Timeout() }

// Submit proposes a metadata command, and waits until this node has applied it.
// After REQUEST_TIMED_OUT the command may still take effect.
func (n *Node) Submit(command metadata.Command, timeout time.Duration) metadata.Result {
	result, err := n.metadataGroup.Submit(command.Encode(), timeout)
	if err != nil {
		return metadata.Result{Err: kerr.RequestTimedOut, Message: "the metadata quorum did not answer: " + err.Error()}
	}
	return result.(metadata.Result)
}

// CatchUp waits until Metadata holds every change acknowledged before the call,
// and reports false if this node cannot find out.
func (n *Node) CatchUp() bool { return n.metadataGroup.CatchUp(n.mesh.Timeout()) == nil }

// MetadataGroup is the raft group whose leader is the controller.
func (n *Node) MetadataGroup() *raft.Group { return n.metadataGroup }

// producerIDs is the block of ids that this process has reserved.
type producerIDs struct{ next, end int64 }

// NewProducerID returns an id that nobody has had.
func (n *Node) NewProducerID() (int64, *kerr.Error) {
	ids := &n.producerIDs
	if ids.next == ids.end {
		block := int64(n.Config.ProducerIDBlock)
		result := n.Submit(metadata.ReserveProducerIDs{Count: block}, n.Patience())
		if result.Err != nil {
			return -1, kerr.CoordinatorLoadInProgress
		}
		ids.next, ids.end = result.FirstProducerID, result.FirstProducerID+block
	}
	ids.next++
	return ids.next - 1, nil
}
