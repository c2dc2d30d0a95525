package protocol

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type sessionKey struct {
	broker string
	id     int32
}

// fetchSession is what a broker must remember after the last answer that was seen.
type fetchSession struct {
	nextEpoch int32
	parts     []*sessionPart
}

// sessionPart is what was last asked of a partition, and told of it.
type sessionPart struct {
	topic string
	id    topicID
	asked kmsg.FetchRequestTopicPartition
	// told is nil before the first answer.
	told *kmsg.FetchResponseTopicPartition
}

func (p *sessionPart) is(topic string, id topicID, index int32) bool {
	return p.topic == topic && p.id == id && p.asked.Partition == index
}

// followSession returns what a fetch's answer is about. Within a session that is
// the partitions with news, whether the request names them or not. It reports
// false if a lost answer has left the session unknown.
func (x *exchange) followSession(
	request *kmsg.FetchRequest, response *kmsg.FetchResponse,
) (asked []kmsg.FetchRequestTopic, known bool) {
	const firstWithSessions = 7
	key := sessionKey{x.op.Wire.Broker, request.SessionID}
	if x.version < firstWithSessions || request.SessionEpoch <= 0 {
		x.require(response.SessionID == 0 || request.SessionEpoch == 0, "it has a session that was not asked for")
		if response.SessionID != 0 {
			s := &fetchSession{}
			s.update(request)
			s.hear(response)
			x.sessions[sessionKey{key.broker, response.SessionID}] = s
		}
		return request.Topics, true
	}
	s := x.sessions[key]
	if s == nil || !x.answered {
		return nil, false
	}
	// Another broker may give an id out again, in an answer that was lost.
	x.require(request.SessionEpoch >= s.nextEpoch || !x.strict, "it accepts an epoch of the session twice")
	if request.SessionEpoch != s.nextEpoch {
		delete(x.sessions, key)
		return nil, false
	}
	s.update(request)
	x.require(response.SessionID == key.id || response.SessionID == 0 && len(s.parts) == 0, "it is of another session")
	news := s.hear(response)
	for _, p := range s.parts {
		if slices.Contains(news, p) {
			asked = append(asked, kmsg.FetchRequestTopic{
				Topic: p.topic, TopicID: p.id, Partitions: []kmsg.FetchRequestTopicPartition{p.asked},
			})
		} else {
			x.leavesOut(p, request.IsolationLevel == readCommitted, len(news) > 0)
		}
	}
	return asked, true
}

// leavesOut judges the silence about a partition. Others' records may have taken all the room.
func (x *exchange) leavesOut(p *sessionPart, committed, crowded bool) {
	if p.told == nil || p.told.ErrorCode != 0 {
		x.require(false, "it leaves out partition %d, of which the client knows nothing", p.asked.Partition)
		return
	}
	end := p.told.HighWatermark
	if committed {
		end = p.told.LastStableOffset
	}
	x.require(p.asked.FetchOffset >= end || crowded || !x.strict,
		"it leaves out partition %d, which has records to read", p.asked.Partition)
}

func (s *fetchSession) find(topic string, id topicID, index int32) int {
	return slices.IndexFunc(s.parts, func(p *sessionPart) bool { return p.is(topic, id, index) })
}

func (s *fetchSession) update(request *kmsg.FetchRequest) {
	s.nextEpoch = request.SessionEpoch + 1
	for _, t := range request.Topics {
		for _, asked := range t.Partitions {
			if i := s.find(t.Topic, t.TopicID, asked.Partition); i >= 0 {
				s.parts[i].asked = asked
			} else {
				s.parts = append(s.parts, &sessionPart{topic: t.Topic, id: t.TopicID, asked: asked})
			}
		}
	}
	for _, t := range only(request.SessionEpoch > 0, request.ForgottenTopics...) {
		for _, index := range t.Partitions {
			s.parts = slices.DeleteFunc(s.parts, func(p *sessionPart) bool { return p.is(t.Topic, t.TopicID, index) })
		}
	}
}

// hear returns the session's partitions that a response tells of.
func (s *fetchSession) hear(response *kmsg.FetchResponse) (news []*sessionPart) {
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			if i := s.find(t.Topic, t.TopicID, answer.Partition); i >= 0 {
				s.parts[i].told = &answer
				news = append(news, s.parts[i])
			}
		}
	}
	return news
}
