package sim

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"
)

// Streams holds one generator for each name, so that a draw from one leaves
// the others as they were.
type Streams struct {
	seed   uint64
	byName map[string]*stream
	all    []*stream
}

// NewStreams returns the streams that a world of the same seed has.
func NewStreams(seed uint64) *Streams { return &Streams{seed: seed, byName: map[string]*stream{}} }

type stream struct {
	name   string
	source rand.PCG
	rand   *rand.Rand
}

func (s *stream) seed(seed uint64) {
	key := append(binary.BigEndian.AppendUint64(make([]byte, 0, 64), seed), s.name...)
	s.source.Seed(xxhash.Sum64(key), xxhash.Sum64(append(key, 0)))
}

// Rand returns the random stream of that name, which depends on the seed and
// the name alone.
func (all *Streams) Rand(name string) *rand.Rand {
	s := all.byName[name]
	if s == nil {
		s = &stream{name: name}
		s.seed(all.seed)
		s.rand = rand.New(&s.source)
		all.byName[name] = s
		all.all = append(all.all, s)
	}
	return s.rand
}

// Rand returns one of the world's [Streams]. Names that start with "sim/" are the simulator's own.
func (w *World) Rand(name string) *rand.Rand { return w.random.Rand(name) }

// Reseed restarts every stream from a new seed, those already handed out and
// those still to come. It is how a search branches from a common prefix.
func (w *World) Reseed(seed uint64) {
	w.random.seed = seed
	for _, s := range w.random.all {
		s.seed(seed)
	}
}

func chance(random *rand.Rand, p float64) bool { return p > 0 && random.Float64() < p }
