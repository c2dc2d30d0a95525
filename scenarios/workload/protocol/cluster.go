package protocol

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

func (c *caller) apiVersions() {
	c.tell(&kmsg.ApiVersionsRequest{
		Version:            c.version(kmsg.ApiVersions),
		ClientSoftwareName: pick(c, "oncesim", "a.b-c", "7", "", "a b"), ClientSoftwareVersion: pick(c, "1", "1.0-x", "1."),
	}, route{})
}

// logIn goes through SASL on a connection of its own, and may leave out a step. Without users, it is out of place.
func (c *caller) logIn() {
	handshake := &kmsg.SASLHandshakeRequest{
		Version: c.version(kmsg.SASLHandshake), Mechanism: pick(c, "PLAIN", "PLAIN", "PLAIN", "NONE"),
	}
	login := &kmsg.SASLAuthenticateRequest{
		Version: c.version(kmsg.SASLAuthenticate), SASLAuthBytes: []byte("\x00" + c.world.user + "\x00" + password),
	}
	if c.user == nil || c.s.Chance(20) {
		c.tell(pick[kmsg.Request](c, handshake, login), route{})
		return
	}
	stranger, wire := c.connect(client.Login{}), model.Wire{Broker: c.anyBroker(), Password: model.RightPassword}
	defer stranger.Close()
	if c.coin() {
		wire.Password = model.WrongPassword
		login.SASLAuthBytes = pick(c, append(login.SASLAuthBytes, '!'), []byte("\x00nobody\x00"+password), nil)
	}
	if c.s.Chance(80) {
		c.exchange(stranger, wire, handshake, 0)
	}
	if handshake.Version > 0 && c.s.Chance(80) { // after version 0, only bare tokens may follow
		c.exchange(stranger, wire, login, 0)
		if wire.Password == model.RightPassword {
			return
		}
	}
	c.exchange(stranger, wire, &kmsg.MetadataRequest{Version: 1}, 0)
}

func (c *caller) findCoordinators() {
	keys := some(c, func() string { return pick(c, c.anyGroup().text, c.anyTransaction().text) })
	c.tell(&kmsg.FindCoordinatorRequest{
		Version: c.version(kmsg.FindCoordinator), CoordinatorType: mostly(c, int8(c.upTo(1)), 9),
		CoordinatorKey: keys[0], CoordinatorKeys: keys,
	}, route{})
}

func (c *caller) describeCluster() {
	c.tell(&kmsg.DescribeClusterRequest{
		Version: c.version(kmsg.DescribeCluster), EndpointType: pick[int8](c, 1, 1, 1, 2, 0),
		IncludeClusterAuthorizedOperations: c.coin(), IncludeFencedBrokers: c.coin(),
	}, route{})
	c.tell(&kmsg.ListPartitionReassignmentsRequest{
		Version: c.version(kmsg.ListPartitionReassignments), TimeoutMillis: timeoutMs,
	}, route{})
}

func (c *caller) describeLogDirs() {
	request := &kmsg.DescribeLogDirsRequest{Version: c.version(kmsg.DescribeLogDirs)}
	if c.coin() {
		p := c.readPartition()
		request.Topics = []kmsg.DescribeLogDirsRequestTopic{{Topic: p.text, Partitions: []int32{p.index}}}
	}
	c.tell(request, route{})
}

type acl = kmsg.CreateACLsRequestCreation

