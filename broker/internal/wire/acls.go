package wire

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/acl"
	"github.com/oncesim/oncesim/broker/internal/metadata"
)

// admitToACLs refuses rules that would not be enforced, so that nobody trusts them.
func (c *connection) admitToACLs(op kmsg.ACLOperation) metadata.Result {
	if !c.node.Config.EnforceACLs {
		return declined(kerr.SecurityDisabled, "this cluster does not enforce ACLs")
	}
	return c.admit(c.authorizeCluster(op))
}

// invalid refuses one item of an admitted request.
func invalid(err error) metadata.Result {
	if err == nil {
		return metadata.Result{}
	}
	return declined(kerr.InvalidRequest, "%v", err)
}

func (c *connection) describeACLs(request *kmsg.DescribeACLsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeACLsResponse()
	filter := acl.Filter{
		Kind: request.ResourceType, Name: request.ResourceName, Pattern: request.ResourcePatternType,
		Principal: request.Principal, Host: request.Host, Operation: request.Operation, Permission: request.PermissionType,
	}
	result := c.admitToACLs(kmsg.ACLOperationDescribe)
	if result.Err == nil {
		result = invalid(filter.Validate())
	}
	if response.ErrorCode, response.ErrorMessage = answer(result); result.Err != nil {
		return response
	}
	positions := map[acl.Binding]int{}
	for _, b := range c.node.Metadata.ACLs().Find(filter) {
		pattern := acl.Binding{Kind: b.Kind, Name: b.Name, Pattern: b.Pattern}
		if _, listed := positions[pattern]; !listed {
			positions[pattern] = len(response.Resources)
			response.Resources = append(response.Resources, kmsg.DescribeACLsResponseResource{ResourceType: b.Kind, ResourceName: b.Name, ResourcePatternType: b.Pattern})
		}
		resource := &response.Resources[positions[pattern]]
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission})
	}
	return response
}

// createACLs makes the valid bindings in one step, and refuses each of the others.
func (c *connection) createACLs(request *kmsg.CreateACLsRequest) kmsg.Response {
	var command metadata.CreateACLs
	problems := make([]error, len(request.Creations))
	for i, asked := range request.Creations {
		b := acl.Binding{
			Kind: asked.ResourceType, Name: asked.ResourceName, Pattern: asked.ResourcePatternType,
			Principal: asked.Principal, Host: asked.Host, Operation: asked.Operation, Permission: asked.PermissionType,
		}
		problems[i] = cmp.Or(b.Validate(), b.ValidateRange())
		if problems[i] == nil {
			command.Bindings = append(command.Bindings, b)
		}
	}
	response := kmsg.NewPtrCreateACLsResponse()
	for _, result := range c.changeACLs(command, problems) {
		var reply kmsg.CreateACLsResponseResult
		reply.ErrorCode, reply.ErrorMessage = answer(result)
		response.Results = append(response.Results, reply)
	}
	return response
}

func (c *connection) deleteACLs(request *kmsg.DeleteACLsRequest) kmsg.Response {
	var command metadata.DeleteACLs
	problems := make([]error, len(request.Filters))
	for i, asked := range request.Filters {
		f := acl.Filter{
			Kind: asked.ResourceType, Name: asked.ResourceName, Pattern: asked.ResourcePatternType,
			Principal: asked.Principal, Host: asked.Host, Operation: asked.Operation, Permission: asked.PermissionType,
		}
		if problems[i] = f.Validate(); problems[i] == nil {
			command.Filters = append(command.Filters, f)
		}
	}
	response, applied := kmsg.NewPtrDeleteACLsResponse(), 0
	for _, result := range c.changeACLs(command, problems) {
		var reply kmsg.DeleteACLsResponseResult
		if reply.ErrorCode, reply.ErrorMessage = answer(result); result.Err == nil {
			for _, b := range result.Deleted[applied] {
				reply.MatchingACLs = append(reply.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
					ResourceType: b.Kind, ResourceName: b.Name, ResourcePatternType: b.Pattern,
					Principal: b.Principal, Host: b.Host, Operation: b.Operation, PermissionType: b.Permission,
				})
			}
			applied++
		}
		response.Results = append(response.Results, reply)
	}
	return response
}

// changeACLs returns a result for each item of a request. The command holds the
// items that have no problem, and they share its result.
func (c *connection) changeACLs(command metadata.Command, problems []error) []metadata.Result {
	shared := c.admitToACLs(kmsg.ACLOperationAlter)
	admitted := shared.Err == nil
	if admitted {
		shared = c.change(command, false)
	}
	results := make([]metadata.Result, len(problems))
	for i, problem := range problems {
		if results[i] = shared; admitted && problem != nil {
			results[i] = invalid(problem)
		}
	}
	return results
}
