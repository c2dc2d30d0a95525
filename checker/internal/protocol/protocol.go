// Package protocol holds the exchanges of a history to a model of Kafka.
//
// An exchange falls into items, such as the partitions of a Produce. Each item's error code must suit its input. It
// then takes a step on each subject that it bears on: a topic, a log, a producer, a transactional id, a committed
// offset, a member or the ACLs. Every subject is a small state machine with a Porcupine search of its own.
package protocol

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/verdict"
	"github.com/oncesim/oncesim/model"
)

// Promise is what [Check] holds a history to.
const Promise = "Every request, legal or not, gets the answer that Kafka's rules give it."

// WrongResponse is an answer that is wrong in whatever order the requests were served.
const WrongResponse verdict.Kind = "wrong-response"

// judge is the check of one history.
type judge struct {
	*survey
	out    *verdict.Findings
	header *model.Header
	strict bool
	// end is the last time in the history.
	end time.Duration

	topics       subjects[string, topic]
	logs         subjects[place, bounds]
	producers    subjects[writer, sequences]
	transactions subjects[string, transaction]
	offsets      subjects[cursor, position]
	members      subjects[seat, member]
	acls         subjects[string, rules]

	sessions map[sessionKey]*fetchSession

	// afterwards has the work that needs every exchange to have been seen.
	afterwards []func()
}

// Check judges the exchanges among the facts' operations.
func Check(f *facts.Facts, out *verdict.Findings) {
	j := &judge{out: out, header: &f.Header, strict: f.Strict, sessions: map[sessionKey]*fetchSession{}}
	var exchanges []*exchange
	for _, op := range f.Ops {
		j.end = max(j.end, op.Call, op.Return)
		if op.Kind == model.Exchange && op.Outcome != model.Failed {
			exchanges = append(exchanges, j.decode(op))
		}
	}
	if len(exchanges) == 0 {
		return
	}
	out.Count(len(exchanges))
	j.survey = newSurvey(exchanges)
	succeeded := false
	for _, x := range exchanges {
		x.dispatch()
		for _, it := range x.items {
			it.judgeCode()
			it.judgeRights()
			succeeded = succeeded || it.ok()
		}
		if len(x.decisions) > 0 {
			j.later(x.observeDecisions)
		}
	}
	if !succeeded {
		out.Undecided("no exchange succeeded, so they show nothing")
	}
	for _, work := range j.afterwards {
		work()
	}
	j.acls.search(j, "the ACLs%s")
	j.topics.search(j, "topic %q")
	j.logs.search(j, "the log of %v")
	j.producers.search(j, "the sequences of %v")
	j.transactions.search(j, "transactional id %q")
	j.offsets.search(j, "the offset of %v")
	j.members.search(j, "%v")
}

func (j *judge) later(work func()) { j.afterwards = append(j.afterwards, work) }

// outlasts reports whether the history is long enough for something to have expired in it. Zero means never.
func (j *judge) outlasts(expiryMs int64) bool {
	return expiryMs > 0 && j.end+j.header.ClockSkew >= millis(expiryMs)
}

func millis[N int32 | int64](ms N) time.Duration { return time.Duration(ms) * time.Millisecond }

// serve calls a rule if the exchange is of its API.
func serve[Q kmsg.Request, A kmsg.Response](rule func(*exchange, Q, A)) func(*exchange) bool {
	return func(x *exchange) bool {
		request, ok := x.request.(Q)
		if ok {
			rule(x, request, x.response.(A))
		}
		return ok
	}
}

var apis = []func(*exchange) bool{
	serve(apiVersions), serve(saslHandshake), serve(saslAuthenticate), serve(findCoordinator),
	serve(describeCluster), serve(listReassignments), serve(describeLogDirs),
	serve(metadata), serve(createTopics), serve(deleteTopics), serve(createPartitions),
	serve(describeConfigs), serve(alterConfigs), serve(incrementalAlterConfigs),
	serve(createACLs), serve(deleteACLs), serve(describeACLs),
	serve(produce), serve(fetch), serve(listOffsets), serve(offsetForLeaderEpoch), serve(deleteRecords),
	serve(describeProducers), serve(writeTxnMarkers),
	serve(initProducerID), serve(addPartitionsToTxn), serve(addOffsetsToTxn), serve(endTxn),
	serve(describeTransactions), serve(listTransactions),
	serve(offsetCommit), serve(txnOffsetCommit), serve(offsetFetch), serve(offsetDelete),
	serve(joinGroup), serve(syncGroup), serve(heartbeat), serve(leaveGroup),
	serve(describeGroups), serve(listGroups), serve(deleteGroups),
	serve(consumerHeartbeat), serve(streamsHeartbeat), serve(describeConsumerGroups), serve(describeStreamsGroups),
}

func (x *exchange) dispatch() {
	if x.op.Wire.Password != "" && !precedesLogin(x.request) {
		x.require(!x.answered, "it was served before the client had logged in")
		return
	}
	for _, judged := range apis {
		if judged(x) {
			return
		}
	}
	x.out.Undecided("there is no model of %s", kmsg.NameForKey(x.request.Key()))
}
