package protocol

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type producer struct {
	id    int64
	epoch int16
}

// phase is how far a transactional id has come. Committed and Aborted include the time in which markers are written.
type phase string

const (
	absent phase = ""
	// unseen is an id whose producer no answer has shown yet.
	unseen    phase = "unseen"
	empty     phase = "Empty"
	ongoing   phase = "Ongoing"
	committed phase = "Commit"
	aborted   phase = "Abort"
)

// transaction is the state of a transactional id.
type transaction struct {
	phase phase
	producer
	// retryEpoch is the epoch with which InitProducerId may be repeated, or -1.
	retryEpoch int16
	timeoutMs  int32

	// opened is the earliest that an ongoing one can have begun, and parts are its partitions and groups, a line each.
	opened time.Duration
	parts  string
	// bumped says that version 2 ended it, and marked that its markers are known to be written.
	bumped, marked bool
}

func (t transaction) ended() bool { return t.phase == committed || t.phase == aborted }

func (t transaction) listed() []string {
	return strings.FieldsFunc(t.parts, func(r rune) bool { return r == '\n' })
}

func (t transaction) add(it *item, parts ...string) transaction {
	if t.phase != ongoing {
		t.phase, t.opened, t.bumped, t.marked = ongoing, it.op.Call, false, false
	}
	t.parts = strings.Join(slices.Sorted(slices.Values(union(t.listed(), parts))), "\n")
	return t
}

func (t transaction) end(outcome phase, bump bool) transaction {
	t.phase, t.opened, t.parts, t.bumped, t.marked = outcome, 0, "", bump, false
	if bump {
		t.retryEpoch = t.epoch
		t.epoch++
	}
	return t
}

// fenced is an abort by the coordinator, in either transaction version.
func (t transaction) fenced() []transaction {
	old := t.end(aborted, true)
	old.bumped, old.retryEpoch = false, -1
	return []transaction{t.end(aborted, true), old}
}

// disowns returns the error for any producer but the current one.
func (t transaction) disowns(p producer, fenced *kerr.Error) *kerr.Error {
	switch {
	case t.phase == absent || t.phase == unseen || p.id != t.id:
		return kerr.InvalidProducerIDMapping
	case p.epoch != t.epoch:
		return fenced
	}
	return nil
}

// overTime lets the timeout strike, or the id expire, before a rule applies. The model stops where epochs run out.
func (it *item) overTime(r rule[transaction]) rule[transaction] {
	by := it.op.Return
	if it.inDoubt() {
		by = it.end
	}
	return func(t transaction) []transaction {
		if t.epoch >= math.MaxInt16-2 {
			return []transaction{t}
		}
		next := r(t)
		if t.phase == ongoing && by+it.header.ClockSkew-t.opened >= millis(t.timeoutMs) {
			for _, late := range t.fenced() {
				next = union(next, r(late))
			}
		}
		if it.outlasts(it.header.TransactionalIDExpiryMs) {
			next = union(next, r(transaction{}))
		}
		return next
	}
}

// coordinates returns the code by which this version says that a producer is fenced.
func (it *item) coordinates(id string, firstKnowsFenced int16) *kerr.Error {
	it.refuseIf(id == "", "the transactional id is empty", kerr.InvalidRequest)
	fenced := kerr.ProducerFenced
	if it.version < firstKnowsFenced {
		fenced = kerr.InvalidProducerEpoch
	}
	it.may(fenced)
	return fenced
}

