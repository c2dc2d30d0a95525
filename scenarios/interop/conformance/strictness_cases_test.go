package conformance

import (
	"math"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// strictnessCases are corners in which a lenient broker would pass a program that Kafka fails.
var strictnessCases = cases{
	"produce/bad records are named": func(c *client) {
		p := c.newPartition("cleanup.policy=compact")
		answer := c.produce(p, c.plainRequest(p, "k=v", "no key", "k=v", "no key"))
		c.expect(answer, kerr.InvalidRecord)
		var blamed []int32
		for _, r := range answer.ErrorRecords {
			equal(c, strings.Contains(*r.ErrorMessage, "key"), true)
			blamed = append(blamed, r.RelativeOffset)
		}
		equal(c, blamed, []int32{1, 3})
		equal(c, answer.ErrorMessage != nil, true)
	},
	"produce/a batch must fit a segment": func(c *client) {
		p := c.newPartition("segment.bytes=1048576", "max.message.bytes=2000000")
		c.expect(c.produce(p, c.plainRequest(p, strings.Repeat("v", 1<<20))), kerr.RecordListTooLarge)
		c.append(p, strings.Repeat("v", 1<<20-100))
	},
	"produce/zstd needs version 7": func(c *client) {
		const zstdCodec = 4
		p, b := c.newPartition(), batchOf(c.host.UnixMilli(), "a")
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		equal(c, err, nil)
		b.Attributes, b.Records = zstdCodec, encoder.EncodeAll(b.Records, nil)
		req := produceRequest(p, seal(b))
		req.Version = 6
		c.expect(c.produce(p, req), kerr.UnsupportedCompressionType)
		req.Version = 7
		c.ok(c.produce(p, req))
	},
	"produce/min.insync.replicas asks for no more than there are": func(c *client) {
		c.append(c.newPartition("min.insync.replicas=9"), "a")
	},
	"offsets/a listing names each partition once, and times that its version knows": func(c *client) {
		const newest = -3
		p := c.newPartition()
		req := listOffsetsRequest(p, newest, readCommitted)
		c.ok(c.send(leaderOf(p), req))
		req.Version = 6
		c.expect(c.send(leaderOf(p), req), kerr.UnsupportedVersion)
		req = listOffsetsRequest(p, latest, readCommitted)
		req.Topics[0].Partitions = slices.Repeat(req.Topics[0].Partitions, 2)
		c.expect(c.send(leaderOf(p), req), kerr.InvalidRequest)
	},
	"offsets/their text is measured in characters": func(c *client) {
		p, m := c.newPartition(), c.consumer()
		commit := func(text string) kmsg.Response {
			req := m.commitRequest(p, 1)
			req.Topics[0].Partitions[0].Metadata = &text
			return c.send(groupOf(m.group), req)
		}
		c.ok(commit(strings.Repeat("é", 4096)))
		c.expect(commit(strings.Repeat("é", 4097)), kerr.OffsetMetadataTooLarge)
		c.expect(commit(strings.Repeat("𝄞", 2049)), kerr.OffsetMetadataTooLarge) // two of Java's each
	},
	"group/each member that leaves an unknown one is answered": func(c *client) {
		m := c.consumer()
		m.id = "stranger"
		resp := ask[*kmsg.LeaveGroupResponse](c, groupOf(m.group), m.leaveRequest())
		equal(c, []int{int(resp.ErrorCode), len(resp.Members)}, []int{0, 1})
		c.expect(resp.Members[0], kerr.UnknownMemberID)
		unbatched := &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id}
		c.expect(c.send(groupOf(m.group), unbatched), kerr.UnknownMemberID)
	},
	"admin/a client's name and version are checked": func(c *client) {
		introduce := func(name, version string) kmsg.Response {
			req := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: name, ClientSoftwareVersion: version}
			return c.exchange(c.dial(c.nodes[0]), req)
		}
		c.ok(introduce("my-app", "1.0"))
		c.expect(introduce("my app", "1.0"), kerr.InvalidRequest)
		c.expect(introduce("app", "1.0+x"), kerr.InvalidRequest)
		c.expect(introduce("app", ""), kerr.InvalidRequest)
	},
	"admin/a change with no time to wait is not made": func(c *client) {
		topic := c.newPartition().topic
		create, grow, remove := createRequest(c.name("new"), 1), growRequest(topic, 2), deleteRequest(topic)
		create.TimeoutMillis, grow.TimeoutMillis, remove.TimeoutMillis = 0, 0, 0
		for _, req := range []kmsg.Request{create, grow, remove} {
			c.expect(c.send(anyNode, req), kerr.RequestTimedOut)
		}
		c.createTopic("new", 1)
		equal(c, len(c.metadata(topic).Topics[0].Partitions), 1)
	},
	"fetch/a replica id is not for consumers": func(c *client) {
		p := c.newPartition()
		conn, req := c.connectionTo(c.addressOf(leaderOf(p))), fetchRequest(p, 0, readCommitted)
		req.ReplicaID = 0
		c.expect(c.exchange(conn, req), kerr.NotLeaderForPartition)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = c.metadata(p.topic).Topics[0].Partitions[0].LeaderEpoch
		c.expect(c.exchange(conn, req), kerr.UnknownLeaderEpoch)
	},
	"admin/Kafka's own topic cannot be created": func(c *client) {
		c.expect(c.send(anyNode, createRequest("__cluster_metadata", 1)), kerr.InvalidRequest)
	},
	"admin/metadata tells what may be done to the cluster": func(c *client) {
		req := &kmsg.MetadataRequest{Version: 10, Topics: []kmsg.MetadataRequestTopic{}}
		equal(c, ask[*kmsg.MetadataResponse](c, anyNode, req).AuthorizedOperations, math.MinInt32)
		req.IncludeClusterAuthorizedOperations = true
		described := &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true}
		want := ask[*kmsg.DescribeClusterResponse](c, anyNode, described).ClusterAuthorizedOperations
		equal(c, want&(1<<kmsg.ACLOperationAlter) != 0, true)
		equal(c, ask[*kmsg.MetadataResponse](c, anyNode, req).AuthorizedOperations, want)
	},
	"admin/a broker describes its limits": func(c *client) {
		req := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", ConfigNames: []string{
				"transaction.max.timeout.ms", "group.max.session.timeout.ms",
				"min.insync.replicas", "transaction.state.log.min.isr", "offsets.retention.minutes",
			},
		}}}
		values := map[string]string{}
		for _, config := range ask[*kmsg.DescribeConfigsResponse](c, anyNode, req).Resources[0].Configs {
			values[config.Name] = *config.Value
		}
		equal(c, len(values), 5)
		equal(c, values["transaction.max.timeout.ms"], "900000")
		equal(c, values["group.max.session.timeout.ms"], "1800000")
	},
}
