package builtin

import (
	"fmt"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// cheapIterations keeps SCRAM from taking most of a simulated run's CPU.
const cheapIterations = 8

const superUser, appUser, surveyedUser = "admin", "app", "carol"

func people() []string { return []string{"alice", "bob"} }

func password(user string) string { return user + "-secret" }

func needUsers(n *workload.Needs) {
	n.EnforceACLs, n.SuperUsers, n.SCRAMIterations = true, []string{superUser}, cheapIterations
	n.Users = map[string]string{}
	for _, user := range append(people(), superUser, appUser, surveyedUser) {
		n.Users[user] = password(user)
	}
}

func login(v workload.Values, user string) client.Login {
	return client.Login{Mechanism: v.Word("sasl"), User: user, Password: password(user), MinIterations: cheapIterations}
}

// planACL runs the pipeline with the least grants, beside users whose own grants keep changing.
func planACL(b *workload.Builder) {
	needUsers(&b.Plan.Needs)
	b.Plan.Needs.GroupWriteGrantsRead = b.Values.On("group-write-grants-read")
	b.Plan.Header.GroupWriteGrantsRead = b.Plan.Needs.GroupWriteGrantsRead
	b.Plan.Traffic.ACLs = true
	b.Plan.Login = login(b.Values, superUser)
	addOrders(b, crew{login: login(b.Values, appUser)}, "orders", "shipments")
	prefix, app := b.Prefix, "User:"+appUser
	ledger := b.AddTopicOf(1, model.Topic{Name: "books-ledger"})
	secret := b.AddTopicOf(1, model.Topic{Name: "books-secret"})
	group, id := prefix+"books-group", prefix+"books-txn"
	b.Plan.Grants = []model.ACL{
		{Principal: app, Resource: "topic", Name: prefix + "orders", Operation: "read"},
		{Principal: app, Resource: "topic", Name: prefix + "shipments", Operation: "write"},
		{Principal: app, Resource: "group", Name: b.Group(), Operation: "read"},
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
	b.Add(&workload.Process{Name: "security", Main: func(s *workload.Session) { administer(s, needs, &hot) }})
	if b.Values.On("acl-survey") {
		addSurveyor(b, needs)
	}
	for i, user := range people() {
		b.Add(&workload.Process{Name: fmt.Sprintf("user-%d", i+1), Main: func(s *workload.Session) {
			s.LogIn(login(b.Values, user))
			for pace := b.Values.Pace(3 * b.Values.Int("transactions")); s.Working(); s.Idle(pace) {
				need := hot
				if s.Chance(40) {
					need = workload.Pick(s.Host.Rand(), needs)
				}
				need.Principal = "User:" + user
				access(s, need)
			}
		}})
	}
}

// addSurveyor plans a process that grants one operation, asks for another on the same resource, and revokes the
// grant, for each such pair. Random rules seldom show what one operation implies by itself.
func addSurveyor(b *workload.Builder, needs []model.ACL) {
	type pair struct{ rule, need model.ACL }
	var pairs []pair
	for _, need := range needs {
		need.Principal = "User:" + surveyedUser
		for _, operation := range operationsOn(need.Resource) {
			rule := need
			rule.Operation = operation
			if rule != need {
				pairs = append(pairs, pair{rule, need})
			}
		}
	}
	asUser := &workload.Process{Name: "surveyed"}
	b.Add(&workload.Process{Name: "surveyor", Main: func(s *workload.Session) {
		user := s.Env.Connect(s.Host, asUser)
		user.LogIn(login(b.Values, surveyedUser))
		for _, i := range s.Host.Rand().Perm(len(pairs)) {
			// Changes of unknown outcome make the checker's search long, so the first one ends the survey.
			if !s.Working() || s.ChangeACL(model.Grant, pairs[i].rule) != nil {
				return
			}
			access(user, pairs[i].need)
			if s.ChangeACL(model.Revoke, pairs[i].rule) != nil {
				return
			}
		}
	}})
}

func operationsOn(resource string) []string {
	operations := []string{"all", "write", "describe"}
	if resource != "transactional-id" {
		operations = append(operations, "read")
	}
	if resource == "topic" {
		operations = append(operations, "alter-configs")
	}
	return operations
}

// administer grants and revokes rules that bear on the needs.
func administer(s *workload.Session, needs []model.ACL, hot *model.ACL) {
	type granted struct{ rule, need model.ACL }
	var live []granted
	random := s.Host.Rand()
	for pace := s.Values.Pace(s.Values.Int("transactions")); s.Working(); s.Idle(pace) {
		kind, change := model.Grant, granted{}
		if i := random.IntN(8); i < len(live) {
			kind, change = model.Revoke, live[i]
			live = append(live[:i], live[i+1:]...)
		} else {
			change.need = workload.Pick(random, needs)
			change.rule = ruleFor(s, change.need)
			live = append(live, change)
		}
		*hot = change.need
		if err := s.ChangeACL(kind, change.rule); err != nil && !client.Retriable(err) {
			s.Complain(err)
		}
	}
}

// ruleFor draws a rule that allows or denies a need, directly or by implication, or just misses it.
func ruleFor(s *workload.Session, need model.ACL) model.ACL {
	rule, random := need, s.Host.Rand()
	rule.Principal = "User:" + workload.Pick(random, append(people(), "*"))
	rule.Deny = s.Chance(25)
	if s.Chance(40) {
		rule.Operation = workload.Pick(random, operationsOn(need.Resource))
	}
	switch {
	case s.Chance(30):
		rule.Name, rule.Prefixed = s.Env.Prefix+"books-", true
	case s.Chance(15) && rule.Principal != "User:*":
		rule.Name = "*"
	}
	return rule
}

// access makes one request, and records the decision if the answer shows it.
func access(s *workload.Session, need model.ACL) {
	call := s.Env.Recorder.Now()
	var err error
	if need.Resource == "topic" && need.Operation == "write" {
		records := []model.Record{{Value: []byte(s.Name)}}
		s.Tag(records)
		err = s.Record(model.Op{Kind: model.Send, Topic: need.Name, Records: records, NonIdempotent: true}, func(op *model.Op) client.Result {
			offset, err := s.Client.TryAppend(client.Partition{Topic: need.Name}, records)
			op.Offset = offset
			return workload.Once(err)
		})
	} else {
		err = s.Client.TryAccess(need)
	}
	denied := client.Denied(err)
	if denied {
		s.Host.Probe(probeDenied)
	}
	if err == nil || denied {
		s.Env.Recorder.Done(call, model.Op{Kind: model.Access, Client: s.Name, ACL: &need, Denied: denied})
	}
}