func initProducerID(x *exchange, request *kmsg.InitProducerIDRequest, response *kmsg.InitProducerIDResponse) {
	id, timeout := text(request.TransactionalID), request.TransactionTimeoutMillis
	held := producer{request.ProducerID, request.ProducerEpoch}
	given := producer{response.ProducerID, response.ProducerEpoch}
	it := x.item("the producer", response.ErrorCode)
	it.refuseIf((held.id == -1) != (held.epoch == -1), "it has an id or an epoch, and not both", kerr.InvalidRequest)
	if it.ok() {
		owner, taken := x.producerIDs[given.id]
		x.require(given.id >= 0 && given.epoch >= 0 && (!taken || owner == id && id != ""),
			"producer id %d is not free", given.id)
		x.producerIDs[given.id] = id
	}
	if request.TransactionalID == nil {
		it.mayIf(x.restricted(), kerr.ClusterAuthorizationFailed)
		x.require(!it.ok() || given.epoch == 0, "a new producer has epoch %d", given.epoch)
		return
	}
	it.need(onTransaction(opWrite, id))
	fenced := it.coordinates(id, 4)
	it.refuseIf(timeout <= 0 || millis(timeout) > 15*time.Minute, "its timeout is out of range",
		kerr.InvalidTransactionTimeout)
	if it.is(kerr.ConcurrentTransactions) && len(it.faults) == 0 {
		x.transactions.add(id, step[transaction]{item: it, rule: it.overTime(func(t transaction) []transaction {
			return append(only(t.phase == ongoing && (held.id == -1 || held.id == t.id), t.fenced()...), t)
		})})
	}
	x.transactions.change(id, it, it.overTime(func(t transaction) []transaction {
		next := transaction{phase: empty, producer: t.producer, retryEpoch: held.epoch, timeoutMs: timeout}
		switch {
		case t.phase == absent || t.phase == unseen && held.id == -1:
			next.producer, next.retryEpoch = given, -1
			return slices.Concat(only(it.ok(), next), only(it.inDoubt(), transaction{phase: unseen}))
		case t.phase == unseen || held.id != -1 && held.id != t.id:
			return only(it.could(fenced), t)
		case t.phase == ongoing:
			return only(it.inDoubt(), t.fenced()...)
		case held.id == -1 || held.epoch == t.epoch:
			next.epoch++
		case held.epoch != t.retryEpoch || it.is(fenced): // a failover forgets that epoch
			return only(it.could(fenced), t)
		}
		return only(it.inDoubt() || it.ok() && given == next.producer, next)
	}))
}

func (it *item) adds(id string, p producer, parts ...string) {
	fenced := it.coordinates(id, 2)
	it.transactions.change(id, it, it.overTime(func(t transaction) []transaction {
		if err := t.disowns(p, fenced); err != nil {
			return only(it.could(err), t)
		}
		return only(it.could(nil), t.add(it, parts...))
	}))
}

// addedTransactions returns a request of any version in the form of the newest.
func addedTransactions(r *kmsg.AddPartitionsToTxnRequest) []kmsg.AddPartitionsToTxnRequestTransaction {
	if r.Version >= 4 {
		return r.Transactions
	}
	one := kmsg.AddPartitionsToTxnRequestTransaction{
		TransactionalID: r.TransactionalID, ProducerID: r.ProducerID, ProducerEpoch: r.ProducerEpoch,
	}
	for _, t := range r.Topics {
		one.Topics = append(one.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(t))
	}
	return []kmsg.AddPartitionsToTxnRequestTransaction{one}
}

func addPartitionsToTxn(
	x *exchange, request *kmsg.AddPartitionsToTxnRequest, response *kmsg.AddPartitionsToTxnResponse,
) {
	type asked = kmsg.AddPartitionsToTxnRequestTransaction
	type answer = kmsg.AddPartitionsToTxnResponseTransaction
	if x.version < 4 {
		addPartitions[kmsg.AddPartitionsToTxnResponseTopicPartition](x, addedTransactions(request)[0], response.Topics)
		return
	}
	whole := x.item("the request", response.ErrorCode)
	whole.need(onCluster(opClusterAction))
	if whole.ok() || !x.answered {
		pair(x, request.Transactions, response.Transactions,
			func(q asked) string { return q.TransactionalID }, func(a answer) string { return a.TransactionalID },
			func(q asked, a answer, _ bool) {
				addPartitions[kmsg.AddPartitionsToTxnResponseTransactionTopicPartition](x, q, a.Topics)
			})
	}
}

