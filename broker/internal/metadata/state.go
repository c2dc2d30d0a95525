// Package metadata is the state machine of the metadata raft group: topics,
// their configs, ACLs and the supply of producer ids. It is deterministic and
// does no I/O. It imports only acl, codec and datadir.
package metadata

import (
	"github.com/oncesim/oncesim/broker/internal/acl"
)

// Limits of the state. Commands that would pass one are refused.
const (
	MaxTopicNameBytes     = 249
	MaxPartitionsPerTopic = 4096
	MaxPartitions         = 20_000
	MaxACLs               = 10_000
)

// Names that only internal topics may have.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// Topic is one topic at one moment. It never changes: a command that alters the
// topic replaces it, so a task may keep one across a wait.
type Topic struct {
	Name       string
	ID         [16]byte
	Partitions []Partition
	// Configs holds only what was set for this topic.
	Configs  map[string]string
	Internal bool
	// OlderProducers is above the id of each producer that may have written to a
	// deleted topic of this name, or is 0.
	OlderProducers int64
}

// Partition names a partition's raft group and the voters that founded it.
type Partition struct {
	// Group counts from 1 and is never reused.
	Group  uint64
	Voters []uint64
}

// State is the result of the commands applied so far.
type State struct {
	topics        []*Topic
	byID          map[[16]byte]*Topic
	byName        map[string]*Topic
	byMetricName  map[string]*Topic
	partitions    int
	topicsVersion uint64

	acls           acl.Set
	nextGroup      uint64
	nextProducerID int64
	deleted        []deletion
}

// New returns the state of a cluster to which nothing has happened.
func New() *State {
	return &State{
		byID:           map[[16]byte]*Topic{},
		byName:         map[string]*Topic{},
		byMetricName:   map[string]*Topic{},
		nextGroup:      1,
		nextProducerID: 1,
	}
}

// Topics returns the topics in the order they were created. Later commands
// leave the returned slice as it is.
func (s *State) Topics() []*Topic { return s.topics }

// Topic returns the topic of that name, or nil.
func (s *State) Topic(name string) *Topic { return s.byName[name] }

// TopicByID returns the topic with that id, or nil.
func (s *State) TopicByID(id [16]byte) *Topic { return s.byID[id] }

// ACLs returns the rules in force.
func (s *State) ACLs() *acl.Set { return &s.acls }

// TopicsVersion rises whenever topics, partitions or configs change, and at
// each Restore. It is local to this State: replicas need not agree on it.
func (s *State) TopicsVersion() uint64 { return s.topicsVersion }

// NextGroup is the id that the next partition will get. A lower id that no
// topic lists belonged to a deleted one.
func (s *State) NextGroup() uint64 { return s.nextGroup }

func (s *State) addTopic(t *Topic) {
	s.topics = append(s.topics, t)
	s.index(t)
}

// replaceTopic puts next in old's place, or removes old if next is nil.
func (s *State) replaceTopic(old, next *Topic) {
	delete(s.byID, old.ID)
	delete(s.byName, old.Name)
	delete(s.byMetricName, metricName(old.Name))
	s.partitions -= len(old.Partitions)
	s.topicsVersion++

	topics := make([]*Topic, 0, len(s.topics))
	for _, t := range s.topics {
		if t != old {
			topics = append(topics, t)
		} else if next != nil {
			topics = append(topics, next)
			s.index(next)
		}
	}
	s.topics = topics
}

func (s *State) index(t *Topic) {
	s.byID[t.ID], s.byName[t.Name], s.byMetricName[metricName(t.Name)] = t, t, t
	s.partitions += len(t.Partitions)
	s.topicsVersion++
}
