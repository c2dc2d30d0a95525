package wire

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is one kind of request that the broker serves.
type api struct {
	key        kmsg.Key
	minVersion int16
	maxVersion int16
	serve      func(*connection, kmsg.Request) kmsg.Response
	// open is true of requests that need neither authentication nor an ACL.
	open bool
	// unavailable is the retriable error that this request's clients understand,
	// for when the node cannot learn the current metadata or ACLs.
	unavailable *kerr.Error
}

// serves makes a row of the table. A handler that returns nil sends no response.
func serves[Request kmsg.Request](key kmsg.Key, minVersion, maxVersion int16, unavailable *kerr.Error, handler func(*connection, Request) kmsg.Response) api {
	return api{
		key: key, minVersion: minVersion, maxVersion: maxVersion, unavailable: unavailable, open: unavailable == nil,
		serve: func(c *connection, request kmsg.Request) kmsg.Response { return handler(c, request.(Request)) },
	}
}

// apiTable returns the APIs, each at the index of its key.
func apiTable() []api {
	table := make([]api, kmsg.MaxKey+1)
	for _, row := range slices.Concat(
		logAPIs(),
		adminAPIs(),

		transactionAPIs(),

		groupAPIs(),
	) {
		table[row.key] = row
	}
	return table
}

func logAPIs() []api {
	return []api{
		serves(kmsg.ApiVersions, 0, 4, nil, (*connection).apiVersions),
		serves(kmsg.Metadata, 0, 13, kerr.LeaderNotAvailable, (*connection).metadata),
		serves(kmsg.FindCoordinator, 0, 6, kerr.CoordinatorNotAvailable, (*connection).findCoordinator),
		serves(kmsg.Produce, 3, 12, kerr.NotEnoughReplicas, (*connection).produce),
		serves(kmsg.Fetch, 4, 17, kerr.NotLeaderForPartition, (*connection).fetch),
		serves(kmsg.ListOffsets, 1, 7, kerr.NotLeaderForPartition, (*connection).listOffsets),
		serves(kmsg.OffsetForLeaderEpoch, 2, 4, kerr.NotLeaderForPartition, (*connection).offsetForLeaderEpoch),
		serves(kmsg.DeleteRecords, 0, 2, kerr.NotLeaderForPartition, (*connection).deleteRecords),
	}
}

func (s *Server) lookUp(key, version int16) *api {
	if key < 0 || int(key) >= len(s.apis) {
		return nil
	}
	if row := &s.apis[key]; row.serve != nil && version >= row.minVersion && version <= row.maxVersion {
		return row
	}
	return nil
}

const (
	firstNamedSoftware = 3
	firstZeroFeatures  = 4
)

// isSoftwareWord reports whether Kafka takes s for a client's name or version.
func isSoftwareWord(s string) bool {
	const marks = ".-"
	const allowed = marks + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return s != "" && strings.TrimLeft(s, allowed) == "" && strings.Trim(s, marks) == s
}

func (c *connection) apiVersions(request *kmsg.ApiVersionsRequest) kmsg.Response {
	response := kmsg.NewPtrApiVersionsResponse()
	wellNamed := isSoftwareWord(request.ClientSoftwareName) && isSoftwareWord(request.ClientSoftwareVersion)
	if request.Version >= firstNamedSoftware && !wellNamed {
		response.ErrorCode = kerr.InvalidRequest.Code
		return response
	}
	response.ApiKeys = make([]kmsg.ApiVersionsResponseApiKey, 0, 48)
	for _, row := range c.apis {
		if row.key == kmsg.Produce {
			// Like Kafka, list versions that are refused: without them some releases
			// of librdkafka will not compress.
			row.minVersion = 0
		}
		if row.serve != nil {
			response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: row.key.Int16(), MinVersion: row.minVersion, MaxVersion: row.maxVersion})
		}
	}
	const feature = "transaction.version"
	level := int16(c.node.Config.TransactionVersion)
	response.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: feature, MinVersion: 1, MaxVersion: 2}}
	response.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: feature, MinVersionLevel: level, MaxVersionLevel: level}}
	for _, protocol := range [...]string{"group.version", "streams.version"} {
		supported := kmsg.ApiVersionsResponseSupportedFeature{Name: protocol, MaxVersion: 1}
		// Older clients cannot read a feature whose least version is 0.
		if request.Version >= firstZeroFeatures {
			response.SupportedFeatures = append(response.SupportedFeatures, supported)
		}
		finalized := kmsg.ApiVersionsResponseFinalizedFeature{Name: protocol, MinVersionLevel: 1, MaxVersionLevel: 1}
		response.FinalizedFeatures = append(response.FinalizedFeatures, finalized)
	}
	// Clients ignore the features unless this is at least 0, and follow the highest.
	response.FinalizedFeaturesEpoch = int64(level)
	return response
}

// unsupportedAPIVersions tells a newer client, in version 0, which version to use.
func (c *connection) unsupportedAPIVersions() kmsg.Response {
	row := c.apis[kmsg.ApiVersions]
	return &kmsg.ApiVersionsResponse{
		ErrorCode: kerr.UnsupportedVersion.Code,
		ApiKeys:   []kmsg.ApiVersionsResponseApiKey{{ApiKey: row.key.Int16(), MinVersion: row.minVersion, MaxVersion: row.maxVersion}},
	}
}

// code is an error's number on the wire.
func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}
