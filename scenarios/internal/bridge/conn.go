package bridge

import (
	"context"
	"net"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

const (
	// dialTimeout is about when Linux gives up.
	dialTimeout = 2 * time.Minute
	readBytes   = 16 << 10
)

// conn reads through a pipe, which gives it deadlines. Each write goes to the
// simulated connection whole, and never waits.
type conn struct {
	net.Conn
	bridge    *Bridge
	simulated host.Conn
	remote    simulatedAddress
}

type simulatedAddress string

func (simulatedAddress) Network() string  { return "tcp" }
func (a simulatedAddress) String() string { return string(a) }

func (b *Bridge) wrap(simulated host.Conn, address string) net.Conn {
	near, far := net.Pipe()
	c := &conn{Conn: near, bridge: b, simulated: simulated, remote: simulatedAddress(address)}
	go c.pump(far)
	return c
}

// pump copies what arrives until either end fails. The reader then sees io.EOF.
func (c *conn) pump(to net.Conn) {
	defer to.Close()
	buf := make([]byte, readBytes)
	for {
		var n int
		err := c.bridge.await(context.Background(), func(host.Host) (err error) {
			n, err = c.simulated.Read(buf, host.Forever)
			return err
		})
		if err == nil {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	var err error
	if stopped := c.bridge.Do(func() { err = c.simulated.Write(p) }); stopped != nil {
		err = stopped
	}
	if err != nil {
		return 0, &net.OpError{Op: "write", Net: "tcp", Addr: c.remote, Err: err}
	}
	return len(p), nil
}

func (c *conn) Close() error {
	_ = c.bridge.Do(c.simulated.Close) // A stopped bridge has nothing left to close.
	return c.Conn.Close()
}

func (c *conn) RemoteAddr() net.Addr { return c.remote }

// A pipe refuses a deadline once its far end has closed. A socket does not, and
// leaves the news to the next read or write.

func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) SetReadDeadline(t time.Time) error {
	_ = c.Conn.SetReadDeadline(t)
	return nil
}
