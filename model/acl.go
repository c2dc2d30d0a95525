package model

import (
	"slices"
	"strings"
)

// ACLs models an authorizer.
type ACLs struct {
	// Rules are all that a history mentions. The state has a [RuleState] for each.
	Rules []ACL
	// GroupWriteGrantsRead is as in the [Header].
	GroupWriteGrantsRead bool
}

// A RuleState says whether a rule is in force, and how many changes of unknown
// outcome may yet arrive. Counting those, and spending one only when an answer
// requires it, keeps them from multiplying the search.
type RuleState struct {
	InForce                 bool
	lateGrants, lateRevokes int
}

func (r RuleState) canBe(inForce bool) bool {
	return r.InForce == inForce || inForce && r.lateGrants > 0 || !inForce && r.lateRevokes > 0
}

func (r RuleState) become(inForce bool) RuleState {
	switch {
	case r.InForce == inForce:
	case inForce:
		r.lateGrants--
	default:
		r.lateRevokes--
	}
	r.InForce = inForce
	return r
}

// Change grants or revokes a rule: at once if certain, otherwise at any later
// time or never.
func (ACLs) Change(state []RuleState, rule int, grant, certain bool) []RuleState {
	next := slices.Clone(state)
	switch {
	case certain:
		next[rule].InForce = grant
	case grant:
		next[rule].lateGrants++
	default:
		next[rule].lateRevokes++
	}
	return next
}

// Access checks an answer: a request is allowed exactly if some rule in force
// allows it and none denies it.
func (m ACLs) Access(state []RuleState, request ACL, denied bool) ([]RuleState, bool) {
	var allows, denies []int
	for i, rule := range m.Rules {
		switch {
		case !m.Covers(rule, request):
		case rule.Deny:
			denies = append(denies, i)
		default:
			allows = append(allows, i)
		}
	}
	possible := func(rules []int) []int {
		return slices.DeleteFunc(slices.Clone(rules), func(i int) bool { return !state[i].canBe(true) })
	}
	removable := func(rules []int) bool {
		return !slices.ContainsFunc(rules, func(i int) bool { return !state[i].canBe(false) })
	}
	next := slices.Clone(state)
	force := func(rules []int, inForce bool) {
		for _, i := range rules {
			next[i] = next[i].become(inForce)
		}
	}
	// Where several explanations remain, nothing is spent, so all stay open.
	switch allowing, denying := possible(allows), possible(denies); {
	case !denied:
		if len(allowing) == 0 || !removable(denies) {
			return nil, false
		}
		force(denies, false)
		if len(allowing) == 1 {
			force(allowing, true)
		}
	case len(denying) == 0:
		if !removable(allows) {
			return nil, false
		}
		force(allows, false)
	case len(denying) == 1 && !removable(allows):
		force(denying, true)
	}
	return next, true
}

// Covers reports whether rule applies to request.
func (m ACLs) Covers(rule, request ACL) bool {
	named := rule.Name == request.Name || rule.Name == "*" && !rule.Prefixed ||
		rule.Prefixed && strings.HasPrefix(request.Name, rule.Name)
	direct := rule.Operation == "all" || rule.Operation == request.Operation
	return named && rule.Resource == request.Resource &&
		(rule.Principal == request.Principal || rule.Principal == "User:*") &&
		(direct || !rule.Deny && m.implies(rule, request.Operation))
}

func (m ACLs) implies(rule ACL, operation string) bool {
	switch operation {
	case "describe":
		return slices.Contains([]string{"read", "write", "delete", "alter"}, rule.Operation)
	case "describe-configs":
		return rule.Operation == "alter-configs"
	case "read":
		return m.GroupWriteGrantsRead && rule.Resource == "group" && rule.Operation == "write"
	}
	return false
}
