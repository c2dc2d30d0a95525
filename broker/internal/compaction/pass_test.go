package compaction

import "testing"

func TestKeysThatDifferInLengthOrLastByteStayApart(t *testing.T) {
	seen := map[keyHash][]byte{hashKey([]byte{}): {}}
	for length := range 3 * len(keyHash{}) {
		for _, last := range []byte{0, 1} {
			key := append(make([]byte, length), last)
			if other, taken := seen[hashKey(key)]; taken {
				t.Errorf("%x stands for %x too", key, other)
			}
			seen[hashKey(key)] = key
		}
	}
}
