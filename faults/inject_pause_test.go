package faults

import (
	"testing"
	"time"
)

func TestOnlyAPauseFromAHookNeedsTheTasksStack(t *testing.T) {
	for line, want := range map[string]bool{
		"on a.b: pause this for 1s":  false,
		"on a.b: kill this":          true,
		"at 1s: pause node 1 for 1s": true,
	} {
		c := newToy(t, 1, line)
		wontPause := c.injector.WontPause()
		if wontPause() != want {
			t.Errorf("%s: WontPause is %v", line, !want)
		}
		c.world.After(time.Millisecond, func() { c.nodes[0].Process().Host().Probe("a.b") })
		c.world.RunUntil(2 * time.Millisecond)
		if !wontPause() {
			t.Errorf("%s: a pause is still expected after the probe", line)
		}
	}
}
