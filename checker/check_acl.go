package checker

import (
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
)

const promiseACL = "Once an ACL change is acknowledged, no later request is judged by the old rules."

// checkACL runs the ACL model on each principal and kind of resource. Kafka's
// brokers learn of a change one by one, so only the strict profile has it.
func checkACL(c *check) {
	if !c.strict {
		return
	}
	type scope struct{ principal, resource string }
	var scopes []scope
	var changes []*model.Op
	requests := map[scope][]*model.Op{}
	for _, op := range c.ops {
		switch {
		case op.Kind == model.Access && op.Outcome == model.OK:
			s := scope{op.ACL.Principal, op.ACL.Resource}
			if requests[s] == nil {
				scopes = append(scopes, s)
			}
			requests[s] = append(requests[s], op)
		case (op.Kind == model.Grant || op.Kind == model.Revoke) && op.Outcome != model.Failed:
			changes = append(changes, op)
		}
	}
	for _, s := range scopes {
		var rules model.ACLs
		var events []*event
		for _, op := range changes {
			if rule := *op.ACL; rule.Resource == s.resource && (rule.Principal == s.principal || rule.Principal == "User:*") {
				if !slices.Contains(rules, rule) {
					rules = append(rules, rule)
				}
				e := &event{op: op, input: slices.Index(rules, rule), call: op.Call, ret: op.Return}
				if op.Outcome == model.Unknown {
					e.ret = e.call
				}
				events = append(events, e)
			}
		}
		for _, op := range requests[s] {
			events = append(events, &event{op: op, call: op.Call, ret: op.Return})
		}
		c.linearize(aclSearch("the "+s.resource+" rights of "+s.principal, rules, events))
	}
}

func aclSearch(subject string, rules model.ACLs, events []*event) *search {
	return &search{
		subject: subject, promise: promiseACL, events: events,
		init:  make([]model.RuleState, len(rules)),
		equal: func(a, b any) bool { return slices.Equal(a.([]model.RuleState), b.([]model.RuleState)) },
		step: func(state any, e *event) (any, bool) {
			if e.op.Kind == model.Access {
				return rules.Access(state.([]model.RuleState), *e.op.ACL, e.op.Denied)
			}
			return rules.Change(state.([]model.RuleState), e.input.(int), e.op.Kind == model.Grant, e.op.Outcome == model.OK), true
		},
		// The rules are known if every change so far had a certain outcome,
		// and the last of each rule overlapped no other.
		known: func(t time.Duration) bool {
			alone, returned := make([]bool, len(rules)), slices.Repeat([]time.Duration{-1}, len(rules))
			for _, e := range events {
				if rule, ok := e.input.(int); ok && e.call <= t {
					if e.op.Outcome != model.OK {
						return false
					}
					alone[rule], returned[rule] = returned[rule] < e.call && e.ret < t, max(returned[rule], e.ret)
				}
			}
			for rule := range rules {
				if returned[rule] >= 0 && !alone[rule] {
					return false
				}
			}
			return true
		},
		explain: func(_ any, _ []*event, e *event) (finding, bool) {
			f := found("The rules do not allow %s, but the request went through.", describeRequest(*e.op.ACL))
			if e.op.Denied {
				f = found("The rules allow %s, but the request was denied.", describeRequest(*e.op.ACL))
			}
			for _, rule := range rules {
				if rule.Covers(*e.op.ACL) {
					f = f.cite(lastOp(events, func(c *event) bool {
						return c.op.Kind != model.Access && *c.op.ACL == rule && c.call <= e.ret
					}), "the last change of this rule")
				}
			}
			return f.cite(e.op, "judged by other rules"), true
		},
		showState: func(state any) string {
			var inForce []string
			for i, r := range state.([]model.RuleState) {
				if r.InForce {
					inForce = append(inForce, describeRule(rules[i]))
				}
			}
			return "rules: " + strings.Join(inForce, "; ")
		},
		showEvent: func(e *event) string { return describe(e.op) },
	}
}
