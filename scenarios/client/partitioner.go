package client

import "encoding/binary"

// PartitionOf chooses among so many partitions for a key, as the default
// partitioners of Java and franz-go do: by its murmur2 hash.
func PartitionOf(key []byte, partitions int) int32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * multiplier
		word = (word ^ word>>24) * multiplier
		hash = hash*multiplier ^ word
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	hash ^= hash >> 15
	return int32(hash&(1<<31-1)) % int32(partitions)
}