// addPartitions takes one step for all of them, since all are added or none.
func addPartitions[A any](x *exchange, q kmsg.AddPartitionsToTxnRequestTransaction, answers any) {
	var items []*item
	var parts []string
	id, p := q.TransactionalID, producer{q.ProducerID, q.ProducerEpoch}
	eachPartition(x, q.Topics, answers, func(it *item, at place, _ int32, _ A) {
		items, parts = append(items, it), append(parts, at.String())
		_ = it.coordinates(id, 2)
		it.may(kerr.InvalidProducerIDMapping, kerr.OperationNotAttempted)
		it.mayIf(q.VerifyOnly, kerr.TransactionAbortable, kerr.InvalidTxnState)
		if x.version < 4 {
			it.need(onTransaction(opWrite, id))
			it.need(onTopic(opWrite, at.topic))
			it.refuseIf(internal(at.topic), "the topic is the broker's own", kerr.TopicAuthorizationFailed)
		}
	})
	blocked := slices.ContainsFunc(items, func(it *item) bool {
		return it.denied() || it.is(kerr.UnknownTopicOrPartition, kerr.TopicAuthorizationFailed)
	})
	delayed := slices.ContainsFunc(items, (*item).transient)
	for i, it := range items {
		x.require(!it.is(kerr.OperationNotAttempted) || blocked || delayed, "%s was not attempted, for no reason", it.name)
		x.require(!it.ok() || !blocked, "%s was added, although another partition was refused", it.name)
		x.require(it.err == items[0].err || blocked || delayed || q.VerifyOnly, "its partitions differ in their fate")
		if q.VerifyOnly && it.is(nil, kerr.TransactionAbortable) && !strings.HasPrefix(parts[i], offsetsTopic) {
			x.transactions.learn(id, it, it.overTime(func(t transaction) []transaction {
				return only(t.disowns(p, kerr.ProducerFenced) == nil && it.ok() == slices.Contains(t.listed(), parts[i]), t)
			}))
		}
	}
	if len(items) > 0 && !blocked && !q.VerifyOnly && !items[0].is(kerr.OperationNotAttempted) {
		items[0].adds(id, p, parts...)
	}
}

// offsetsOf stands for a group among the parts of a transaction. Other groups may share its partition.
func offsetsOf(group string) string { return offsetsTopic + " for " + group }

func addOffsetsToTxn(x *exchange, request *kmsg.AddOffsetsToTxnRequest, response *kmsg.AddOffsetsToTxnResponse) {
	it := x.item("the group", response.ErrorCode)
	it.need(onTransaction(opWrite, request.TransactionalID))
	it.need(onGroup(opRead, request.Group))
	it.may(kerr.InvalidProducerIDMapping)
	it.adds(request.TransactionalID, producer{request.ProducerID, request.ProducerEpoch}, offsetsOf(request.Group))
}

// writesInTransaction is for a write that the leader checks with the coordinator. From firstAdding on, it adds itself.
func (it *item) writesInTransaction(id string, p producer, part string, firstAbortable, firstAdding int16) {
	it.need(onTransaction(opWrite, id))
	it.may(kerr.InvalidProducerIDMapping, kerr.InvalidProducerEpoch, kerr.InvalidTxnState)
	adding := it.version >= firstAdding
	it.mayIf(!adding && it.version >= firstAbortable || !it.strict, kerr.TransactionAbortable)
	it.refuseIf(id == "", "the transactional id is empty", kerr.InvalidRequest)
	if it.denied() || id == "" {
		return
	}
	owns := func(t transaction) bool { return t.disowns(p, kerr.InvalidProducerEpoch) == nil }
	if adding && !it.ok() {
		it.transactions.add(id, step[transaction]{item: it, rule: it.overTime(func(t transaction) []transaction {
			return append(only(owns(t), t.add(it, part)), t)
		})})
	}
	sharesPartition := func(other string) bool {
		return other == part || strings.HasPrefix(other, offsetsTopic) && strings.HasPrefix(part, offsetsTopic)
	}
	switch {
	case it.ok():
		it.transactions.change(id, it, it.overTime(func(t transaction) []transaction {
			// Until its marker is there, a partition takes more of the transaction without asking.
			straggles := t.ended() && !t.marked && p.id == t.id && (p.epoch == t.epoch || p.epoch+1 == t.epoch)
			return slices.Concat(
				only(owns(t) && adding, t.add(it, part)),
				only(straggles || owns(t) && slices.ContainsFunc(t.listed(), sharesPartition), t))
		}))
	case it.is(kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.TransactionAbortable) && it.strict:
		it.transactions.learn(id, it, it.overTime(func(t transaction) []transaction {
			unlisted := it.is(kerr.TransactionAbortable) && !slices.Contains(t.listed(), part)
			return only(unlisted || !owns(t), t)
		}))
	}
}

// ending is an EndTxn that was not refused.
type ending struct {
	*item
	commit bool
}

