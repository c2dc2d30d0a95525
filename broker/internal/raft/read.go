package raft

import (
	"encoding/binary"
	"slices"
	"time"

	etcd "go.etcd.io/raft/v3"

	"github.com/oncesim/oncesim/sim/host"
)

// read waits for ReadIndex, and then for that index to be applied.
type read struct {
	// after is an id below that of every ReadIndex request made since the read began.
	after      uint64
	index      uint64
	leaderOnly bool
	done       bool
	err        error
	waiter     host.Task
}

// readQueue lets the reads that begin together share one ReadIndex request.
type readQueue struct {
	waiting []*read
	// wanted asks for a new request, and lastID is that of the latest.
	wanted bool
	lastID uint64
}

// Confirm waits until a quorum confirms that this replica still leads in term.
// What the machine held when Confirm was called was then current, or is now.
func (g *Group) Confirm(term uint64, timeout time.Duration) error {
	if term == 0 || term != g.ServingTerm() {
		return ErrNotLeader
	}
	if err := g.read(true, timeout); err != nil {
		return err
	}
	if term != g.ServingTerm() {
		return ErrLeaderChanged
	}
	return nil
}

// CatchUp waits until this replica has applied all that was committed, on any
// node, before the call.
func (g *Group) CatchUp(timeout time.Duration) error { return g.read(false, timeout) }

func (g *Group) read(leaderOnly bool, timeout time.Duration) error {
	h, q := g.engine.host, &g.reads
	began := g.Moment()
	r := &read{after: g.engine.nextID, leaderOnly: leaderOnly, waiter: h.Self()}
	q.waiting, q.wanted = append(q.waiting, r), true
	g.touch()
	if !await(h, timeout, &r.done) {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *read) bool { return other == r })
		return host.ErrTimeout
	}
	if r.err == nil {
		g.ObserveRead(began)
	}
	return r.err
}

// issueRead never uses a context twice: etcd 3.6 would take an old heartbeat's
// answer for the new request's, and allow a stale read.
func (g *Group) issueRead() {
	if q := &g.reads; q.wanted {
		q.wanted, q.lastID = false, g.engine.newID()
		g.raw.ReadIndex(binary.BigEndian.AppendUint64(nil, q.lastID))
	}
}

func (q *readQueue) confirm(states []etcd.ReadState) {
	for _, state := range states {
		if len(state.RequestCtx) != 8 {
			continue
		}
		// An id outside this range answers a request of an earlier process.
		id := binary.BigEndian.Uint64(state.RequestCtx)
		for _, r := range q.waiting {
			if r.index == 0 && r.after < id && id <= q.lastID {
				r.index = state.Index
			}
		}
	}
}

func (q *readQueue) release(applied uint64) {
	if len(q.waiting) > 0 {
		q.finish(nil, func(r *read) bool { return r.index != 0 && r.index <= applied })
	}
}

// leaderChanged fails the leader's reads, and repeats the others' request.
func (q *readQueue) leaderChanged() {
	q.finish(ErrLeaderChanged, func(r *read) bool { return r.leaderOnly })
	q.wanted = len(q.waiting) > 0
}

func (q *readQueue) finish(err error, which func(*read) bool) {
	q.waiting = slices.DeleteFunc(q.waiting, func(r *read) bool {
		if which(r) {
			r.done, r.err = true, err
			r.waiter.Wake()
		}
		return r.done
	})
}
