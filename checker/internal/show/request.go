package show

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/oncesim/oncesim/model"
)

// onTheWire puts a request and its answer on one line.
func onTheWire(op *model.Op) string {
	asked := op.Asked
	call := fmt.Sprintf("%s v%d", asked.API, asked.Version)
	switch {
	case asked.API == model.EndTxn && asked.Commit:
		call += " commit"
	case asked.API == model.EndTxn:
		call += " abort"
	case asked.API == model.Produce:
		call += fmt.Sprintf(" to %s/%d, sequence %d", op.Topic, op.Partition, asked.Sequence)
	case asked.API == model.Fetch:
		call += fmt.Sprintf(" of %s/%d from %d", op.Topic, op.Partition, asked.Offset)
	}
	var as []string
	if asked.Producer != nil {
		as = append(as, asked.Producer.String())
	}
	if asked.API.Assigns() {
		as = append(as, fmt.Sprintf("epoch %d of %s", asked.Generation, op.Group)+shares(", owning", asked.Owned))
	} else if asked.Member != "" && asked.Generation > 0 {
		as = append(as, fmt.Sprintf("generation %d of %s", asked.Generation, op.Group))
	}
	if as != nil {
		call += " (" + strings.Join(as, "; ") + ")"
	}
	switch answer := op.Answer; {
	case answer == nil:
		return call + " -> no answer"
	case answer.Producer != nil:
		return call + " -> " + answer.Producer.String()
	case answer.Code == "" && asked.API == model.Produce:
		return fmt.Sprintf("%s -> offset %d", call, answer.Offset)
	case answer.Code == "" && asked.API.Assigns():
		return fmt.Sprintf("%s -> epoch %d", call, answer.Generation) + shares(", given", answer.Assigned)
	default:
		return call + " -> " + cmp.Or(answer.Code, "ok")
	}
}

// shares is empty for a list that was left out.
func shares(verb string, list []model.Share) string {
	if list == nil {
		return ""
	}
	const most = 12
	var words []string
	for _, s := range list[:min(most, len(list))] {
		words = append(words, fmt.Sprintf("%.6s%s_%d", s.TopicID, s.Subtopology, s.Partition))
	}
	if len(list) > most {
		words = append(words, fmt.Sprintf("and %d more", len(list)-most))
	}
	return verb + " [" + strings.Join(words, " ") + "]"
}
