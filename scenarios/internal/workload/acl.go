package workload

import (
	"fmt"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// cheapIterations keeps SCRAM from taking most of a simulated run's CPU.
const cheapIterations = 8

const superUser, appUser = "admin", "app"

func people() []string { return []string{"alice", "bob"} }

func password(user string) string { return user + "-secret" }

func needUsers(n *Needs) {
	n.EnforceACLs, n.SuperUsers, n.SCRAMIterations = true, []string{superUser}, cheapIterations
	n.Users = map[string]string{}
	for _, user := range append(people(), superUser, appUser) {
		n.Users[user] = password(user)
	}
}

func (r *Run) login(user string) client.Login {
	return client.Login{Mechanism: r.env.Values["sasl"], User: user, Password: password(user), MinIterations: cheapIterations}
}

// planACL runs the pipeline with the least grants, beside users whose own grants keep changing.
func planACL(r *Run) {
	r.adminLogin, r.appLogin = r.login(superUser), r.login(appUser)
	r.addOrders("orders", "shipments")
	prefix, app := r.env.Prefix, "User:"+appUser
	ledger, secret := r.addTopicOf(1, model.Topic{Name: "books-ledger"}), r.addTopicOf(1, model.Topic{Name: "books-secret"})
	group, id := prefix+"books-group", prefix+"books-txn"
	r.grants = []model.ACL{
		{Principal: app, Resource: "topic", Name: prefix + "orders", Operation: "read"},
		{Principal: app, Resource: "topic", Name: prefix + "shipments", Operation: "write"},
		{Principal: app, Resource: "group", Name: r.group(), Operation: "read"},
		{Principal: app, Resource: "transactional-id", Name: prefix + "worker-", Prefixed: true, Operation: "write"},
		// These let the users find where to send the requests that are then judged.
		{Principal: "User:*", Resource: "topic", Name: ledger, Operation: "describe"},
		{Principal: "User:*", Resource: "transactional-id", Name: id, Operation: "describe"},
	}
	needs := []model.ACL{
		{Resource: "topic", Name: ledger, Operation: "read"},
		{Resource: "topic", Name: ledger, Operation: "write"},
		{Resource: "topic", Name: secret, Operation: "describe"},
		{Resource: "topic", Name: secret, Operation: "describe-configs"},
		{Resource: "group", Name: group, Operation: "read"},
		{Resource: "group", Name: group, Operation: "describe"},
		{Resource: "transactional-id", Name: id, Operation: "write"},
	}
	// The users favour the permission that changed last.
	hot := needs[0]
	r.add(&process{name: "security", main: func(s *session) { s.administer(needs, &hot) }})
	for i, user := range people() {
		r.add(&process{name: fmt.Sprintf("user-%d", i+1), main: func(s *session) {
			s.logIn(r.login(user))
			for pace := r.pace(3 * r.number("transactions")); r.phase == working; s.idle(pace) {
				need := hot
				if s.chance(40) {
					need = pick(s.h.Rand(), needs)
				}
				need.Principal = "User:" + user
				s.access(need)
			}
		}})
	}
}

// administer grants and revokes rules that bear on the needs.
func (s *session) administer(needs []model.ACL, hot *model.ACL) {
	type granted struct{ rule, need model.ACL }
	var live []granted
	random := s.h.Rand()
	for pace := s.pace(s.number("transactions")); s.phase == working; s.idle(pace) {
		kind, change := model.Grant, granted{}
		if i := random.IntN(8); i < len(live) {
			kind, change = model.Revoke, live[i]
			live = append(live[:i], live[i+1:]...)
		} else {
			change.need = pick(random, needs)
			change.rule = s.ruleFor(change.need)
			live = append(live, change)
		}
		*hot = change.need
		if err := s.changeACL(kind, change.rule); err != nil && !client.Retriable(err) {
			s.complain(err)
		}
	}
}

// ruleFor draws a rule that allows or denies a need, directly or by implication, or just misses it.
func (s *session) ruleFor(need model.ACL) model.ACL {
	rule, random := need, s.h.Rand()
	rule.Principal = "User:" + pick(random, append(people(), "*"))
	rule.Deny = s.chance(25)
	if s.chance(40) {
		operations := []string{"all", "write", "describe"}
		if need.Resource != "transactional-id" {
			operations = append(operations, "read")
		}
		if need.Resource == "topic" {
			operations = append(operations, "alter-configs")
		}
		rule.Operation = pick(random, operations)
	}
	switch {
	case s.chance(30):
		rule.Name, rule.Prefixed = s.env.Prefix+"books-", true
	case s.chance(15) && rule.Principal != "User:*":
		rule.Name = "*"
	}
	return rule
}

// changeACL makes one attempt to grant or revoke.
func (s *session) changeACL(kind model.Kind, rule model.ACL) error {
	return s.record(model.Op{Kind: kind, ACL: &rule}, func(*model.Op) client.Result {
		if kind == model.Grant {
			return attempt(s.client.TryGrant(rule))
		}
		return attempt(s.client.TryRevoke(rule))
	})
}

// access makes one request, and records the decision if the answer shows it.
func (s *session) access(need model.ACL) {
	call := s.recorder.Now()
	var err error
	if need.Resource == "topic" && need.Operation == "write" {
		records := []model.Record{{Value: []byte(s.name)}}
		s.tag(records)
		err = s.record(model.Op{Kind: model.Send, Topic: need.Name, Records: records, NonIdempotent: true}, func(op *model.Op) client.Result {
			offset, err := s.client.TryAppend(client.Partition{Topic: need.Name}, records)
			op.Offset = offset
			return attempt(err)
		})
	} else {
		err = s.client.TryAccess(need)
	}
	denied := client.Denied(err)
	if denied {
		s.h.Probe(probeDenied)
	}
	if err == nil || denied {
		s.recorder.Done(call, model.Op{Kind: model.Access, Client: s.name, ACL: &need, Denied: denied})
	}
}
