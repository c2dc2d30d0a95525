package tap

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim"
)

// Header says what a frame is. A reply has the key and version of its request.
type Header struct {
	Conn *sim.Conn
	Dir  sim.Direction
	// Key is Kafka's API key, or negative in a frame of our nodes' own protocol,
	// which has no version and no correlation id.
	Key, Version int16
	Correlation  int32
}

// Message is a whole Kafka request or reply.
type Message struct {
	Header
	// Frame is all that follows the length. It is never reused or changed.
	Frame []byte
	// Request is what a reply answers.
	Request *Message
	// Sent is when its last byte was written, and Arrived when that was delivered.
	Sent, Arrived time.Duration
	// Abandoned is set on a request that arrived after its sender had closed the connection.
	Abandoned bool

	// end is where the frame ends in its stream.
	end int64
}

// Name is such as "EndTxn v5".
func (h Header) Name() string { return fmt.Sprintf("%s v%d", kmsg.NameForKey(h.Key), h.Version) }

// ReadRequest decodes a request. The result shares memory with Frame.
func (m *Message) ReadRequest() (kmsg.Request, error) {
	request := kmsg.RequestForKey(m.Key)
	if request == nil || m.Version < 0 || m.Version > request.MaxVersion() {
		return nil, m.unknown()
	}
	request.SetVersion(m.Version)
	r := kbin.Reader{Src: m.Frame[requestHeaderBytes:]}
	r.NullableString() // the client id
	if request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if !r.Ok() {
		return nil, kbin.ErrNotEnoughData
	}
	return request, request.ReadFrom(r.Src)
}

// ReadResponse decodes a reply. The result shares memory with Frame.
func (m *Message) ReadResponse() (kmsg.Response, error) {
	response := kmsg.ResponseForKey(m.Key)
	if response == nil || m.Version < 0 || m.Version > response.MaxVersion() {
		return nil, m.unknown()
	}
	response.SetVersion(m.Version)
	r := kbin.Reader{Src: m.Frame[replyHeaderBytes:]}
	// A client must be able to read ApiVersions' header before it knows any version.
	if response.IsFlexible() && m.Key != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&r)
	}
	return response, response.ReadFrom(r.Src)
}

func (m *Message) unknown() error {
	return fmt.Errorf("API key %d has no known version %d", m.Key, m.Version)
}
