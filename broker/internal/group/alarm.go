package group

import (
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// alarm is the one timer of a group.
type alarm struct {
	timer host.Timer
	at    time.Duration
}

// setNoLaterThan keeps a timer that rings early. Heartbeats only push deadlines
// back, so most of them leave it alone.
func (a *alarm) setNoLaterThan(h host.Host, at time.Duration, ring func()) {
	if at == never || a.timer != nil && a.at <= at {
		return
	}
	a.stop()
	a.at = at
	a.timer = h.After(at-h.Now(), func() {
		a.timer = nil
		ring()
	})
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}
