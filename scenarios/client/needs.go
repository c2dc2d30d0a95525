package client

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Usage says which parts of the protocol a set of clients will use, beside writing and reading.
type Usage struct {
	// TransactionVersion is the highest that the producers speak, or 0 if none is transactional.
	TransactionVersion int
	// Offsets is true if they are committed and fetched.
	Offsets bool
	// Members is the protocol by which groups are joined, or empty if none is.
	Members       GroupProtocol
	StaticMembers bool
	// Zstd is true if some batches are compressed with it.
	Zstd bool
	// Others lists any further requests.
	Others []kmsg.Key
}

// Need is a request that a broker must offer.
type Need struct {
	API kmsg.Key
	// Least is the oldest version that will do, and Purpose what an older one lacks.
	Least   int16
	Purpose string
}

func (n Need) String() string {
	if n.Least == 0 {
		return n.API.Name()
	}
	return fmt.Sprintf("%s version %d or later, for %s", n.API.Name(), n.Least, n.Purpose)
}

// Needs lists what a broker must offer, if its cluster announces that transaction version.
func (u Usage) Needs(announced int) (needs []Need) {
	for _, request := range u.requests(min(announced, u.TransactionVersion) >= 2) {
		least, purpose := leastVersion(request)
		needs = append(needs, Need{API: kmsg.Key(request.Key()), Least: least, Purpose: purpose})
	}
	if u.Zstd {
		needs = append(needs, Need{kmsg.Produce, 7, "the codec zstd"}, Need{kmsg.Fetch, 10, "the codec zstd"})
	}
	slices.SortStableFunc(needs, func(a, b Need) int {
		return cmp.Or(cmp.Compare(a.API.Name(), b.API.Name()), cmp.Compare(b.Least, a.Least))
	})
	return slices.CompactFunc(needs, func(a, b Need) bool { return a.API == b.API })
}

// requests gives one of each kind, with the fields that its least version depends on.
func (u Usage) requests(version2 bool) []kmsg.Request {
	producer := Producer{transaction: transaction{version2: version2}}
	var member string
	var instance *string
	if u.Members != "" {
		member = "member"
	}
	if u.StaticMembers {
		instance = &member
	}
	list := []kmsg.Request{
		&kmsg.MetadataRequest{}, &kmsg.CreateTopicsRequest{}, &kmsg.InitProducerIDRequest{ProducerID: -1},
		&kmsg.ProduceRequest{Version: producer.version(version2Produce)},
		&kmsg.FetchRequest{}, &kmsg.ListOffsetsRequest{},
	}
	addIf := func(used bool, requests ...kmsg.Request) {
		if used {
			list = append(list, requests...)
		}
	}
	transactional := u.TransactionVersion > 0
	addIf(transactional, &kmsg.FindCoordinatorRequest{}, producer.endRequest(true))
	addIf(transactional && !version2, &kmsg.AddPartitionsToTxnRequest{}, &kmsg.InitProducerIDRequest{})
	addIf(u.Offsets, &kmsg.FindCoordinatorRequest{}, &kmsg.OffsetFetchRequest{RequireStable: true})
	addIf(u.Offsets && !transactional, &kmsg.OffsetCommitRequest{InstanceID: instance})
	addIf(u.Offsets && transactional && !version2, &kmsg.AddOffsetsToTxnRequest{})
	addIf(u.Offsets && transactional,
		&kmsg.TxnOffsetCommitRequest{Version: producer.version(version2TxnOffsetCommit), MemberID: member})
	addIf(u.Members == ClassicProtocol, &kmsg.JoinGroupRequest{InstanceID: instance},
		&kmsg.SyncGroupRequest{}, &kmsg.HeartbeatRequest{}, &kmsg.LeaveGroupRequest{})
	addIf(u.Members == ConsumerProtocol, &kmsg.ConsumerGroupHeartbeatRequest{})
	addIf(u.Members == StreamsProtocol, &kmsg.StreamsGroupHeartbeatRequest{})
	for _, key := range u.Others {
		list = append(list, key.Request())
	}
	return list
}

// TryCheckVersions makes one attempt to compare a broker's versions with those
// that are needed. If any falls short, the error is [ErrUnsupported] and names them all.
func (c *Client) TryCheckVersions(address string, u Usage) error {
	cn, err := c.connect(address)
	if err != nil {
		return err
	}
	defer c.release(cn)
	var unmet strings.Builder
	for _, need := range u.Needs(int(c.transactionVersion)) {
		offered, isOffered := cn.offers(need.API.Int16())
		if !isOffered {
			fmt.Fprintf(&unmet, "\n  needed: %v; offered: none", need)
		} else if offered.MaxVersion < need.Least {
			fmt.Fprintf(&unmet, "\n  needed: %v; offered: %d to %d", need, offered.MinVersion, offered.MaxVersion)
		}
	}
	if unmet.Len() > 0 {
		return fmt.Errorf("%w: %s is too old for this run:%s", ErrUnsupported, address, &unmet)
	}
	return nil
}
