package faults

import (
	"strings"
	"testing"
	"time"
)

func TestThenCountsFromTheFaultAbove(t *testing.T) {
	c := newToy(t, 3,
		"on request Produce 2: hold for 1s",
		"then on request Produce 2: hold for 2s",
		"then on served 2: stall for 3s",
		"then on served 5: kill this",
		"then on served 1: kill this")
	took := c.call(0, 0, 0, 0, 0, 0)
	c.runUntil(time.Minute)
	c.expect("times", *took, []time.Duration{0, time.Second, 0, 2 * time.Second, 3 * time.Second, 0})
	outcomes := c.injector.Outcomes()
	c.expect("reason", outcomes[3].Reason, "that happened only once before healing")
	c.expect("reason", outcomes[4].Reason, "the fault above it never struck")
}

func TestThenInTheFirstFaultCountsFromTheStart(t *testing.T) {
	c := newToy(t, 3, "then on request Produce 2: hold for 1s")
	took := c.call(0, 0)
	c.runUntil(time.Minute)
	c.expect("times", *took, []time.Duration{0, time.Second})
}

func TestThenNeedsSomethingToCount(t *testing.T) {
	_, err := Parse("test.sim", strings.NewReader("version 1\nthen at 2s: kill node 1"))
	if err == nil || !strings.Contains(err.Error(), `line 2: expected "on", found "at"`) {
		t.Errorf("got %v", err)
	}
}
