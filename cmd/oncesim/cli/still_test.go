package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyARunThatStandsStillGetsAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		watch, stop := warnIfStill(&out, 7, time.Minute)
		defer stop()
		watch(nil)
		time.Sleep(time.Hour)
		synctest.Wait()
		if strings.Count(out.String(), "seed 7 has had no event for 1m0s") != 1 {
			t.Errorf("a run that stands still: %q", out.String())
		}

		out.Reset()
		watch, stopBusy := warnIfStill(&out, 8, time.Minute)
		for range 10 {
			time.Sleep(25 * time.Second)
			watch(nil)
		}
		stopBusy()
		time.Sleep(time.Hour)
		synctest.Wait()
		if out.Len() > 0 {
			t.Errorf("a run that moves, and ends: %q", out.String())
		}
	})
}
