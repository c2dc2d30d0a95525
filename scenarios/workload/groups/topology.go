package groups

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	topology    = kmsg.StreamsGroupHeartbeatRequestTopology
	subtopology = kmsg.StreamsGroupHeartbeatRequestTopologySubtopology
	copartition = kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup
)

// uncreatable ends the name of an internal topic with an illegal config.
const uncreatable = "uncreatable"

// drawTopology makes a chain of up to three subtopologies, whose ids are in any order.
func (d *scene) drawTopology() *topology {
	const longestID = 64
	sources, internal := d.topics.sources(), func(name string) string { return d.topics.prefix + "internal-" + name }
	ids := []string{"0", "1", mostly(d, "2", strings.Repeat("2", longestID))}
	d.s.Host.Rand().Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	subs := make([]subtopology, pick(d, 1, 2, 2, 3))
	subs[0].SourceTopics = sources[:pick(d, 1, 2, 2)]
	for i := range subs {
		sub := &subs[i]
		sub.SubtopologyID = ids[i]
		if i > 0 {
			for j := range pick(d, 1, 1, 2) {
				name := internal("shuffle-" + strconv.Itoa(10*i+j))
				writer := &subs[pick(d, i-1, d.upTo(i-1))]
				writer.RepartitionSinkTopics = append(writer.RepartitionSinkTopics, name)
				sub.RepartitionSourceTopics = append(sub.RepartitionSourceTopics,
					kmsg.TopicInfo{Topic: name, NumPartitions: pick[int32](d, 0, 0, 0, 2)})
			}
			if i == 1 && d.chance(60) {
				sub.SourceTopics = sources[2:3]
			}
		}
		if len(inputs(*sub)) > 1 && d.chance(40+percentIf(i > 0, 30)) {
			sub.CopartitionGroups = []copartition{{
				SourceTopics:            []int16{0, 1}[:len(sub.SourceTopics)],
				RepartitionSourceTopics: []int16{0, 1}[:len(sub.RepartitionSourceTopics)],
			}}
		}
		switch n := d.upTo(9); {
		case n < 2 && len(sub.SourceTopics) > 0: // a table may be its own changelog
			sub.StateChangelogTopics = []kmsg.TopicInfo{{Topic: sub.SourceTopics[0]}}
		case n < 7 && i == 0 && d.chance(8):
			sub.StateChangelogTopics = []kmsg.TopicInfo{{
				Topic: internal(uncreatable), Configs: []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: "keep"}},
			}}
		case n < 7:
			sub.StateChangelogTopics = []kmsg.TopicInfo{{Topic: internal("log-" + strconv.Itoa(i))}}
		}
	}
	return &topology{Epoch: int32(d.upTo(2)), Subtopologies: subs}
}

// topologyToSend is mostly the scene's own, and otherwise older, newer or different.
func (d *scene) topologyToSend() *topology {
	t := &topology{Epoch: d.topology.Epoch, Subtopologies: slices.Clone(d.topology.Subtopologies)}
	if d.chance(50) {
		slices.Reverse(t.Subtopologies)
	}
	if d.protocol() == streamsProtocol && d.chance(15) {
		t = pick(d, t, t, d.drawTopology())
		t.Epoch = d.topology.Epoch + pick[int32](d, -1, -1, 0, 1)
	}
	return t
}

