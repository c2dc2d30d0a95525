package model

import (
	"cmp"
	"slices"
)

// clientOps finds the operations of one client by id. Ids mostly rise, and then a list does that in a fraction of
// a map's time and memory.
type clientOps struct {
	name   string
	rising []*Op
	// others came after one with a greater id.
	others map[int64]*Op
}

func (c *clientOps) isBeyond(id int64) bool {
	return len(c.rising) == 0 || id > c.rising[len(c.rising)-1].ID
}

// find returns nil if no operation has the id.
func (c *clientOps) find(id int64) *Op {
	if c.isBeyond(id) {
		return nil
	}
	i, found := slices.BinarySearchFunc(c.rising, id, func(op *Op, id int64) int { return cmp.Compare(op.ID, id) })
	if found {
		return c.rising[i]
	}
	return c.others[id]
}

func (c *clientOps) add(op *Op) {
	if c.isBeyond(op.ID) {
		c.rising = append(c.rising, op)
		return
	}
	if c.others == nil {
		c.others = map[int64]*Op{}
	}
	c.others[op.ID] = op
}
