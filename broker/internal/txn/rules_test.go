package txn

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	ownerID = 7
	spareID = 8
)

func entryAt(state State, epoch int16, tv2 bool) *Entry {
	e := &Entry{Producer: Producer{ownerID, epoch}, State: state, PreviousID: none, NextID: none, RetryEpoch: none, TV2: tv2}
	if e.Unfinished() {
		e.Partitions = []Partition{{"t", 0}}
	}
	return e
}

// said renders a decision as a cell of Kafka's state tables.
func said(d decision) string {
	answer := "ok"
	switch d.err {
	case nil:
	case kerr.ConcurrentTransactions:
		answer = "wait"
	case kerr.ProducerFenced:
		answer = "fenced"
	case kerr.InvalidTxnState:
		answer = "invalid"
	default:
		answer = d.err.Message
	}
	if d.next != nil {
		return fmt.Sprintf("%s %v@%d", answer, d.next.State, d.next.Epoch)
	}
	return answer
}

func TestVersion1Table(t *testing.T) {
	f, owner := facts{freshID: spareID}, Producer{ownerID, 5}
	for state, want := range map[State][4]string{
		//               init, add, commit, abort
		Empty:          {"ok Empty@6", "ok Ongoing@5", "invalid", "invalid"},
		Ongoing:        {"wait PrepareAbort@6", "ok", "ok PrepareCommit@5", "ok PrepareAbort@5"},
		PrepareCommit:  {"wait", "wait", "wait", "invalid"},
		PrepareAbort:   {"wait", "wait", "invalid", "wait"},
		CompleteCommit: {"ok Empty@6", "ok Ongoing@5", "ok", "invalid"},
		CompleteAbort:  {"ok Empty@6", "ok Ongoing@5", "invalid", "ok"},
	} {
		e := entryAt(state, 5, false)
		got := [4]string{
			said(initProducer(e, f, Producer{none, none}, 1000)), said(addPartitions(e, f, owner, []Partition{{"t", 0}})),
			said(endTV1(e, owner, true)), said(endTV1(e, owner, false)),
		}
		if got != want {
			t.Errorf("%v: got %q, want %q", state, got, want)
		}
	}
}

func TestVersion2EndTable(t *testing.T) {
	f, owner, retry := facts{freshID: spareID, clusterTV2: true}, Producer{ownerID, 5}, Producer{ownerID, 4}
	for state, want := range map[State][4]string{
		//               commit, abort, commit retry, abort retry
		Empty:          {"invalid", "ok PrepareAbort@6", "fenced", "fenced"},
		Ongoing:        {"ok PrepareCommit@6", "ok PrepareAbort@6", "fenced", "fenced"},
		PrepareCommit:  {"wait", "wait", "wait", "invalid"},
		PrepareAbort:   {"wait", "wait", "invalid", "wait"},
		CompleteCommit: {"invalid", "ok PrepareAbort@6", "ok", "invalid"},
		CompleteAbort:  {"invalid", "ok PrepareAbort@6", "invalid", "ok"},
	} {
		e := entryAt(state, 5, true)
		got := [4]string{
			said(endTV2(e, f, owner, true)), said(endTV2(e, f, owner, false)), said(endTV2(e, f, retry, true)), said(endTV2(e, f, retry, false)),
		}
		if got != want {
			t.Errorf("%v: got %q, want %q", state, got, want)
		}
	}
}

