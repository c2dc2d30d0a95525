package wiretap

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// createdTopic is one that a watched process asked for. Any of several requests may
// be the one that made it, so it is taken to drop whatever one of them allows.
type createdTopic struct {
	model.Topic
	// partitions is 0 until an answer has shown the topic.
	partitions int
	// deleted topics leave the history, which cannot tell two topics of one name apart.
	deleted bool
}

// configs are those that a request gives a topic.
type configs map[string]string

func (c configs) set(name string, value *string) {
	if value != nil {
		c[name] = *value
	}
}

func (t *Tap) learnTopics(response kmsg.Response) {
	if t.names == nil {
		t.names = map[[16]byte]string{}
	}
	for _, topic := range response.(*kmsg.MetadataResponse).Topics {
		if topic.Topic == nil || topic.ErrorCode != 0 {
			continue
		}
		t.names[topic.TopicID] = *topic.Topic
		if t.All && !topic.IsInternal && t.created[*topic.Topic] == nil {
			t.follow(*topic.Topic, configs{"cleanup.policy": "compact,delete"}) // its own are not known
		}
		if created := t.created[*topic.Topic]; created != nil {
			created.partitions = max(created.partitions, len(topic.Partitions))
		}
	}
}

// watched names a topic that a message gives by name or by id.
func (t *Tap) watched(name string, id [16]byte) (string, bool) {
	if name == "" {
		name = t.names[id]
	}
	created := t.created[name]
	return name, slices.Contains(t.Topics, name) || created != nil && !created.deleted
}

func (t *Tap) createTopics(r *kmsg.CreateTopicsRequest) {
	for _, topic := range r.Topics {
		if r.ValidateOnly || topic.Topic == "" {
			continue
		}
		given := configs{}
		for _, c := range topic.Configs {
			given.set(c.Name, c.Value)
		}
		t.follow(topic.Topic, given)
	}
}

// follow adds a topic to the history, unless it was there from the start.
func (t *Tap) follow(name string, given configs) {
	const kafkaDeleteRetention = 24 * time.Hour
	if slices.Contains(t.Topics, name) {
		return
	}
	if t.created == nil {
		t.created = map[string]*createdTopic{}
	}
	if t.created[name] == nil {
		config := model.Topic{Name: name, DeleteRetentionMs: kafkaDeleteRetention.Milliseconds()}
		t.created[name] = &createdTopic{Topic: config}
	}
	t.allow(name, given)
}

func (t *Tap) alterConfigs(r *kmsg.AlterConfigsRequest) {
	for _, resource := range r.Resources {
		given := configs{}
		for _, c := range resource.Configs {
			given.set(c.Name, c.Value)
		}
		t.allow(resource.ResourceName, given)
	}
}

func (t *Tap) alterSomeConfigs(r *kmsg.IncrementalAlterConfigsRequest) {
	for _, resource := range r.Resources {
		given := configs{}
		for _, c := range resource.Configs {
			given.set(c.Name, c.Value)
		}
		t.allow(resource.ResourceName, given)
	}
}

// allow tells the history what a created topic may drop under some configs.
func (t *Tap) allow(name string, given configs) {
	topic := t.created[name]
	if topic == nil {
		return
	}
	policy := given["cleanup.policy"]
	topic.Compact = topic.Compact || strings.Contains(policy, "compact")
	if ms, err := strconv.ParseInt(given["delete.retention.ms"], 10, 64); err == nil {
		topic.DeleteRetentionMs = min(topic.DeleteRetentionMs, max(ms, 0))
	}
	keepsAll := given["retention.ms"] == "-1" && (given["retention.bytes"] == "" || given["retention.bytes"] == "-1")
	if policy != "compact" && !keepsAll {
		topic.RetentionMs = 1 // its records may have any timestamp, and so expire at once
	}
	t.Recorder.Amend(func(h *model.History) {
		others := slices.DeleteFunc(slices.Clone(h.Header.Topics), func(old model.Topic) bool { return old.Name == name })
		h.Header.Topics = append(others, topic.Topic)
	})
}

func (t *Tap) deleteTopics(r *kmsg.DeleteTopicsRequest) {
	names := slices.Clone(r.TopicNames)
	for _, topic := range r.Topics {
		if topic.Topic != nil {
			names = append(names, *topic.Topic)
		} else {
			names = append(names, t.names[topic.TopicID])
		}
	}
	for _, name := range names {
		if t.created[name] == nil {
			continue
		}
		t.created[name].deleted = true
		inTopic := func(at model.Position) bool { return at.Topic == name }
		t.Recorder.Amend(func(h *model.History) {
			h.Ops = slices.DeleteFunc(h.Ops, func(op *model.Op) bool { return op.Topic == name && op.Kind != model.Request })
			for _, op := range h.Ops {
				op.Offsets = slices.DeleteFunc(op.Offsets, inTopic)
			}
		})
	}
}

func (p *Process) deleteRecords(r *kmsg.DeleteRecordsRequest) answer {
	purges := map[client.Partition]*model.Op{}
	for _, t := range r.Topics {
		_, watched := p.tap.watched(t.Topic, [16]byte{})
		for _, part := range t.Partitions {
			if !watched || part.Partition < 0 || part.Offset < -1 {
				continue
			}
			purges[client.Partition{Topic: t.Topic, Index: part.Partition}] = p.tap.Recorder.Call(model.Op{
				Kind: model.DeleteRecords, Client: p.name, Topic: t.Topic, Partition: part.Partition, Offset: part.Offset,
			})
		}
	}
	return func(response kmsg.Response) {
		for _, t := range response.(*kmsg.DeleteRecordsResponse).Topics {
			for _, part := range t.Partitions {
				if op := purges[client.Partition{Topic: t.Topic, Index: part.Partition}]; op != nil {
					p.finish(op, part.ErrorCode)
				}
			}
		}
	}
}

// Created lists the partitions of the topics that the processes have created, and not deleted.
func (t *Tap) Created() (partitions []client.Partition) {
	for _, name := range slices.Sorted(maps.Keys(t.created)) {
		if topic := t.created[name]; !topic.deleted {
			for i := range int32(topic.partitions) {
				partitions = append(partitions, client.Partition{Topic: name, Index: i})
			}
		}
	}
	return partitions
}

// Groups lists, in order, the partitions for which the processes have tried to commit each group's offsets.
func (t *Tap) Groups() map[string][]client.Partition {
	groups := map[string][]client.Partition{}
	for _, op := range t.Recorder.History().Ops {
		if op.Kind != model.CommitOffsets {
			continue
		}
		for _, at := range op.Offsets {
			p := client.Partition{Topic: at.Topic, Index: at.Partition}
			if i, known := slices.BinarySearchFunc(groups[op.Group], p, client.Partition.Compare); !known {
				groups[op.Group] = slices.Insert(groups[op.Group], i, p)
			}
		}
	}
	return groups
}
