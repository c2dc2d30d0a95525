package bridge

import (
	"context"
	"net"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// Gateway makes a simulated process stand for a real program. The program connects
// to real ports, and the process dials for it, so the program is cut off, delayed
// and reset as that process is. Only the world's owner may use it.
type Gateway struct {
	driver *Driver
	host   host.Host
	wrap   func(host.Conn) host.Conn
	// waiting has the real connections that no socket carries yet. It is nil after Close.
	waiting   map[net.Conn]bool
	listeners []net.Listener
	// open counts the connections, and closedAt is when one last ended.
	open     int
	closedAt time.Duration
}

// Gateway returns one without ports. Each socket that h dials passes through wrap.
// Close it when the process ends.
func (d *Driver) Gateway(h host.Host, wrap func(host.Conn) host.Conn) *Gateway {
	return &Gateway{driver: d, host: h, wrap: wrap, waiting: map[net.Conn]bool{}}
}

// Listen opens a real port, whose connections lead to the world's addresses in
// turn. It does not wait.
func (g *Gateway) Listen(address string, targets ...string) (*net.TCPAddr, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	g.listeners = append(g.listeners, listener)
	go func() {
		for turn := 0; ; turn++ {
			far, err := listener.Accept()
			if err != nil {
				return
			}
			if !g.driver.Do(func() { g.admit(far, targets[turn%len(targets)]) }) {
				hangUp(far, true)
			}
		}
	}()
	return listener.Addr().(*net.TCPAddr), nil
}

func (g *Gateway) admit(far net.Conn, target string) {
	if g.waiting == nil {
		hangUp(far, true)
		return
	}
	g.waiting[far] = true
	g.open++
	g.host.Go("gateway connection", func() {
		defer func() {
			g.open--
			g.closedAt = g.driver.worldTime()
		}()
		socket, err := g.host.Dial(target, dialTimeout)
		delete(g.waiting, far)
		if err != nil {
			hangUp(far, true) // the nearest thing to a refusal, now that it is accepted
			return
		}
		g.driver.Splice(g.host, g.wrap(socket), func(context.Context) (net.Conn, error) { return far, nil })
	})
}

// LastUsed is the world's time when the program last had a connection, whether or
// not that led anywhere. It is zero if there never was one.
func (g *Gateway) LastUsed() time.Duration {
	if g.open > 0 {
		return g.driver.worldTime()
	}
	return g.closedAt
}

// Close frees the ports. The connections end with the process.
func (g *Gateway) Close() {
	for _, listener := range g.listeners {
		_ = listener.Close()
	}
	for far := range g.waiting {
		hangUp(far, true)
	}
	g.waiting = nil
}
