package checker_test

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

// A story builds a small history, one operation after another. Records are
// written "key=value", and a tombstone "key=". Each topic has one partition.
type story struct {
	model.History
	options checker.Options
	now     time.Duration
	// log holds what committed readers get, and end the high watermarks.
	log     map[string][]model.Record
	end     map[string]int64
	topics  []string
	pending map[string][]*model.Op
	txn     map[string]int64
	won     map[txnID]bool
}

func newStory() *story {
	s := &story{log: map[string][]model.Record{}, end: map[string]int64{}, pending: map[string][]*model.Op{}, txn: map[string]int64{}}
	s.Header.Profile, s.won = model.Strict, map[txnID]bool{}
	return s
}

// app declares an application from "in" to "out".
func (s *story) app(reference string, params ...string) *model.Application {
	app := model.Application{Name: "app", Group: "g", Inputs: []string{"in"}, Outputs: []string{"out"}, Reference: reference, Params: map[string]string{}}
	for i := 0; i < len(params); i += 2 {
		app.Params[params[i]] = params[i+1]
	}
	s.Header.Applications = append(s.Header.Applications, app)
	return &s.Header.Applications[len(s.Header.Applications)-1]
}

func (s *story) topic(t model.Topic) { s.Header.Topics = append(s.Header.Topics, t) }

func (s *story) do(client string, op model.Op) *model.Op {
	op.Client, op.ID, op.Outcome = client, int64(len(s.Ops)+1), cmp.Or(op.Outcome, model.OK)
	op.Call, op.Return = s.now+time.Millisecond, s.now+2*time.Millisecond
	s.now, s.Ops = op.Return, append(s.Ops, &op)
	return &op
}

func records(texts ...string) []model.Record {
	var out []model.Record
	for _, text := range texts {
		key, value, _ := strings.Cut(text, "=")
		r := model.Record{Key: model.Bytes(key)}
		if value != "" {
			r.Value = model.Bytes(value)
		}
		out = append(out, r)
	}
	return out
}

func (s *story) init(client, id string) *model.Op {
	s.txn[client]++
	return s.do(client, model.Op{Kind: model.Init, TransactionalID: id, TxnVersion: 2})
}

// send appends at the end of the log, in a transaction if client has an id.
func (s *story) send(client, topic string, texts ...string) *model.Op {
	if _, ok := s.end[topic]; !ok {
		s.topics = append(s.topics, topic)
	}
	op := s.do(client, model.Op{Kind: model.Send, Topic: topic, Txn: s.txn[client], Records: records(texts...), Offset: s.end[topic]})
	s.end[topic] += int64(len(texts))
	if op.Txn == 0 {
		s.reveal(op)
	} else {
		s.pending[client] = append(s.pending[client], op)
	}
	return op
}

// reveal makes a send visible to later reads.
func (s *story) reveal(op *model.Op) {
	for i, r := range op.Records {
		r.Offset = op.Offset + int64(i)
		log := s.log[op.Topic]
		at := len(log)
		for at > 0 && log[at-1].Offset > r.Offset {
			at--
		}
		s.log[op.Topic] = append(log[:at:at], append([]model.Record{r}, log[at:]...)...)
	}
}

// drop removes the record at an offset from later reads.
func (s *story) drop(topic string, offset int64) {
	var kept []model.Record
	for _, r := range s.log[topic] {
		if r.Offset != offset {
			kept = append(kept, r)
		}
	}
	s.log[topic] = kept
}

func (s *story) offsets(client string, in int64) *model.Op {
	return s.do(client, model.Op{Kind: model.CommitOffsets, Group: "g", Txn: s.txn[client], Offsets: []model.Position{{Topic: "in", Offset: in}}})
}

func (s *story) fetch(client string, in int64) *model.Op {
	return s.do(client, model.Op{Kind: model.FetchOffsets, Group: "g", Offsets: []model.Position{{Topic: "in", Offset: in}}})
}

// finish ends client's transaction, which really commits if wins is set.
func (s *story) finish(client string, kind model.Kind, outcome model.Outcome, wins bool) *model.Op {
	op := s.do(client, model.Op{Kind: kind, Txn: s.txn[client], Outcome: outcome})
	for _, sent := range s.pending[client] {
		if s.end[sent.Topic]++; wins {
			s.reveal(sent)
		}
	}
	s.won[txnOf(op)] = wins
	s.txn[client]++
	s.pending[client] = nil
	return op
}

