package group

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

var (
	outsider = Identity{Generation: -1}
	stock    = TopicPartition{"stock", 0}
)

func started(t *testing.T) *partition {
	p := newPartition(t)
	t.Cleanup(p.world.Close)
	return p
}

func (p *partition) expect(want *kerr.Error, request func(*term) *kerr.Error) {
	var got *kerr.Error
	if p.finish(func(c *term) { got = request(c) }); got != want {
		p.t.Fatalf("got %v, want %v", got, want)
	}
}

func (p *partition) commit(want *kerr.Error, who Identity, txn *Transaction, tp TopicPartition, offset int64) {
	p.expect(want, func(c *term) *kerr.Error {
		return c.Commit("g", who, txn, []Offset{{TopicPartition: tp, TopicID: p.topics[tp.Topic], Offset: offset}})
	})
}

func (p *partition) marker(commit bool) {
	p.expect(nil, func(c *term) *kerr.Error { return c.propose(batch.BuildMarker(1, 0, 0, commit, 1)) })
}

func (p *partition) hasOffsets(requireStable bool, want string) {
	var got []string
	p.expect(nil, func(c *term) *kerr.Error {
		all, err := c.FetchAll("g", requireStable)
		for _, f := range all {
			if got = append(got, fmt.Sprint(f.Topic, "=", f.Offset.Offset)); f.Unstable {
				got = append(got, "unstable")
			}
		}
		return err
	})
	if got := strings.Join(got, " "); got != want {
		p.t.Fatalf("the offsets are %q, want %q", got, want)
	}
}

// enter makes a stable group of one consumer of orders.
func (p *partition) enter() (who Identity) {
	subscription := kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{"orders"}}
	req := joinRequest(3, "a")
	req.Protocols[0].Metadata = subscription.AppendTo(nil)
	p.expect(nil, func(c *term) *kerr.Error {
		joined := c.Join(req, Client{ID: "a"})
		who = Identity{MemberID: joined.MemberID, Generation: joined.Generation}
		return kerr.TypedErrorForCode(c.Sync(&kmsg.SyncGroupRequest{Group: "g", MemberID: who.MemberID, Generation: who.Generation}).ErrorCode)
	})
	return who
}

func TestPendingOffsetsSurviveFailover(t *testing.T) {
	p := started(t)
	p.commit(nil, outsider, nil, orders, 1)
	p.commit(nil, outsider, &Transaction{ProducerID: 1}, orders, 2)
	p.commit(nil, outsider, &Transaction{ProducerID: 1}, stock, 3)
	p.failOver(0)
	p.hasOffsets(false, "orders=1")
	p.hasOffsets(true, "orders=-1 unstable stock=-1 unstable")
	p.marker(true)
	p.hasOffsets(true, "orders=2 stock=3")
}

func TestOffsetsOfADeletedTopicStayGone(t *testing.T) {
	p := started(t)
	p.commit(nil, outsider, nil, orders, 1)
	p.commit(nil, outsider, &Transaction{ProducerID: 1}, orders, 2)
	delete(p.topics, "orders")
	p.hasOffsets(true, "")
	p.topics["orders"] = [16]byte{9}
	p.marker(true)
	p.failOver(0)
	p.hasOffsets(true, "")
	p.commit(nil, outsider, nil, orders, 3)
	p.hasOffsets(true, "orders=3")
}

func TestALateCommitForADeletedTopicSparesItsSuccessor(t *testing.T) {
	p := started(t)
	late := []Offset{{TopicPartition: orders, TopicID: p.topics["orders"], Offset: 7}}
	p.topics["orders"] = [16]byte{9}
	p.commit(nil, outsider, nil, orders, 3)
	p.expect(nil, func(c *term) *kerr.Error { return c.Commit("g", outsider, nil, late) })
	p.expect(nil, func(c *term) *kerr.Error { return c.Commit("g", outsider, &Transaction{ProducerID: 1}, late) })
	p.marker(true)
	p.hasOffsets(true, "orders=3")
}

func TestMembersSurviveFailoverForOneSession(t *testing.T) {
	p := started(t)
	who := p.enter()
	p.pass(session - 1)
	p.failOver(0)
	p.pass(session - 1)
	p.commit(nil, who, nil, orders, 1)
	p.pass(session + replicationTime)
	p.failOver(0)
	p.commit(kerr.UnknownMemberID, who, &Transaction{ProducerID: 1}, orders, 2)
	if next := p.enter(); next.Generation != who.Generation+2 {
		t.Errorf("generation %d follows %d and an empty one", next.Generation, who.Generation)
	}
}

func TestCloseAnswersParkedRequests(t *testing.T) {
	p := started(t)
	p.enter()
	var resp *kmsg.JoinGroupResponse
	p.start(func(c *term) { resp = c.Join(joinRequest(3, "b"), Client{}) })
	deposed := p.term
	p.failOver(0)
	p.pass(0)
	if resp == nil || resp.ErrorCode != kerr.NotCoordinator.Code {
		t.Errorf("the parked join got %+v", resp)
	}
	p.expect(kerr.NotCoordinator, func(*term) *kerr.Error { _, err := deposed.FetchAll("g", true); return err })
}

func TestDeletion(t *testing.T) {
	p := started(t)
	deleteGroup := func(c *term) *kerr.Error { return c.Delete("g") }
	p.expect(kerr.GroupIDNotFound, deleteGroup)
	who := p.enter()
	p.commit(nil, who, nil, orders, 1)
	p.commit(nil, who, nil, stock, 1)
	p.expect(kerr.NonEmptyGroup, deleteGroup)
	p.expect(kerr.GroupSubscribedToTopic, func(c *term) *kerr.Error {
		errs, _ := c.DeleteOffsets("g", []TopicPartition{orders, stock})
		return errs[0]
	})
	p.hasOffsets(true, "orders=1")

	p.commit(nil, who, &Transaction{ProducerID: 1}, stock, 2)
	p.pass(session)
	p.expect(nil, deleteGroup)
	p.marker(true)
	p.failOver(0)
	p.hasOffsets(true, "")
	p.commit(kerr.GroupIDNotFound, who, nil, orders, 1)
}

func TestOverlongGroupIDIsRefused(t *testing.T) {
	p := started(t)
	p.expect(kerr.InvalidGroupID, func(c *term) *kerr.Error {
		return c.Commit(strings.Repeat("g", 1<<15), outsider, nil, []Offset{{TopicPartition: orders}})
	})
}
