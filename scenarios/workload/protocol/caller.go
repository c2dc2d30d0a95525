package protocol

import (
	"cmp"
	"errors"
	"net"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// newest has the highest version of each API that is generated and modelled.
var newest = map[kmsg.Key]int16{
	kmsg.ApiVersions: 4, kmsg.SASLHandshake: 1, kmsg.SASLAuthenticate: 2, kmsg.Metadata: 13, kmsg.FindCoordinator: 6,
	kmsg.DescribeCluster: 2, kmsg.ListPartitionReassignments: 0, kmsg.DescribeLogDirs: 4,
	kmsg.CreateTopics: 7, kmsg.DeleteTopics: 6, kmsg.CreatePartitions: 3,
	kmsg.DescribeConfigs: 4, kmsg.AlterConfigs: 2, kmsg.IncrementalAlterConfigs: 1,
	kmsg.DescribeACLs: 3, kmsg.CreateACLs: 3, kmsg.DeleteACLs: 3,
	kmsg.Produce: 12, kmsg.Fetch: 17, kmsg.ListOffsets: 7, kmsg.OffsetForLeaderEpoch: 4, kmsg.DeleteRecords: 2,
	kmsg.InitProducerID: 5, kmsg.AddPartitionsToTxn: 5, kmsg.AddOffsetsToTxn: 4, kmsg.TxnOffsetCommit: 5, kmsg.EndTxn: 5,
	kmsg.WriteTxnMarkers: 2, kmsg.DescribeProducers: 0, kmsg.DescribeTransactions: 0, kmsg.ListTransactions: 1,
	kmsg.JoinGroup: 9, kmsg.SyncGroup: 5, kmsg.Heartbeat: 4, kmsg.LeaveGroup: 5,
	kmsg.ConsumerGroupHeartbeat: 1, kmsg.ConsumerGroupDescribe: 1,
	kmsg.StreamsGroupHeartbeat: 0, kmsg.StreamsGroupDescribe: 0,
	kmsg.OffsetCommit: 10, kmsg.OffsetFetch: 10, kmsg.OffsetDelete: 0,
	kmsg.DescribeGroups: 6, kmsg.ListGroups: 5, kmsg.DeleteGroups: 2,
}

// caller is one life of a process that sends generated requests.
type caller struct {
	*world
	s          *workload.Session
	oddPercent int
	// user is nil in a cluster without ACLs. Neither client records anything by itself.
	admin, user *client.Client
	asUser      bool

	offered []kmsg.ApiVersionsResponseApiKey
	routes  map[route]string
	// troubled says that a request has gone without a final answer.
	troubled bool
}

func newCaller(s *workload.Session, w *world) *caller {
	c := &caller{world: w, s: s, oddPercent: s.Values.Int("odd-percent"), routes: map[route]string{}}
	c.admin = c.connect(cmp.Or(s.Env.Login, s.Env.Plan.Login))
	if s.Values.On("secured") && s.Env.Login.User == "" {
		c.user = c.connect(client.Login{Mechanism: "PLAIN", User: w.user, Password: password})
	}
	for c.offered == nil && !s.Over() {
		var err error
		c.offered, err = c.admin.TryVersions(c.anyBroker())
		if err != nil {
			c.bear(err)
			s.Host.Sleep(workload.Glance)
		}
	}
	return c
}

func (c *caller) connect(login client.Login) *client.Client {
	env := c.s.Env
	return client.New(c.s.Host, client.Config{
		ID: c.s.Name, Bootstrap: env.Bootstrap, Login: login, RequestTimeout: env.Plan.RequestTimeout,
	})
}

// version draws one that the cluster offers, or returns -1 if there is none.
func (c *caller) version(key kmsg.Key) int16 { return c.versionWithin(key, 0, newest[key]) }

func (c *caller) versionWithin(key kmsg.Key, least, most int16) int16 {
	if key == kmsg.Produce {
		least = max(least, 3) // the older ones are listed, and refused
	}
	for _, api := range c.offered {
		if low, high := max(least, api.MinVersion), min(most, api.MaxVersion); api.ApiKey == key.Int16() && low <= high {
			return low + int16(c.upTo(int(high-low)))
		}
	}
	return -1
}

// route says where a request belongs: with a partition's leader, with a coordinator, or if it is zero anywhere.
type route struct {
	kind  int8
	name  string
	index int32
}

const viaLeader, viaGroup, viaTransaction = 1, 2, 3

func (p partition) route() route    { return route{viaLeader, p.text, p.index} }
func (g *group) route() route       { return route{kind: viaGroup, name: g.text} }
func (t *transaction) route() route { return route{kind: viaTransaction, name: t.text} }

func (c *caller) anyBroker() string { return pick(c, c.s.Env.Bootstrap...) }

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// find looks a route up, as the super user. It returns "" if the cluster cannot say just now.
func (c *caller) find(r route) string {
	if r.kind == 0 {
		return c.anyBroker()
	}
	if c.routes[r] != "" {
		return c.routes[r]
	}
	var request kmsg.Request = &kmsg.MetadataRequest{Version: 10, Topics: []kmsg.MetadataRequestTopic{{Topic: &r.name}}}
	if r.kind != viaLeader {
		request = &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: r.name, CoordinatorType: r.kind - viaGroup}
	}
	response, _ := c.exchange(c.admin, model.Wire{Broker: c.anyBroker()}, request, 0)
	if response == nil {
		return ""
	}
	if found, ok := response.(*kmsg.FindCoordinatorResponse); ok && found.ErrorCode == 0 {
		c.routes[r] = address(found.Host, found.Port)
	} else if metadata, ok := response.(*kmsg.MetadataResponse); ok {
		c.learnMetadata(metadata)
	}
	if c.routes[r] == "" && !hasCode(response, passing) {
		return c.anyBroker() // there is no such thing, as any broker can say
	}
	return c.routes[r]
}

