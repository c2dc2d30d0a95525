package host

import (
	"slices"
	"time"
)

// Signal lets tasks wait for a change. The zero value is ready to use.
type Signal struct {
	waiters []Task
}

// Wait waits for Broadcast, and reports false if the timeout came first.
// Callers check their condition again in a loop.
func (s *Signal) Wait(h Host, timeout time.Duration) bool {
	self := h.Self()
	s.Add(self)
	woken := h.Park(timeout)
	s.Remove(self)
	return woken
}

// Add has the next Broadcast wake t, so that a task can Park on several signals.
func (s *Signal) Add(t Task) {
	if n := len(s.waiters); n == 0 || s.waiters[n-1] != t { // once is enough
		s.waiters = append(s.waiters, t)
	}
}

// Remove undoes Add.
func (s *Signal) Remove(t Task) {
	if i := slices.Index(s.waiters, t); i >= 0 {
		s.waiters = slices.Delete(s.waiters, i, i+1)
	}
}

// Broadcast wakes every waiting task, in the order they began to wait.
func (s *Signal) Broadcast() {
	for _, t := range s.waiters {
		t.Wake()
	}
	clear(s.waiters)
	s.waiters = s.waiters[:0]
}
