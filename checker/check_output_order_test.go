package checker

import (
	"testing"

	"github.com/oncesim/oncesim/model"
)

func TestGreedyDealingAcceptsOnlyARealInterleaving(t *testing.T) {
	// One source gives 1 1 2, and the other 1 3.
	places := []resultPlaces{{{1, 0}, {1, 1}, {2, 2}}, {{1, 0}, {3, 1}}}
	for _, tc := range []struct {
		outputs   []model.Digest
		all, want bool
	}{
		{[]model.Digest{1, 1, 1, 3, 2}, true, true},
		{[]model.Digest{1, 2, 1, 1, 3}, true, false},
		{[]model.Digest{2, 1, 3}, false, true},
		{[]model.Digest{2, 3, 1}, false, false},
		{[]model.Digest{1, 1, 1, 1}, false, false},
	} {
		if got := dealsGreedily(places, tc.outputs, tc.all); got != tc.want {
			t.Errorf("%v, all=%v: got %v", tc.outputs, tc.all, got)
		}
	}
}
