package app

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/internal/wiretap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	lengthBytes = 4
	// mostRequestBytes is Kafka's own limit. What begins with more is another protocol, such as TLS.
	mostRequestBytes = 100 << 20
)

// openGateway gives an instance a loopback port of its own for each node, which is
// how its connections are told from those of others. It returns the bootstrap list.
func (r *run) openGateway(l *life, watcher *wiretap.Process) (bootstrap string, err error) {
	ports := map[string]*net.TCPAddr{}
	l.gateway = r.env.Driver.Gateway(l.host, func(socket host.Conn) host.Conn {
		if !l.connected && !l.worker.finished {
			r.startedAt = r.worked
		}
		l.connected = true
		c := &kafkaConn{life: l, ports: ports}
		c.Conn = tap.Watch(watcher.Watch(socket), c.see)
		r.keepAlive(l, socket)
		return c
	})
	var addresses []string
	for _, node := range r.env.Bootstrap {
		if ports[node], err = l.gateway.Listen("127.0.0.1:0", node); err != nil {
			return "", err
		}
		addresses = append(addresses, ports[node].String())
	}
	if r.Listen != "" {
		_, err = l.gateway.Listen(r.Listen, r.env.Bootstrap...)
		return r.Listen, err
	}
	return strings.Join(addresses, ","), nil
}

// keepAlive closes a socket whose node has gone without a word, as TCP's keepalive
// would. Otherwise each power cut costs a client's whole timeout, of up to a minute.
func (r *run) keepAlive(l *life, socket host.Conn) {
	period := r.Values.Millis("keepalive-ms")
	name, _, _ := net.SplitHostPort(socket.RemoteAddress())
	node := r.env.World.Machine(name).Process()
	var check func()
	check = func() {
		if node != nil && node.Alive() {
			l.host.After(period, check)
		} else {
			socket.Close()
		}
	}
	if period > 0 {
		l.host.After(period, check)
	}
}

// kafkaConn is a simulated socket as a real client must have it. A request goes in
// whole, so that a fault on one spares its neighbours, and an answer comes out with
// the client's own ports in place of the nodes' addresses.
type kafkaConn struct {
	host.Conn
	life  *life
	ports map[string]*net.TCPAddr
	// partial is the start of a request, and answers are those that are ready to be read.
	partial []byte
	answers bytes.Buffer
}

func (c *kafkaConn) Write(p []byte) error {
	c.partial = append(c.partial, p...)
	for len(c.partial) >= lengthBytes {
		size := binary.BigEndian.Uint32(c.partial)
		if size > mostRequestBytes {
			c.partial = nil
			c.Close()
			return errors.New("expected Kafka's protocol")
		}
		end := lengthBytes + int(size)
		if len(c.partial) < end {
			break
		}
		frame := c.partial[:end]
		c.partial = c.partial[end:]
		if err := c.Conn.Write(frame); err != nil {
			return err
		}
	}
	return nil
}

func (c *kafkaConn) Read(p []byte, timeout time.Duration) (int, error) {
	for c.answers.Len() == 0 {
		if _, err := c.Conn.Read(p, timeout); err != nil {
			return 0, err
		}
	}
	return c.answers.Read(p)
}

func (c *kafkaConn) see(m *tap.Message) {
	c.life.noteMembership(m)
	if m.Dir == sim.Reply {
		frame := c.readdressed(m)
		c.answers.Write(binary.BigEndian.AppendUint32(nil, uint32(len(frame))))
		c.answers.Write(frame)
	}
}

func (c *kafkaConn) readdressed(m *tap.Message) []byte {
	naming := []kmsg.Key{kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster, kmsg.Produce, kmsg.Fetch}
	if !slices.Contains(naming, kmsg.Key(m.Key)) {
		return m.Frame
	}
	response, err := m.ReadResponse()
	if err != nil {
		return m.Frame // the wiretap complains of it
	}
	changed := false
	eachAddress(response, func(name *string, port *int32) {
		if real := c.ports[net.JoinHostPort(*name, strconv.Itoa(int(*port)))]; real != nil {
			*name, *port, changed = real.IP.String(), int32(real.Port), true
		}
	})
	if !changed {
		return m.Frame
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(m.Correlation))
	if response.IsFlexible() {
		frame = append(frame, 0) // no tagged fields
	}
	return response.AppendTo(frame)
}

func eachAddress(response kmsg.Response, visit func(name *string, port *int32)) {
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			visit(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		visit(&r.Host, &r.Port)
		for i := range r.Coordinators {
			visit(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	case *kmsg.DescribeClusterResponse:
		for i := range r.Brokers {
			visit(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i := range r.Brokers {
			visit(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		for i := range r.Brokers {
			visit(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	}
}
