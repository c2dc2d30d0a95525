package managed

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestMain makes the property tests repeat unless -rapid.seed says otherwise.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func someMembers(count int) (members []*member, everyone []int) {
	for i := range count {
		members = append(members, &member{id: fmt.Sprintf("%04d", i), profile: profile{processID: fmt.Sprint(i / 2)}})
		everyone = append(everyone, i)
	}
	return members, everyone
}

func adopt(members []*member, targets []units) {
	for i, m := range members {
		m.target = targets[i]
	}
}

func TestAssignorsGiveEachUnitToOneTaker(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members, everyone := someMembers(rapid.IntRange(1, 6).Draw(t, "members"))
		for range 3 {
			var pools []pool
			total := 0
			for i := range rapid.IntRange(1, 3).Draw(t, "pools") {
				takers := rapid.SliceOfNDistinct(rapid.SampledFrom(everyone), 1, len(members), rapid.ID).Draw(t, "takers")
				size := rapid.Int32Range(1, 9).Draw(t, "size")
				pools = append(pools, pool{fmt.Sprint(i), size, slices.Sorted(slices.Values(takers))})
				total += int(size)
			}
			even := assignEvenly(members, pools)
			for _, targets := range [][]units{even, assignRanges(members, pools)} {
				if all := slices.Concat(targets...); len(all) != total || len(sorted(all)) != total {
					t.Fatalf("%v does not share out %v", targets, pools)
				}
			}
			for owner, target := range even {
				for _, u := range target {
					takers := pools[number(u.source)].takers
					fuller := slices.ContainsFunc(takers, func(i int) bool { return len(even[i])+1 < len(target) })
					if fuller || !slices.Contains(takers, owner) {
						t.Fatalf("member %d should not have %v in %v", owner, u, even)
					}
				}
			}
			holders := map[string]bool{}
			for i, target := range addStandbys(members, even, pools, 2) {
				for _, u := range target {
					key := fmt.Sprint(members[i].processID, u.as(false))
					if holders[key] {
						t.Fatalf("process %s has %v twice", members[i].processID, u)
					}
					holders[key] = true
				}
			}
			adopt(members, even)
		}
	})
}

func TestANewMemberMovesOnlyItsOwnShare(t *testing.T) {
	members, everyone := someMembers(7)
	for count := 1; count <= len(members); count++ {
		pools := []pool{{"a", 10, everyone[:count]}, {"b", 7, everyone[:count]}}
		targets := assignEvenly(members[:count], pools)
		for i, m := range members[:count-1] {
			if slices.ContainsFunc(targets[i], func(u unit) bool { return !m.target.has(u) }) {
				t.Errorf("with %d members, %v becomes %v", count, m.target, targets[i])
			}
		}
		adopt(members[:count], targets)
	}
}

func BenchmarkAssignEvenly(b *testing.B) {
	members, everyone := someMembers(500)
	pools := []pool{{"a", 4096, everyone}, {"b", 4096, everyone}}
	for b.Loop() {
		assignEvenly(members, pools)
	}
}
