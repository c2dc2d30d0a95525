package checker_test

import (
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

func TestTheHeaderSaysWhetherWriteOnAGroupGrantsRead(t *testing.T) {
	onGroup := func(operation string) *model.ACL {
		return &model.ACL{Principal: "User:a", Resource: "group", Name: "g", Operation: operation}
	}
	for _, tc := range []struct {
		grants, allowed bool
		want            checker.Verdict
	}{
		{grants: false, allowed: false, want: checker.OK},
		{grants: false, allowed: true, want: checker.Violated},
		{grants: true, allowed: true, want: checker.OK},
		{grants: true, allowed: false, want: checker.Violated},
	} {
		s := newStory()
		s.Header.GroupWriteGrantsRead = tc.grants
		s.change(model.Grant, onGroup("write"))
		s.access(onGroup("read"), tc.allowed)
		s.send("w", "t", "a=1")
		s.look()
		if r := s.check(t); r.Verdict != tc.want {
			t.Errorf("%+v: %s", tc, explain(r))
		}
	}
}
