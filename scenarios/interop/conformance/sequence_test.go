package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const stepsPerSequence = 50

// step is a request and its outcome, in words that do not depend on the broker.
type step struct{ request, outcome string }

// sequence makes up requests from a seed and from the answers so far. Two
// brokers therefore get the same requests until they first answer differently.
// It waits for markers after most steps. A request that races them is repeated
// while it is told to wait, so that timing decides nothing.
type sequence struct {
	*client
	rand       *rand.Rand
	partitions []partition
	offered    []versions
	writer     *producer
	idempotent *producer
	member     *member
	session    *fetchSession
	// fenced is set once the writer has been told that it must initialise again.
	fenced bool
	// racing is set while the last transaction's markers may be on their way.
	racing bool
	// These tell where the listed differences can apply.
	joined     bool
	written    map[writerOf]*writes
	endedInTV1 map[int16]bool
	sent       []sentRequest
	steps      []step
}

type writerOf struct {
	partition
	producerID int64
}

// sentRequest is kept so that it can arrive again, as a retry or much later.
type sentRequest struct {
	to   route
	req  kmsg.Request
	text string
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (s *sequence) oneIn(n int) bool { return s.rand.IntN(n) == 0 }

// play returns the steps of one sequence.
func play(c *client, seed uint64, transactionVersion int16) []step {
	s := &sequence{
		client: c, rand: rand.New(rand.NewPCG(seed, 0)), offered: []versions{ancient, old, tv1, tv1},
		written: map[writerOf]*writes{}, endedInTV1: map[int16]bool{},
	}
	if transactionVersion >= 2 {
		s.offered = append(s.offered, tv2, tv2, tv2, tv2)
	}
	s.partitions = c.createTopic("topic", 2, "segment.index.bytes=1024")
	s.writer, s.idempotent, s.member = c.transactional(pick(s.rand, s.offered...), "id"), c.idempotent(), c.consumer(s.partitions[0].topic)
	s.session = &fetchSession{client: c, p: s.partitions[0]}
	if s.oneIn(3) {
		s.member.instance = new("static")
	}
	for len(s.steps) < stepsPerSequence {
		if s.fenced && s.oneIn(2) {
			s.initialize()
		}
		pick(s.rand,
			s.initialize, s.add, s.write, s.write, s.write, s.write, s.writeIdempotent, s.commitInTransaction, s.commitInTransaction,
			s.end, s.end, s.race, s.repeat, s.repeat, s.membership, s.membership, s.observe, s.observe,
			s.writeDatedRecord, s.fetchInSession, s.checkConfig,
		)()
	}
	for _, p := range s.partitions {
		s.inspect(p, 0)
	}
	c.ok(c.send(anyNode, deleteRequest(s.partitions[0].topic)))
	if s.oneIn(4) {
		s.outliveTopic()
	}
	return s.steps
}

// actor is usually the writer, and otherwise someone with the wrong epoch, id or versions.
func (s *sequence) actor() (*producer, string) {
	p, who := s.writer, ""
	switch s.rand.IntN(24) {
	case 0, 1:
		p = p.at(max(-1, -p.epoch))
	case 2:
		p = p.at(max(-2, -p.epoch))
	case 3:
		p = p.at(1)
	case 4:
		p, who = p.at(0), "stranger "
		p.id += 1 << 40
	case 5:
		p = p.at(0)
		p.versions = pick(s.rand, s.offered...)
	}
	return p, fmt.Sprint(who, "epoch=", p.epoch)
}

func (s *sequence) do(to route, req kmsg.Request, format string, args ...any) kmsg.Response {
	text := fmt.Sprintf("%s v%d %s", kmsg.NameForKey(req.Key()), req.GetVersion(), fmt.Sprintf(format, args...))
	s.sent = append(s.sent, sentRequest{to, req, text})
	return s.deliver(s.sent[len(s.sent)-1])
}

func (s *sequence) deliver(r sentRequest) kmsg.Response {
	var resp kmsg.Response
	s.until("the markers", func() bool {
		resp = s.send(r.to, r.req)
		return !s.racing || errorIn(resp) != kerr.ConcurrentTransactions
	})
	if s.racing {
		r.text += " (racing markers)"
	}
	outcome, state := nameOf(errorIn(resp)), s.writer.settled()
	if r.to == groupOf(s.member.group) {
		r.text += s.groupNote()
	}
	switch resp := resp.(type) {
	case *kmsg.ProduceResponse:
		b := batchesIn(r.req.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records)[0]
		r.text += s.writesOf(b.ProducerID, r.to.partition).note(b, resp.Topics[0].Partitions[0])
		outcome += fmt.Sprint(" offset=", resp.Topics[0].Partitions[0].BaseOffset)
	case *kmsg.InitProducerIDResponse:
		outcome += fmt.Sprint(" epoch=", resp.ProducerEpoch, " same-id=", resp.ProducerID == s.writer.id)
	case *kmsg.EndTxnResponse:
		if epoch := r.req.(*kmsg.EndTxnRequest).ProducerEpoch; resp.Version < tv2.end && resp.ErrorCode == 0 {
			s.endedInTV1[epoch] = true
		} else if epoch+1 == state.ProducerEpoch && s.endedInTV1[epoch+1] {
			r.text += " (after version 1)"
		}
		outcome += fmt.Sprint(" epoch=", resp.ProducerEpoch, " same-id=", resp.ProducerID == s.writer.id)
	case *kmsg.DeleteGroupsResponse:
		s.joined = s.joined && errorIn(resp) != nil
	case *kmsg.JoinGroupResponse:
		s.joined = s.joined || errorIn(resp) == nil || errorIn(resp) == kerr.MemberIDRequired
		outcome += fmt.Sprint(" generation=", resp.Generation, " members=", len(resp.Members), " skip=", resp.SkipAssignment)
	}
	s.steps = append(s.steps, step{r.text, outcome + "; " + describeState(state)})
	if err := errorIn(resp); err == kerr.ProducerFenced || err == kerr.InvalidProducerEpoch || err == kerr.ConcurrentTransactions {
		s.fenced = state.ProducerEpoch != s.writer.epoch
	}
	return resp
}

func (s *sequence) groupNote() string {
	if s.joined {
		return ""
	}
	return " (never joined)"
}

func (s *sequence) writesOf(producerID int64, to partition) *writes {
	key := writerOf{to, producerID}
	if s.written[key] == nil {
		s.written[key] = &writes{lastOffset: -1, stale: math.MaxInt32}
	}
	return s.written[key]
}

func describeState(state kmsg.DescribeTransactionsResponseTransactionState) string {
	partitions := 0
	for _, topic := range state.Topics {
		partitions += len(topic.Partitions)
	}
	return fmt.Sprintf("%s at epoch %d on %d partitions", state.State, state.ProducerEpoch, partitions)
}

func (s *sequence) initialize() {
	p, who := s.actor()
	if s.oneIn(2) { // A restarted application, perhaps with another client library.
		if s.oneIn(4) {
			s.writer.versions = pick(s.rand, s.offered...)
		}
		p, who = s.uninitialized(s.writer.versions, p.txnID), "afresh"
	}
	if resp := s.do(p.coordinator(), p.initRequest(), "%s", who).(*kmsg.InitProducerIDResponse); resp.ErrorCode == 0 {
		s.writer.become(resp.ProducerID, resp.ProducerEpoch)
		s.fenced = false
	}
}

func (s *sequence) add() {
	p, who := s.actor()
	to := s.partitions[s.rand.IntN(2):]
	s.do(p.coordinator(), p.addRequest(to...), "%s partitions=%d..1", who, to[0].index)
}

func (s *sequence) write() {
	p, who := s.actor()
	to := pick(s.rand, s.partitions...)
	if p.versions != tv2 && !s.oneIn(5) {
		s.do(p.coordinator(), s.writer.addRequest(to), "epoch=%d partition=%d", s.writer.epoch, to.index)
	}
	// At a higher epoch this would make either broker refuse the coordinator's markers for good.
	if s.oneIn(20) && p.epoch <= s.writer.epoch {
		p, who = p.at(0), who+" outside any transaction"
		p.txnID = nil
	}
	s.writeAs(p, who, to)
}

func (s *sequence) writeIdempotent() {
	if s.oneIn(8) {
		s.idempotent.become(s.idempotent.id, s.idempotent.epoch+1)
	}
	p := s.idempotent
	if s.oneIn(6) {
		p = p.at(max(-1, -p.epoch))
	}
	s.writeAs(p, fmt.Sprint("idempotent epoch=", p.epoch), pick(s.rand, s.partitions...))
}

func (s *sequence) writeAs(p *producer, who string, to partition) {
	sequence := p.sequences[to]
	// A wrong first sequence is a listed difference that ends the comparison, so it is rare.
	if s.oneIn(6) && (s.writesOf(p.id, to).lastOffset >= 0 || s.oneIn(10)) {
		sequence = max(0, sequence+pick[int32](s.rand, -2, -1, 1, 2))
	}
	records := []string{fmt.Sprint("a", len(s.steps)), fmt.Sprint("b", len(s.steps))}[s.rand.IntN(2):]
	resp := s.do(leaderOf(to), p.writeRequest(to, sequence, records...), "%s partition=%d sequence=%d count=%d", who, to.index, sequence, len(records))
	if errorIn(resp) == nil {
		p.sequences[to] = max(p.sequences[to], sequence+int32(len(records)))
	}
}

// committer is usually the member, and otherwise an outsider or a zombie.
func (s *sequence) committer() (*member, string) {
	m := s.member.inGeneration(0)
	switch s.rand.IntN(10) {
	case 0, 1:
		m = s.consumer()
	case 2:
		m.generation = max(-1, m.generation-1)
	case 3:
		m.id = "zombie"
	}
	return m, fmt.Sprintf("generation=%d named=%v zombie=%v static=%v", m.generation, m.id != "", m.id == "zombie", m.instance != nil)
}

func (s *sequence) commitInTransaction() {
	p, who := s.actor()
	m, as := s.committer()
	if p.versions != tv2 && !s.oneIn(5) {
		s.do(p.coordinator(), p.addOffsetsRequest(m.group), "%s", who)
	}
	of := pick(s.rand, s.partitions...)
	s.do(groupOf(m.group), p.offsetsRequest(m, of, int64(len(s.steps))), "%s %s partition=%d offset=%d", who, as, of.index, len(s.steps))
}

func (s *sequence) end() {
	p, who := s.actor()
	commit := !s.oneIn(3)
	resp := s.do(p.coordinator(), p.endRequest(commit), "%s commit=%v", who, commit).(*kmsg.EndTxnResponse)
	if resp.ErrorCode == 0 && p.versions == tv2 {
		s.writer.become(resp.ProducerID, resp.ProducerEpoch)
	}
}

// race ends the writer's transaction, and asks the coordinator again at once.
func (s *sequence) race() {
	w, commit := s.writer, !s.oneIn(3)
	resp := ask[*kmsg.EndTxnResponse](s.client, w.coordinator(), w.endRequest(commit))
	request := fmt.Sprintf("EndTxn v%d epoch=%d commit=%v before a race", w.end, w.epoch, commit)
	if s.endedInTV1[w.epoch+1] {
		request += " (after version 1)"
	}
	s.steps = append(s.steps, step{request, fmt.Sprint(nameOf(errorIn(resp)), " epoch=", resp.ProducerEpoch)})
	if resp.ErrorCode != 0 {
		return
	}
	if w.versions == tv2 {
		w.become(resp.ProducerID, resp.ProducerEpoch)
	} else {
		s.endedInTV1[w.epoch] = true
	}
	s.racing = true
	pick(s.rand, s.end, s.end, s.initialize, s.add)()
	s.racing = false
}

func (s *sequence) repeat() {
	if len(s.sent) == 0 {
		return
	}
	r := s.sent[len(s.sent)-1]
	if s.oneIn(2) {
		r = pick(s.rand, s.sent...)
	}
	// A repeated join could add a second member, and would then wait for the first.
	if r.req.Key() != kmsg.JoinGroup.Int16() {
		r.text += " again"
		s.deliver(r)
	}
}

// membership keeps to one member, whose joins never wait.
func (s *sequence) membership() {
	m, as := s.committer()
	to, of := groupOf(m.group), pick(s.rand, s.partitions...)
	switch s.rand.IntN(10) {
	case 0, 1, 2:
		s.join()
	case 3:
		s.do(to, m.syncRequest(m), "%s", as)
	case 4:
		s.do(to, m.heartbeatRequest(), "%s", as)
	case 5:
		s.do(to, m.leaveRequest(), "%s", as)
	case 6:
		s.do(to, m.deleteOffsetRequest(of), "partition=%d", of.index)
	case 7:
		s.do(to, m.deleteGroupRequest(), "of the group")
	default:
		s.do(to, m.commitRequest(of, int64(len(s.steps))), "%s partition=%d offset=%d", as, of.index, len(s.steps))
	}
}

func (s *sequence) join() {
	m := s.member
	if m.instance != nil && s.oneIn(2) {
		m.id = ""
	}
	for {
		resp := m.note(s.do(groupOf(m.group), m.joinRequest(), "named=%v static=%v", m.id != "", m.instance != nil).(*kmsg.JoinGroupResponse))
		switch errorIn(resp) {
		case kerr.UnknownMemberID:
			m.id, m.generation = "", -1
		case kerr.MemberIDRequired:
		default:
			if !s.oneIn(4) {
				s.do(groupOf(m.group), m.syncRequest(m), "generation=%d", m.generation)
			}
			return
		}
	}
}

func (s *sequence) observe() {
	p := pick(s.rand, s.partitions...)
	s.inspect(p, s.rand.Int64N(s.offsetAt(p, latest, readUncommitted)+1))
}

// inspect records all that a reader can learn of a partition.
func (s *sequence) inspect(p partition, from int64) {
	var headers []string
	for _, b := range batchesIn(s.fetch(p, fetchRequest(p, from, readUncommitted)).RecordBatches) {
		headers = append(headers, fmt.Sprintf("%d:epoch=%d,sequence=%d,bits=%#x", b.FirstOffset, b.ProducerEpoch, b.FirstSequence, b.Attributes))
	}
	s.steps = append(s.steps,
		step{fmt.Sprint("read partition=", p.index, " from=", from), fmt.Sprintf("committed [%s] to %d, uncommitted [%s] to %d, batches %v",
			s.read(p, from, readCommitted), s.offsetAt(p, latest, readCommitted), s.read(p, from, readUncommitted), s.offsetAt(p, latest, readUncommitted), headers)},
		step{fmt.Sprint("offsets partition=", p.index, s.groupNote()), fmt.Sprintf("stable %s, last %s, group %s",
			s.member.committed(p, true), s.member.committed(p, false), s.member.describe().State)},
	)
}
