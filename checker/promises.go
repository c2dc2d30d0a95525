package checker

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/oncesim/oncesim/checker/internal/causes"
	"github.com/oncesim/oncesim/checker/internal/protocol"
	"github.com/oncesim/oncesim/checker/internal/verdict"
)

// The built-in kinds of violation. docs/promises.md describes each, and [Kinds] lists them.
const (
	Lost                Kind = "lost"
	Duplicate           Kind = "duplicate"
	AbortedRead         Kind = "aborted-read"
	PrecommittedRead    Kind = "precommitted-read"
	TornTransaction     Kind = "torn-transaction"
	TornBatch           Kind = "torn-batch"
	InconsistentOffsets Kind = "inconsistent-offsets"
	Phantom             Kind = "phantom"
	Reordered           Kind = "reordered"
	Skipped             Kind = "skipped"
	StaleOffsets        Kind = "stale-offsets"
	Revived             Kind = "revived"
	WrongState          Kind = "wrong-state"
	WrongOutput         Kind = "wrong-output"
	UnstableRead        Kind = "unstable-read"
	TwoOwners           Kind = "two-owners"
	WrongRefusal        Kind = "wrong-refusal"
	WrongResponse       Kind = protocol.WrongResponse
	NotLinearizable     Kind = verdict.NotLinearizable
	Stuck               Kind = verdict.Stuck
	// Assertion is for a panic, which the caller reports through [Result.Add].
	Assertion Kind = verdict.Assertion
)

// withBuiltIn returns every promise, in the order that ranks their violations: causes stand before their symptoms.
func withBuiltIn(added []Promise) ([]Promise, error) {
	all := []Promise{
		builtIn("sequences", promiseSequences, checkSequences, Lost),
		builtIn("durability", promiseDurable, checkDurability, Lost, Skipped),
		builtIn("agreement", promiseAgreed, checkAgreement, InconsistentOffsets, Phantom),
		builtIn("isolation", promiseNoAborted, checkIsolation, AbortedRead, PrecommittedRead),
		builtIn("atomicity", promiseAtomic, checkAtomicity, TornTransaction),
		builtIn("group-offsets", promiseOffsetsKept, checkGroupOffsets,
			Lost, AbortedRead, TornTransaction, PrecommittedRead, Phantom, StaleOffsets),
		builtIn("idempotence", promiseOnce, checkIdempotence, Duplicate),
		builtIn("batches", promiseBatch, checkBatches, Reordered, TornBatch),
		builtIn("order", promiseSendOrder, checkOrder, Reordered),
		builtIn("readers", promiseStable, checkReaders, UnstableRead, Skipped, Reordered),
		builtIn("compaction", promiseRestored, checkCompaction, Revived, WrongState),
		builtIn("fencing", promiseFenced, checkFencing, NotLinearizable),
		builtIn("input", promiseWithinInput, checkInput, Skipped),
		builtIn("ownership", promiseOneOwner, checkOwnership, TwoOwners),
		builtIn("output", promiseCorrect, checkOutput, Duplicate, Lost, WrongOutput, Reordered),
		builtIn("join", promiseJoined, checkJoin, WrongOutput),
		builtIn("exactly-once", promiseExactlyOnce, checkExactlyOnce, NotLinearizable),
		builtIn("log", promiseLog, checkLog, NotLinearizable),
		builtIn("acl", promiseACL, checkACL, NotLinearizable),
		builtIn("protocol", protocol.Promise, checkProtocol, WrongResponse, NotLinearizable),
		builtIn("refusals", promiseRefusals, checkRefusals, WrongRefusal),
	}
	all = append(all, added...)
	all = append(all, builtIn("progress", promiseProgress, checkProgress, Stuck))
	names := map[string]bool{}
	for _, p := range all {
		if err := validate(p); err != nil {
			return nil, fmt.Errorf("promise %q: %w", p.Name, err)
		}
		if names[p.Name] {
			return nil, fmt.Errorf("promise %q: expected a name that no other promise has, built in or added", p.Name)
		}
		names[p.Name] = true
	}
	return all, nil
}

// A check is the two arguments of [Promise.Check], joined so that the parts of a long check can be methods.
type check struct {
	*Facts
	*Findings
	// causes indexes the requests when first asked, which most runs never do.
	causes func() *causes.Index
}

func builtIn(name, text string, run func(*check), kinds ...Kind) Promise {
	return Promise{Name: name, Text: text, Kinds: kinds, Check: func(f *Facts, out *Findings) {
		run(&check{f, out, sync.OnceValue(func() *causes.Index { return causes.New(f) })})
	}}
}

// word is how names and kinds are spelt, since they stand in scripts and in the names of files.
var word = regexp.MustCompile(`^[a-z][a-z0-9-]{0,63}$`)

const wordRule = "up to 64 lower-case letters, digits and hyphens, starting with a letter"

func validate(p Promise) error {
	switch {
	case !word.MatchString(p.Name):
		return errors.New("expected a Name of " + wordRule)
	case strings.TrimSpace(p.Text) == "":
		return errors.New("expected a Text that says what must hold")
	case len(p.Kinds) == 0:
		return errors.New("expected Kinds to list the violations that it may report")
	case p.Check == nil:
		return errors.New("expected a Check function")
	}
	for i, kind := range p.Kinds {
		switch {
		case !word.MatchString(string(kind)):
			return fmt.Errorf("expected a kind of %s, found %q", wordRule, kind)
		case slices.Contains([]Verdict{OK, Violated, Undecided}, Verdict(kind)):
			return fmt.Errorf("expected a kind of violation, found the verdict %q", kind)
		case slices.Contains(p.Kinds[:i], kind):
			return fmt.Errorf("expected each kind once, found %q twice", kind)
		}
	}
	return nil
}

// Kinds returns, each once, the kinds of violation that [Check] can report when [Options.Promises] is added, and
// [Assertion]. The error is for a malformed promise, which Check refuses too.
func Kinds(added ...Promise) ([]Kind, error) {
	promises, err := withBuiltIn(added)
	if err != nil {
		return nil, err
	}
	kinds := []Kind{Assertion}
	for _, p := range promises {
		kinds = append(kinds, p.Kinds...)
	}
	slices.Sort(kinds)
	return slices.Compact(kinds), nil
}
