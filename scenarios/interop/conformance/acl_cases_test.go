package conformance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const root = "root"

// aclUsers gives each case a user of its own, named after its prefix.
func aclUsers(count int) map[string]string {
	users := map[string]string{root: root}
	for i := range count {
		name := fmt.Sprint(i, "-user")
		users[name] = name
	}
	return users
}

// asUser runs body as the case's own user, who starts with no grants.
func (c *client) asUser(body func(user *client)) {
	user := &client{host: c.host, nodes: c.nodes, prefix: c.prefix, user: c.name("user")}
	if failed := user.run(body); failed != "" {
		panic(failed)
	}
}

// binding reads a rule such as "allow write topic out". The name is relative to
// the case's prefix, and is itself a prefix if it ends in "*".
func (c *client) binding(rule string) kmsg.CreateACLsRequestCreation {
	words := strings.Fields(rule)
	b := kmsg.CreateACLsRequestCreation{
		Principal: "User:" + c.name("user"), Host: "*", ResourceName: "kafka-cluster", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
	}
	if b.PermissionType.UnmarshalText([]byte(words[0])) != nil || b.Operation.UnmarshalText([]byte(words[1])) != nil || b.ResourceType.UnmarshalText([]byte(words[2])) != nil {
		c.failf("bad rule %q", rule)
	}
	if len(words) > 3 {
		name, prefixed := strings.CutSuffix(words[3], "*")
		if b.ResourceName = c.name(name); prefixed {
			b.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
		}
	}
	return b
}

func (c *client) createACLRequest(rule string) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{c.binding(rule)}}
}

func (c *client) deleteACLRequest(rule string) *kmsg.DeleteACLsRequest {
	b := c.binding(rule)
	return &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: b.ResourceType, ResourceName: &b.ResourceName, ResourcePatternType: b.ResourcePatternType,
		Principal: &b.Principal, Host: &b.Host, Operation: b.Operation, PermissionType: b.PermissionType,
	}}}
}

func (c *client) describeACLsRequest() *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		Version: 3, Principal: new("User:" + c.name("user")), ResourceType: kmsg.ACLResourceTypeAny,
		ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func (c *client) grant(rule string)  { c.ok(c.send(anyNode, c.createACLRequest(rule))) }
func (c *client) revoke(rule string) { c.ok(c.send(anyNode, c.deleteACLRequest(rule))) }

var denials = map[string]*kerr.Error{
	"topic": kerr.TopicAuthorizationFailed, "group": kerr.GroupAuthorizationFailed,
	"transactionalid": kerr.TransactionalIDAuthorizationFailed, "cluster": kerr.ClusterAuthorizationFailed,
}

// needs grants the rights in turn. Each time, the request must be denied for
// the first that is missing, and in the end not at all.
func (c *client) needs(user *client, to route, req kmsg.Request, rights ...string) {
	answer := func() *kerr.Error {
		var resp kmsg.Response
		c.until("an answer", func() bool {
			delete(c.routes, to)
			resp = user.exchange(user.connectionTo(c.addressOf(to)), req)
			return !slices.Contains(misrouted, errorIn(resp))
		})
		return errorIn(resp)
	}
	for _, right := range rights {
		if got, want := answer(), denials[strings.Fields(right)[1]]; got != want {
			c.failf("%s without %s: got %s, want %s", kmsg.NameForKey(req.Key()), right, nameOf(got), nameOf(want))
		}
		c.grant("allow " + right)
	}
	if got := answer(); strings.HasSuffix(nameOf(got), "AUTHORIZATION_FAILED") {
		c.failf("%s with %v: got %s", kmsg.NameForKey(req.Key()), rights, nameOf(got))
	}
	for _, right := range rights {
		c.revoke("allow " + right)
	}
}

