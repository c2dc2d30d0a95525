package causes

import (
	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/model"
)

// judgeMemberEpoch covers the groups in which the broker assigns. A member's epoch moves only in its own heartbeats,
// so the one that it was last told stays right unless some heartbeat has an outcome that it does not know.
func (x *Index) judgeMemberEpoch(refusal *model.Op) *evidence.Finding {
	asked := refusal.Asked
	if asked.API.Assigns() && asked.Generation == 0 {
		return unexplained(refusal, "it was a join, which is how a fenced member comes back", nil, "")
	}
	var told *model.Op
	for _, op := range calledBy(x.groups[refusal.Group].member(asked.Member).requests, decided(refusal)) {
		switch {
		case op == refusal || !op.Asked.API.Assigns() || op.Outcome == model.Failed:
		case !succeededBefore(op, refusal):
			return nil
		default:
			told = op
		}
	}
	if told == nil || told.Answer.Generation != asked.Generation || !sameBroker(told.Asked.Broker, asked.Broker) {
		return nil
	}
	return unexplained(refusal, "it named the epoch that the member was last told", told, "gave it that epoch")
}
