package wiretap

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// answer takes the response to one request.
type answer func(kmsg.Response)

// conn pairs the requests of one connection with their responses.
type conn struct {
	process *Process
	awaited map[*tap.Message]answer
}

// Watch returns a connection that adds what passes through it to the history.
func (p *Process) Watch(c host.Conn) host.Conn {
	watcher := &conn{process: p, awaited: map[*tap.Message]answer{}}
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
	if answer := c.process.called(request); answer != nil {
		c.awaited[m] = answer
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
		panic("wiretap: the broker's " + m.Name() + " response is malformed: " + err.Error())
	}
	answer(response)
}