// A client cannot see the markers, so their speed must not decide whether it is refused.
func TestWhatSucceedsAfterTheMarkersOnlyWaitsBeforeThem(t *testing.T) {
	f := facts{freshID: spareID + 1, clusterTV2: true}
	requests := map[string]func(*Entry, Producer) decision{
		"init":     func(e *Entry, p Producer) decision { return initProducer(e, f, p, 1000) },
		"add":      func(e *Entry, p Producer) decision { return addPartitions(e, f, p, []Partition{{"t", 1}}) },
		"commit 1": func(e *Entry, p Producer) decision { return endTV1(e, p, true) },
		"abort 1":  func(e *Entry, p Producer) decision { return endTV1(e, p, false) },
		"commit 2": func(e *Entry, p Producer) decision { return endTV2(e, f, p, true) },
		"abort 2":  func(e *Entry, p Producer) decision { return endTV2(e, f, p, false) },
	}
	for _, epoch := range []int16{0, 5, lastEpoch - 1, lastEpoch} {
		open, owner := entryAt(Ongoing, epoch, true), Producer{ownerID, epoch}
		endings := []decision{
			endTV1(open, owner, true), endTV1(open, owner, false), forceAbort(open, facts{}),
			endTV2(open, f, owner, true), endTV2(open, f, owner, false), forceAbort(open, f),
		}
		for _, ending := range endings {
			before, after := ending.next, completed(ending.next)
			for _, p := range []Producer{owner, before.Producer, after.Producer, {none, none}} {
				for name, request := range requests {
					if early := said(request(before, p)); request(after, p).err == nil && early != "wait" {
						t.Errorf("%s by %v in %+v: got %q, want it to wait", name, p, *before, early)
					}
				}
			}
		}
	}
}

func TestVersion1CommitIsNoRetryOfAnOlderEpoch(t *testing.T) {
	if got := said(endTV2(entryAt(CompleteCommit, 5, false), facts{}, Producer{ownerID, 4}, true)); got != "fenced" {
		t.Errorf("a zombie's commit got %q", got)
	}
}

func TestInitWithAnEpochCanBeRetried(t *testing.T) {
	held := Producer{ownerID, 5}
	bumped := initProducer(entryAt(Empty, 5, false), facts{}, held, 1000)
	again := initProducer(bumped.next, facts{}, held, 1000)
	replaced := initProducer(again.next, facts{}, Producer{none, none}, 1000)
	late := initProducer(replaced.next, facts{}, held, 1000)
	got := [4]string{said(bumped), said(again), said(replaced), said(late)}
	if want := [4]string{"ok Empty@6", "ok Empty@6", "ok Empty@7", "fenced"}; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLastEpochRotatesTheProducerID(t *testing.T) {
	f, owner, successor := facts{freshID: spareID, clusterTV2: true}, Producer{ownerID, lastEpoch}, Producer{spareID, 0}
	open := entryAt(Ongoing, lastEpoch, true)
	if !endTV2(open, facts{freshID: none}, owner, true).needsID {
		t.Error("the last commit did not ask for a new id")
	}
	prepared := endTV2(open, f, owner, true)
	if prepared.producer != successor || prepared.next.Producer != (Producer{ownerID, lastEpoch + 1}) {
		t.Errorf("the client got %v and the markers %v", prepared.producer, prepared.next.Producer)
	}
	if got := said(addPartitions(prepared.next, f, successor, nil)); got != "wait" {
		t.Errorf("an early add under the new id got %q", got)
	}
	if retry := endTV2(completed(prepared.next), f, owner, true); retry.err != nil || retry.producer != successor {
		t.Errorf("the retry got %v, %v", retry.producer, retry.err)
	}
	if got := said(initProducer(open, f, Producer{none, none}, 1000)); got != "wait PrepareAbort@32767" {
		t.Errorf("fencing at the last epoch got %q", got)
	}
}

func TestRecordsRoundTrip(t *testing.T) {
	want := &Entry{
		Producer: Producer{1, 2}, State: PrepareCommit, PreviousID: 3, NextID: 4, RetryEpoch: none, TV2: true, TimeoutMs: 5,
		Partitions: []Partition{{"a", 0}, {"a", 2}, {"b", 1}}, StartedAt: 6, UpdatedAt: 7,
	}
	id, got, err := decodeRecord(encodeRecord("id", want))
	if err != nil || id != "id" || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %+v, %v", id, got, err)
	}
}
