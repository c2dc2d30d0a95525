package raft

import (
	"slices"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/peer"
)

// ShareProgress tells the other nodes how far this replica has got with work
// that is not replicated, such as compaction.
func (g *Group) ShareProgress(progress int64) {
	e := g.engine
	if own := &g.progress[e.self.Node()]; *own != progress {
		*own = progress
		e.tellAll(g.encodeProgress)
	}
}

// receiveProgress answers a node's first word of it. That node may have opened
// the group only after this one last spoke, and an idle group would not speak again.
func (g *Group) receiveProgress(from peer.ID, progress int64) {
	known := &g.progress[from.Node()]
	if w := g.engine.mesh.To(from); w != nil && *known == 0 {
		g.encodeProgress(w)
	}
	*known = progress
}

// LeastProgress is the least that any node has shared, or 0 if one has not.
func (g *Group) LeastProgress() int64 { return slices.Min(g.progress[1 : g.engine.mesh.Size()+1]) }

func (g *Group) encodeProgress(w *codec.Writer) {
	if progress := g.progress[g.engine.self.Node()]; progress != 0 {
		w.Byte(messageProgress)
		w.Uint(uint64(g.id))
		w.Int(progress)
	}
}
