package groups

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// catalog is the topics that scenes share, each under a common prefix.
type catalog struct {
	prefix   string
	existing []*topic
}

type topic struct {
	name string
	id   [16]byte
	size int32
}

const widestTopic = 6

// sources names the topics that the director itself creates. The last is often missing.
func (c *catalog) sources() []string {
	return []string{c.prefix + "a", c.prefix + "b", c.prefix + "ab", c.prefix + "c"}
}

// find returns nil if there is no such topic.
func (c *catalog) find(name string) *topic {
	return first(c.existing, func(t *topic) bool { return t.name == name })
}

func (c *catalog) size(name string) int32 {
	if t := c.find(name); t != nil {
		return t.size
	}
	return 0
}

// state lists those of the named topics that exist, as they are now.
func (c *catalog) state(names []string) (topics []topic) {
	for _, name := range distinct(names) {
		if t := c.find(name); t != nil {
			topics = append(topics, *t)
		}
	}
	return topics
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// learnTopics takes the cluster's word for the topics, which other scenarios check.
func (d *scene) learnTopics() {
	at := d.at
	response := send[kmsg.MetadataResponse](d, d.address, &kmsg.MetadataRequest{Version: 12})
	d.topics.existing, d.at = nil, at
	for _, t := range response.Topics {
		switch name := orEmpty(t.Topic); {
		case !strings.HasPrefix(name, d.topics.prefix):
		case len(t.Partitions) == 0 && !d.healed:
			d.stop(errInDoubt) // a fault has the node hide the topic
		default:
			d.topics.existing = append(d.topics.existing, &topic{name, t.TopicID, int32(len(t.Partitions))})
		}
	}
	slices.SortFunc(d.topics.existing, func(a, b *topic) int { return strings.Compare(a.name, b.name) })
}

func (d *scene) prepareTopics() {
	d.learnTopics()
	for _, name := range d.topics.sources()[:3] {
		if d.topics.find(name) == nil {
			d.createTopic(name, int32(1+d.upTo(3)))
		}
	}
	d.learnTopics()
}

// changeTopics grows, deletes or creates a topic, or puts a new one in its place.
func (d *scene) changeTopics() {
	name := pick(d, d.topics.sources()...)
	switch t := d.topics.find(name); {
	case t == nil:
		d.createTopic(name, int32(1+d.upTo(3)))
	case t.size < widestTopic && d.chance(50):
		d.growTopic(name, t.size+1)
	default:
		d.deleteTopic(name)
		if d.chance(70) {
			d.createTopic(name, pick(d, t.size, int32(1+d.upTo(3))))
		}
	}
	d.topicsChanged()
}

// topicsChanged ends a step that changed topics. What a timeout does depends on them, so none may have come meanwhile.
func (d *scene) topicsChanged() {
	d.learnTopics()
	if all := d.deadlines(); len(all) > 0 && all[0].from <= d.now() {
		d.stop(errInDoubt)
	}
}

func (d *scene) createTopic(name string, size int32) {
	response := send[kmsg.CreateTopicsResponse](d, d.address, &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: d.millis(100),
		Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: size, ReplicationFactor: -1}},
	})
	for _, t := range response.Topics {
		d.succeeds("creating "+name, t.ErrorCode)
	}
}

func (d *scene) growTopic(name string, size int32) {
	response := send[kmsg.CreatePartitionsResponse](d, d.address, &kmsg.CreatePartitionsRequest{
		Version: 3, TimeoutMillis: d.millis(100),
		Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: size}},
	})
	for _, t := range response.Topics {
		d.succeeds("growing "+name, t.ErrorCode)
	}
}

func (d *scene) deleteTopic(name string) {
	response := send[kmsg.DeleteTopicsResponse](d, d.address, &kmsg.DeleteTopicsRequest{
		Version: 5, TimeoutMillis: d.millis(100), TopicNames: []string{name},
	})
	for _, t := range response.Topics {
		d.succeeds("deleting "+name, t.ErrorCode)
	}
}

// someSources draws a subscription, in no order and perhaps with a repeat.
func (d *scene) someSources() []string {
	names := []string{}
	for range mostly(d, 1+d.upTo(2), 0) {
		names = append(names, pick(d, d.topics.sources()...))
	}
	return names
}
