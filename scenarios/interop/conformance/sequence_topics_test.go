package conformance

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *sequence) writeDatedRecord() {
	p, hours := pick(s.rand, s.partitions...), pick[int64](s.rand, -48, -2, 0, 2, 48)
	answer := s.writeDated(p, s.host.UnixMilli()+hours*hourMillis, fmt.Sprint("d", len(s.steps)))
	s.steps = append(s.steps, step{
		fmt.Sprint("Produce partition=", p.index, " hours-ahead=", hours),
		fmt.Sprint(nameOf(errorIn(answer)), " offset=", answer.BaseOffset),
	})
}

func (s *sequence) fetchInSession() {
	var offset []int64
	if s.session.id == 0 || s.oneIn(2) {
		offset = append(offset, s.rand.Int64N(s.offsetAt(s.session.p, latest, readUncommitted)+1))
	}
	req := s.session.request(offset...)
	if s.session.id != 0 && s.oneIn(5) {
		req.SessionEpoch++
	}
	request := fmt.Sprint("Fetch epoch=", req.SessionEpoch, " offset=", offset)
	s.steps = append(s.steps, step{request, cmp.Or(s.session.news(req), "nothing")})
}

func (s *sequence) checkConfig() {
	config := pick(s.rand, pick(s.rand, refusedConfigs, takenConfigs)...)
	req := createRequest(s.name("checked"), 1, config)
	req.ValidateOnly = true
	resp := ask[*kmsg.CreateTopicsResponse](s.client, anyNode, req)
	s.steps = append(s.steps, step{"CreateTopics " + config, nameOf(errorIn(resp))})
}

// outliveTopic has the idempotent producer go on in a new topic of the deleted one's name.
func (s *sequence) outliveTopic() {
	p := s.newPartition("segment.index.bytes=1024")
	for range 2 {
		sequence := s.rand.Int32N(3)
		outcome := nameOf(errorIn(s.idempotent.writeAt(p, sequence, "again")))
		s.steps = append(s.steps, step{fmt.Sprint("write to the topic made again, sequence=", sequence), outcome})
	}
	s.ok(s.send(anyNode, deleteRequest(p.topic)))
}