func (s *story) commit(client string) *model.Op {
	return s.finish(client, model.Commit, model.OK, true)
}

func (s *story) abort(client string) *model.Op {
	return s.finish(client, model.Abort, model.OK, false)
}

// process is one committed transaction of a worker.
func (s *story) process(client string, to int64, texts ...string) *model.Op {
	if len(texts) > 0 {
		s.send(client, "out", texts...)
	}
	s.offsets(client, to)
	return s.commit(client)
}

func (s *story) read(client, topic string) *model.Op {
	return s.do(client, model.Op{Kind: model.Read, Topic: topic, Records: s.log[topic], Next: s.end[topic]})
}

func (s *story) restore(client, topic string, texts ...string) *model.Op {
	return s.do(client, model.Op{Kind: model.Restore, Topic: topic, Records: records(texts...), Next: s.end[topic]})
}

func (s *story) final(topic string) *model.Op {
	op := s.read("audit", topic)
	op.Final, op.End = true, op.Next
	return op
}

// look takes the final look at each topic that has not had it.
func (s *story) look() {
	seen := map[string]bool{}
	for _, op := range s.Ops {
		seen[op.Topic] = seen[op.Topic] || op.Final
	}
	for _, topic := range s.topics {
		if !seen[topic] {
			s.final(topic)
		}
	}
	s.lookAtOffsets()
}

// lookAtOffsets makes the final fetch, unless the story has one.
func (s *story) lookAtOffsets() {
	committed := map[string]int64{}
	for _, op := range s.Ops {
		if op.Kind == model.FetchOffsets && op.Final {
			return
		}
		if op.Kind == model.CommitOffsets && op.Outcome == model.OK && (op.Txn == 0 || s.won[txnOf(op)]) {
			for _, at := range op.Offsets {
				committed[at.Topic] = at.Offset
			}
		}
	}
	fetch := model.Op{Kind: model.FetchOffsets, Group: "g", Final: true}
	for _, topic := range slices.Sorted(maps.Keys(committed)) {
		fetch.Offsets = append(fetch.Offsets, model.Position{Topic: topic, Offset: committed[topic]})
	}
	if len(committed) > 0 {
		s.do("audit", fetch)
	}
}

type txnID struct {
	client string
	number int64
}

func txnOf(op *model.Op) txnID {
	return txnID{op.Client, op.Txn}
}

