package client

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKeysGoWhereFranzGoSendsThem(t *testing.T) {
	const partitions = 1_000_003
	theirs := kgo.StickyKeyPartitioner(nil).ForTopic("t")
	for key := []byte{}; len(key) < 40; key = append(key, byte(len(key)*97)) {
		got, want := PartitionOf(key, partitions), theirs.Partition(&kgo.Record{Key: key}, partitions)
		if int(got) != want {
			t.Errorf("key %x: got partition %d, want %d", key, got, want)
		}
	}
}
