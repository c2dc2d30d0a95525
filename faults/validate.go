package faults

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// PeerAPI stands in a trigger for the frames that nodes exchange outside
// Kafka's protocol: handshakes, heartbeats and raft.
const PeerAPI = "Peer"

const (
	peerKey  = -1
	maxTime  = time.Hour
	maxJump  = 365 * 24 * time.Hour
	minEvery = time.Millisecond
	maxFlaps = 10_000
	minDrift = -90
	maxDrift = 900
	// maxSlowness is low because healing cannot hurry a sync that has begun.
	maxSlowness = 30 * time.Second
)

// findAPI returns the key and the proper spelling of an API's name.
func findAPI(name string) (key int16, spelling string, ok bool) {
	if strings.EqualFold(name, PeerAPI) {
		return peerKey, PeerAPI, true
	}
	for key := range int16(kmsg.MaxKey + 1) {
		if known := kmsg.NameForKey(key); known != "Unknown" && strings.EqualFold(name, known) {
			return key, known, true
		}
	}
	return 0, "", false
}

func (r Role) known() bool {
	return slices.ContainsFunc(Roles(), func(info Info) bool { return info.Name == string(r) })
}

func (t Trigger) onMessage() bool { return t.Kind == OnRequest || t.Kind == OnReply }

func (t Trigger) onSomething() bool { return t.Kind != AtTime && t.Kind != AtEvent }

// Validate is [Language.Validate] in the built-in language.
func (f Fault) Validate() error { return Builtin().Validate(f) }

// Validate reports why the fault makes no sense in any scenario, or nil.
func (l *Language) Validate(f Fault) error {
	spec, ok := l.spec(f.Kind)
	if !ok {
		return fmt.Errorf("expected a fault (%s), found %q", names(l.Kinds()), f.Kind)
	}
	checks := []func(Spec) error{
		f.validateRaft, f.validateTrigger, f.validateTargets, f.validateAmounts, f.validateParts,
	}
	for _, check := range checks {
		if err := check(spec); err != nil {
			return err
		}
	}
	return nil
}

func (f Fault) validateTrigger(Spec) error {
	t := f.Trigger
	holdsMessage := f.Kind == Hold || f.Kind == Drop
	strikesCall := t.OnCall() && (f.Kind == Hold || f.Kind == Fail)
	switch {
	case t.Kind != AtTime && t.Count == 0:
		return errors.New("expected a count from 1")
	case t.Then && !t.onSomething():
		return errors.New(`expected "on" after "then"`)
	case holdsMessage && !t.onMessage() && !strikesCall:
		return fmt.Errorf(`%s needs a message; expected "on request API" or "on reply API" before it`, f.Kind)
	case f.Kind == Stall && t.Kind != OnProbe:
		return errors.New(`stall needs a task; expected "on PROBE" before it`)
	case (holdsMessage || strikesCall || f.alters() || f.Kind == Stall) && t.Time != 0:
		return fmt.Errorf(`%s acts at once; expected no "after"`, f.Kind)
	}
	if t.onMessage() {
		if _, _, ok := findAPI(t.Name); !ok {
			return fmt.Errorf("expected a Kafka API, found %q", t.Name)
		}
	}
	return nil
}

func (f Fault) validateTargets(spec Spec) error {
	switch {
	case spec.has(HasTarget) && !f.Target.Role.known(), spec.has(hasTo) && !f.To.Role.known():
		return fmt.Errorf("expected a target (%s)", names(Roles()))
	case (f.Target.Role == This || f.To.Role == This) && !f.Trigger.onSomething():
		return errors.New(`"this" is where a trigger happened; expected a fault that starts with "on"`)
	case spec.has(NodesOnly) && f.Target.Role == Client:
		return fmt.Errorf("%s cannot strike a client; expected a node", f.Kind)
	case spec.has(OneNode) && f.Target.Role == All:
		return fmt.Errorf("%s cannot strike all nodes; expected one", f.Kind)
	}
	return nil
}

func (f Fault) validateAmounts(spec Spec) error {
	for _, d := range []time.Duration{f.Trigger.Time, f.For, f.Every} {
		if d < 0 || d > maxTime {
			return fmt.Errorf("expected a time from 0s to %v, found %v", maxTime, d)
		}
	}
	switch {
	case spec.has(HasFor) && f.For == 0:
		return errors.New(`expected a time above zero after "for"`)
	case spec.has(HasEvery) && f.Every < minEvery:
		return fmt.Errorf(`expected at least %v after "every", found %v`, minEvery, f.Every)
	case spec.has(HasNumber) && (f.Number < 1 || f.Number > math.MaxInt32):
		return fmt.Errorf(`expected an amount from 1 to %d after "by", found %d`, math.MaxInt32, f.Number)
	case spec.Check != nil:
		return spec.Check(f)
	}
	return nil
}

// validateParts makes sure that the fault is read back as it is printed.
func (f Fault) validateParts(spec Spec) error {
	allowed := spec.Shape
	if spec.has(MayLast) {
		allowed |= HasFor
	}
	switch {
	case f.parts()&^allowed != 0:
		return fmt.Errorf("%q has a part too many; the form is %q", f, spec.usage())
	case spec.has((HasBy | HasPercent) &^ f.parts()):
		return fmt.Errorf(`cannot %s by nothing; expected an amount other than zero after "by"`, f.Kind)
	}
	return nil
}

func checkFlap(f Fault) error {
	if flaps := f.For / f.Every; flaps > maxFlaps {
		return fmt.Errorf("expected at most %d flaps, found %d", maxFlaps, flaps)
	}
	return nil
}

func checkDrift(f Fault) error {
	if f.Percent < minDrift || f.Percent > maxDrift {
		return fmt.Errorf("expected a drift from %d%% to %d%%, found %d%%", minDrift, maxDrift, f.Percent)
	}
	return nil
}

func checkJump(f Fault) error {
	if f.By < -maxJump || f.By > maxJump {
		return fmt.Errorf("expected a jump of at most %v either way, found %v", maxJump, f.By)
	}
	return nil
}

func checkSlowDisk(f Fault) error {
	if f.By <= 0 || f.By > maxSlowness {
		return fmt.Errorf("expected a latency above zero and at most %v, found %v", maxSlowness, f.By)
	}
	return nil
}
