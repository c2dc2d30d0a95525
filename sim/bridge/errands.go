package bridge

import "time"

// Errands does real things on a world's behalf, in the order asked, on goroutines
// that may block. Only the world's owner may use it.
type Errands struct {
	driver *Driver
	last   *errand
}

type errand struct {
	// asked is the world's time. ended is set before done is closed.
	asked time.Duration
	ended time.Time
	done  chan struct{}
}

// Errands returns an empty queue.
func (d *Driver) Errands() *Errands {
	e := &Errands{driver: d, last: &errand{asked: d.worldTime(), ended: time.Now(), done: make(chan struct{})}}
	close(e.last.done)
	return e
}

// Add has fn run once the earlier errands are done.
func (e *Errands) Add(fn func()) {
	previous, next := e.last, &errand{asked: e.driver.worldTime(), done: make(chan struct{})}
	e.last = next
	go func() {
		<-previous.done
		fn()
		next.ended = time.Now()
		close(next.done)
	}()
}

// AddSpaced is Add, and keeps the pause that the world made since it asked for the
// previous errand, even if that one was slow or the world lagged. Closing the
// driver cuts the pause short.
func (e *Errands) AddSpaced(fn func()) {
	previous := e.last
	pause := e.driver.clockTime(e.driver.worldTime() - previous.asked)
	e.Add(func() {
		select {
		case <-time.After(time.Until(previous.ended.Add(pause))):
		case <-e.driver.Closed():
		}
		fn()
	})
}

// Done is closed once the errands added so far are done.
func (e *Errands) Done() <-chan struct{} { return e.last.done }
