package managed

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	subtopology = kmsg.StreamsGroupHeartbeatRequestTopologySubtopology
	status      = kmsg.StreamsGroupHeartbeatResponseStatus
)

// The statuses of a Streams heartbeat.
const (
	staleTopology int8 = iota
	missingSourceTopics
	incorrectlyPartitionedTopics
	missingInternalTopics
	shutdownApplication
	assignmentDelayed
)

const (
	// maxSubtopologies bounds the work of deriving partition counts, which is quadratic.
	maxSubtopologies = 2000
	// maxSubtopologyID is in bytes. The id is stored with each task.
	maxSubtopologyID = 64
)

// topology is a Streams application's graph, with subtopologies in order of id.
// It never changes.
type topology kmsg.StreamsGroupHeartbeatRequestTopology

func newTopology(sent *kmsg.StreamsGroupHeartbeatRequestTopology) *topology {
	t := &topology{Epoch: sent.Epoch, Subtopologies: slices.Clone(sent.Subtopologies)}
	slices.SortFunc(t.Subtopologies, func(a, b subtopology) int { return cmp.Compare(a.SubtopologyID, b.SubtopologyID) })
	return t
}

// TopologyTopics lists, in order, every topic that a topology names.
func TopologyTopics(t *kmsg.StreamsGroupHeartbeatRequestTopology) []string {
	var names []string
	for _, sub := range t.Subtopologies {
		names = append(names, slices.Concat(inputs(&sub), sub.RepartitionSinkTopics, namesOf(sub.StateChangelogTopics))...)
	}
	return distinct(names)
}

// TopologyTopics lists the topics of a Streams group.
func (g *Group) TopologyTopics() []string {
	return TopologyTopics((*kmsg.StreamsGroupHeartbeatRequestTopology)(g.topology))
}

func inputs(sub *subtopology) []string {
	return slices.Concat(sub.SourceTopics, namesOf(sub.RepartitionSourceTopics))
}

func namesOf(topics []kmsg.TopicInfo) []string {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Topic
	}
	return names
}

func (t *topology) readerOf(topic string) *subtopology {
	for i := range t.Subtopologies {
		if sub := &t.Subtopologies[i]; slices.Contains(inputs(sub), topic) {
			return sub
		}
	}
	return nil
}

// check refuses a topology that no set of topics could make work.
func (t *topology) check() *Refusal {
	if len(t.Subtopologies) > maxSubtopologies {
		return InvalidTopology("it has %d subtopologies, and the limit is %d", len(t.Subtopologies), maxSubtopologies)
	}
	counts, readers := map[string]int32{}, map[string]int{}
	for i, sub := range t.Subtopologies {
		if i > 0 && sub.SubtopologyID == t.Subtopologies[i-1].SubtopologyID {
			return InvalidTopology("two subtopologies have the id %.80q", sub.SubtopologyID)
		}
		if refusal := checkSubtopology(&sub); refusal != nil {
			return refusal
		}
		for _, name := range distinct(inputs(&sub)) {
			readers[name]++
			if readers[name] > 1 {
				return InvalidTopology("two subtopologies read the topic %.250q", name)
			}
		}
		for _, name := range sub.SourceTopics {
			counts[name] = 1
		}
	}
	t.countRepartitions(counts)
	for _, sub := range t.Subtopologies {
		for _, topic := range sub.RepartitionSourceTopics {
			if counts[topic.Topic] == 0 {
				return InvalidTopology("no source topic leads to the repartition topic %.250q", topic.Topic)
			}
		}
	}
	return nil
}

func checkSubtopology(sub *subtopology) *Refusal {
	if len(sub.SourceTopicRegex) > 0 {
		return Refuse(kerr.InvalidRequest, "source topics cannot be given by a regular expression")
	}
	if len(sub.SubtopologyID) > maxSubtopologyID {
		return InvalidTopology("the id of subtopology %.80q has more than %d bytes", sub.SubtopologyID, maxSubtopologyID)
	}
	if len(inputs(sub)) == 0 {
		return InvalidTopology("subtopology %.80q reads no topic", sub.SubtopologyID)
	}
	for _, topic := range sub.StateChangelogTopics {
		if topic.NumPartitions != 0 {
			return InvalidTopology("the changelog %.250q has a partition count, but its tasks decide that", topic.Topic)
		}
	}
	for _, topic := range sub.RepartitionSourceTopics {
		if topic.NumPartitions < 0 {
			return InvalidTopology("the topic %.250q has %d partitions", topic.Topic, topic.NumPartitions)
		}
	}
	within := func(positions []int16, length int) bool {
		return !slices.ContainsFunc(positions, func(at int16) bool { return at < 0 || int(at) >= length })
	}
	for _, together := range sub.CopartitionGroups {
		if !within(together.SourceTopics, len(sub.SourceTopics)) ||
			!within(together.RepartitionSourceTopics, len(sub.RepartitionSourceTopics)) {
			return InvalidTopology("a copartition group of subtopology %.80q points past its topics", sub.SubtopologyID)
		}
	}
	return nil
}

