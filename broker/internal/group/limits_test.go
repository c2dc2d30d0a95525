package group

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/group/managed"
)

func TestAMemberOffersOnlySoManyProtocols(t *testing.T) {
	for count, want := range map[int]*kerr.Error{maxProtocols: nil, maxProtocols + 1: kerr.InconsistentGroupProtocol} {
		var m membership
		answer, _ := m.join(joinRequest(3, "a", slices.Repeat([]string{"range"}, count)...), Client{}, "a", 0)
		if answer.err != want {
			t.Errorf("%d protocols: got %v, want %v", count, answer.err, want)
		}
	}
}

func TestAClassicGroupHasASizeLimit(t *testing.T) {
	var m membership
	join := func(memberID, newID string, size int) *kerr.Error {
		req := joinRequest(3, "a")
		req.MemberID, req.Protocols[0].Metadata = memberID, make([]byte, size)
		answer, _ := m.join(req, Client{}, newID, 0)
		return answer.err
	}
	const third = managed.DefaultMaxBytes / 3
	got := []*kerr.Error{
		join("", "a", third), join("", "b", third), join("", "c", third),
		join("a", "", third+third/2), join("b", "", 2*third),
	}
	want := []*kerr.Error{nil, nil, kerr.GroupMaxSizeReached, nil, kerr.GroupMaxSizeReached}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARepeatedPartitionGetsOneTombstone(t *testing.T) {
	p := started(t)
	p.commit(nil, outsider, nil, orders, 1)
	p.expect(nil, func(c *term) *kerr.Error {
		_, err := c.DeleteOffsets("g", slices.Repeat([]TopicPartition{orders}, 100))
		return err
	})
	p.hasOffsets(true, "")
	if written := p.batches[len(p.batches)-1].Count(); written != 1 {
		t.Errorf("%d tombstones", written)
	}
}

func TestAGroupStaysSmallEnoughToDelete(t *testing.T) {
	p, id := started(t), strings.Repeat("g", 32_000)
	commit := func(want *kerr.Error, first int32) {
		offsets := make([]Offset, 300)
		for i := range offsets {
			offsets[i] = Offset{TopicPartition: TopicPartition{"orders", first + int32(i)}, TopicID: p.topics["orders"]}
		}
		p.expect(want, func(c *term) *kerr.Error { return c.Commit(id, outsider, nil, offsets) })
	}
	commit(nil, 0)
	commit(kerr.InvalidCommitOffsetSize, 300)
	commit(nil, 100)
}

func TestAScanOfManyGroupsLetsOtherTasksRun(t *testing.T) {
	p := started(t)
	for i := range 20 * groupsPerTurn {
		// A pending offset stays, so the scan has no write to wait for.
		p.store.slotFor(slotKey{fmt.Sprint(i), orders}).pending = make([]pendingOffset, 1)
	}
	p.finish(func(c *term) {
		ran := false
		c.host.Go("bystander", func() { ran = true })
		c.expireAll()
		if !ran {
			t.Error("the scan took one turn")
		}
	})
}
