package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker/internal/search"
)

const (
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opClusterAction   = kmsg.ACLOperationClusterAction
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs

	clusterName = "kafka-cluster"
)

// right is an operation on a resource, and the error for a client that lacks it.
type right struct {
	op     kmsg.ACLOperation
	kind   kmsg.ACLResourceType
	name   string
	denial *kerr.Error
}

func onTopic(op kmsg.ACLOperation, name string) right {
	return right{op, kmsg.ACLResourceTypeTopic, name, kerr.TopicAuthorizationFailed}
}

func onGroup(op kmsg.ACLOperation, name string) right {
	return right{op, kmsg.ACLResourceTypeGroup, name, kerr.GroupAuthorizationFailed}
}

func onTransaction(op kmsg.ACLOperation, name string) right {
	return right{op, kmsg.ACLResourceTypeTransactionalId, name, kerr.TransactionalIDAuthorizationFailed}
}

func onCluster(op kmsg.ACLOperation) right {
	return right{op, kmsg.ACLResourceTypeCluster, clusterName, kerr.ClusterAuthorizationFailed}
}

// need says that the item takes one of these rights. Without any, it gets the denial of the first.
func (it *item) need(anyOf ...right) { it.needs = append(it.needs, anyOf) }

func (it *item) denied() bool {
	return it.restricted() && slices.ContainsFunc(it.needs, func(anyOf []right) bool { return it.is(anyOf[0].denial) })
}

func (it *item) judgeRights() {
	granted := func(r rules) bool {
		return !slices.ContainsFunc(it.needs, func(anyOf []right) bool { return !it.mayGrant(r, anyOf...) })
	}
	withheld := func(r rules) bool {
		return slices.ContainsFunc(it.needs, func(anyOf []right) bool {
			return it.is(anyOf[0].denial) && it.mayWithhold(r, anyOf...)
		})
	}
	switch {
	case it.ok() && len(it.needs) > 0:
		it.observeRights(granted)
	case it.denied() && !it.is(it.allowed...):
		it.observeRights(withheld)
	}
}

// observeRights is left out under Kafka, whose brokers learn of each ACL in their own time.
func (it *item) observeRights(holds func(rules) bool) {
	if it.strict && it.restricted() && !it.transient() {
		it.decisions = append(it.decisions, decision{it, holds})
	}
}

// decision is something that an answer tells of the client's rights.
type decision struct {
	*item
	holds func(rules) bool
}

// aclChange is a request that may have changed the bindings that it selects.
type aclChange struct {
	*exchange
	selects func(binding) bool
}

// observeDecisions makes one step of them all, or the search would try them in every order. Several may have been
// made at different times, so for them a binding that changes meanwhile counts as in doubt.
func (x *exchange) observeDecisions() {
	var changing []int
	for _, c := range only(len(x.decisions) > 1, x.aclChanges...) {
		overlaps := c.op.Call <= x.op.Return && c.op.Return >= x.op.Call
		for i, b := range only(overlaps, x.bindings...) {
			if c.selects(b) {
				changing = append(changing, i)
			}
		}
	}
	x.acls.add("", step[rules]{item: x.decisions[0].item, rule: func(r rules) []rules {
		blurred := r
		for _, i := range changing {
			blurred = blurred.with(i, mayAppear|mayVanish)
		}
		return only(!slices.ContainsFunc(x.decisions, func(d decision) bool { return !d.holds(blurred) }), r)
	}})
}

// shows holds a listing to the ACLs: it has only what the client may see.
func (it *item) shows(anyOf ...right) {
	it.observeRights(func(r rules) bool { return it.mayGrant(r, anyOf...) })
}

// permits holds a set of authorized operations, which is absent unless asked for, to the ACLs.
func (it *item) permits(asked bool, bits int32, resource right, ops ...kmsg.ACLOperation) {
	if !asked {
		it.require(bits < 0, "it has the operations on %s, which nobody asked for", it.name)
		return
	}
	for _, op := range ops {
		wanted, has := right{op, resource.kind, resource.name, nil}, bits >= 0 && bits&(1<<op) != 0
		it.require(has || it.restricted(), "it withholds %v on %s from a super user", op, it.name)
		it.observeRights(func(r rules) bool { return has && it.mayGrant(r, wanted) || !has && it.mayWithhold(r, wanted) })
	}
}

