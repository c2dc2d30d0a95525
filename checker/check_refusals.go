package checker

import "github.com/oncesim/oncesim/checker/internal/causes"

const promiseRefusals = "A broker refuses a request only for a cause, and never denies what it has done."

// checkRefusals looks for the cause of each fencing, state, sequence, group and offset error.
func checkRefusals(c *check) {
	c.Count(len(c.Requests))
	for _, refusal := range causes.Refusals(c.Facts) {
		if f := c.causes().Unexplained(refusal); f != nil {
			c.Report(WrongRefusal, *f)
		}
	}
}
