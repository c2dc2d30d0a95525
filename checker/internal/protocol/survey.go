package protocol

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type topicID = [16]byte

// survey is what the rules must know of the history as a whole.
type survey struct {
	names map[topicID]string
	// deleted and altered have the topics that any request tried to delete, or to configure in a second way.
	deleted, altered map[string]bool
	configs          map[string]configs
	// marked has the topics into which a transaction's markers can have been written.
	marked map[string]bool
	// consumers has the groups that were sent a heartbeat of the consumer protocol.
	consumers map[string]bool
	// bindings are the ACLs that any request tried to create.
	bindings []binding

	// The rules fill in the rest, for the work that is left till afterwards.
	aclChanges  []aclChange
	batches     map[place][]*sentBatch
	trimmed     map[place]bool
	producerIDs map[int64]string
	endings     map[producer][]ending
	joins       map[string][]join
	syncs       map[string][]*kmsg.SyncGroupRequest
}

func newSurvey(exchanges []*exchange) *survey {
	s := &survey{
		names: map[topicID]string{}, deleted: map[string]bool{}, altered: map[string]bool{},
		configs: map[string]configs{}, marked: map[string]bool{}, consumers: map[string]bool{},
		batches: map[place][]*sentBatch{}, trimmed: map[place]bool{},
		producerIDs: map[int64]string{}, endings: map[producer][]ending{},
		joins: map[string][]join{}, syncs: map[string][]*kmsg.SyncGroupRequest{},
	}
	for _, x := range exchanges {
		s.learnNames(x)
	}
	for _, x := range exchanges {
		s.noteChanges(x.request)
	}
	return s
}

func (s *survey) learnNames(x *exchange) {
	learn := func(id topicID, name string, code int16) {
		if id != (topicID{}) && code == 0 {
			known, seen := s.names[id]
			x.require(!seen || known == name, "%q has the id of %q", name, known)
			s.names[id] = name
		}
	}
	switch response := x.response.(type) {
	case *kmsg.MetadataResponse:
		for _, t := range response.Topics {
			learn(t.TopicID, text(t.Topic), t.ErrorCode)
		}
	case *kmsg.CreateTopicsResponse:
		// Kafka makes up an id for a topic that it only validates.
		for _, t := range only(!x.request.(*kmsg.CreateTopicsRequest).ValidateOnly, response.Topics...) {
			learn(t.TopicID, t.Topic, t.ErrorCode)
		}
	}
}

func (s *survey) nameOf(id topicID) string {
	if name, known := s.names[id]; known {
		return name
	}
	return fmt.Sprintf("id %x", id)
}

func (s *survey) noteChanges(request kmsg.Request) {
	switch r := request.(type) {
	case *kmsg.CreateTopicsRequest:
		for _, t := range only(!r.ValidateOnly, r.Topics...) {
			asked, _ := configsOf(t)
			if first, seen := s.configs[t.Topic]; seen && first != asked {
				s.altered[t.Topic] = true
			}
			s.configs[t.Topic] = asked
		}
	case *kmsg.DeleteTopicsRequest:
		for _, t := range doomedTopics(r) {
			s.deleted[text(t.Topic)], s.deleted[s.nameOf(t.TopicID)] = true, true
		}
	case *kmsg.AlterConfigsRequest:
		for _, resource := range r.Resources {
			s.altered[resource.ResourceName] = true
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, resource := range r.Resources {
			s.altered[resource.ResourceName] = true
		}
	case *kmsg.ProduceRequest:
		for _, t := range only(r.TransactionID != nil, r.Topics...) {
			s.marked[t.Topic] = true
		}
	case *kmsg.AddPartitionsToTxnRequest:
		for _, transaction := range addedTransactions(r) {
			for _, t := range transaction.Topics {
				s.marked[t.Topic] = true
			}
		}
	case *kmsg.WriteTxnMarkersRequest:
		for _, marker := range r.Markers {
			for _, t := range marker.Topics {
				s.marked[t.Topic] = true
			}
		}
	case *kmsg.ConsumerGroupHeartbeatRequest:
		s.consumers[r.Group] = true
	case *kmsg.CreateACLsRequest:
		for _, c := range r.Creations {
			s.bindings = union(s.bindings, []binding{createdBinding(c)})
		}
	}
}

// steady reports whether a topic has one life and one configuration. Only such a topic's log is modelled.
func (s *survey) steady(topic string) bool {
	_, created := s.configs[topic]
	return created && !s.deleted[topic] && !s.altered[topic]
}

// expires reports whether a topic sets a retention time. The default is longer than any run.
func (s *survey) expires(topic string) bool {
	c := s.configs[topic]
	return c.has("delete") && c[retentionMs] != "" && c[retentionMs] != "-1"
}

func (s *survey) compacted(topic string) bool { return s.configs[topic].has("compact") }
