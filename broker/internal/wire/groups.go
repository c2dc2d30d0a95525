package wire

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/group"
	"github.com/oncesim/oncesim/broker/internal/metadata"
)

const (
	firstBatchedLeave     = 3
	firstDescribeNotFound = 6
)

func groupAPIs() []api {
	loading := kerr.CoordinatorLoadInProgress
	return []api{
		serves(kmsg.JoinGroup, 0, 9, loading, (*connection).joinGroup),
		serves(kmsg.SyncGroup, 0, 5, kerr.CoordinatorNotAvailable, (*connection).syncGroup),
		serves(kmsg.Heartbeat, 0, 4, kerr.CoordinatorNotAvailable, (*connection).heartbeat),
		serves(kmsg.LeaveGroup, 0, 5, loading, (*connection).leaveGroup),
		serves(kmsg.DescribeGroups, 0, 6, loading, (*connection).describeGroups),
		serves(kmsg.ListGroups, 0, 5, loading, (*connection).listGroups),
		serves(kmsg.DeleteGroups, 0, 2, loading, (*connection).deleteGroups),
		serves(kmsg.ConsumerGroupHeartbeat, 0, 1, loading, (*connection).consumerHeartbeat),
		serves(kmsg.ConsumerGroupDescribe, 0, 1, loading, (*connection).describeConsumerGroups),
		serves(kmsg.StreamsGroupHeartbeat, 0, 0, loading, (*connection).streamsHeartbeat),
		serves(kmsg.StreamsGroupDescribe, 0, 0, loading, (*connection).describeStreamsGroups),
		serves(kmsg.OffsetCommit, 2, 10, loading, (*connection).offsetCommit),
		serves(kmsg.TxnOffsetCommit, 0, 5, loading, (*connection).txnOffsetCommit),
		serves(kmsg.OffsetFetch, 1, 10, loading, (*connection).offsetFetch),
		serves(kmsg.OffsetDelete, 0, 0, loading, (*connection).offsetDelete),
	}
}

// groupCoordinator authorizes op on a group, and finds its coordinator here.
func (c *connection) groupCoordinator(op kmsg.ACLOperation, id string) (*group.Coordinator, *kerr.Error) {
	if err := c.authorizeGroup(op, id); err != nil {
		return nil, err
	}
	coordinator, err := c.node.GroupCoordinator(id)
	if err == kerr.CoordinatorLoadInProgress {
		// Java's consumer does not expect this answer to SyncGroup or Heartbeat.
		err = c.api.unavailable
	}
	return coordinator, err
}

// memberCoordinator is groupCoordinator for a member's request. As in Kafka, any
// node refuses the empty id.
func (c *connection) memberCoordinator(id string) (*group.Coordinator, *kerr.Error) {
	if id == "" {
		return nil, cmp.Or(c.authorizeGroup(kmsg.ACLOperationRead, id), kerr.InvalidGroupID)
	}
	return c.groupCoordinator(kmsg.ACLOperationRead, id)
}

func (c *connection) joinGroup(request *kmsg.JoinGroupRequest) kmsg.Response {
	coordinator, err := c.memberCoordinator(request.Group)
	if err != nil {
		return group.RefuseJoin(request, err)
	}
	return coordinator.Join(request, group.Client{ID: c.clientID, Host: "/" + c.remoteHost()})
}

func (c *connection) syncGroup(request *kmsg.SyncGroupRequest) kmsg.Response {
	coordinator, err := c.memberCoordinator(request.Group)
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: err.Code}
	}
	return coordinator.Sync(request)
}

func (c *connection) heartbeat(request *kmsg.HeartbeatRequest) kmsg.Response {
	coordinator, err := c.memberCoordinator(request.Group)
	if err == nil {
		err = coordinator.Heartbeat(request.Group, group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID, Generation: request.Generation})
	}
	return &kmsg.HeartbeatResponse{ErrorCode: code(err)}
}

