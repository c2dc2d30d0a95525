package checker

import (
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const promiseACL = "Once an ACL change is acknowledged, no later request is judged by the old rules."

const promiseGranted = "A request goes through only if a rule that allows it has been granted."

// checkACL runs the ACL model on each principal and kind of resource. Kafka's
// brokers learn of a change one by one, so only the strict profile has it.
func checkACL(c *check) {
	if !c.Strict {
		c.checkGranted()
		return
	}
	type scope struct{ principal, resource string }
	var scopes []scope
	var changes []*model.Op
	requests := map[scope][]*model.Op{}
	for _, op := range c.Ops {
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
		var rules []model.ACL
		var events []*Operation
		for _, op := range changes {
			rule := *op.ACL
			if rule.Resource == s.resource && (rule.Principal == s.principal || rule.Principal == "User:*") {
				if !slices.Contains(rules, rule) {
					rules = append(rules, rule)
				}
				e := &Operation{Op: op, Input: slices.Index(rules, rule), Call: op.Call, Return: op.Return}
				if op.Outcome == model.Unknown {
					e.Return = e.Call
				}
				events = append(events, e)
			}
		}
		for _, op := range requests[s] {
			events = append(events, &Operation{Op: op, Call: op.Call, Return: op.Return})
		}
		authorizer := model.ACLs{Rules: rules, GroupWriteGrantsRead: c.Header.GroupWriteGrantsRead}
		c.Linearize(aclSearch("the "+s.resource+" rights of "+s.principal, authorizer, events))
	}
}

// checkGranted holds however far a broker lags.
func (c *check) checkGranted() {
	authorizer := model.ACLs{GroupWriteGrantsRead: c.Header.GroupWriteGrantsRead}
	var grants []*model.Op
	for _, op := range c.Ops {
		if op.Kind == model.Grant && op.Outcome != model.Failed && !op.ACL.Deny {
			grants = append(grants, op)
		}
	}
	for _, op := range c.Ops {
		if op.Kind != model.Access || op.Outcome != model.OK || op.Denied {
			continue
		}
		c.Count(1)
		allows := func(grant *model.Op) bool {
			return grant.Call <= op.Return && authorizer.Covers(*grant.ACL, *op.ACL)
		}
		if !slices.ContainsFunc(grants, allows) {
			c.ReportFunc(NotLinearizable, promiseGranted, func() Finding {
				return Found("No rule had ever allowed %s, but the request went through.", show.Request(*op.ACL)).
					Cite(op, "")
			})
		}
	}
}

func aclSearch(subject string, authorizer model.ACLs, events []*Operation) *Search {
	rules := authorizer.Rules
	return &Search{
		Subject: subject, Promise: promiseACL, Events: events,
		Init:  make([]model.RuleState, len(rules)),
		Equal: func(a, b any) bool { return slices.Equal(a.([]model.RuleState), b.([]model.RuleState)) },
		Step: func(state any, e *Operation) (any, bool) {
			if e.Op.Kind == model.Access {
				return authorizer.Access(state.([]model.RuleState), *e.Op.ACL, e.Op.Denied)
			}
			grant, certain := e.Op.Kind == model.Grant, e.Op.Outcome == model.OK
			return authorizer.Change(state.([]model.RuleState), e.Input.(int), grant, certain), true
		},
		// The rules are known if every change so far had a certain outcome,
		// and the last of each rule overlapped no other.
		Known: func(t time.Duration) bool {
			alone, returned := make([]bool, len(rules)), slices.Repeat([]time.Duration{-1}, len(rules))
			for _, e := range events {
				if rule, ok := e.Input.(int); ok && e.Call <= t {
					if e.Op.Outcome != model.OK {
						return false
					}
					alone[rule], returned[rule] = returned[rule] < e.Call && e.Return < t, max(returned[rule], e.Return)
				}
			}
			for rule := range rules {
				if returned[rule] >= 0 && !alone[rule] {
					return false
				}
			}
			return true
		},
		Explain: func(_ any, _ []*Operation, e *Operation) (Finding, bool) {
			f := Found("The rules do not allow %s, but the request went through.", show.Request(*e.Op.ACL))
			if e.Op.Denied {
				f = Found("The rules allow %s, but the request was denied.", show.Request(*e.Op.ACL))
			}
			for _, rule := range rules {
				if authorizer.Covers(rule, *e.Op.ACL) {
					f = f.Cite(search.LastOp(events, func(c *Operation) bool {
						return c.Op.Kind != model.Access && *c.Op.ACL == rule && c.Call <= e.Return
					}), "the last change of this rule")
				}
			}
			return f.Cite(e.Op, "judged by other rules"), true
		},
		ShowState: func(state any) string {
			var inForce []string
			for i, r := range state.([]model.RuleState) {
				if r.InForce {
					inForce = append(inForce, show.Rule(rules[i]))
				}
			}
			return "rules: " + strings.Join(inForce, "; ")
		},
		ShowEvent: func(e *Operation) string { return show.Op(e.Op) },
	}
}
