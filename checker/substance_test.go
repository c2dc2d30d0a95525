package checker_test

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

func TestACommitThatTheFinalLookMissesIsUndecided(t *testing.T) {
	for reason, tell := range map[string]func(s *story){
		"no final fetch shows it": func(s *story) {
			s.redelivered("copy", "a=1", "a=1")
			s.Ops[len(s.Ops)-1].Outcome = model.Unknown
			s.fetch("audit", -1).Final = true
			s.look()
		},
		"written to after its final read": func(s *story) {
			s.init("w", "id")
			s.send("w", "t", "a=1")
			s.commit("w")
			s.look()
			s.send("w", "t", "b=2")
			s.finish("w", model.Commit, model.Unknown, true)
		},
	} {
		s := newStory()
		tell(s)
		if r := s.check(t); r.Verdict != checker.Undecided || !strings.Contains(explain(r), reason) {
			t.Errorf("want undecided with %q, got %s", reason, explain(r))
		}
	}
}
