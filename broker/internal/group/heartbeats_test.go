package group

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/group/managed"
)

// beat sends a heartbeat of a consumer of orders that owns nothing.
func beat(c *term, id string, epoch int32) *kerr.Error {
	return kerr.TypedErrorForCode(c.ConsumerHeartbeat(&kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: id, MemberEpoch: epoch, RebalanceTimeoutMillis: 1000,
		SubscribedTopicNames: []string{"orders"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}, managed.Caller{}).ErrorCode)
}

func (p *partition) beat(want *kerr.Error, id string, epoch int32) {
	p.expect(want, func(c *term) *kerr.Error { return beat(c, id, epoch) })
}

func (p *partition) hasGroup(want string) {
	got := "none"
	p.expect(nil, func(c *term) *kerr.Error {
		groups, err := c.List()
		for _, g := range groups {
			got = g.GroupType + " " + g.GroupState
		}
		return err
	})
	if got != want {
		p.t.Fatalf("the group is %q, want %q", got, want)
	}
}

// reload is a failover after compaction.
func (p *partition) reload() {
	p.compact()
	p.failOver(0)
}

func TestAGroupChangesProtocolOnlyWhileEmpty(t *testing.T) {
	p := started(t)
	p.commit(nil, p.enter(), nil, orders, 1)
	p.beat(kerr.GroupIDNotFound, "a", 0)
	p.pass(session)
	p.beat(nil, "a", 0)
	p.reload()
	p.hasGroup("consumer Stable")
	p.commit(nil, Identity{MemberID: "a", Generation: 2}, nil, stock, 2)
	p.expect(kerr.InconsistentGroupProtocol, func(c *term) *kerr.Error {
		return kerr.TypedErrorForCode(c.Join(joinRequest(3, "b"), Client{}).ErrorCode)
	})
	p.pass(session + replicationTime)
	p.reload()
	p.hasGroup("consumer Empty")
	p.enter()
	p.reload()
	p.hasGroup("classic Stable")
	p.hasOffsets(true, "orders=1 stock=2")
}

func TestARetryWaitsForTheWriteOfTheFirstAttempt(t *testing.T) {
	p := started(t)
	var first, retry *kerr.Error
	p.start(func(c *term) { first = beat(c, "a", 0) })
	p.start(func(c *term) { retry = beat(c, "a", 0) })
	p.failOver(0)
	p.pass(0)
	if first != kerr.NotCoordinator || retry != kerr.NotCoordinator {
		t.Errorf("a join that was never stored got %v, and its retry %v", first, retry)
	}
}

func TestARefusedWriteIsMadeLater(t *testing.T) {
	p := started(t)
	p.refusing = true
	p.beat(kerr.CoordinatorNotAvailable, "a", 0)
	p.beat(kerr.CoordinatorNotAvailable, "a", 0)
	p.refusing = false
	p.beat(nil, "a", 0)
	p.reload()
	p.beat(nil, "a", 2)
}

const retention = time.Minute

func expiring(t *testing.T) *partition {
	p := started(t)
	p.retention = retention
	p.failOver(0)
	return p
}

func TestOffsetsExpireUnlessTheyAreInUse(t *testing.T) {
	p := expiring(t)
	p.commit(nil, outsider, nil, orders, 1)
	p.commit(nil, outsider, nil, stock, 2)
	p.beat(nil, "a", 0)
	for end := p.world.Now() + 2*retention + time.Second; p.world.Now() < end; p.pass(session / 2) {
		p.beat(nil, "a", 2)
	}
	p.hasOffsets(true, "orders=1")

	p.commit(nil, outsider, &Transaction{ProducerID: 1}, stock, 3)
	p.pass(3 * retention)
	p.hasOffsets(true, "stock=-1 unstable")
	p.marker(true)
	p.hasOffsets(true, "stock=3")
	p.pass(retention + time.Second)
	p.hasGroup("none")
	p.reload()
	p.hasGroup("none")
}

func TestAClassicGroupsOffsetsCountFromItsEmptying(t *testing.T) {
	p := expiring(t)
	who := p.enter()
	p.commit(nil, who, nil, orders, 1)
	for p.world.Now() < 3*retention+retention/4 {
		p.expect(nil, func(c *term) *kerr.Error { return c.Heartbeat("g", who) })
		p.pass(session / 2)
	}
	p.pass(retention)
	p.hasOffsets(true, "orders=1")
	p.pass(retention)
	p.hasGroup("none")
}

// A consumer that assigns itself partitions may use the id of a group that once had members.
func TestAnOffsetCommittedToAnEmptyGroupGetsItsWholeRetention(t *testing.T) {
	p := expiring(t)
	p.commit(nil, p.enter(), nil, orders, 1)
	p.pass(retention + retention/2)
	p.commit(nil, outsider, nil, orders, 2)
	p.pass(retention - time.Second)
	p.hasOffsets(true, "orders=2")
}

func TestExpirySparesACommitOnItsWay(t *testing.T) {
	p := expiring(t)
	p.commit(nil, outsider, nil, orders, 1)
	// The first scan finds that offset just old enough, and falls within the next commit.
	p.pass(retention - p.world.Now() - replicationTime/2)
	p.commit(nil, outsider, nil, orders, 2)
	p.pass(time.Second)
	p.hasOffsets(true, "orders=2")
}
