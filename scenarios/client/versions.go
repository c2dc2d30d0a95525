package client

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrUnsupported is for a broker that offers no usable version of a request. It says nothing against the broker.
var ErrUnsupported = errors.New("unsupported broker")

// features is the newest word of any broker on the cluster's transaction version.
type features struct {
	epoch              int64
	transactionVersion int16
}

// negotiate learns the versions that the broker speaks.
func (cn *conn) negotiate() error {
	resp, err := cn.askVersions(3)
	if err == nil && resp.ErrorCode == kerr.UnsupportedVersion.Code {
		resp, err = cn.askVersions(0)
	}
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return fmt.Errorf("%s: ApiVersions: %w", cn.address, err)
	}
	cn.apis = resp.ApiKeys
	if known := &cn.client.features; resp.FinalizedFeaturesEpoch > known.epoch {
		*known = features{epoch: resp.FinalizedFeaturesEpoch}
		for _, f := range resp.FinalizedFeatures {
			if f.Name == "transaction.version" {
				known.transactionVersion = f.MaxVersionLevel
			}
		}
	}
	return nil
}

func (cn *conn) askVersions(version int16) (*kmsg.ApiVersionsResponse, error) {
	req := &kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: "oncesim", ClientSoftwareVersion: "1"}
	cn.apis = []kmsg.ApiVersionsResponseApiKey{{ApiKey: req.Key(), MaxVersion: version}}
	answer, err := cn.roundTrip(req, cn.client.cfg.RequestTimeout)
	resp, _ := answer.(*kmsg.ApiVersionsResponse)
	return resp, err
}

func (cn *conn) offers(key int16) (versions kmsg.ApiVersionsResponseApiKey, isOffered bool) {
	i := slices.IndexFunc(cn.apis, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == key })
	if i < 0 {
		return versions, false
	}
	return cn.apis[i], true
}

// chooseVersion lowers a request's version to one that the broker speaks, as far as its meaning survives.
func (cn *conn) chooseVersion(req kmsg.Request) error {
	name, most := kmsg.NameForKey(req.Key()), req.GetVersion()
	offered, isOffered := cn.offers(req.Key())
	if !isOffered {
		return fmt.Errorf("%w: %s does not offer %s", ErrUnsupported, cn.address, name)
	}
	if offered.MinVersion > most {
		return fmt.Errorf("%w: %s offers %s from version %d, and this client speaks it up to %d",
			ErrUnsupported, cn.address, name, offered.MinVersion, most)
	}
	if least, purpose := leastVersion(req); offered.MaxVersion < min(least, most) {
		return fmt.Errorf("%w: %s offers %s up to version %d, and %s needs version %d",
			ErrUnsupported, cn.address, name, offered.MaxVersion, purpose, least)
	}
	req.SetVersion(min(most, offered.MaxVersion))
	return nil
}

// The versions by which a request tells a broker that it belongs to transaction version 2.
const (
	version2Produce         = 12
	version2TxnOffsetCommit = 5
	version2EndTxn          = 5
)

// leastVersion returns the version below which a request would silently lose a part of itself, and that part.
func leastVersion(request kmsg.Request) (least int16, purpose string) {
	const version2, static = "transaction version 2", "static membership"
	switch req := request.(type) {
	case *kmsg.ProduceRequest:
		if req.Version >= version2Produce {
			return version2Produce, version2
		}
		return 3, "idempotence"
	case *kmsg.EndTxnRequest:
		if req.Version >= version2EndTxn {
			return version2EndTxn, version2
		}
	case *kmsg.TxnOffsetCommitRequest:
		if req.Version >= version2TxnOffsetCommit {
			return version2TxnOffsetCommit, version2
		}
		if req.MemberID != "" {
			return 3, "fencing by a group's generation"
		}
	case *kmsg.InitProducerIDRequest:
		if req.ProducerID >= 0 {
			return 3, "raising a producer's own epoch"
		}
	case *kmsg.OffsetFetchRequest:
		if req.RequireStable {
			return 7, "a stable offset fetch"
		}
	case *kmsg.JoinGroupRequest:
		if req.InstanceID != nil {
			return 5, static
		}
	case *kmsg.OffsetCommitRequest:
		if req.InstanceID != nil {
			return 7, static
		}
		return 2, "a commit that the broker stores"
	case *kmsg.FetchRequest:
		return 4, "an isolation level"
	case *kmsg.ListOffsetsRequest:
		return 2, "an isolation level"
	case *kmsg.FindCoordinatorRequest:
		return 1, "finding a transaction's coordinator"
	case *kmsg.MetadataRequest:
		return 4, "asking for a topic without creating it"
	case *kmsg.CreateTopicsRequest:
		return 4, "the default replication factor"
	case *kmsg.SASLHandshakeRequest:
		return 1, "logging in"
	}
	return 0, "the request"
}