type binding struct {
	kind            kmsg.ACLResourceType
	name            string
	pattern         kmsg.ACLResourcePatternType
	principal, host string
	op              kmsg.ACLOperation
	permission      kmsg.ACLPermissionType
}

func createdBinding(c kmsg.CreateACLsRequestCreation) binding {
	return binding{
		c.ResourceType, c.ResourceName, c.ResourcePatternType, c.Principal, c.Host, c.Operation, c.PermissionType,
	}
}

func (b binding) names(resource string) bool {
	if b.pattern == kmsg.ACLResourcePatternTypePrefixed {
		return strings.HasPrefix(resource, b.name)
	}
	return b.name == resource || b.name == "*"
}

// bears takes an ACL for a single host to be for another than the client's.
func (b binding) bears(principal string, r right) bool {
	implied := r.op == opDescribe && slices.Contains([]kmsg.ACLOperation{opRead, opWrite, opDelete, opAlter}, b.op) ||
		r.op == opDescribeConfigs && b.op == opAlterConfigs
	covered := b.op == r.op || b.op == kmsg.ACLOperationAll || implied && b.permission == kmsg.ACLPermissionTypeAllow
	return b.kind == r.kind && covered && b.host == "*" && b.names(r.name) &&
		(b.principal == principal || b.principal == "User:*")
}

// rules has a byte of flags for each binding of the survey, without the zeros at its end. A change that is in doubt
// sets a flag for good, so the search never has to guess when it arrived.
type rules string

const (
	inForce = 1 << iota
	mayAppear
	mayVanish
)

func (r rules) String() string { return fmt.Sprintf("%x", string(r)) }

func (r rules) flags(i int) byte {
	if i < len(r) {
		return r[i]
	}
	return 0
}

func (r rules) possibly(i int) bool  { return r.flags(i)&(inForce|mayAppear) != 0 }
func (r rules) certainly(i int) bool { return r.flags(i)&(inForce|mayVanish) == inForce }

func (r rules) with(i int, flags byte) rules {
	all := append([]byte(r), make([]byte, max(0, i+1-len(r)))...)
	all[i] = flags
	return rules(strings.TrimRight(string(all), "\x00"))
}

// decides applies Kafka's rule to the allows and the denies that count.
func (x *exchange) decides(allows, denies func(int) bool, anyOf []right) bool {
	return slices.ContainsFunc(anyOf, func(wanted right) bool {
		allowed := false
		for i, b := range x.bindings {
			if b.permission == kmsg.ACLPermissionTypeAllow {
				allowed = allowed || allows(i) && b.bears(x.op.Wire.Principal, wanted)
			} else if denies(i) && b.bears(x.op.Wire.Principal, wanted) {
				return false
			}
		}
		return allowed
	})
}

func (x *exchange) mayGrant(r rules, anyOf ...right) bool {
	return x.decides(r.possibly, r.certainly, anyOf)
}

func (x *exchange) mayWithhold(r rules, anyOf ...right) bool {
	return !x.decides(r.certainly, r.possibly, anyOf)
}

// changeRules clears and sets flags of the bindings that a request selects. In doubt it sets another, at its call.
func (it *item) changeRules(selects func(binding) bool, done func(byte) byte, doubt byte, legal func(rules) bool) {
	if len(it.faults) > 0 || !it.could(nil) {
		return
	}
	it.aclChanges = append(it.aclChanges, aclChange{it.exchange, selects})
	doubtful, end := it.inDoubt(), it.op.Return
	if doubtful {
		end = it.op.Call
	}
	certain := *it
	certain.err = nil
	apply := func(r rules) []rules {
		if !doubtful && !legal(r) {
			return nil
		}
		for i, b := range it.bindings {
			if selects(b) && doubtful {
				r = r.with(i, r.flags(i)|doubt)
			} else if selects(b) {
				r = r.with(i, done(r.flags(i)))
			}
		}
		return []rules{r}
	}
	it.acls.addOperation("", &search.Operation{
		Op: it.op, Input: step[rules]{item: &certain, rule: apply}, Call: it.op.Call, Return: end,
	})
}

func (it *item) administersACLs(op kmsg.ACLOperation) {
	it.need(onCluster(op))
	it.mayIf(!it.restricted(), kerr.SecurityDisabled)
}

