package checker

import "github.com/oncesim/oncesim/checker/internal/causes"

const promiseRefusals = "A broker refuses a request only for a cause, and never denies what it has done."

// checkRefusals looks for the cause of each fencing, state, sequence, group and offset error.
func checkRefusals(c *check) {
	c.Count(len(c.Requests))
	refusals := causes.Refusals(c.Facts)
	if len(refusals) == 0 {
		return
	}
	index := causes.New(c.Facts)
	for _, refusal := range refusals {
		if f := index.Unexplained(refusal); f != nil {
			c.Report(WrongRefusal, *f)
		}
	}
}
