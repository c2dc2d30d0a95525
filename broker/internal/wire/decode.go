package wire

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/metadata"
)

// maxPlainRequestBytes bounds every request but Produce. kmsg allocates an array
// by its declared length, which can claim some eighty times the bytes behind it.
const maxPlainRequestBytes = 1 << 20

var errCutShort = errors.New("the request is cut short")

// decodeRequest reads what follows the client id. Byte fields of the result alias the frame.
func decodeRequest(key, version int16, r *kbin.Reader, fromNode bool) (kmsg.Request, error) {
	request := kmsg.RequestForKey(key)
	request.SetVersion(version)
	if request.IsFlexible() {
		kmsg.SkipTags(r)
	}
	if !r.Ok() {
		return nil, errCutShort
	}
	if len(r.Src) > maxPlainRequestBytes && !fromNode {
		if key != kmsg.Produce.Int16() {
			return nil, fmt.Errorf("%d bytes, and the limit for this kind of request is %d", len(r.Src), maxPlainRequestBytes)
		}
		if err := checkProduceCounts(*r, request.IsFlexible()); err != nil {
			return nil, err
		}
	}
	if err := request.ReadFrom(r.Src); err != nil {
		return nil, err
	}
	if len(r.Src) > math.MaxInt16 && hasOverlongString(request) {
		return nil, fmt.Errorf("a string has more than %d bytes", math.MaxInt16)
	}
	return request, nil
}

// hasOverlongString finds what Kafka refuses to read. kmsg reads such a string,
// but encodes any response or record that holds it as nil.
func hasOverlongString(request kmsg.Request) bool {
	produce, ok := request.(*kmsg.ProduceRequest)
	if !ok {
		return request.AppendTo(nil) == nil
	}
	// Encoding this one would copy its records.
	return produce.TransactionID != nil && len(*produce.TransactionID) > math.MaxInt16 ||
		slices.ContainsFunc(produce.Topics, func(t kmsg.ProduceRequestTopic) bool { return len(t.Topic) > math.MaxInt16 })
}

// checkProduceCounts walks a large Produce request without allocating, so that
// its size is known to come from records.
func checkProduceCounts(r kbin.Reader, flexible bool) error {
	length := func(fixedWidth func() int) int {
		if flexible {
			return max(0, int(r.Uvarint())-1)
		}
		return max(0, fixedWidth())
	}
	short := func() int { return int(r.Int16()) }
	long := func() int { return int(r.Int32()) }
	items := 0
	endItem := func() {
		if flexible {
			before := len(r.Src)
			kmsg.SkipTags(&r)
			items += before - len(r.Src) - 1
		}
	}
	r.Span(length(short)) // transactional id
	r.Span(2 + 4)         // acks, timeout
	topics := length(long)
	for items += topics; topics > 0 && r.Ok() && items <= 2*metadata.MaxPartitions; topics-- {
		r.Span(length(short))
		partitions := length(long)
		for items += partitions; partitions > 0 && r.Ok() && items <= 2*metadata.MaxPartitions; partitions-- {
			r.Int32()
			r.Span(length(long))
			endItem()
		}
		endItem()
	}
	if endItem(); items > 2*metadata.MaxPartitions {
		return fmt.Errorf("more than %d topics, partitions and tags", 2*metadata.MaxPartitions)
	}
	return r.Complete()
}