func (c *connection) leaveGroup(request *kmsg.LeaveGroupRequest) kmsg.Response {
	leavers := request.Members
	if request.Version < firstBatchedLeave {
		leavers = []kmsg.LeaveGroupRequestMember{{MemberID: request.MemberID}}
	}
	var errs []*kerr.Error
	coordinator, err := c.memberCoordinator(request.Group)
	if err == nil {
		errs, err = coordinator.Leave(request.Group, leavers)
	}
	response := &kmsg.LeaveGroupResponse{ErrorCode: code(err)}
	for i, err := range errs {
		if request.Version < firstBatchedLeave {
			response.ErrorCode = code(err)
		}
		response.Members = append(response.Members,
			kmsg.LeaveGroupResponseMember{MemberID: leavers[i].MemberID, InstanceID: leavers[i].InstanceID, ErrorCode: code(err)})
	}
	return response
}

func (c *connection) describeGroups(request *kmsg.DescribeGroupsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeGroupsResponse()
	asked := seen[string]{}
	for _, id := range request.Groups {
		if asked.repeats(id) {
			continue
		}
		described := kmsg.NewDescribeGroupsResponseGroup()
		coordinator, err := c.groupCoordinator(kmsg.ACLOperationDescribe, id)
		if err == nil {
			described, err = coordinator.Describe(id)
		}
		if err == kerr.GroupIDNotFound {
			described.State, described.ErrorMessage = "Dead", new(fmt.Sprintf("Group %.250s not found.", id))
			if request.Version < firstDescribeNotFound {
				err = nil
			}
		}
		if err == nil && request.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.permittedOnGroup(id)
		}
		described.Group, described.ErrorCode = id, code(err)
		response.Groups = append(response.Groups, described)
	}
	return response
}

func (c *connection) permittedOnGroup(id string) int32 {
	return c.permittedOperations(kmsg.ACLResourceTypeGroup, id,
		kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe)
}

func (c *connection) listGroups(request *kmsg.ListGroupsRequest) kmsg.Response {
	groups, err := c.coordinatedGroups()
	seesAll := c.authorizeCluster(kmsg.ACLOperationDescribe) == nil
	states, types := newWordFilter(request.StatesFilter), newWordFilter(request.TypesFilter)
	return &kmsg.ListGroupsResponse{ErrorCode: code(err), Groups: slices.DeleteFunc(groups, func(g kmsg.ListGroupsResponseGroup) bool {
		return !states.passes(g.GroupState) || !types.passes(g.GroupType) ||
			!seesAll && c.authorizeGroup(kmsg.ACLOperationDescribe, g.Group) != nil
	})}
}

// wordFilter passes its words in any case, or every word if it has none.
type wordFilter map[string]bool

func newWordFilter(words []string) wordFilter {
	f := wordFilter{}
	for _, word := range words {
		f[strings.ToLower(strings.TrimSpace(word))] = true
	}
	return f
}

func (f wordFilter) passes(word string) bool { return len(f) == 0 || f[strings.ToLower(word)] }

// coordinatedGroups lists this node's groups, or none if it cannot list them all.
func (c *connection) coordinatedGroups() (all []kmsg.ListGroupsResponseGroup, _ *kerr.Error) {
	if c.rulesUnknown {
		return nil, c.api.unavailable
	}
	for index := int32(0); ; index++ {
		r := c.node.Replica(metadata.OffsetsTopic, index)
		switch {
		case r == nil:
			return all, nil
		case r.Groups != nil:
			groups, err := r.Groups.List()
			if err != nil {
				return nil, c.api.unavailable
			}
			all = append(all, groups...)
		case r.Group.Leadership().Node == c.node.Config.NodeID:
			return nil, c.api.unavailable
		}
	}
}

func (c *connection) deleteGroups(request *kmsg.DeleteGroupsRequest) kmsg.Response {
	response := kmsg.NewPtrDeleteGroupsResponse()
	for _, id := range request.Groups {
		coordinator, err := c.groupCoordinator(kmsg.ACLOperationDelete, id)
		if err == nil {
			err = coordinator.Delete(id)
		}
		response.Groups = append(response.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: code(err)})
	}
	return response
}
