package controller

import (
	"slices"
	"testing"

	"github.com/oncesim/oncesim/broker/internal/peer"
)

func nodes(ids ...int32) (set peer.Set) {
	for _, id := range ids {
		set = set.With(id)
	}
	return set
}

func TestSuccessors(t *testing.T) {
	for name, c := range map[string]struct {
		alive, inSync peer.Set
		want          []int32
	}{
		"the least loaded of those in sync goes first": {nodes(2, 3, 4), nodes(1, 2, 3), []int32{3, 2, 3}},
		"with none in sync, each live node is tried":   {nodes(2, 3, 4), nodes(1), []int32{4, 3, 2}},
		"the dead are never asked":                     {nodes(), nodes(1), nil},
	} {
		cluster := Cluster{Alive: c.alive}
		cluster.Load[2], cluster.Load[3] = 5, 2
		var vacancy Vacancy
		var asked []int32
		for range 100 {
			if node := vacancy.Tick(&cluster, c.inSync); node != 0 {
				asked = append(asked, node)
			}
		}
		if !slices.Equal(asked, c.want) {
			t.Errorf("%s: asked %v, want %v", name, asked, c.want)
		}
	}
}
