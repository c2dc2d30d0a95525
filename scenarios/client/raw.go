package client

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These calls make one attempt, and leave the answer for the caller to judge.

// TryAny sends a request to any broker.
func TryAny[R kmsg.Response](c *Client, req kmsg.Request) (R, error) {
	return ask[R](c, c.anyBroker(), req, 0)
}

// TryAtGroup sends a request to a group's coordinator, which may hold it for wait.
func TryAtGroup[R kmsg.Response](c *Client, group string, req kmsg.Request, wait time.Duration) (resp R, err error) {
	err = c.atCoordinator(groupCoordinator(group), func(address string) (err error) {
		resp, err = ask[R](c, address, req, wait)
		return err
	})
	return resp, err
}

// TryAtTransaction sends a request to a transactional id's coordinator. verdict finds the response's error.
func TryAtTransaction[R kmsg.Response](c *Client, id string, req kmsg.Request, verdict func(R) error) error {
	return c.atCoordinator(transactionCoordinator(id), func(address string) error {
		resp, err := ask[R](c, address, req, 0)
		if err != nil {
			return err
		}
		return verdict(resp)
	})
}

// TryAtLeader sends a request to a partition's leader. verdict finds the response's error.
func TryAtLeader[R kmsg.Response](c *Client, p Partition, req kmsg.Request, verdict func(R) error) error {
	return c.atLeader(p, func(l leader) error {
		resp, err := ask[R](c, l.address, req, 0)
		if err != nil {
			return err
		}
		return verdict(resp)
	})
}

// TryFindGroup looks the address of a group's coordinator up afresh.
func (c *Client) TryFindGroup(group string) (address string, err error) {
	delete(c.coordinators, groupCoordinator(group))
	err = c.atCoordinator(groupCoordinator(group), func(found string) error {
		address = found
		return nil
	})
	return address, err
}

// TryOffsetForTime finds a partition's first record at or after a timestamp.
func (c *Client) TryOffsetForTime(p Partition, timestamp int64) (offset int64, err error) {
	return c.tryListOffset(p, timestamp, 0)
}

// Stored is a record as a log holds it, whether committed, aborted or a marker.
type Stored struct {
	Record
	Marker bool
}

// TryDump returns what one fetch finds at the start of a partition, and whether that is all.
func (c *Client) TryDump(p Partition) (stored []Stored, whole bool, err error) {
	start, err := c.TryListOffset(p, LogStart)
	if err != nil {
		return nil, false, err
	}
	var answer *kmsg.FetchResponseTopicPartition
	err = c.atLeader(p, func(l leader) error {
		req := c.NewConsumer(ConsumerConfig{ReadUncommitted: true}).fetchRequest([]fetchPart{{&cursor{partition: p, position: start}, l}})
		resp, err := ask[*kmsg.FetchResponse](c, l.address, req, 0)
		if err == nil {
			answer, err = fetchedPartition(resp, p)
		}
		return err
	})
	if err != nil {
		return nil, false, err
	}
	next := start
	for data := answer.RecordBatches; len(data) >= lengthEnd; {
		size := lengthEnd + int(binary.BigEndian.Uint32(data[lengthEnd-4:]))
		var batch kmsg.RecordBatch
		if size > len(data) || batch.ReadFrom(data[:size]) != nil {
			break
		}
		records, err := appendRecords(nil, &batch)
		if err != nil {
			return nil, false, fmt.Errorf("%w: the batch at offset %d: %w", ErrMalformed, batch.FirstOffset, err)
		}
		for _, r := range records {
			if r.Offset >= start {
				stored = append(stored, Stored{r, batch.Attributes&controlFlag != 0})
			}
		}
		data, next = data[size:], batch.FirstOffset+int64(batch.LastOffsetDelta)+1
	}
	return stored, next == answer.HighWatermark, nil
}

// CommitTwice commits, and then asks again as if the first answer had been lost.
func (p *Producer) CommitTwice() error {
	req := p.endRequest(true)
	if err := p.Commit().Err; err != nil {
		return err
	}
	return coordinate(p.c, p.coordinator(), req, func(resp *kmsg.EndTxnResponse) error { return kerr.ErrorForCode(resp.ErrorCode) }).Err
}
