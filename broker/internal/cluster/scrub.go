package cluster

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/broker/internal/datadir"
)

const (
	// A round of the scrub has scrubSteps steps, each over its share of the replicas.
	scrubSteps       = 12
	longestScrubRest = 5 * time.Second
	// scrubFileCost is the least that a file counts for, of what the scrub reads in one tick.
	scrubFileCost = 16 << 10
)

// scrubber reads all data files in turn, so that rot is found while the other
// nodes still hold good copies.
type scrubber struct {
	node *Node
	// read is the bytes since it last slept.
	read int
}

func (n *Node) scrub() {
	s := scrubber{node: n}
	// A node that restarts often would otherwise never reach its last replicas.
	for step := n.Host.Rand().IntN(scrubSteps); ; step = (step + 1) % scrubSteps {
		n.Host.Sleep(min(n.Config.CleanupInterval, longestScrubRest))
		s.read = 0
		for _, r := range n.replicas {
			if int(r.Group.ID()%scrubSteps) == step {
				s.scrub(r)
			}
		}
	}
}

func (s *scrubber) scrub(r *Replica) {
	files := r.Log.Files()
	for len(files) > 0 && r.exists() {
		rested, err := s.verify(files[0])
		current := files
		if rested {
			// Files may have been retired, and deleted, meanwhile.
			current = stillIn(r.Log.Files(), files)
		}
		verified := len(current) > 0 && current[0] == files[0]
		if verified && r.Check(err) != nil {
			return
		}
		files = current
		if verified {
			files = files[1:]
		}
	}
	// Retention may have removed the damage. A coordinator's log has no such way out.
	if r.exists() && !r.Topic.Internal {
		r.Group.NoteSound()
	}
}

// stillIn returns those of files that current lists.
func stillIn(current, files []datadir.FileRef) []datadir.FileRef {
	listed := make(map[datadir.FileID]bool, len(current))
	for _, ref := range current {
		listed[ref.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(files), func(ref datadir.FileRef) bool { return !listed[ref.ID] })
}

func (s *scrubber) verify(ref datadir.FileRef) (rested bool, err error) {
	n := s.node
	f, err := n.dir.Pin(ref)
	if err != nil {
		return false, err
	}
	defer f.Close()
	n.Scrubbing = true
	err = f.Stream(n.Config.ScrubChunkBytes, func(chunk []byte) error {
		s.read += max(len(chunk), scrubFileCost)
		if s.read >= n.Config.ScrubChunkBytes {
			s.read, rested = 0, true
			n.Host.Sleep(n.Config.Tick)
		}
		return nil
	})
	n.Scrubbing = false
	return rested, err
}
