package broker

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// grant allows app op on the topics with each prefix.
func (s *wireSession) grant(op kmsg.ACLOperation, prefixes ...string) []kmsg.CreateACLsResponseResult {
	request := &kmsg.CreateACLsRequest{}
	for _, prefix := range prefixes {
		request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
			Principal: "User:app", Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	return exchange[*kmsg.CreateACLsResponse](s, request).Results
}

func (s *wireSession) revoke(ops ...kmsg.ACLOperation) []kmsg.DeleteACLsResponseResult {
	request := &kmsg.DeleteACLsRequest{}
	for _, op := range ops {
		request.Filters = append(request.Filters, kmsg.DeleteACLsRequestFilter{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: op, PermissionType: kmsg.ACLPermissionTypeAny,
		})
	}
	return exchange[*kmsg.DeleteACLsResponse](s, request).Results
}

func (s *wireSession) rules() *kmsg.DescribeACLsResponse {
	return exchange[*kmsg.DescribeACLsResponse](s, &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	})
}

func TestEachTopicRequestNeedsItsOwnGrant(t *testing.T) {
	const topic = kmsg.ConfigResourceTypeTopic
	c := startWireCluster(t, securedConfig())
	root, app := connect(t, c, 1, "root"), connect(t, c, 3, "app")
	for _, step := range []struct {
		op      kmsg.ACLOperation
		request func() int16
	}{
		{kmsg.ACLOperationCreate, func() int16 { return app.create(plainTopic("app-t")).ErrorCode }},
		{kmsg.ACLOperationAlter, func() int16 { return app.grow("app-t", 2, false) }},
		{kmsg.ACLOperationDescribeConfigs, func() int16 { _, _, code := app.config(topic, "app-t", "segment.ms"); return code }},
		{kmsg.ACLOperationAlterConfigs, func() int16 { return app.setConfig(topic, "app-t", "segment.ms", new("5")) }},
		{kmsg.ACLOperationDelete, func() int16 { return app.deleteNamed("app-t") }},
	} {
		root.grant(step.op, "other-")
		wantCode(t, "before "+step.op.String(), step.request(), kerr.TopicAuthorizationFailed)
		root.grant(step.op, "app-")
		wantCode(t, "with "+step.op.String(), step.request(), nil)
		root.revoke(step.op)
		wantCode(t, "after "+step.op.String(), step.request(), kerr.TopicAuthorizationFailed)
	}
	id := root.create(plainTopic("secret")).TopicID
	if refused := app.delete(kmsg.DeleteTopicsRequestTopic{TopicID: id}); refused.ErrorCode == 0 || refused.Topic != nil {
		t.Errorf("deleting a forbidden topic by id: %+v", refused)
	}
}

func TestManagingACLs(t *testing.T) {
	c := startWireCluster(t, securedConfig())
	root, app := connect(t, c, 1, "root"), connect(t, c, 2, "app")
	granted := root.grant(kmsg.ACLOperationRead, "", "a", "b")
	wantCode(t, "an empty prefix", granted[0].ErrorCode, kerr.InvalidRequest)
	wantCode(t, "its neighbour", granted[1].ErrorCode, nil)
	root.grant(kmsg.ACLOperationWrite, "a")

	wantCode(t, "app granting", app.grant(kmsg.ACLOperationAll, "a")[0].ErrorCode, kerr.ClusterAuthorizationFailed)
	wantCode(t, "app revoking", app.revoke(kmsg.ACLOperationAny)[0].ErrorCode, kerr.ClusterAuthorizationFailed)
	wantCode(t, "app listing", app.rules().ErrorCode, kerr.ClusterAuthorizationFailed)
	if listed := root.rules().Resources; len(listed) != 2 || len(listed[0].ACLs) != 2 || listed[1].ResourceName != "b" {
		t.Errorf("listed %+v", listed)
	}
	revoked := root.revoke(kmsg.ACLOperationWrite, kmsg.ACLOperationUnknown, kmsg.ACLOperationRead)
	wantCode(t, "a bad filter", revoked[1].ErrorCode, kerr.InvalidRequest)
	if len(revoked[0].MatchingACLs) != 1 || len(revoked[2].MatchingACLs) != 2 || len(root.rules().Resources) != 0 {
		t.Errorf("revoked %+v", revoked)
	}

	open := connect(t, startWireCluster(t, Config{}), 1, "")
	wantCode(t, "granting where ACLs are off", open.grant(kmsg.ACLOperationRead, "a")[0].ErrorCode, kerr.SecurityDisabled)
	wantCode(t, "logging in where there are no users", open.handshake("PLAIN"), kerr.IllegalSaslState)
}

func TestOnlyAWholeLoginOpensAConnection(t *testing.T) {
	c := startWireCluster(t, securedConfig())
	for name, attempt := range map[string]func(*wireSession){
		"no login":      func(*wireSession) {},
		"only half":     func(s *wireSession) { wantCode(t, "handshake", s.handshake("PLAIN"), nil) },
		"no handshake":  func(s *wireSession) { wantCode(t, "login", s.authenticate("root", "root"), kerr.IllegalSaslState) },
		"bad mechanism": func(s *wireSession) { wantCode(t, "handshake", s.handshake("GSSAPI"), kerr.UnsupportedSaslMechanism) },
		"wrong password": func(s *wireSession) {
			s.handshake("PLAIN")
			wantCode(t, "login", s.authenticate("root", "app"), kerr.SaslAuthenticationFailed)
		},
	} {
		s := connect(t, c, 1, "")
		attempt(s)
		if response, err := s.try(&kmsg.MetadataRequest{Version: 1}); err == nil {
			t.Errorf("%s: the node answered %+v", name, response)
		}
	}
	app := connect(t, c, 1, "app")
	wantCode(t, "a second handshake", app.handshake("PLAIN"), kerr.IllegalSaslState)
	wantCode(t, "a second login", app.authenticate("root", "root"), kerr.IllegalSaslState)
	wantCode(t, "still app", app.rules().ErrorCode, kerr.ClusterAuthorizationFailed)
}