func endTxn(x *exchange, request *kmsg.EndTxnRequest, response *kmsg.EndTxnResponse) {
	id, p, bump := request.TransactionalID, producer{request.ProducerID, request.ProducerEpoch}, x.version >= 5
	it := x.item("the transaction", response.ErrorCode)
	it.need(onTransaction(opWrite, id))
	it.may(kerr.InvalidProducerIDMapping, kerr.InvalidTxnState)
	fenced, outcome := it.coordinates(id, 2), aborted
	if request.Commit {
		outcome = committed
	}
	if it.could(nil) {
		x.endings[p] = append(x.endings[p], ending{it, request.Commit})
	}
	succeeds := func(t transaction) []transaction {
		told := !bump || t.producer == producer{response.ProducerID, response.ProducerEpoch}
		return only(it.inDoubt() || it.ok() && told, t)
	}
	x.transactions.change(id, it, it.overTime(func(t transaction) []transaction {
		retry := t.ended() && p == t.producer
		if bump {
			retry = t.ended() && p == producer{t.id, t.epoch - 1} && (t.bumped || !x.strict && !it.is(fenced))
		}
		switch err := t.disowns(p, fenced); {
		case retry && t.phase == outcome:
			t.marked = t.marked || it.ok()
			return succeeds(t)
		case retry:
			return only(it.could(kerr.InvalidTxnState) || it.is(fenced) && bump && !x.strict, t)
		case err != nil:
			return only(it.could(err), t)
		case t.phase == ongoing || bump && !request.Commit:
			return succeeds(t.end(outcome, bump))
		}
		return only(it.could(kerr.InvalidTxnState), t)
	}))
}

type describedTransaction = kmsg.DescribeTransactionsResponseTransactionState

func describeTransactions(
	x *exchange, request *kmsg.DescribeTransactionsRequest, response *kmsg.DescribeTransactionsResponse,
) {
	pair(x, request.TransactionalIDs, response.TransactionStates, itself,
		func(a describedTransaction) string { return a.TransactionalID },
		func(id string, a describedTransaction, _ bool) {
			it := x.item(id, a.ErrorCode)
			it.need(onTransaction(opDescribe, id))
			it.may(kerr.TransactionalIDNotFound)
			it.refuseIf(id == "", "the id is empty", kerr.InvalidRequest)
			var parts []string
			for _, e := range entries[int32](x, a.Topics) {
				it.shows(onTopic(opDescribe, e.topic))
				parts = append(parts, e.String())
			}
			if id != "" {
				x.transactions.learn(id, it, it.overTime(func(t transaction) []transaction { return t.describedBy(it, a, parts) }))
			}
		})
}

func (t transaction) describedBy(it *item, a describedTransaction, parts []string) []transaction {
	if !it.ok() {
		return only(t.phase == absent, t)
	}
	shown := producer{a.ProducerID, a.ProducerEpoch}
	if t.phase == unseen {
		t = transaction{phase: empty, producer: shown, retryEpoch: -1, timeoutMs: a.TimeoutMillis}
	}
	same := t.phase != absent && t.producer == shown && t.timeoutMs == a.TimeoutMillis
	if t.ended() {
		preparing := a.State == "Prepare"+string(t.phase) && !t.marked
		t.marked = a.State == "Complete"+string(t.phase)
		return only(same && (preparing || t.marked), t)
	}
	hidden := func(part string) bool { return strings.HasPrefix(part, offsetsTopic) }
	for _, part := range parts {
		same = same && (hidden(part) || slices.Contains(t.listed(), part))
	}
	for _, part := range t.listed() {
		same = same && (hidden(part) || it.restricted() || slices.Contains(parts, part))
	}
	return only(same && a.State == string(t.phase), t)
}

func listTransactions(x *exchange, request *kmsg.ListTransactionsRequest, response *kmsg.ListTransactionsResponse) {
	it := x.item("the list", response.ErrorCode)
	states := []string{
		"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence",
	}
	for _, state := range only(it.ok(), request.StateFilters...) {
		x.require(slices.Contains(states, state) != slices.Contains(response.UnknownStateFilters, state),
			"it mistakes whether there is a state %q", state)
	}
	listed := map[string]bool{}
	for _, t := range response.TransactionStates {
		x.require(!listed[t.TransactionalID] && passes(request.StateFilters, t.TransactionState) &&
			passes(request.ProducerIDFilters, t.ProducerID), "%q is listed twice, or against a filter", t.TransactionalID)
		listed[t.TransactionalID] = true
		it.shows(onTransaction(opDescribe, t.TransactionalID))
	}
}

func passes[T comparable](filter []T, value T) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}
