package sim_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// serveFrames sends three frames in pieces, and returns all that can be told of the run.
// The server reaches a probe at each, and hook may strike there.
func serveFrames(seed uint64, inPlace bool, hook func(sim.ProbeHit), handle func(host.Host, string) error) string {
	w := sim.New(seed, sim.Config{SplitChance: 0.5, LateRequests: true})
	defer w.Close()
	var log strings.Builder
	w.Hooks.WontPause = func() bool { return inPlace }
	w.Hooks.Probe = func(hit sim.ProbeHit) time.Duration {
		hook(hit)
		return 0
	}
	w.Hooks.Exit = func(_ *sim.Process, cause error) { fmt.Fprintf(&log, "exit(%v) ", cause) }
	w.Machine("server").Run(func(h host.Host) {
		defer log.WriteString("unwound ")
		frames := host.FrameReader{Conn: must(must(h.Listen(":1")).Accept()), Limit: 10}
		err := frames.Each(func(frame []byte) error {
			h.Probe("frame")
			fmt.Fprintf(&log, "%q ", frame)
			return handle(h, string(frame))
		})
		fmt.Fprintf(&log, "%v ", err)
	})
	w.Machine("client").Run(func(h host.Host) {
		conn := must(h.Dial("server:1", time.Second))
		h.Sleep(time.Second)
		ok(conn.Write([]byte("\x00\x00\x00\x03one\x00\x00\x00\x00\x00\x00\x00\x05three")))
		h.Sleep(time.Second)
		conn.Close()
	})
	w.Run()
	return fmt.Sprintf("%s| %d events, digest %x", &log, w.Events(), w.Digest())
}

func TestFramesAreServedAlikeInPlace(t *testing.T) {
	noHook, noHandler := func(sim.ProbeHit) {}, func(host.Host, string) error { return nil }
	atEmpty := func(do func(host.Host) error) func(host.Host, string) error {
		return func(h host.Host, frame string) error {
			if frame == "" {
				return do(h)
			}
			return nil
		}
	}
	killAtSecond := func(hit sim.ProbeHit) {
		if hit.Count == 2 {
			hit.Process.Machine().Kill()
		}
	}
	for _, test := range []struct {
		hook   func(sim.ProbeHit)
		handle func(host.Host, string) error
		want   string
	}{
		{noHook, noHandler, `"one" "" "three" ` + io.EOF.Error() + " unwound "},
		{noHook, atEmpty(func(host.Host) error { return errors.New("enough") }), `"one" "" enough unwound `},
		{noHook, atEmpty(func(host.Host) error { panic("oops") }), `"one" "" unwound exit(panic in main: oops) `},
		{killAtSecond, noHandler, `"one" unwound `},
	} {
		for seed := range uint64(20) {
			inPlace := serveFrames(seed, true, test.hook, test.handle)
			equal(t, "in place", inPlace, serveFrames(seed, false, test.hook, test.handle))
			got, _, _ := strings.Cut(inPlace, "|")
			equal(t, "served", got, test.want)
		}
	}
}

func TestAPauseStopsAFrameHalfway(t *testing.T) {
	pause := func(hit sim.ProbeHit) { hit.Process.Machine().Pause() }
	got := serveFrames(1, false, pause, func(host.Host, string) error { return nil })
	equal(t, "nothing is served", strings.HasPrefix(got, "|"), true)
}

func TestAFrameServedInPlaceCannotWait(t *testing.T) {
	got := serveFrames(1, true, func(sim.ProbeHit) {}, func(h host.Host, _ string) error {
		h.Sleep(ms)
		return nil
	})
	equal(t, got, strings.Contains(got, "must not wait"), true)
}
