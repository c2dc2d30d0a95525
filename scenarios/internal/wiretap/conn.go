package wiretap

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// answer takes the response to one request.
type answer func(kmsg.Response)

// conn pairs the requests of one connection with their responses.
type conn struct {
	process *Process
	broker  string
	awaited map[*tap.Message]answer
}

// Watch returns a connection that adds what passes through it to the history.
func (p *Process) Watch(c host.Conn) host.Conn {
	watcher := &conn{process: p, broker: c.RemoteAddress(), awaited: map[*tap.Message]answer{}}
	return tap.Watch(c, func(m *tap.Message) {
		if m.Dir == sim.Request {
			watcher.request(m)
		} else {
			watcher.response(m)
		}
	})
}

// request ignores a frame that it cannot decode, which the broker refuses too.
func (c *conn) request(m *tap.Message) {
	request, err := m.ReadRequest()
	if err != nil {
		return
	}
	// The operation comes first, so that its request lies within it.
	finish := c.process.called(request)
	pending := c.process.route(request, c.broker).Call(request)
	if request.Key() == kmsg.Fetch.Int16() {
		finish = c.process.fetch(pending.Fetch())
	}
	if finish == nil && pending == nil {
		return
	}
	c.awaited[m] = func(response kmsg.Response) {
		pending.Answer(response)
		if finish != nil {
			finish(response)
		}
	}
}

func (c *conn) response(m *tap.Message) {
	answer := c.awaited[m.Request]
	if answer == nil {
		return
	}
	delete(c.awaited, m.Request)
	response, err := m.ReadResponse()
	if err != nil {
		c.process.complain(fmt.Errorf("%w to %s from %s: %w", client.ErrMalformed, m.Name(), c.broker, err))
		return
	}
	answer(response)
}
