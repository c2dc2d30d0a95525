package apptest

import (
	"context"
	"io"
	"net"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
)

// Instance is one life of one process of the application.
type Instance struct {
	// Name is worker-1, worker-2 and so on. It stays the same across restarts, and
	// a zombie shares it with its replacement, so it suits a transactional id.
	Name string
	// Brokers are the addresses to bootstrap from.
	Brokers []string
	// Log takes lines for the report, and marks each with the time and this instance.
	Log io.Writer

	life *guest.Instance
}

// Dial is net.Dialer.DialContext on the simulated network.
func (in *Instance) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return in.life.Dial(ctx, network, address)
}

// ErrCallFailed is in the error of a call that a fault has struck. As with a
// timeout, the caller cannot tell whether the call took effect.
var ErrCallFailed = guest.ErrCallFailed

// Call is one round trip to the service with that name, which is one of [App.Calls].
// service is the test's fake of it, and returns the effects that it had and its error.
// Services run one at a time, so they need no locks, and must not block.
//
// Faults make a call fail before or after service runs, delay it, and crash or freeze
// the instance on either side. If ctx ends on the way, service may run after Call has returned.
func (in *Instance) Call(ctx context.Context, name string, service func() ([]Record, error)) error {
	return in.life.Call(ctx, name, func() ([]model.Message, error) {
		effects, err := service()
		return messages(effects), err
	})
}

// Outside is a [Instance.Call] that takes no time, and that no fault aims at.
// A frozen instance's call waits. A crashed one's fails, and service is not run.
func (in *Instance) Outside(service func() []Record) error {
	return in.life.Outside(func() ([]model.Message, error) { return messages(service()), nil })
}
