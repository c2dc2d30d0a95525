package metadata

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

// CreateTopic makes a topic. Repeating it with the same ID succeeds and changes
// nothing, so a proposal whose fate is unknown may be sent again.
type CreateTopic struct {
	Name       string
	ID         [16]byte
	Partitions int32
	Configs    map[string]string
	Internal   bool
	Voters     []uint64
}

// Encode returns the bytes to propose.
func (c CreateTopic) Encode() []byte {
	w := newCommand(tagCreateTopic)
	w.Text(c.Name)
	writeID(w, c.ID)
	w.Int(int64(c.Partitions))
	writeConfigs(w, c.Configs)
	w.Bool(c.Internal)
	writeVoters(w, c.Voters)
	return w.Buf
}

func readCreateTopic(r *codec.Reader) CreateTopic {
	return CreateTopic{
		Name: r.Text(), ID: readID(r), Partitions: int32(r.Int()),
		Configs: readConfigs(r), Internal: r.Bool(), Voters: readVoters(r),
	}
}

func (c CreateTopic) check(s *State) Result {
	if err := ValidateTopicName(c.Name); err != nil {
		return refuse(kerr.InvalidTopicException, "%v", err)
	}
	twin := s.byMetricName[metricName(c.Name)]
	switch {
	case twin != nil && twin.Name != c.Name:
		return refuse(kerr.InvalidTopicException, "topic %s collides with %s: Kafka's metrics confuse '.' and '_'", c.Name, twin.Name)
	case twin != nil && twin.ID == c.ID:
		return Result{}
	case twin != nil:
		return refuse(kerr.TopicAlreadyExists, "Topic '%s' already exists.", c.Name)
	case !c.Internal && isReserved(c.Name):
		return refuse(kerr.InvalidRequest, "the name %s is kept for an internal topic", c.Name)
	case c.ID == [16]byte{} || s.byID[c.ID] != nil:
		return refuse(kerr.InvalidRequest, "the topic id %x is zero or taken", c.ID)
	case c.Partitions < 1:
		return refuse(kerr.InvalidPartitions, "a topic needs at least 1 partition, not %d", c.Partitions)
	}
	if err := ValidateConfigs(c.Configs); err != nil {
		return refuse(kerr.InvalidConfig, "%v", err)
	}
	return s.checkGrowth(0, int(c.Partitions), c.Voters)
}

func (c CreateTopic) apply(s *State) Result {
	if s.byID[c.ID] == nil {
		s.addTopic(&Topic{
			Name: c.Name, ID: c.ID, Configs: c.Configs, Internal: c.Internal,
			Partitions:     s.grown(nil, int(c.Partitions), c.Voters),
			OlderProducers: s.takeDeletion(c.Name),
		})
	}
	return Result{}
}

// DeleteTopic removes a topic that is not internal.
type DeleteTopic struct{ ID [16]byte }

// Encode returns the bytes to propose.
func (c DeleteTopic) Encode() []byte {
	w := newCommand(tagDeleteTopic)
	writeID(w, c.ID)
	return w.Buf
}

func (c DeleteTopic) check(s *State) Result {
	switch t := s.byID[c.ID]; {
	case t == nil:
		return unknownTopic(c.ID)
	case t.Internal:
		return refuse(kerr.InvalidRequest, "the internal topic %s cannot be deleted", t.Name)
	}
	return Result{}
}

func (c DeleteTopic) apply(s *State) Result {
	s.noteDeletion(s.byID[c.ID].Name)
	s.replaceTopic(s.byID[c.ID], nil)
	return Result{}
}

// GrowTopic raises a topic's partition count to Partitions.
type GrowTopic struct {
	ID         [16]byte
	Partitions int32
	Voters     []uint64
}

// Encode returns the bytes to propose.
func (c GrowTopic) Encode() []byte {
	w := newCommand(tagGrowTopic)
	writeID(w, c.ID)
	w.Int(int64(c.Partitions))
	writeVoters(w, c.Voters)
	return w.Buf
}

func (c GrowTopic) check(s *State) Result {
	t := s.byID[c.ID]
	switch {
	case t == nil:
		return unknownTopic(c.ID)
	case t.Internal:
		return refuse(kerr.InvalidRequest, "the internal topic %s cannot grow: its partition count places the coordinators", t.Name)
	case int(c.Partitions) <= len(t.Partitions):
		return refuse(kerr.InvalidPartitions, "topic %s has %d partitions, so %d is no increase", t.Name, len(t.Partitions), c.Partitions)
	}
	return s.checkGrowth(len(t.Partitions), int(c.Partitions), c.Voters)
}

func (c GrowTopic) apply(s *State) Result {
	old := s.byID[c.ID]
	next := *old
	next.Partitions = s.grown(old.Partitions, int(c.Partitions), c.Voters)
	s.replaceTopic(old, &next)
	return Result{}
}

func (s *State) checkGrowth(from, to int, voters []uint64) Result {
	switch {
	case to > MaxPartitionsPerTopic:
		return refuse(kerr.InvalidPartitions, "a topic may have %d partitions, not %d", MaxPartitionsPerTopic, to)
	case s.partitions+to-from > MaxPartitions:
		return refuse(kerr.PolicyViolation, "the cluster has %d partitions and may have %d", s.partitions, MaxPartitions)
	case len(voters) == 0:
		return refuse(kerr.InvalidReplicationFactor, "a partition needs at least one replica")
	}
	return Result{}
}

func (s *State) grown(old []Partition, count int, voters []uint64) []Partition {
	partitions := append(make([]Partition, 0, count), old...)
	for len(partitions) < count {
		partitions = append(partitions, Partition{Group: s.nextGroup, Voters: slices.Clone(voters)})
		s.nextGroup++
	}
	return partitions
}

func unknownTopic(id [16]byte) Result {
	return refuse(kerr.UnknownTopicID, "no topic has the id %x", id)
}

// ValidateTopicName applies Kafka's rules for names.
func ValidateTopicName(name string) error {
	switch {
	case name == "" || name == "." || name == "..":
		return fmt.Errorf("%q cannot name a topic", name)
	case len(name) > MaxTopicNameBytes:
		return fmt.Errorf("a topic name may have %d characters, not %d", MaxTopicNameBytes, len(name))
	}
	for _, r := range name {
		legal := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
		if !legal {
			return fmt.Errorf("the topic name %q holds %q, expected only ASCII letters, digits, '.', '_' and '-'", name, r)
		}
	}
	return nil
}

// isReserved covers the names that collide with an internal topic's too.
func isReserved(name string) bool {
	name = metricName(name)
	return name == OffsetsTopic || name == TransactionsTopic
}

func metricName(name string) string { return strings.ReplaceAll(name, ".", "_") }