func (c *caller) basicACL(kind kmsg.ACLResourceType) acl {
	return acl{
		ResourceType: kind, ResourceName: c.prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
		Principal: "User:" + c.world.user, Host: "*",
		Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

// grantBasics lets the user do anything to most kinds of resource. For the others it depends on single ACLs.
func (c *caller) grantBasics() {
	request := &kmsg.CreateACLsRequest{Version: c.version(kmsg.CreateACLs)}
	for _, kind := range []kmsg.ACLResourceType{
		kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId,
	} {
		if c.s.Chance(75) {
			request.Creations = append(request.Creations, c.basicACL(kind))
		}
	}
	response, ok := ask[kmsg.CreateACLsResponse](c, request, route{})
	c.granted = c.granted || ok && !hasCode(response, passing)
}

func (c *caller) drawACL() acl {
	a := c.basicACL(kmsg.ACLResourceTypeTopic)
	const first, last = kmsg.ACLOperationAll, kmsg.ACLOperationIdempotentWrite
	op := first + kmsg.ACLOperation(c.upTo(int(last-first)))
	a.Operation = pick(c, op, op, kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe)
	a.PermissionType = pick(c, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny)
	a.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral
	switch c.upTo(4) {
	case 0:
		a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeGroup, c.anyGroup().text
	case 1:
		a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeTransactionalId, pick(c, c.transactions...).text
	case 2:
		a.ResourceType, a.ResourceName = kmsg.ACLResourceTypeCluster, mostly(c, "kafka-cluster", "other")
		a.PermissionType = pick(c, a.PermissionType, kmsg.ACLPermissionTypeAllow)
	default:
		a.ResourceName = pick(c, c.topics...).text
	}
	if a.ResourceType != kmsg.ACLResourceTypeCluster && c.coin() {
		a.ResourceName = pick(c, c.prefix, a.ResourceName[:len(c.prefix)+3], "*")
		if a.ResourceName != "*" && c.s.Chance(80) {
			a.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
		}
	}
	a.ResourceName = mostly(c, a.ResourceName, "")
	a.Principal = mostly(c, a.Principal, c.world.user, a.Principal+"2")
	a.Host = mostly(c, "*", "192.0.2.1")
	// A cluster that others use must not get a rule that binds them.
	if c.user != nil && c.s.Chance(15) {
		a.Principal = "User:*"
	}
	return a
}

func (c *caller) createACLs() {
	request := &kmsg.CreateACLsRequest{Version: c.version(kmsg.CreateACLs), Creations: some(c, c.drawACL)}
	c.acls = append(c.acls, request.Creations...)
	c.tell(request, route{})
}

// drawFilter selects an ACL that was asked for, and perhaps others of its principal.
func (c *caller) drawFilter() kmsg.DeleteACLsRequestFilter {
	a := c.drawACL()
	if len(c.acls) > 0 {
		a = pick(c, c.acls[max(0, len(c.acls)-6):]...)
	}
	f := kmsg.DeleteACLsRequestFilter{
		ResourceType: a.ResourceType, ResourceName: &a.ResourceName, ResourcePatternType: a.ResourcePatternType,
		Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
	}
	for range c.upTo(3) {
		pick(c,
			func() { f.ResourceType = kmsg.ACLResourceTypeAny },
			func() { f.ResourceName = nil },
			func() { f.ResourcePatternType = kmsg.ACLResourcePatternTypeAny },
			func() { f.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch },
			func() { f.Host = nil },
			func() { f.Operation = kmsg.ACLOperationAny },
			func() { f.PermissionType = kmsg.ACLPermissionTypeAny },
		)()
	}
	return f
}

func (c *caller) deleteACLs() {
	filters := some(c, c.drawFilter)
	c.tell(&kmsg.DeleteACLsRequest{Version: c.version(kmsg.DeleteACLs), Filters: filters}, route{})
	takesBasics := func(f kmsg.DeleteACLsRequestFilter) bool { return f.Operation <= kmsg.ACLOperationAll }
	if slices.ContainsFunc(filters, takesBasics) {
		c.granted = false
	}
}

func (c *caller) describeACLs() {
	f := c.drawFilter()
	if c.coin() {
		f = kmsg.DeleteACLsRequestFilter{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		}
	}
	c.tell(&kmsg.DescribeACLsRequest{
		Version:      c.version(kmsg.DescribeACLs),
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}, route{})
}