// spoiltTopology has one thing wrong. It also returns the error for that.
func (d *scene) spoiltTopology() (*topology, int16) {
	sources, shuffle := d.topics.sources(), d.topics.prefix+"internal-never"
	t, want := &topology{Subtopologies: []subtopology{
		{SubtopologyID: "0", SourceTopics: sources[:1], RepartitionSinkTopics: []string{shuffle}},
		{SubtopologyID: "1", RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: shuffle}}},
	}}, int16(invalidTopologyCode)
	head, tail := &t.Subtopologies[0], &t.Subtopologies[1]
	pick(d,
		func() { tail.SubtopologyID = pick(d, "0", strings.Repeat("1", 65)) },
		func() { tail.SourceTopics = head.SourceTopics },
		func() { tail.RepartitionSourceTopics = nil },
		func() { tail.RepartitionSourceTopics[0].NumPartitions = -1 },
		func() { tail.StateChangelogTopics = []kmsg.TopicInfo{{Topic: shuffle + "-log", NumPartitions: 1}} },
		func() { head.RepartitionSinkTopics = nil },
		func() { head.CopartitionGroups = []copartition{{SourceTopics: []int16{pick[int16](d, -1, 1)}}} },
		func() { tail.CopartitionGroups = []copartition{{RepartitionSourceTopics: []int16{1}}} },
		func() { head.SourceTopics = []string{pick(d, "no good", offsetsTopic)} },
		func() { head.SourceTopicRegex, want = []string{"a.*"}, kerr.InvalidRequest.Code },
	)()
	return t, want
}

func inOrder(t *topology) *topology {
	byID := func(a, b subtopology) int { return cmp.Compare(a.SubtopologyID, b.SubtopologyID) }
	return &topology{Epoch: t.Epoch, Subtopologies: slices.SortedFunc(slices.Values(t.Subtopologies), byID)}
}

func names(topics []kmsg.TopicInfo) (all []string) {
	for _, t := range topics {
		all = append(all, t.Topic)
	}
	return all
}

func inputs(sub subtopology) []string {
	return slices.Concat(sub.SourceTopics, names(sub.RepartitionSourceTopics))
}

func topicsOf(t *topology) (all []string) {
	for _, sub := range t.Subtopologies {
		all = slices.Concat(all, inputs(sub), names(sub.StateChangelogTopics))
	}
	return all
}

// readerOf returns the id of the subtopology that reads a topic, or "".
func readerOf(t *topology, topic string) string {
	for _, sub := range t.Subtopologies {
		if slices.Contains(inputs(sub), topic) {
			return sub.SubtopologyID
		}
	}
	return ""
}

// layout is what a topology comes to, given the topics.
type layout struct {
	// counts has the partitions that each topic must have. It is nil if the topics allow no such thing.
	counts map[string]int32
	// blocked says that no task can be assigned. Then status says why, and must name the culprits.
	blocked  bool
	status   int8
	culprits []string
}

func (l layout) widest(names []string) (most int32) {
	for _, name := range names {
		most = max(most, l.counts[name])
	}
	return most
}

// widthOf is the partition count of a topic before joins have their say: its own, or its writer's widest input's.
func widthOf(t *topology, c *catalog, name string) (width int32) {
	for _, sub := range t.Subtopologies {
		for _, input := range sub.RepartitionSourceTopics {
			if input.Topic == name && input.NumPartitions > 0 {
				return input.NumPartitions
			}
		}
	}
	for _, sub := range t.Subtopologies {
		if slices.Contains(sub.RepartitionSinkTopics, name) {
			for _, input := range inputs(sub) {
				width = max(width, widthOf(t, c, input))
			}
			return width
		}
	}
	return c.size(name)
}

func layOut(t *topology, c *catalog) layout {
	l, absent := layout{counts: map[string]int32{}}, func(name string) bool { return c.find(name) == nil }
	var sources, internals []string
	for _, sub := range t.Subtopologies {
		sources = append(sources, sub.SourceTopics...)
		internals = slices.Concat(internals, names(sub.RepartitionSourceTopics), names(sub.StateChangelogTopics))
		for _, name := range inputs(sub) {
			l.counts[name] = widthOf(t, c, name)
		}
	}
	if missing := where(sources, absent); len(missing) > 0 {
		return layout{blocked: true, status: missingSources, culprits: missing}
	}
	for _, sub := range t.Subtopologies {
		// A drawn subtopology joins all of its inputs, or none.
		if len(sub.CopartitionGroups) > 0 {
			sized := where(sub.RepartitionSourceTopics, func(t kmsg.TopicInfo) bool { return t.NumPartitions > 0 })
			fixed := slices.Concat(sub.SourceTopics, names(sized))
			width := cmp.Or(l.widest(fixed), l.widest(inputs(sub)))
			if slices.ContainsFunc(fixed, func(name string) bool { return l.counts[name] != width }) {
				return layout{blocked: true, status: wronglyPartitioned, culprits: fixed}
			}
			for _, name := range inputs(sub) {
				l.counts[name] = width
			}
		}
		for _, name := range names(sub.StateChangelogTopics) {
			l.counts[name] = l.widest(inputs(sub))
		}
	}
	wrong := where(internals, func(name string) bool { return !absent(name) && c.size(name) != l.counts[name] })
	if len(wrong) > 0 {
		return layout{blocked: true, status: wronglyPartitioned, culprits: wrong[:1]}
	}
	l.culprits = where(internals, absent)
	l.blocked, l.status = len(l.culprits) > 0, missingInternals
	return l
}

