package wire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/acl"
)

// An item of a request, and an ACL that it is held against, take about as long as so many bytes of records.
const itemBytes, bindingBytes = 64, 2

func (c *connection) subjectToACLs() bool {
	config := &c.node.Config
	return config.EnforceACLs && !c.fromNode && !slices.Contains(config.SuperUsers, c.user)
}

func (c *connection) aclClient() acl.Client {
	return acl.Client{
		Principal: "User:" + c.user, Host: c.remoteHost(), GroupWriteGrantsRead: c.node.Config.GroupWriteGrantsRead,
	}
}

// authorize returns nil if the client may do op. Otherwise it returns the
// resource's authorization error or, if the node could not learn the rules that
// held when the request arrived, the API's retriable one.
//
// Every item of a request comes through here, so this is where a large request
// is paced. It waits only in one, as pace says.
func (c *connection) authorize(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) *kerr.Error {
	work := itemBytes
	if c.subjectToACLs() {
		work += bindingBytes * c.node.Metadata.ACLs().Len()
	}
	c.pace(work)
	switch {
	case !c.subjectToACLs():
		return nil
	case c.rulesUnknown:
		return c.api.unavailable
	}
	c.node.MetadataGroup().ObserveRead(c.arrived)
	if c.node.Metadata.ACLs().Allows(c.aclClient(), op, kind, name) {
		return nil
	}
	switch kind {
	case kmsg.ACLResourceTypeTopic:
		return kerr.TopicAuthorizationFailed
	case kmsg.ACLResourceTypeGroup:
		return kerr.GroupAuthorizationFailed
	case kmsg.ACLResourceTypeTransactionalId:
		return kerr.TransactionalIDAuthorizationFailed
	}
	return kerr.ClusterAuthorizationFailed
}

func (c *connection) authorizeTopic(op kmsg.ACLOperation, name string) *kerr.Error {
	return c.authorize(op, kmsg.ACLResourceTypeTopic, name)
}

func (c *connection) authorizeGroup(op kmsg.ACLOperation, name string) *kerr.Error {
	return c.authorize(op, kmsg.ACLResourceTypeGroup, name)
}

func (c *connection) authorizeTransaction(op kmsg.ACLOperation, id string) *kerr.Error {
	return c.authorize(op, kmsg.ACLResourceTypeTransactionalId, id)
}

func (c *connection) authorizeCluster(op kmsg.ACLOperation) *kerr.Error {
	return c.authorize(op, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}

// permittedOperations is the bit set that some responses carry on request.
func (c *connection) permittedOperations(kind kmsg.ACLResourceType, name string, ops ...kmsg.ACLOperation) (bits int32) {
	for _, op := range ops {
		if c.authorize(op, kind, name) == nil {
			bits |= 1 << op
		}
	}
	return bits
}
