package model_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/model"
)

// The model counts late changes in place of trying each order. Whenever they
// really arrive, it must accept the answers of an honest authorizer.
func TestACLsAcceptAnyArrivalOfLateChanges(t *testing.T) {
	acl := func(name, operation string, deny bool) model.ACL {
		return model.ACL{Principal: "User:a", Resource: "topic", Name: name, Operation: operation, Deny: deny}
	}
	rules := []model.ACL{acl("t", "read", false), acl("*", "all", false), acl("t", "read", true), acl("*", "read", true), acl("t", "write", false)}
	requests := []model.ACL{acl("t", "read", false), acl("u", "read", false), acl("t", "describe", false)}
	refused, m := 0, model.ACLs{Rules: rules}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		state, inForce := make([]model.RuleState, len(rules)), make([]bool, len(rules))
		var late []func()
		for range 100 {
			switch rule, grant := r.IntN(len(rules)), r.IntN(2) == 0; r.IntN(8) {
			case 0, 1:
				state, inForce[rule] = m.Change(state, rule, grant, true), grant
			case 2:
				state, late = m.Change(state, rule, grant, false), append(late, func() { inForce[rule] = grant })
			case 3:
				if len(late) > 0 {
					i := r.IntN(len(late))
					late[i]()
					late = slices.Delete(late, i, i+1)
				}
			default:
				request, allowed, denied := requests[r.IntN(len(requests))], false, false
				for i, rule := range rules {
					if inForce[i] && m.Covers(rule, request) {
						allowed, denied = allowed || !rule.Deny, denied || rule.Deny
					}
				}
				if _, ok := m.Access(state, request, allowed && !denied); !ok {
					refused++
				}
				var ok bool
				if state, ok = m.Access(state, request, denied || !allowed); !ok {
					t.Fatalf("seed %d: an honest answer to %v was refused", seed, request)
				}
			}
		}
	}
	if refused < 3000 {
		t.Errorf("only %d wrong answers were refused", refused)
	}
}

func TestWhatARuleCovers(t *testing.T) {
	request := model.ACL{Principal: "User:a", Resource: "group", Name: "app-1", Operation: "read"}
	for _, tc := range []struct {
		change func(*model.ACL)
		want   bool
	}{
		{func(r *model.ACL) { r.Principal = "User:*" }, true},
		{func(r *model.ACL) { r.Principal = "User:b" }, false},
		{func(r *model.ACL) { r.Resource = "topic" }, false},
		{func(r *model.ACL) { r.Name = "app-" }, false},
		{func(r *model.ACL) { r.Name, r.Prefixed = "app-", true }, true},
		{func(r *model.ACL) { r.Name, r.Prefixed = "*", true }, false},
		{func(r *model.ACL) { r.Operation = "write" }, false},
		{func(r *model.ACL) { r.Operation, r.Deny = "write", true }, false},
		{func(r *model.ACL) { r.Operation = "describe" }, false},
	} {
		rule := request
		if tc.change(&rule); (model.ACLs{}).Covers(rule, request) != tc.want {
			t.Errorf("%+v: want %v", rule, tc.want)
		}
	}
}

func TestInVersion1WriteOnAGroupGrantsRead(t *testing.T) {
	const rest = `{"op":"stuck","client":"c","id":1,"call":1,"return":2,"outcome":"ok"}` + "\n" + `{"op":"end","count":1}`
	for header, want := range map[string]bool{
		`{"oncesim_history":1}`:                                true,
		`{"oncesim_history":2}`:                                false,
		`{"oncesim_history":2,"group_write_grants_read":true}`: true,
	} {
		h, err := model.Decode(strings.NewReader(header + "\n" + rest))
		if err != nil || h.Header.GroupWriteGrantsRead != want {
			t.Errorf("%s: got %+v, %v", header, h, err)
		}
	}
}
