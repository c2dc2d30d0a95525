package conformance

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

func framed(body ...byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

// expectClosed fails if the broker answers, or keeps the connection.
func (c *client) expectClosed(conn *connection) {
	if frame, err := conn.frames.Next(patience); !errors.Is(err, io.EOF) && !errors.Is(err, host.ErrReset) {
		c.failf("got %d bytes and error %v, want a closed connection", len(frame), err)
	}
}

func frameCases() cases {
	produce := frameOf(produceRequest(partition{"topic", 0}, seal(batchOf(1, "a"))))
	all := cases{}
	for name, bad := range map[string][]byte{
		"empty frame":                  framed(),
		"half a header":                framed(0, 3, 0),
		"negative length":              {0xff, 0xff, 0xff, 0xff},
		"length over the limit":        {0x7f, 0xff, 0xff, 0xff},
		"HTTP":                         []byte("GET / HTTP/1.1\r\n\r\n"),
		"unknown API":                  framed(0x27, 0x0f, 0, 0, 0, 0, 0, 1, 0xff, 0xff),
		"unknown version":              framed(0, 3, 0, 99, 0, 0, 0, 1, 0xff, 0xff, 0),
		"client id past the frame":     framed(0, 3, 0, 1, 0, 0, 0, 1, 0x7f, 0xff),
		"array longer than its frame":  framed(0, 3, 0, 1, 0, 0, 0, 1, 0xff, 0xff, 0x7f, 0xff, 0xff, 0xff),
		"body cut short":               framed(produce[4 : len(produce)-20]...),
		"negative key and random body": framed(0xff, 0xff, 1, 2, 3, 4, 5, 6, 7, 8),
	} {
		all["malformed/"+name+" closes that connection only"] = func(c *client) {
			bystander, conn := c.connect(c.nodes[0]), c.connect(c.nodes[0])
			c.write(conn, bad)
			c.expectClosed(conn)
			c.ok(c.exchange(bystander, &kmsg.ApiVersionsRequest{}))
		}
	}
	all["malformed/a frame sent byte by byte is fine"] = func(c *client) {
		conn, req := c.connect(c.nodes[0]), &kmsg.ApiVersionsRequest{}
		for _, b := range frameOf(req) {
			c.write(conn, []byte{b})
			c.host.Sleep(time.Millisecond)
		}
		c.ok(c.receive(conn, req))
	}
	return all
}