// check judges the history, after a trip through the file format.
func (s *story) check(t *testing.T) *checker.Result {
	t.Helper()
	var file bytes.Buffer
	if err := s.Encode(&file); err != nil {
		t.Fatal(err)
	}
	h, err := model.Decode(&file)
	if err != nil {
		t.Fatal(err)
	}
	result, err := checker.Check(h, s.options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func explain(r *checker.Result) string {
	text := string(r.Verdict) + "\n"
	for _, c := range r.Checks {
		if c.Reason != "" {
			text += c.Name + ": " + c.Reason + "\n"
		}
	}
	for _, v := range r.Violations {
		text += v.String()
	}
	return text
}

func verdictOf(r *checker.Result, check string) checker.Verdict {
	for _, c := range r.Checks {
		if c.Name == check {
			return c.Verdict
		}
	}
	return ""
}

func rule(operation, name string) *model.ACL {
	return &model.ACL{Principal: "User:a", Resource: "topic", Name: name, Operation: operation}
}

func (s *story) change(kind model.Kind, acl *model.ACL) *model.Op {
	return s.do("admin", model.Op{Kind: kind, ACL: acl})
}

func (s *story) access(acl *model.ACL, allowed bool) *model.Op {
	return s.do("a", model.Op{Kind: model.Access, ACL: acl, Denied: !allowed})
}

// joinApp declares a join of "in" with the table "people" and the global "shop".
func (s *story) joinApp() {
	s.app("join", "table", "people", "global", "shop").Inputs = []string{"in", "people"}
}

// joinStep commits offsets of both of a join's inputs.
func (s *story) joinStep(in, people int64, texts ...string) {
	if len(texts) > 0 {
		s.send("w", "out", texts...)
	}
	op := s.offsets("w", in)
	op.Offsets = append(op.Offsets, model.Position{Topic: "people", Offset: people})
	s.commit("w")
}

// charges declares an application that charges a card for each input.
func (s *story) charges() {
	s.app("custom").Outputs = []string{"out", "charge"}
	s.options.References = map[string]model.Reference{"app": func() func(model.Message) []model.Message {
		return func(in model.Message) []model.Message {
			return []model.Message{{Topic: "charge", Key: in.Key, Value: in.Value}, {Topic: "out", Key: in.Key, Value: model.Bytes("paid")}}
		}
	}}
}

func (s *story) charge(text string) {
	s.do("cards", model.Op{Kind: model.Effect, Topic: "charge", Records: records(text)})
}

// opaqueOutput puts records in "out" that no recorded client sent.
func (s *story) opaqueOutput(texts ...string) {
	s.send("streams", "out", texts...)
	s.Ops = s.Ops[:len(s.Ops)-1]
}

// plainCommit commits an offset outside a transaction, and records a request for it that had the given outcome.
func (s *story) plainCommit(offset int64, request model.Outcome) *model.Op {
	op := s.offsets("w", offset)
	attempt := model.Op{Kind: model.Request, Group: "g", Outcome: request, Asked: &model.Asked{API: model.OffsetCommit, Generation: -1}}
	if request == model.OK {
		attempt.Answer = &model.Answer{}
	}
	op.Return = s.do("w", attempt).Return
	return op
}

// redelivered tells of an at-least-once worker that is given its input twice. Records are parted by spaces.
func (s *story) redelivered(reference, input, output string, params ...string) {
	s.app(reference, params...).Guarantee = model.AtLeastOnce
	s.send("f", "in", strings.Fields(input)...)
	s.read("w", "in")
	s.read("w", "in")
	s.send("w", "out", strings.Fields(output)...)
	s.offsets("w", s.end["in"])
}

// joinedValues is redelivered for a function that puts out all the values so far, which are x and y.
func (s *story) joinedValues(output string) {
	s.redelivered("custom", "a=x a=y", output)
	s.options.References = map[string]model.Reference{"app": func() func(model.Message) []model.Message {
		var all model.Bytes
		return func(in model.Message) []model.Message {
			all = slices.Concat(all, in.Value)
			return []model.Message{{Key: in.Key, Value: all}}
		}
	}}
}

// countInTwoPartitions has two inputs with key "a" in each.
func (s *story) countInTwoPartitions(output ...string) {
	s.app("count").Opaque = true
	s.send("f", "in", "a=x", "a=x")
	s.do("f", model.Op{Kind: model.Send, Topic: "in", Partition: 1, Records: records("a=x", "a=x")})
	s.opaqueOutput(output...)
	s.final("in")
	s.final("in").Partition = 1
}

// expiredCount counts key "a" once, loses that row to retention, and then puts out two more counts.
func (s *story) expiredCount(later ...string) {
	s.topic(model.Topic{Name: "out", RetentionMs: 1})
	app := s.app("count")
	app.Outputs, app.Changelog = nil, "out"
	s.send("f", "in", "a=x", "a=x", "a=x")
	s.init("w", "id")
	s.process("w", 1, "a=1")
	s.restore("w", "out").From = 1
	s.process("w", 3, later...)
}

// repeatedJoin tells of a join that has consumed two of a key's three rows. One worker puts out a result and dies, and
// another puts it out again.
func (s *story) repeatedJoin(first, second string) {
	s.joinApp()
	s.Header.Applications[0].Guarantee = model.AtLeastOnce
	s.send("f", "people", "a=old", "a=new", "a=newer")
	s.send("f", "in", "a=1,pen")
	s.offsets("dead", 2).Offsets[0].Topic = "people"
	s.send("dead", "out", first)
	s.send("w", "out", second)
	s.offsets("w", 1)
}

// lostSend is output that was refused.
func (s *story) lostSend(text string) *model.Op {
	return s.do("w", model.Op{Kind: model.Send, Topic: "out", Records: records(text), Outcome: model.Failed})
}

// cutOff has the log start after a send that got no answer.
func (s *story) cutOff() {
	s.send("p", "t", "a=1").Outcome = model.Unknown
	s.send("p", "t", "b=2")
	s.drop("t", 0)
	s.final("t").From = 1
}

// passesBeforeAbort has a reader get beyond a transaction that its client aborts only later.
func (s *story) passesBeforeAbort() {
	s.init("other", "other")
	s.send("other", "t", "b=2")
	s.commit("other")
	s.init("w", "id")
	s.send("w", "t", "a=1")
	s.read("r", "t")
	s.abort("w")
}

// hurry makes the story so far a thousand times quicker.
func (s *story) hurry() {
	for _, op := range s.Ops {
		op.Call /= 1000
		op.Return /= 1000
	}
}