// InvalidTopology refuses a topology.
func InvalidTopology(format string, args ...any) *Refusal {
	return Refuse(errInvalidTopology, "invalid topology: "+format, args...)
}

// layout is what a topology comes to, given the topics that exist.
type layout struct {
	// counts has the number of partitions that each topic has, or must have.
	counts map[string]int32
	// tasks has the number of tasks of each subtopology.
	tasks map[string]int32
	// obstacle, if set, is why no task can be assigned.
	obstacle *status
	// missing are the internal topics to create.
	missing []kmsg.TopicInfo
}

func blocked(code int8, format string, args ...any) layout {
	return layout{obstacle: &status{StatusCode: code, StatusDetail: fmt.Sprintf(format, args...)}}
}

// listed keeps a status within the length of a string on the wire.
func listed(names []string) string {
	return fmt.Sprintf("%.2000s", strings.Join(distinct(names), ", "))
}

func (t *topology) layOut(topics Topics) layout {
	counts := map[string]int32{}
	var absent []string
	for _, sub := range t.Subtopologies {
		for _, name := range sub.SourceTopics {
			topic, exists := topics.Find(name)
			if !exists {
				absent = append(absent, name)
			}
			counts[name] = topic.Partitions
		}
	}
	if len(absent) > 0 {
		return blocked(missingSourceTopics, "Source topics are missing: %s.", listed(absent))
	}
	t.countRepartitions(counts)
	if unequal := t.copartition(counts); unequal != nil {
		return blocked(incorrectlyPartitionedTopics, "These topics need equal partition counts: %s.", listed(unequal))
	}
	l := layout{counts: counts, tasks: map[string]int32{}}
	for _, sub := range t.Subtopologies {
		l.tasks[sub.SubtopologyID] = widest(inputs(&sub), counts)
		for _, changelog := range sub.StateChangelogTopics {
			// A table may use its source topic as its changelog.
			counts[changelog.Topic] = max(counts[changelog.Topic], l.tasks[sub.SubtopologyID])
		}
	}
	return t.findInternalTopics(l, topics)
}

func widest(names []string, counts map[string]int32) (most int32) {
	for _, name := range names {
		most = max(most, counts[name])
	}
	return most
}

// countRepartitions gives each repartition topic without a count of its own that
// of the widest input of its writers. One that no source leads to stays at 0.
func (t *topology) countRepartitions(counts map[string]int32) {
	fixed := map[string]bool{}
	reads := make([][]string, len(t.Subtopologies))
	for i, sub := range t.Subtopologies {
		reads[i] = inputs(&sub)
		for _, name := range sub.SourceTopics {
			fixed[name] = true
		}
		for _, topic := range sub.RepartitionSourceTopics {
			if topic.NumPartitions > 0 {
				counts[topic.Topic], fixed[topic.Topic] = topic.NumPartitions, true
			}
		}
	}
	for grew := true; grew; {
		grew = false
		for i, sub := range t.Subtopologies {
			width := widest(reads[i], counts)
			for _, sink := range sub.RepartitionSinkTopics {
				if !fixed[sink] && counts[sink] < width {
					counts[sink], grew = width, true
				}
			}
		}
	}
}

// copartition makes the topics of each join equally wide. It returns those of a
// join in which two counts that cannot be changed differ.
func (t *topology) copartition(counts map[string]int32) (unequal []string) {
	for _, sub := range t.Subtopologies {
		for _, together := range sub.CopartitionGroups {
			var fixed, free []string
			for _, at := range together.SourceTopics {
				fixed = append(fixed, sub.SourceTopics[at])
			}
			for _, at := range together.RepartitionSourceTopics {
				if topic := sub.RepartitionSourceTopics[at]; topic.NumPartitions > 0 {
					fixed = append(fixed, topic.Topic)
				} else {
					free = append(free, topic.Topic)
				}
			}
			width := cmp.Or(widest(fixed, counts), widest(free, counts))
			if slices.ContainsFunc(fixed, func(name string) bool { return counts[name] != width }) {
				return fixed
			}
			for _, name := range free {
				counts[name] = width
			}
		}
	}
	return nil
}

func (t *topology) findInternalTopics(l layout, topics Topics) layout {
	for _, sub := range t.Subtopologies {
		for _, wanted := range slices.Concat(sub.RepartitionSourceTopics, sub.StateChangelogTopics) {
			wanted.NumPartitions = l.counts[wanted.Topic]
			topic, exists := topics.Find(wanted.Topic)
			if !exists {
				l.missing = append(l.missing, wanted)
			} else if topic.Partitions != wanted.NumPartitions {
				return blocked(incorrectlyPartitionedTopics,
					"The topic %s has %d partitions, expected %d.", wanted.Topic, topic.Partitions, wanted.NumPartitions)
			}
		}
	}
	if len(l.missing) > 0 {
		l.obstacle = blocked(missingInternalTopics, "Internal topics are missing: %s.", listed(namesOf(l.missing))).obstacle
	}
	return l
}
