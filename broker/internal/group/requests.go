package group

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// MaxSessionTimeout is the longest that a member may ask for.
	MaxSessionTimeout = 30 * time.Minute
	maxMemberIDPrefix = 255
)

// Join waits until the member belongs to a generation, or is refused.
func (c *Coordinator) Join(req *kmsg.JoinGroupRequest, client Client) *kmsg.JoinGroupResponse {
	answer := c.join(req, client)
	if answer.err != nil {
		resp := RefuseJoin(req, answer.err)
		resp.MemberID = answer.memberID
		return resp
	}
	return &kmsg.JoinGroupResponse{
		Version: req.Version, Generation: answer.generation, MemberID: answer.memberID,
		ProtocolType: &answer.protocolType, Protocol: &answer.protocol,
		LeaderID: answer.leaderID, Members: answer.members, SkipAssignment: answer.skipAssignment,
	}
}

// RefuseJoin is the response to a JoinGroup request that failed.
func RefuseJoin(req *kmsg.JoinGroupRequest, err *kerr.Error) *kmsg.JoinGroupResponse {
	return &kmsg.JoinGroupResponse{Version: req.Version, ErrorCode: err.Code, Generation: -1, MemberID: req.MemberID}
}

func (c *Coordinator) join(req *kmsg.JoinGroupRequest, client Client) *joinAnswer {
	err := c.admit(req.Group)
	switch session := millis(req.SessionTimeoutMillis); {
	case err != nil:
	case session < c.cfg.MinSessionTimeout || session > MaxSessionTimeout:
		err = kerr.InvalidSessionTimeout
	default:
		err = c.yieldToClassic(req)
	}
	if _, exists := c.lookup(req.Group); err == nil && !exists && req.MemberID != "" {
		err = kerr.UnknownMemberID
	}
	if err != nil {
		return &joinAnswer{err: err, memberID: req.MemberID}
	}
	var newID string
	if req.MemberID == "" {
		newID = c.newMemberID(req.InstanceID, client)
	}
	g := c.activate(req.Group)
	answer, takeover := g.join(req, client, newID, c.host.Now())
	c.settle(g)
	if takeover != nil {
		if err := c.save(g); !c.closed {
			g.takeoverStored(takeover, err, c.host.Now())
			c.settle(g)
		}
	}
	if err := c.await(g, &answer.done); err != nil {
		return &joinAnswer{err: err, memberID: req.MemberID}
	}
	return answer
}

// newMemberID has Kafka's shape, since clients look for their instance id in it.
func (c *Coordinator) newMemberID(instanceID *string, client Client) string {
	prefix := client.ID
	if instanceID != nil {
		prefix = *instanceID
	}
	a, b := c.host.Rand().Uint64(), c.host.Rand().Uint64()
	return fmt.Sprintf("%.*s-%08x-%04x-%04x-%04x-%012x", maxMemberIDPrefix, prefix,
		a>>32, uint16(a>>16), uint16(a), b>>48, b&(1<<48-1))
}

// Sync waits until the generation's assignment is stored, and returns the member's part.
func (c *Coordinator) Sync(req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	answer := c.sync(req)
	resp := &kmsg.SyncGroupResponse{Version: req.Version, ErrorCode: code(answer.err)}
	if answer.err == nil {
		resp.ProtocolType, resp.Protocol, resp.MemberAssignment = &answer.protocolType, &answer.protocol, answer.assignment
	}
	return resp
}

func (c *Coordinator) sync(req *kmsg.SyncGroupRequest) *syncAnswer {
	g, err := c.groupOfMember(req.Group)
	if err != nil {
		return &syncAnswer{err: err}
	}
	answer, store := g.sync(req, c.host.Now())
	c.settle(g)
	if store {
		if err := c.save(g); !c.closed {
			g.assignmentStored(req.Generation, err, c.host.Now())
			c.settle(g)
		}
	}
	if err := c.await(g, &answer.done); err != nil {
		return &syncAnswer{err: err}
	}
	return answer
}

// Heartbeat renews a member's session. It never waits.
func (c *Coordinator) Heartbeat(group string, who Identity) *kerr.Error {
	g, err := c.groupOfMember(group)
	if err != nil {
		return err
	}
	return g.heartbeat(who, c.host.Now())
}

// Leave removes members. It returns an error for each, or one for the request.
func (c *Coordinator) Leave(group string, leavers []kmsg.LeaveGroupRequestMember) ([]*kerr.Error, *kerr.Error) {
	if err := c.admit(group); err != nil {
		return nil, err
	}
	if _, exists := c.lookup(group); !exists || c.managed[group] != nil {
		return slices.Repeat([]*kerr.Error{kerr.UnknownMemberID}, len(leavers)), nil
	}
	g := c.activate(group)
	errs := g.leave(leavers, c.host.Now())
	var err *kerr.Error
	if g.emptied { // The last to leave may count on the group staying empty.
		g.emptied = false
		err = c.save(g)
	}
	c.settle(g)
	if err != nil {
		return nil, err
	}
	return errs, nil
}

func (c *Coordinator) groupOfMember(id string) (*group, *kerr.Error) {
	if err := c.admit(id); err != nil {
		return nil, err
	}
	if g := c.active[id]; g != nil {
		return g, nil
	}
	return nil, kerr.UnknownMemberID
}
