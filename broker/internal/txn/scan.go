package txn

import (
	"slices"
	"time"
)

// scan aborts overdue transactions and forgets idle ids, until the term ends.
func (c *Coordinator) scan() {
	for c.pause(c.config.ScanInterval) {
		var due []string
		for id, s := range c.ids {
			if c.overdue(s) || c.expired(s) {
				due = append(due, id)
			}
		}
		slices.Sort(due)
		for _, id := range due {
			c.host.Go("txn-expiry", func() { c.expire(id) })
		}
	}
}

// expire looks again at each step, since a request may have come in between.
func (c *Coordinator) expire(id string) {
	s := c.ids[id]
	if s != nil && c.expired(s) {
		if c.change(id, nil, nil) == nil {
			c.host.Probe(probeExpired)
		}
		return
	}
	d := c.judge(id, nil, func(e *Entry, f facts) decision {
		if e == nil || !c.overdue(c.ids[id]) {
			return decision{}
		}
		return forceAbort(e, f)
	})
	if d.next != nil {
		c.host.Probe(probeTimedOut)
	}
}

func (c *Coordinator) overdue(s *slot) bool {
	if s.busy || s.entry.State != Ongoing {
		return false
	}
	timeout := int64(s.entry.TimeoutMs)
	return c.host.UnixMilli()-s.entry.StartedAt > timeout || c.host.Now()-s.openedAt > time.Duration(timeout)*time.Millisecond
}

func (c *Coordinator) expired(s *slot) bool {
	return !s.busy && !s.entry.Unfinished() && c.host.UnixMilli()-s.entry.UpdatedAt > c.config.IDExpiry.Milliseconds()
}