func createACLs(x *exchange, request *kmsg.CreateACLsRequest, response *kmsg.CreateACLsResponse) {
	for i, result := range inOrder(x, len(request.Creations), response.Results) {
		b := createdBinding(request.Creations[i])
		it := x.item(fmt.Sprintf("ACL %d", i+1), result.ErrorCode)
		it.administersACLs(opAlter)
		it.refuseIf(b.name == "", "it names no resource", kerr.InvalidRequest)
		it.refuseIf(b.kind == kmsg.ACLResourceTypeCluster && b.name != clusterName,
			"the cluster has another name", kerr.InvalidRequest)
		it.refuseIf(!strings.Contains(b.principal, ":"), "its principal has no type", kerr.InvalidRequest)
		it.changeRules(func(other binding) bool { return other == b },
			func(flags byte) byte { return flags | inForce }, mayAppear, func(rules) bool { return true })
	}
}

// inOrder returns the answers of a response that has no keys.
func inOrder[A any](x *exchange, asked int, answers []A) []A {
	if !x.answered {
		return make([]A, asked)
	}
	x.require(len(answers) == asked, "it has %d entries for %d", len(answers), asked)
	return answers[:min(asked, len(answers))]
}

type filter kmsg.DeleteACLsRequestFilter

func (f filter) selects(b binding) bool {
	equal := func(wanted *string, value string) bool { return wanted == nil || *wanted == value }
	named := equal(f.ResourceName, b.name) &&
		(f.ResourcePatternType == kmsg.ACLResourcePatternTypeAny || f.ResourcePatternType == b.pattern)
	if f.ResourcePatternType == kmsg.ACLResourcePatternTypeMatch {
		named = f.ResourceName == nil || b.names(*f.ResourceName)
	}
	return named && equal(f.Principal, b.principal) && equal(f.Host, b.host) &&
		(f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == b.kind) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == b.op) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == b.permission)
}

// lists says whether a filter can find these bindings, but for those that another filter of the request took.
func (it *item) lists(f filter, found, taken []binding) func(rules) bool {
	for _, b := range found {
		it.require(f.selects(b), "%s does not select %v", it.name, b)
	}
	return func(r rules) bool {
		for i, b := range it.bindings {
			listed := slices.Contains(found, b)
			if listed && !r.possibly(i) || !listed && f.selects(b) && r.certainly(i) && !slices.Contains(taken, b) {
				return false
			}
		}
		return true
	}
}

func deleteACLs(x *exchange, request *kmsg.DeleteACLsRequest, response *kmsg.DeleteACLsResponse) {
	var taken []binding
	for i, result := range inOrder(x, len(request.Filters), response.Results) {
		it, f := x.item(fmt.Sprintf("filter %d", i+1), result.ErrorCode), filter(request.Filters[i])
		it.administersACLs(opAlter)
		var found []binding
		for _, m := range result.MatchingACLs {
			found = append(found, binding{
				m.ResourceType, m.ResourceName, m.ResourcePatternType, m.Principal, m.Host, m.Operation, m.PermissionType,
			})
		}
		// Kafka lists an ACL under each filter that selects it.
		fresh := slices.DeleteFunc(slices.Clone(found), func(b binding) bool { return slices.Contains(taken, b) })
		it.changeRules(f.selects, func(flags byte) byte { return flags &^ inForce }, mayVanish, it.lists(f, fresh, taken))
		taken = slices.Concat(taken, found)
	}
}

func describeACLs(x *exchange, r *kmsg.DescribeACLsRequest, response *kmsg.DescribeACLsResponse) {
	it := x.item("the filter", response.ErrorCode)
	it.administersACLs(opDescribe)
	var found []binding
	for _, on := range response.Resources {
		for _, a := range on.ACLs {
			found = append(found, binding{
				on.ResourceType, on.ResourceName, on.ResourcePatternType, a.Principal, a.Host, a.Operation, a.PermissionType,
			})
		}
	}
	f := filter{
		ResourceType: r.ResourceType, ResourceName: r.ResourceName, ResourcePatternType: r.ResourcePatternType,
		Principal: r.Principal, Host: r.Host, Operation: r.Operation, PermissionType: r.PermissionType,
	}
	if it.ok() {
		x.acls.observe("", it, it.lists(f, found, nil))
	}
}