func (c *caller) learnMetadata(response *kmsg.MetadataResponse) {
	for _, described := range response.Topics {
		i := slices.IndexFunc(c.allTopics, func(t *topic) bool {
			return described.Topic != nil && t.text == *described.Topic
		})
		for _, p := range described.Partitions {
			if i >= 0 {
				c.allTopics[i].id = cmp.Or(described.TopicID, c.allTopics[i].id)
				c.allTopics[i].epochs[p.Partition] = p.LeaderEpoch
			}
			for _, b := range response.Brokers {
				if b.NodeID == p.Leader && described.Topic != nil {
					c.routes[route{viaLeader, *described.Topic, p.Partition}] = address(b.Host, b.Port)
				}
			}
		}
	}
}

// call is a request that is ready to be sent.
type call struct {
	request kmsg.Request
	to      route
	// writes has the names whose state it may change, once for each change.
	writes []*name
	// wait is how long the broker may hold it.
	wait time.Duration
}

// Errors after which a write may still take effect, and all that say nothing about the request.
var (
	inconclusive = []*kerr.Error{
		kerr.RequestTimedOut, kerr.NetworkException, kerr.KafkaStorageError, kerr.NotLeaderForPartition,
		kerr.LeaderNotAvailable, kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.NotController,
		kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend,
	}
	passing = append(slices.Clip(inconclusive), kerr.CoordinatorLoadInProgress, kerr.ConcurrentTransactions)
)

// ask makes one attempt. The response is empty unless ok.
func ask[R any](c *caller, request kmsg.Request, to route, writes ...*name) (response *R, ok bool) {
	response, ok = any(c.send(call{request: request, to: to, writes: writes})).(*R)
	return cmp.Or(response, new(R)), ok
}

// tell is ask for a caller that has no use for the response.
func (c *caller) tell(request kmsg.Request, to route, writes ...*name) {
	c.send(call{request: request, to: to, writes: writes})
}

// send returns nil if no response came.
func (c *caller) send(k call) kmsg.Response {
	if k.request.GetVersion() < 0 || slices.ContainsFunc(k.writes, (*name).worn) && c.s.Working() {
		return nil
	}
	via, wire := c.admin, model.Wire{Broker: c.find(k.to)}
	if len(k.writes) == 0 && c.odd() {
		wire.Broker = c.anyBroker()
	}
	if wire.Broker == "" {
		c.troubled = true
		return nil
	}
	if c.asUser {
		via, wire.Principal = c.user, "User:"+c.world.user
	}
	c.sent = append(c.sent, k)
	// The doubt is counted first, since the process may be killed before it hears.
	k.doubt(1)
	response, inDoubt := c.exchange(via, wire, k.request, k.wait)
	if !inDoubt {
		k.doubt(-1)
	}
	if response == nil || hasCode(response, inconclusive) {
		delete(c.routes, k.to)
	}
	c.troubled = c.troubled || response == nil || hasCode(response, passing)
	return response
}

func (k call) doubt(more int) {
	for _, n := range k.writes {
		n.doubts += more
	}
}

func (c *caller) exchange(
	via *client.Client, wire model.Wire, request kmsg.Request, wait time.Duration,
) (response kmsg.Response, inDoubt bool) {
	wire.Key, wire.Version, wire.Request = request.Key(), request.GetVersion(), request.AppendTo(nil)
	err := c.s.Record(model.Op{Kind: model.Exchange, Wire: &wire}, func(op *model.Op) client.Result {
		var err error
		response, err = via.TryAt(wire.Broker, request, wait)
		if err != nil {
			response, inDoubt = nil, client.InDoubt(err)
			return workload.Once(err)
		}
		if response == nil {
			inDoubt = true
			return client.Result{Err: errNoAcks, InDoubt: true}
		}
		op.Response, inDoubt = response.AppendTo(nil), hasCode(response, inconclusive)
		return client.Result{}
	})
	c.bear(err)
	return response, inDoubt
}

// bear complains of an error that no fault explains, such as a response that cannot be decoded.
func (c *caller) bear(err error) {
	if err != nil && !client.Retriable(err) && !errors.Is(err, errNoAcks) {
		c.s.Complain(err)
	}
}

var errNoAcks = errors.New("no response is due")

// hasCode looks at every ErrorCode in a response.
func hasCode(response kmsg.Response, errs []*kerr.Error) bool {
	var within func(reflect.Value) bool
	within = func(v reflect.Value) bool {
		found := false
		if v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct {
			for i := range v.Len() {
				found = found || within(v.Index(i))
			}
		} else if v.Kind() == reflect.Struct {
			code := v.FieldByName("ErrorCode")
			found = code.IsValid() && slices.Contains(errs, kerr.TypedErrorForCode(int16(code.Int())))
			for i := range v.NumField() {
				found = found || within(v.Field(i))
			}
		}
		return found
	}
	return within(reflect.ValueOf(response).Elem())
}

// repeat sends a request again, anybody's, at once or much later.
func (c *caller) repeat() {
	if len(c.sent) > 0 {
		c.send(c.sent[len(c.sent)-1-c.upTo(min(len(c.sent)-1, pick(c, 3, 20, 200)))])
	}
}
