package wiretap

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

// answer takes the response to one request.
type answer func(kmsg.Response)

type call struct {
	correlation int32
	request     kmsg.Request
	answer      answer
}

// conn finds the requests and responses in the bytes of one connection.
type conn struct {
	host.Conn
	process        *Process
	sent, received frames
	calls          []call
}

// Watch returns a connection that adds what passes through it to the history.
func (p *Process) Watch(c host.Conn) host.Conn { return &conn{Conn: c, process: p} }

func (c *conn) Write(p []byte) error {
	// The call comes first, because a fault may end the process during the write.
	c.sent.add(p, c.request)
	return c.Conn.Write(p)
}

func (c *conn) Read(p []byte, timeout time.Duration) (int, error) {
	n, err := c.Conn.Read(p, timeout)
	c.received.add(p[:n], c.response)
	return n, err
}

// request ignores a frame that it cannot decode, which the broker refuses too.
func (c *conn) request(frame []byte) {
	r := kbin.Reader{Src: frame}
	key, version, correlation := r.Int16(), r.Int16(), r.Int32()
	request := kmsg.RequestForKey(key)
	if request == nil || version < 0 || version > request.MaxVersion() {
		return
	}
	request.SetVersion(version)
	r.NullableString()
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if !r.Ok() || request.ReadFrom(r.Src) != nil {
		return
	}
	if answer := c.process.called(request); answer != nil {
		c.calls = append(c.calls, call{correlation, request, answer})
	}
}

func (c *conn) response(frame []byte) {
	r := kbin.Reader{Src: frame}
	correlation := r.Int32()
	i := slices.IndexFunc(c.calls, func(c call) bool { return c.correlation == correlation })
	if i < 0 {
		return
	}
	answered := c.calls[i]
	c.calls = slices.Delete(c.calls, 0, i+1)
	response := answered.request.ResponseKind()
	if response.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := response.ReadFrom(r.Src); err != nil {
		panic("wiretap: the broker's " + kmsg.NameForKey(response.Key()) + " response is malformed: " + err.Error())
	}
	answered.answer(response)
}

// frames cuts a stream at Kafka's length prefixes. It never reuses memory,
// because the history keeps slices of the frames.
type frames struct{ rest []byte }

func (f *frames) add(p []byte, visit func(frame []byte)) {
	const prefix = 4
	f.rest = append(f.rest, p...)
	for len(f.rest) >= prefix {
		end := prefix + int64(binary.BigEndian.Uint32(f.rest))
		if end > int64(len(f.rest)) {
			return
		}
		frame := f.rest[prefix:end:end]
		f.rest = f.rest[end:]
		visit(frame)
	}
}
