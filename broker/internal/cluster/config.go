package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/nodeconfig"
)

// Endpoint is where a node is reached.
type Endpoint struct {
	Host string
	Port int32
}

func withDefaults(c nodeconfig.Config) nodeconfig.Config {
	c.Listen = cmp.Or(c.Listen, c.Nodes[c.NodeID-1])
	c.Tick = cmp.Or(c.Tick, 100*time.Millisecond)
	c.ElectionTicks = cmp.Or(c.ElectionTicks, 10)
	c.CheckpointBytes = cmp.Or(c.CheckpointBytes, 16<<20)
	c.CatchUpEntries = cmp.Or(c.CatchUpEntries, 1024)
	c.SnapshotChunkBytes = cmp.Or(c.SnapshotChunkBytes, 512<<10)
	c.AppendBytes = cmp.Or(c.AppendBytes, 1<<20)
	c.AppendsInFlight = cmp.Or(c.AppendsInFlight, 256)
	c.IdleLinks = cmp.Or(c.IdleLinks, 16)
	c.ProducerIDBlock = cmp.Or(c.ProducerIDBlock, 1000)
	c.ScrubChunkBytes = cmp.Or(c.ScrubChunkBytes, 1<<20)
	c.ReserveBytes = cmp.Or(c.ReserveBytes, 8<<20)
	c.TransactionVersion = cmp.Or(c.TransactionVersion, 2)
	c.InternalPartitions = cmp.Or(c.InternalPartitions, 4)
	c.CleanupInterval = cmp.Or(c.CleanupInterval, 15*time.Second)
	c.TransactionScanInterval = cmp.Or(c.TransactionScanInterval, time.Second)
	c.ProducerExpiry = cmp.Or(c.ProducerExpiry, 24*time.Hour)
	c.TransactionalIDExpiry = cmp.Or(c.TransactionalIDExpiry, 7*24*time.Hour)
	c.MinSessionTimeout = cmp.Or(c.MinSessionTimeout, 6*time.Second)
	c.InitialRebalanceDelay = cmp.Or(c.InitialRebalanceDelay, 3*time.Second)
	c.GroupSessionTimeout = cmp.Or(c.GroupSessionTimeout, 45*time.Second)
	c.GroupHeartbeatInterval = cmp.Or(c.GroupHeartbeatInterval, min(5*time.Second, c.GroupSessionTimeout/3))
	c.OffsetsRetention = cmp.Or(c.OffsetsRetention, 7*24*time.Hour)
	c.SCRAMIterations = cmp.Or(c.SCRAMIterations, 4096)
	c.MaxFrameBytes = cmp.Or(c.MaxFrameBytes, 16<<20)
	c.MaxDecompressedBytes = cmp.Or(c.MaxDecompressedBytes, 64<<20)
	c.MaxConnections = cmp.Or(c.MaxConnections, 4096)
	c.MaxFetchSessions = cmp.Or(c.MaxFetchSessions, 1000)
	c.MemoryBytes = cmp.Or(c.MemoryBytes, 96<<20)
	c.BacklogBytes = cmp.Or(c.BacklogBytes, c.MemoryBytes/6)
	c.WorkSliceBytes = cmp.Or(c.WorkSliceBytes, 256<<10)
	return c
}

