package protocol

import (
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

func precedesLogin(request kmsg.Request) bool {
	open := []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}
	return slices.Contains(open, kmsg.Key(request.Key()))
}

var softwareName = regexp.MustCompile(`^[[:alnum:]]([[:alnum:].-]*[[:alnum:]])?$`)

func apiVersions(x *exchange, request *kmsg.ApiVersionsRequest, response *kmsg.ApiVersionsResponse) {
	it := x.item("the client", response.ErrorCode)
	named := softwareName.MatchString(request.ClientSoftwareName) &&
		softwareName.MatchString(request.ClientSoftwareVersion)
	it.refuseIf(x.version >= 3 && !named, "its software has an illegal name", kerr.InvalidRequest)
	listsItself := slices.ContainsFunc(response.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return api.ApiKey == request.Key() && api.MinVersion <= x.version && x.version <= api.MaxVersion
	})
	x.require(!it.ok() || listsItself, "it does not list the version that it answers")
}

func saslHandshake(x *exchange, request *kmsg.SASLHandshakeRequest, response *kmsg.SASLHandshakeResponse) {
	it := x.item("the mechanism", response.ErrorCode)
	it.refuseIf(x.op.Wire.Password == "", "no login is due", kerr.IllegalSaslState)
	it.refuseIf(!slices.Contains(response.SupportedMechanisms, request.Mechanism),
		"it is not on offer", kerr.UnsupportedSaslMechanism)
}

func saslAuthenticate(x *exchange, _ *kmsg.SASLAuthenticateRequest, response *kmsg.SASLAuthenticateResponse) {
	it := x.item("the login", response.ErrorCode)
	it.may(kerr.IllegalSaslState) // the history does not say which connection had the handshake
	it.refuseIf(x.op.Wire.Password == "", "none is due")
	it.refuseIf(x.op.Wire.Password == model.WrongPassword, "the password is wrong", kerr.SaslAuthenticationFailed)
}

func findCoordinator(x *exchange, request *kmsg.FindCoordinatorRequest, response *kmsg.FindCoordinatorResponse) {
	type found = kmsg.FindCoordinatorResponseCoordinator
	visit := func(key string, a found, _ bool) {
		it := x.item(key, a.ErrorCode)
		switch request.CoordinatorType {
		case 0:
			it.need(onGroup(opDescribe, key))
		case 1:
			it.need(onTransaction(opDescribe, key))
		default:
			it.refuseIf(true, "there is no such coordinator", kerr.InvalidRequest, kerr.ClusterAuthorizationFailed)
		}
		x.require(!it.ok() || a.NodeID >= 0 && a.Host != "" && a.Port > 0, "the coordinator of %q has no address", key)
	}
	if x.version >= 4 {
		pair(x, request.CoordinatorKeys, response.Coordinators, itself, func(a found) string { return a.Key }, visit)
		return
	}
	visit(request.CoordinatorKey,
		found{ErrorCode: response.ErrorCode, NodeID: response.NodeID, Host: response.Host, Port: response.Port}, false)
}

func describeCluster(x *exchange, request *kmsg.DescribeClusterRequest, response *kmsg.DescribeClusterResponse) {
	it := x.item("the cluster", response.ErrorCode)
	it.refuseIf(x.version >= 1 && request.EndpointType != 1, "it asks for no broker's endpoints",
		kerr.MismatchedEndpointType, kerr.UnsupportedEndpointType)
	if !it.ok() {
		return
	}
	for _, b := range response.Brokers {
		x.require(!b.IsFenced || request.IncludeFencedBrokers, "it lists the fenced broker %d", b.NodeID)
	}
	it.permits(request.IncludeClusterAuthorizedOperations, response.ClusterAuthorizedOperations, onCluster(0), opDescribe)
}

func listReassignments(
	x *exchange, _ *kmsg.ListPartitionReassignmentsRequest, response *kmsg.ListPartitionReassignmentsResponse,
) {
	x.item("the cluster", response.ErrorCode).need(onCluster(opDescribe))
}

func describeLogDirs(x *exchange, request *kmsg.DescribeLogDirsRequest, response *kmsg.DescribeLogDirsResponse) {
	code := response.ErrorCode
	if x.version < 3 && len(response.Dirs) == 0 {
		code = kerr.ClusterAuthorizationFailed.Code // these versions have no other way to say so
	}
	it := x.item("the cluster", code)
	it.need(onCluster(opDescribe))
	if !it.ok() {
		return
	}
	x.require(len(response.Dirs) > 0, "it lists no folder")
	for _, dir := range response.Dirs {
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				asked := slices.ContainsFunc(request.Topics, func(q kmsg.DescribeLogDirsRequestTopic) bool {
					return q.Topic == t.Topic && slices.Contains(q.Partitions, p.Partition)
				})
				x.require(asked || request.Topics == nil, "nobody asked for partition %d of %s", p.Partition, t.Topic)
				x.require(p.Size >= 0, "partition %d of %s has a negative size", p.Partition, t.Topic)
			}
		}
	}
}
