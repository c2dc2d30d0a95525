package conformance

import (
	"encoding/binary"
	"fmt"
	"net"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

const (
	// patience bounds every wait. Only a failing test comes near it.
	patience = time.Minute
	clientID = "conformance"
)

// client sends raw requests from one task.
type client struct {
	host  host.Host
	nodes []string
	// prefix keeps the names of one test apart from the others on a cluster.
	prefix string
	// user logs in with its name as password, unless it is empty.
	user string

	conns  []*connection
	routes map[route]string
}

type connection struct {
	host.Conn
	address string
	frames  host.FrameReader
}

// failure is what a client panics with, since a task cannot end its test.
type failure string

func (c *client) failf(format string, args ...any) {
	var where []string
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		plumbing := []string{"client_test.go", "cluster_test.go", "suite_test.go"}
		if file = filepath.Base(file); strings.HasSuffix(file, "_test.go") && !slices.Contains(plumbing, file) {
			where = append(where, fmt.Sprint(file, ":", line))
		}
	}
	panic(failure(fmt.Sprintf(format, args...) + "\n\tat " + strings.Join(where, " < ")))
}

// run returns the body's failure, or "".
func (c *client) run(body func(*client)) (failed failure) {
	defer func() {
		for _, conn := range c.conns {
			conn.Close()
		}
		if r := recover(); r != nil {
			var ours bool
			if failed, ours = r.(failure); !ours {
				panic(r)
			}
		}
	}()
	body(c)
	return ""
}

func (c *client) name(suffix string) string { return c.prefix + suffix }

func equal[T any](c *client, got, want T) {
	if !reflect.DeepEqual(got, want) {
		c.failf("got %+v, want %+v", got, want)
	}
}

// expect checks the first error anywhere in a response.
func (c *client) expect(resp any, want *kerr.Error) {
	if got := errorIn(resp); got != want {
		c.failf("got %s, want %s", nameOf(got), nameOf(want))
	}
}

func (c *client) ok(resp any) { c.expect(resp, nil) }

func nameOf(err *kerr.Error) string {
	if err == nil {
		return "NONE"
	}
	return err.Message
}

func errorIn(resp any) *kerr.Error { return firstError(reflect.ValueOf(resp)) }

func firstError(v reflect.Value) *kerr.Error {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
			return kerr.TypedErrorForCode(int16(code.Int()))
		}
		for i := range v.NumField() {
			if err := firstError(v.Field(i)); err != nil {
				return err
			}
		}
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() == reflect.Struct; i++ {
			if err := firstError(v.Index(i)); err != nil {
				return err
			}
		}
	default:
	}
	return nil
}

// until polls for a condition.
func (c *client) until(what string, holds func() bool) {
	deadline := c.host.Now() + patience
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if c.host.Now() > deadline {
			c.failf("gave up waiting for %s", what)
		}
		c.host.Sleep(pause)
	}
}

// dial opens a connection that has not logged in.
func (c *client) dial(address string) *connection {
	var conn host.Conn
	c.until("a connection to "+address, func() bool {
		var err error
		conn, err = c.host.Dial(address, patience)
		return err == nil
	})
	opened := &connection{Conn: conn, frames: host.FrameReader{Conn: conn, Limit: 16 << 20}}
	c.conns = append(c.conns, opened)
	return opened
}

// connect opens another connection, for a request that will be parked.
func (c *client) connect(address string) *connection {
	conn := c.dial(address)
	if c.user != "" {
		c.ok(c.logIn(conn, c.user, c.user))
	}
	return conn
}

func (c *client) logIn(conn *connection, user, password string) kmsg.Response {
	c.ok(c.exchange(conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}))
	return c.exchange(conn, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
}

func (c *client) connectionTo(address string) *connection {
	if i := slices.IndexFunc(c.conns, func(conn *connection) bool { return conn.address == address }); i >= 0 {
		return c.conns[i]
	}
	conn := c.connect(address)
	conn.address = address
	return conn
}

// frameOf uses the request's key as its correlation id.
func frameOf(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, int32(req.Key()))
}

func (c *client) write(conn *connection, frame []byte) {
	if err := conn.Write(frame); err != nil {
		c.failf("write: %v", err)
	}
}

func (c *client) receive(conn *connection, req kmsg.Request) kmsg.Response {
	name := kmsg.NameForKey(req.Key())
	frame, err := conn.frames.Next(patience)
	if err != nil {
		c.failf("%s v%d: %v", name, req.GetVersion(), err)
	}
	equal(c, int32(binary.BigEndian.Uint32(frame)), int32(req.Key()))
	resp, body := req.ResponseKind(), slices.Clone(frame[4:])
	if resp.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:] // The header's empty list of tags.
	}
	if err := resp.ReadFrom(body); err != nil {
		c.failf("%s v%d response: %v", name, req.GetVersion(), err)
	}
	return resp
}

func (c *client) exchange(conn *connection, req kmsg.Request) kmsg.Response {
	c.write(conn, frameOf(req))
	return c.receive(conn, req)
}

// route is the node that a request is for. The zero value is the first node.
type route struct {
	partition
	coordinatorKey  string
	coordinatorType int8
}

type partition struct {
	topic string
	index int32
}

var anyNode route

func leaderOf(p partition) route    { return route{partition: p} }
func groupOf(id string) route       { return route{coordinatorKey: id} }
func transactionOf(id string) route { return route{coordinatorKey: id, coordinatorType: 1} }

func (c *client) addressOf(to route) string {
	if to == anyNode {
		return c.nodes[0]
	}
	if c.routes == nil {
		c.routes = map[route]string{}
	}
	c.until(fmt.Sprintf("the address of %+v", to), func() bool {
		if c.routes[to] == "" {
			c.routes[to] = c.lookUp(to)
		}
		return c.routes[to] != ""
	})
	return c.routes[to]
}

func (c *client) lookUp(to route) string {
	if to.topic == "" {
		req := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: to.coordinatorKey, CoordinatorType: to.coordinatorType}
		resp := ask[*kmsg.FindCoordinatorResponse](c, anyNode, req)
		c.ok(resp)
		return net.JoinHostPort(resp.Host, strconv.Itoa(int(resp.Port)))
	}
	resp := c.metadata(to.topic)
	for _, p := range resp.Topics[0].Partitions {
		for _, b := range resp.Brokers {
			if p.Partition == to.index && p.Leader == b.NodeID {
				return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
			}
		}
	}
	return ""
}

// misrouted are the answers that say to ask again, and nothing about the request.
var misrouted = []*kerr.Error{
	kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.OffsetNotAvailable, kerr.NotEnoughReplicas,
	kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress, kerr.NotController,
}

// ask repeats a request until the right node answers it.
func ask[R kmsg.Response](c *client, to route, req kmsg.Request) R {
	var resp kmsg.Response
	c.until("an answer to "+kmsg.NameForKey(req.Key()), func() bool {
		resp = c.exchange(c.connectionTo(c.addressOf(to)), req)
		if slices.Contains(misrouted, errorIn(resp)) {
			delete(c.routes, to)
			return false
		}
		return true
	})
	return resp.(R)
}

func (c *client) send(to route, req kmsg.Request) kmsg.Response {
	return ask[kmsg.Response](c, to, req)
}
