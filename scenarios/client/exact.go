package client

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These calls are for a caller that builds, routes and judges its own requests.

// TryVersions returns the APIs that the broker at an address offers.
func (c *Client) TryVersions(address string) ([]kmsg.ApiVersionsResponseApiKey, error) {
	cn, err := c.connect(address)
	if err != nil {
		return nil, err
	}
	c.release(cn)
	return cn.apis, nil
}

// TryAt sends a request to an address, where it may be held for wait. A Produce without acks gets a nil response.
func (c *Client) TryAt(address string, req kmsg.Request, wait time.Duration) (kmsg.Response, error) {
	if produce, ok := req.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
		return c.call(address, req, wait)
	}
	cn, err := c.connect(address)
	if err == nil {
		err = cn.send(req)
	}
	if err == nil {
		cn.received, cn.unanswered = cn.sent, nil
		c.release(cn)
	}
	return nil, err
}

// Compress packs the records of a batch.
func (c Codec) Compress(records []byte) []byte { return c.compress(records) }

// Seal encodes a batch with its true length and checksum.
func Seal(batch *kmsg.RecordBatch) []byte { return seal(batch) }
