// Package ledger copies payments from Kafka into a database, and keeps its offsets
// there too, in the same transaction as the rows. It knows nothing of oncesim.
package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Database is what the sink needs of its database. Each method is one transaction.
type Database interface {
	// Offsets returns the next offset to read of each partition that has one.
	Offsets(context.Context) (map[int32]int64, error)
	// Store inserts a row and moves its partition's offset past it, if ok accepts the offset that it finds there.
	Store(ctx context.Context, payment *kgo.Record, ok func(stored int64) bool) error
}

// Sink is one instance.
type Sink struct {
	Kafka    []kgo.Opt
	Database Database
	// TrustsGroup is a mistake: it takes the group's word that nobody else writes its partitions. An
	// instance that was frozen, or whose call was slow, then writes a row that its successor has written.
	TrustsGroup bool
}

// Run returns when ctx ends, or on an error that calls for a restart. The group only shares out the partitions.
func (s Sink) Run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	resume := func(ctx context.Context, from map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
		stored, err := s.Database.Offsets(ctx)
		if err != nil {
			fail(err)
			return nil, err
		}
		for partition := range from["payments"] {
			from["payments"][partition] = kgo.NewOffset().At(stored[partition])
		}
		return from, nil
	}
	client, err := kgo.NewClient(slices.Concat(s.Kafka, []kgo.Opt{
		kgo.ConsumerGroup("ledger"), kgo.ConsumeTopics("payments"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DisableAutoCommit(), kgo.AdjustFetchOffsetsFn(resume), kgo.BlockRebalanceOnPoll(),
		kgo.SessionTimeout(6 * time.Second), kgo.HeartbeatInterval(time.Second),
	})...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	for ctx.Err() == nil {
		for _, payment := range client.PollFetches(ctx).Records() {
			isNew := func(stored int64) bool { return s.TrustsGroup || payment.Offset >= stored }
			if err := s.Database.Store(ctx, payment, isNew); err != nil {
				return err
			}
		}
		client.AllowRebalance()
	}
	return context.Cause(ctx)
}
