package broker

import (
	"bytes"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

// wireSession is one connection to a simulated node. Its calls run the world
// until they are answered.
type wireSession struct {
	t       *testing.T
	cluster *testCluster
	host    host.Host
	frames  host.FrameReader
}

func startWireCluster(t *testing.T, config Config) *testCluster {
	config.InternalPartitions = 1
	c := newTestCluster(t, 1, 3, config)
	t.Cleanup(c.world.Close)
	c.until("service", func() bool {
		return c.nodes[0].Status().Serving && c.nodes[1].Status().Serving && c.nodes[2].Status().Serving
	})
	c.world.Machine("client").Start()
	return c
}

// securedConfig's passwords are the users' names.
func securedConfig() Config {
	return Config{Users: map[string]string{"root": "root", "app": "app"}, EnforceACLs: true, SuperUsers: []string{"root"}}
}

// connect logs in, unless user is "".
func connect(t *testing.T, c *testCluster, node int, user string) *wireSession {
	t.Helper()
	s := &wireSession{t: t, cluster: c, host: c.world.Machine("client").Process().Host()}
	if err := s.do(func() (err error) {
		s.frames.Limit = 1 << 24
		s.frames.Conn, err = s.host.Dial(c.config.Nodes[node-1], time.Second)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	if user != "" {
		wantCode(t, "handshake", s.handshake("PLAIN"), nil)
		wantCode(t, "login", s.authenticate(user, user), nil)
	}
	return s
}

func (s *wireSession) do(task func() error) (err error) {
	done := false
	s.host.Go("request", func() { err, done = task(), true })
	for !done {
		s.cluster.run(time.Millisecond)
	}
	return err
}

func (s *wireSession) try(request kmsg.Request) (kmsg.Response, error) {
	response := request.ResponseKind()
	return response, s.do(func() error {
		if err := s.frames.Conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, request, 1)); err != nil {
			return err
		}
		frame, err := s.frames.Next(time.Minute)
		if err != nil {
			return err
		}
		if frame = frame[4:]; request.IsFlexible() {
			frame = frame[1:]
		}
		return response.ReadFrom(bytes.Clone(frame))
	})
}

// exchange sends the newest version of a request.
func exchange[Response kmsg.Response](s *wireSession, request kmsg.Request) Response {
	s.t.Helper()
	request.SetVersion(request.MaxVersion())
	response, err := s.try(request)
	if err != nil {
		s.t.Fatalf("%s: %v", kmsg.NameForKey(request.Key()), err)
	}
	return response.(Response)
}

func (s *wireSession) handshake(mechanism string) int16 {
	return exchange[*kmsg.SASLHandshakeResponse](s, &kmsg.SASLHandshakeRequest{Mechanism: mechanism}).ErrorCode
}

func (s *wireSession) authenticate(user, password string) int16 {
	return exchange[*kmsg.SASLAuthenticateResponse](s, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + password)}).ErrorCode
}

func wantCode(t *testing.T, what string, got int16, want *kerr.Error) {
	t.Helper()
	if kerr.TypedErrorForCode(got) != want {
		t.Errorf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}