// complete fills in the defaults, and names the first field that is wrong.
func complete(c nodeconfig.Config) (nodeconfig.Config, error) {
	if len(c.Nodes) < 1 || len(c.Nodes) > peer.MaxNodes {
		return c, fmt.Errorf("a cluster has 1 to %d nodes, not %d", peer.MaxNodes, len(c.Nodes))
	}
	if c.NodeID < 1 || int(c.NodeID) > len(c.Nodes) {
		return c, fmt.Errorf("the node id must be from 1 to %d, not %d", len(c.Nodes), c.NodeID)
	}
	c = withDefaults(c)
	for _, field := range []struct {
		name               string
		value, least, most int64
	}{
		{"Tick", int64(c.Tick), int64(time.Millisecond), int64(time.Hour)},
		{"ElectionTicks", int64(c.ElectionTicks), 3, 1000},
		{"CheckpointBytes", int64(c.CheckpointBytes), 1, 1 << 30},
		{"CatchUpEntries", int64(c.CatchUpEntries), 1, math.MaxInt32},
		{"SnapshotChunkBytes", int64(c.SnapshotChunkBytes), 1, 16 << 20},
		{"AppendBytes", int64(c.AppendBytes), 1, 8 << 20},
		{"AppendsInFlight", int64(c.AppendsInFlight), 1, 1 << 16},
		{"IdleLinks", int64(c.IdleLinks), 1, 1 << 10},
		{"ProducerIDBlock", int64(c.ProducerIDBlock), 1, 1 << 20},
		{"IndexChunkBytes", int64(c.IndexChunkBytes), 0, 1 << 20},
		{"ReadWindowBytes", int64(c.ReadWindowBytes), 0, 16 << 20},
		{"LoadedIndexes", int64(c.LoadedIndexes), 0, 1 << 10},
		{"CompactionStepBytes", int64(c.CompactionStepBytes), 0, 8 << 20},
		{"SegmentFileBytes", int64(c.SegmentFileBytes), 0, 64 << 20},
		{"ScrubChunkBytes", int64(c.ScrubChunkBytes), 1, 16 << 20},
		{"ReserveBytes", int64(c.ReserveBytes), 1, 1 << 30},
		{"TransactionVersion", int64(c.TransactionVersion), 1, 2},
		{"InternalPartitions", int64(c.InternalPartitions), 1, metadata.MaxPartitionsPerTopic},
		{"CleanupInterval", int64(c.CleanupInterval), 1, math.MaxInt64},
		{"CompactionKeys", int64(c.CompactionKeys), 0, 1 << 18},
		{"TransactionScanInterval", int64(c.TransactionScanInterval), 1, math.MaxInt64},
		{"ProducerExpiry", int64(c.ProducerExpiry), 1, math.MaxInt64},
		{"TransactionalIDExpiry", int64(c.TransactionalIDExpiry), 1, math.MaxInt64},
		{"GroupSessionTimeout", int64(c.GroupSessionTimeout), int64(3 * time.Millisecond), int64(time.Hour)},
		{"GroupHeartbeatInterval", int64(c.GroupHeartbeatInterval), int64(time.Millisecond), int64(c.GroupSessionTimeout) - 1},
		{"StandbyReplicas", int64(c.StandbyReplicas), 0, 100},
		{"OffsetsRetention", int64(c.OffsetsRetention), int64(time.Millisecond), math.MaxInt64},
		{"GroupBytes", int64(c.GroupBytes), 0, 16 << 20},
		{"FirstProducerEpoch", int64(c.FirstProducerEpoch), 0, math.MaxInt16 - 1},
		{"FirstSequence", int64(c.FirstSequence), 0, math.MaxInt32},
		{"SCRAMIterations", int64(c.SCRAMIterations), 1, 1 << 20},
		{"MaxFrameBytes", int64(c.MaxFrameBytes), 1 << 10, 512 << 20},
		{"MaxDecompressedBytes", int64(c.MaxDecompressedBytes), 1, math.MaxInt32},
		{"MaxConnections", int64(c.MaxConnections), 1, math.MaxInt32},
		{"MaxFetchSessions", int64(c.MaxFetchSessions), 1, 1 << 16},
		{"MemoryBytes", int64(c.MemoryBytes), 1 << 10, math.MaxInt32},
		{"BacklogBytes", int64(c.BacklogBytes), 1, math.MaxInt32},
		{"WorkSliceBytes", int64(c.WorkSliceBytes), 64, 16 << 20},
	} {
		if field.value < field.least || field.value > field.most {
			return c, fmt.Errorf("%s must be from %d to %d, not %d", field.name, field.least, field.most, field.value)
		}
	}
	if c.EnforceACLs && len(c.SuperUsers) == 0 {
		return c, errors.New("enforcing ACLs needs a super user, or nobody could grant anything")
	}
	if err := errors.Join(metadata.ValidateConfigs(c.TopicDefaults), metadata.ValidateConfigs(c.InternalTopicConfigs)); err != nil {
		return c, err
	}
	return c, metadata.CheckFrameSize(c.TopicDefaults, c.MaxFrameBytes)
}

func parseEndpoints(addresses []string) ([]Endpoint, error) {
	endpoints := make([]Endpoint, len(addresses))
	for i, address := range addresses {
		name, digits, err := net.SplitHostPort(address)
		port, portErr := strconv.ParseUint(digits, 10, 16)
		if err != nil || portErr != nil || name == "" {
			return nil, fmt.Errorf("the address of node %d is %q; expected HOST:PORT", i+1, address)
		}
		endpoints[i] = Endpoint{name, int32(port)}
	}
	return endpoints, nil
}
