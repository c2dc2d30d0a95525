package protocol

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/model"
)

// exchange is one request with its response, which is empty if none came.
type exchange struct {
	*judge
	op        *model.Op
	version   int16
	request   kmsg.Request
	response  kmsg.Response
	answered  bool
	items     []*item
	decisions []decision
}

func (j *judge) decode(op *model.Op) *exchange {
	request, response, _ := op.Messages() // the history has been validated
	x := &exchange{judge: j, op: op, version: op.Wire.Version, request: request, response: response}
	x.answered = response != nil
	if !x.answered {
		x.response = request.ResponseKind()
	}
	return x
}

// require reports the response unless something holds of it.
func (x *exchange) require(holds bool, format string, args ...any) {
	if holds || !x.answered {
		return
	}
	f := evidence.Found("The answer to %s is wrong: %s.", kmsg.NameForKey(x.request.Key()), fmt.Sprintf(format, args...))
	x.out.Report(WrongResponse, f.Cite(x.op, ""))
}

// restricted reports whether ACLs bind the client, and so may hide things from it.
func (x *exchange) restricted() bool { return x.op.Wire.Principal != "" }

// precedes reports whether x was answered before other was sent.
func (x *exchange) precedes(other *exchange) bool { return x.answered && x.op.Return < other.op.Call }

// pair visits each thing that was asked about with its answer, which is zero if no response came. The response must
// answer every one of them, and nothing else. What was asked twice may be answered once.
func pair[Q, A any, K comparable](
	x *exchange, asked []Q, answers []A, keyOfAsked func(Q) K, keyOfAnswer func(A) K, visit func(Q, A, bool),
) {
	times, turn, byKey := map[K]int{}, map[K]int{}, map[K][]A{}
	for _, q := range asked {
		times[keyOfAsked(q)]++
	}
	for _, a := range answers {
		key := keyOfAnswer(a)
		byKey[key] = append(byKey[key], a)
		x.require(len(byKey[key]) <= times[key], "it has an entry too many for %v", key)
	}
	for _, q := range asked {
		key := keyOfAsked(q)
		var answer A
		if found := byKey[key]; len(found) > 0 {
			answer = found[min(turn[key], len(found)-1)]
		} else if x.answered {
			x.require(false, "it has no entry for %v", key)
			continue
		}
		turn[key]++
		visit(q, answer, times[key] > 1)
	}
}

func itself[T any](value T) T { return value }

// place is a partition.
type place struct {
	topic string
	index int32
}

func (p place) String() string { return fmt.Sprintf("%s/%d", p.topic, p.index) }

// entry is what a message says of one partition.
type entry[T any] struct {
	place
	// id is zero unless the message names topics by their ids.
	id    topicID
	value T
}

// entries flattens the Topics of any message. All of kmsg's have a Topic, perhaps a TopicID, and Partitions, which are
// numbers or have a field Partition.
func entries[T any](x *exchange, topics any) (all []entry[T]) {
	list := reflect.ValueOf(topics)
	for i := range list.Len() {
		t := list.Index(i)
		var e entry[T]
		e.topic = t.FieldByName("Topic").String()
		if id := t.FieldByName("TopicID"); id.IsValid() && !id.IsZero() {
			e.id = id.Interface().(topicID)
			e.topic = x.nameOf(e.id)
		}
		for _, e.value = range t.FieldByName("Partitions").Interface().([]T) {
			index := reflect.ValueOf(e.value)
			if index.Kind() == reflect.Struct {
				index = index.FieldByName("Partition")
			}
			e.index = int32(index.Int())
			all = append(all, e)
		}
	}
	return all
}

// eachPartition is pair for partitions. It makes their items, and holds them to the state of their topics.
func eachPartition[Q, A any](x *exchange, asked, answers any, visit func(*item, place, Q, A)) {
	keyOfAsked := func(e entry[Q]) place { return e.place }
	keyOfAnswer := func(e entry[A]) place { return e.place }
	pair(x, entries[Q](x, asked), entries[A](x, answers), keyOfAsked, keyOfAnswer,
		func(q entry[Q], a entry[A], repeated bool) {
			it := x.item(q.String(), int16(reflect.ValueOf(a.value).FieldByName("ErrorCode").Int()))
			it.repeated = repeated
			visit(it, q.place, q.value, a.value)
			it.findsPartition(q.place, q.id)
		})
}

// item is a part of a request that has an error code of its own.
type item struct {
	*exchange
	name string
	// err is nil after a success.
	err      *kerr.Error
	repeated bool

	// faults say what is wrong with the input, which must then be refused. allowed are the errors that it may get.
	faults  []string
	allowed []*kerr.Error
	// needs has one list for each permission, of the rights that each give it.
	needs [][]right
}

var errNoAnswer = &kerr.Error{Message: "no answer"}

// inconclusive errors leave open whether the request takes effect, and busy ones say that it does not. Either may
// answer anything.
var (
	inconclusive = []*kerr.Error{
		errNoAnswer, kerr.RequestTimedOut, kerr.NetworkException, kerr.KafkaStorageError, kerr.NotLeaderForPartition,
		kerr.LeaderNotAvailable, kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.NotController,
		kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend,
	}
	busy = []*kerr.Error{
		kerr.CoordinatorLoadInProgress, kerr.ConcurrentTransactions, kerr.ThrottlingQuotaExceeded,
		kerr.OffsetNotAvailable,
	}
)

func (x *exchange) item(name string, code int16) *item {
	it := &item{exchange: x, name: name, err: errorFor(code)}
	if !x.answered {
		it.err = errNoAnswer
	}
	x.items = append(x.items, it)
	return it
}

func (it *item) ok() bool                    { return it.err == nil }
func (it *item) is(errs ...*kerr.Error) bool { return slices.Contains(errs, it.err) }
func (it *item) inDoubt() bool               { return it.is(inconclusive...) }
func (it *item) transient() bool             { return it.inDoubt() || it.is(busy...) }

// could reports whether the broker can have decided on one of these errors, or with nil on success.
func (it *item) could(errs ...*kerr.Error) bool { return it.inDoubt() || it.is(errs...) }

// may allows errors that depend on state.
func (it *item) may(errs ...*kerr.Error) { it.allowed = append(it.allowed, errs...) }

// mayIf is may under a condition.
func (it *item) mayIf(condition bool, errs ...*kerr.Error) {
	if condition {
		it.may(errs...)
	}
}

// refuseIf demands a refusal of a faulty input. Which of several faults is named is the broker's choice.
func (it *item) refuseIf(faulty bool, fault string, errs ...*kerr.Error) {
	if faulty {
		it.faults = append(it.faults, fault)
		it.may(errs...)
	}
}

func (it *item) judgeCode() {
	switch {
	case it.ok() && len(it.faults) > 0:
		it.require(false, "it accepts %s, although %s", it.name, it.faults[0])
	case !it.ok():
		legal := it.transient() || it.is(it.allowed...) || it.denied()
		it.require(legal, "nothing about %s calls for %s", it.name, it.err.Message)
	}
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
