package wire

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/budget"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// decodedGrowth is roughly what a request's items come to in memory, with
	// their answers, for each of its bytes. Produce is mostly records, which stay as they are.
	decodedGrowth = 16
	// accessesPerSlice is how many reads or writes of a partition, however small, make a slice of work.
	accessesPerSlice = 64
	// While others wait for memory, a client has clientPatience to send or read
	// what it holds memory for, and more for each byte, at leastClientSpeed.
	clientPatience   = time.Second
	leastClientSpeed = 4 << 20 // bytes a second
)

// memory is the node's budget for clients: a third each for requests, for
// responses, and for responses that were built before their size was known. Fetch
// sessions may take a quarter of the last.
//
// It cannot deadlock. A connection takes from largeRequest, requests and then
// responses or search, in that order, and each share whole. Calls between nodes,
// for which a request may wait, take nothing. A request that waits for other
// clients gives its share up, and a client that sits on one is cut off.
type memory struct {
	requests, responses *budget.Pool
	// largeRequest lets in one at a time, so that there is room for ordinary ones.
	largeRequest *budget.Pool
	// search lets one search by time hold its batches.
	search *budget.Pool
	third  int
	// allowance is what a connection may hold without asking, so that
	// heartbeats, commits and small fetches never wait.
	allowance int
}

func newMemory(h host.Host, bytes int) memory {
	third := bytes / 3
	return memory{
		requests: budget.NewPool(h, third), responses: budget.NewPool(h, third),
		largeRequest: budget.NewPool(h, 1), search: budget.NewPool(h, 1),
		third: third, allowance: bytes / 2048,
	}
}

// share is what one connection holds of a pool.
type share struct {
	pool *budget.Pool
	size int
}

func (s *share) take(size int) {
	s.give()
	s.pool.Take(size)
	s.size = size
}

// resize never waits, since the memory is in use already.
func (s *share) resize(size int) {
	s.pool.Overdraw(size)
	s.give()
	s.size = size
}

func (s *share) give() {
	s.pool.Give(s.size)
	s.size = 0
}

func (s *share) wanted() bool { return s.size > 0 && s.pool.Contended() }

// shares is all that one connection holds.
type shares struct {
	large, request, response share
	// due is when the client should have sent its request or read its response,
	// and host.Forever while it is not the client that the connection waits for.
	due time.Duration
}

func (m *memory) newShares() shares {
	return shares{
		large: share{pool: m.largeRequest}, request: share{pool: m.requests}, response: share{pool: m.responses},
		due: host.Forever,
	}
}

func (s *shares) giveRequest() {
	s.request.give()
	s.large.give()
}

func (s *shares) giveAll() {
	s.giveRequest()
	s.response.give()
	s.due = host.Forever
}

func (s *shares) wanted() bool { return s.large.wanted() || s.request.wanted() || s.response.wanted() }

func (s *shares) awaitClient(now time.Duration, bytes int) {
	s.due = now + clientPatience + time.Duration(bytes)*time.Second/leastClientSpeed
}

// nextFrame waits for a request, and reads it once there is memory for it.
func (c *connection) nextFrame(timeout time.Duration) ([]byte, error) {
	size, key, err := c.frames.Peek(2, timeout)
	if err != nil {
		return nil, err
	}
	weight := size * decodedGrowth
	if len(key) == 2 && int16(binary.BigEndian.Uint16(key)) == kmsg.Produce.Int16() {
		weight = size
	}
	exempt := c.fromNode || peer.IsNodeFrame(key) && size <= greetingFrameBytes
	if !exempt && weight > c.memory.allowance {
		if weight > c.memory.third/8 {
			c.held.large.take(1)
		}
		// More than half would shut out the ordinary ones.
		c.held.request.take(min(weight, max(size, c.memory.third/2)))
		c.held.awaitClient(c.host.Now(), size)
	}
	frame, err := c.frames.Next(timeout)
	c.held.due = host.Forever
	return frame, err
}

// drain follows each response. A client that leaves much unread is charged for
// it, and is not served until it has caught up.
func (c *connection) drain() error {
	defer c.held.giveAll()
	c.held.giveRequest()
	if !c.fromNode {
		c.frames.Shrink(keptFrameBytes)
	}
	queued := c.conn.Queued()
	if queued <= c.memory.allowance && !c.hangUp {
		return nil
	}
	if !c.fromNode {
		c.held.response.resize(queued)
		c.held.awaitClient(c.host.Now(), queued)
		c.shedOverdraft()
	}
	err := c.conn.Flush(greetingTimeout)
	if err != nil {
		c.conn.Abort()
	}
	return err
}

// shedOverdraft cuts off other clients that have not read their responses, the
// slowest first, until those fit their two thirds.
func (c *connection) shedOverdraft() {
	for c.memory.responses.Used()+c.sessions.bytes > 2*c.memory.third {
		var slowest *connection
		for _, other := range c.clients {
			unread := other != c && other.held.response.size > 0 && other.held.due != host.Forever
			if unread && (slowest == nil || other.held.due < slowest.held.due) {
				slowest = other
			}
		}
		if slowest == nil {
			return
		}
		slowest.evict()
	}
}

// reclaim takes back what clients hold and do not use: memory that others wait
// for, and the waits of those that have gone.
func (s *Server) reclaim() {
	for !s.stopped {
		s.host.Sleep(2 * s.node.Config.Tick)
		now := s.host.Now()
		for _, c := range slices.Backward(s.clients) { // so that one may leave the list
			switch {
			case now > c.held.due && c.held.wanted():
				c.evict()
			case c.poller != nil && !c.mayPoll():
				c.poller.Wake()
			case c.awaitsGroup && c.conn.HungUp():
				// Its task stays until the rebalance ends, as its member does.
				c.conn.Close()
				s.forget(c)
			}
		}
	}
}

func (c *connection) evict() {
	if c.host.Tracing() {
		c.host.Trace("connection-evicted", "remote", c.conn.RemoteAddress(),
			"request-bytes", c.held.request.size, "unread-bytes", c.held.response.size)
	}
	c.conn.Abort()
	c.held.giveAll()
}

// pace counts work on one item of a request. It waits only once the request has
// used a whole slice by itself, which takes thousands of items or of ACLs.
func (c *connection) pace(bytes int) {
	c.itemWork += bytes
	if c.itemWork >= c.node.Config.WorkSliceBytes {
		c.node.Work.Spend(c.itemWork)
		c.itemWork = 0
		c.node.Work.Pause()
	}
}