// show gives internal topics their partition counts, once they have them.
func (l layout) show(t *topology) *kmsg.StreamsGroupDescribeResponseGroupTopology {
	counted := func(topics []kmsg.TopicInfo) []kmsg.TopicInfo {
		topics = slices.Clone(topics)
		for i := range topics {
			if !l.blocked {
				topics[i].NumPartitions = l.counts[topics[i].Topic]
			}
		}
		return topics
	}
	shown := &kmsg.StreamsGroupDescribeResponseGroupTopology{Epoch: t.Epoch}
	for _, sub := range t.Subtopologies {
		shown.Subtopologies = append(shown.Subtopologies, kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology{
			SubtopologyID: sub.SubtopologyID, SourceTopics: sub.SourceTopics,
			RepartitionSinkTopics:   sub.RepartitionSinkTopics,
			RepartitionSourceTopics: counted(sub.RepartitionSourceTopics),
			StateChangelogTopics:    counted(sub.StateChangelogTopics),
		})
	}
	return shown
}

// judgeObstacle demands that a status names the topics at fault, and says why one could not be created.
func (d *scene) judgeObstacle(detail string) {
	for _, name := range d.managed.layout.culprits {
		if strings.HasSuffix(name, uncreatable) {
			name += " failed"
		}
		d.demand(strings.Contains(detail, name), "the status %q lacks %q", detail, name)
	}
}

// expectInternalTopics demands that a heartbeat has created those that were missing.
func (d *scene) expectInternalTopics() {
	l := d.managed.layout
	if !l.blocked || l.status != missingInternals {
		return
	}
	d.topicsChanged()
	for _, name := range l.culprits {
		d.demand(d.topics.size(name) == l.counts[name] || strings.HasSuffix(name, uncreatable),
			"after a heartbeat, %s has %d partitions, expected %d", name, d.topics.size(name), l.counts[name])
	}
}

// resizeInput changes the narrower source of a subtopology that has two, which need move no task.
func (d *scene) resizeInput() {
	a, b := d.topics.find(d.topics.sources()[0]), d.topics.find(d.topics.sources()[1])
	if a == nil || b == nil || readerOf(d.managed.topology, b.name) == "" {
		return
	}
	if b.size < a.size {
		a, b = b, a
	}
	if a.size < b.size || a.size == 1 {
		d.growTopic(a.name, a.size+1)
	} else {
		d.deleteTopic(a.name)
		d.createTopic(a.name, 1)
	}
	d.topicsChanged()
}

// clearObstacle does what an operator would about the group's status.
func (d *scene) clearObstacle() {
	l := layOut(d.managed.topology, &d.topics)
	const usual = 2 // which is the count of every repartition topic that has one
	for _, name := range topicsOf(d.managed.topology) {
		source := slices.Contains(d.topics.sources(), name)
		misfit := !source || d.topics.size(name) != usual && slices.Contains(l.culprits, name)
		unfit := l.status == wronglyPartitioned && misfit
		if unfit && d.topics.find(name) != nil {
			d.deleteTopic(name)
			d.learnTopics()
		}
		if source && d.topics.find(name) == nil {
			d.createTopic(name, usual)
			d.learnTopics()
		}
	}
	d.topicsChanged()
}