func aclCases() cases {
	all := cases{}
	for name, body := range map[string]func(c, user *client){
		"rights/topics": func(c, user *client) {
			p := c.newPartition()
			c.needs(user, leaderOf(p), c.plainRequest(p, "a"), "write topic topic")
			c.needs(user, leaderOf(p), fetchRequest(p, 0, readCommitted), "read topic topic")
			c.needs(user, leaderOf(p), listOffsetsRequest(p, latest, readCommitted), "describe topic topic")
			c.needs(user, leaderOf(p), epochRequest(p, 0), "describe topic topic")
			c.needs(user, leaderOf(p), describeProducersRequest(p), "read topic topic")
			c.needs(user, anyNode, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new(c.name("absent"))}}}, "describe topic absent")
		},
		"rights/followers": func(c, user *client) {
			p := c.newPartition()
			conn := user.connectionTo(c.addressOf(leaderOf(p)))
			asFollower := fetchRequest(p, 0, readCommitted)
			asFollower.ReplicaID = 0
			c.grant("allow read topic topic")
			c.expect(c.exchange(conn, asFollower), kerr.TopicAuthorizationFailed)
			c.revoke("allow read topic topic")
			c.grant("allow clusteraction cluster")
			c.expect(c.exchange(conn, asFollower), kerr.NotLeaderForPartition)
			c.ok(c.exchange(conn, epochRequest(p, 0)))
		},
		"rights/administration": func(c, user *client) {
			p := c.newPartition()
			c.needs(user, anyNode, createRequest(c.name("new"), 1), "create topic new")
			c.needs(user, anyNode, growRequest(p.topic, 2), "alter topic topic")
			c.needs(user, anyNode, describeConfigRequest(p.topic, "retention.ms"), "describeconfigs topic topic")
			c.needs(user, anyNode, alterConfigRequest(p.topic, kmsg.IncrementalAlterConfigOpSet, "retention.ms", "-1"), "alterconfigs topic topic")
			c.needs(user, leaderOf(p), deleteRecordsRequest(p, 0), "delete topic topic")
			c.needs(user, anyNode, deleteRequest(p.topic), "delete topic topic")
			c.needs(user, anyNode, c.describeACLsRequest(), "describe cluster")
			c.needs(user, anyNode, c.createACLRequest("allow read topic other"), "alter cluster")
			c.needs(user, anyNode, c.deleteACLRequest("allow read topic other"), "alter cluster")
		},
		"rights/groups": func(c, user *client) {
			p, m := c.newPartition(), c.consumer()
			to := groupOf(m.group)
			c.needs(user, anyNode, &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: []string{m.group}}, "describe group group")
			c.needs(user, to, m.commitRequest(p, 1), "read group group", "read topic topic")
			c.needs(user, to, m.fetchRequest(p, true), "describe group group", "describe topic topic")
			c.needs(user, to, m.deleteOffsetRequest(p), "delete group group", "read topic topic")
			for _, req := range []kmsg.Request{m.joinRequest(), m.syncRequest(), m.heartbeatRequest(), m.leaveRequest()} {
				c.needs(user, to, req, "read group group")
			}
			c.needs(user, to, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{m.group}}, "describe group group")
			c.needs(user, to, m.deleteGroupRequest(), "delete group group")
		},
		"rights/consumer and Streams groups": managedRights,
		"rights/transactions": func(c, user *client) {
			const id = "write transactionalid id"
			p, m, w := c.newPartition(), c.consumer(), c.transactional(tv1, "id")
			c.needs(user, anyNode, c.uninitialized(tv1, nil).initRequest(), "idempotentwrite cluster")
			c.needs(user, anyNode, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: *w.txnID, CoordinatorType: 1}, "describe transactionalid id")
			c.needs(user, w.coordinator(), w.addRequest(p), id, "write topic topic")
			c.needs(user, leaderOf(p), w.writeRequest(p, 0, "a"), id, "write topic topic")
			c.needs(user, w.coordinator(), w.addOffsetsRequest(m.group), id, "read group group")
			c.needs(user, groupOf(m.group), w.offsetsRequest(m, p, 1), id, "read group group", "read topic topic")
			c.needs(user, w.coordinator(), &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*w.txnID}}, "describe transactionalid id")
			c.needs(user, w.coordinator(), w.endRequest(true), id)
			c.needs(user, w.coordinator(), w.initRequest(), id)
		},
		"rules/a deny beats any allow, and a change applies at once": func(c, user *client) {
			p := c.newPartition()
			c.grant("allow write topic to*")
			c.ok(user.uninitialized(tv1, nil).initialize())
			for range 5 {
				user.append(p, "a")
				c.grant("deny write topic t*")
				c.expect(user.produce(p, user.plainRequest(p, "x")), kerr.TopicAuthorizationFailed)
				c.revoke("deny write topic t*")
			}
			equal(c, c.offsetAt(p, latest, readUncommitted), 5)
			equal(c, len(ask[*kmsg.DescribeACLsResponse](c, anyNode, c.describeACLsRequest()).Resources), 1)
		},
		"rules/listings leave out what may not be described": func(c, user *client) {
			shown, hidden, m := c.newPartition(), c.createTopic("hidden", 1)[0], c.consumer()
			c.ok(m.commit(shown, 1))
			c.ok(m.commit(hidden, 1))
			groups := func() int {
				return len(user.exchange(user.connectionTo(c.addressOf(groupOf(m.group))), &kmsg.ListGroupsRequest{}).(*kmsg.ListGroupsResponse).Groups)
			}
			equal(c, groups(), 0)
			c.grant("allow read topic topic")
			c.grant("allow read group group")
			topics := ask[*kmsg.MetadataResponse](user, anyNode, &kmsg.MetadataRequest{Version: 12}).Topics
			offsets := ask[*kmsg.OffsetFetchResponse](user, groupOf(m.group), &kmsg.OffsetFetchRequest{Version: 7, Group: m.group}).Topics
			equal(c, []int{groups(), len(topics), len(offsets)}, []int{1, 1, 1})
			equal(c, []string{*topics[0].Topic, offsets[0].Topic}, []string{shown.topic, shown.topic})
		},
		"rules/Write on a group does not grant Read": func(c, user *client) {
			m := c.consumer()
			c.grant("allow write group group")
			c.needs(user, groupOf(m.group), m.heartbeatRequest(), "read group group")
		},
		"rules/a range of addresses must be one": func(c, _ *client) {
			req := c.createACLRequest("deny read topic topic")
			for _, req.Creations[0].Host = range []string{"10.0.0.0/33", "10.0.0/8", "::ffff:10.0.0.0/104"} {
				c.expect(c.send(anyNode, req), kerr.InvalidRequest)
			}
		},
		"rules/a deny for a range holds inside it": func(c, user *client) {
			p := c.newPartition()
			deny := func(addresses string) {
				req := c.createACLRequest("deny read topic topic")
				req.Creations[0].Host = addresses
				c.ok(c.send(anyNode, req))
			}
			deny("128.0.0.0/1")
			c.grant("allow read topic topic")
			c.ok(user.fetch(p, fetchRequest(p, 0, readCommitted)))
			deny("127.0.0.0/8")
			c.expect(user.fetch(p, fetchRequest(p, 0, readCommitted)), kerr.TopicAuthorizationFailed)
		},
		"login/by bare tokens, after version 0 of the handshake": func(c, user *client) {
			offer := func(password string) *connection {
				conn := c.dial(c.nodes[0])
				c.ok(c.exchange(conn, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}))
				c.write(conn, kbin.AppendBytes(nil, []byte("\x00"+user.user+"\x00"+password)))
				return conn
			}
			c.expectClosed(offer("wrong"))
			conn := offer(user.user)
			reply, err := conn.frames.Next(patience)
			equal(c, []any{len(reply), err}, []any{0, nil})
			c.ok(c.exchange(conn, &kmsg.MetadataRequest{Version: 12}))
		},
		"login/is required": func(c, _ *client) {
			conn := c.dial(c.nodes[0])
			c.ok(c.exchange(conn, &kmsg.ApiVersionsRequest{}))
			c.write(conn, frameOf(&kmsg.MetadataRequest{Version: 12}))
			c.expectClosed(conn)
		},
		"login/is refused with a wrong password or mechanism": func(c, user *client) {
			conn := c.dial(c.nodes[0])
			c.expect(c.logIn(conn, user.user, "wrong"), kerr.SaslAuthenticationFailed)
			c.expectClosed(conn)
			c.expect(c.exchange(c.dial(c.nodes[0]), &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"}), kerr.UnsupportedSaslMechanism)
		},
	} {
		all[name] = func(c *client) { c.asUser(func(user *client) { body(c, user) }) }
	}
	return all
}
