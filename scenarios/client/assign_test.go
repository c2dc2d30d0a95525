package client

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestShareNeverHandsOverAnOwnedPartition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		all := appendPartitions(nil, "t", []int32{0, 1, 2, 3, 4, 5, 6}[:1+random.IntN(7)])
		claims := make([]claim, 1+random.IntN(4))
		owner := map[Partition]int{}
		for _, p := range all {
			if member := random.IntN(len(claims) + 1); member < len(claims) {
				claims[member].owned, owner[p] = append(claims[member].owned, p), member
			}
		}
		for member, owned := range share(all, claims, random.IntN(9)) {
			for _, p := range owned {
				if before, ok := owner[p]; ok && before != member {
					t.Fatalf("%v went from member %d straight to %d", p, before, member)
				}
			}
			claims[member].owned = owned
		}
		second := slices.Concat(share(all, claims, 0)...)
		if slices.SortFunc(second, Partition.Compare); !slices.Equal(second, all) {
			t.Fatalf("a second round shared out %v of %v", second, all)
		}
	}
}

func TestShareBelievesTheLaterGeneration(t *testing.T) {
	p := []Partition{{"t", 0}}
	if got := share(p, []claim{{3, p}, {5, p}}, 0); len(got[0]) != 0 || len(got[1]) != 1 {
		t.Errorf("got %v", got)
	}
}
