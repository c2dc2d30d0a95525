package protocol

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The configs that are modelled. Any other is taken to be legal if its name has a dot, as all of Kafka's but one do.
const (
	cleanupPolicy = iota
	maxMessageBytes
	retentionMs
	deleteRetentionMs
)

var configNames = []string{"cleanup.policy", "max.message.bytes", "retention.ms", "delete.retention.ms"}

// configs has the value of each that a topic sets, or else "".
type configs [4]string

// has reports whether the cleanup policy has a word.
func (c configs) has(word string) bool { return slices.Contains(c.policy(), word) }

func (c configs) policy() []string {
	if c[cleanupPolicy] == "" {
		return []string{"delete"}
	}
	return strings.Split(c[cleanupPolicy], ",")
}

type configChange = kmsg.IncrementalAlterConfigsRequestResourceConfig

// apply also reports whether the change is valid.
func (c configs) apply(change configChange) (configs, bool) {
	i, value := slices.Index(configNames, change.Name), text(change.Value)
	if i < 0 {
		return c, strings.Contains(change.Name, ".") || change.Name == "preallocate"
	}
	if change.Op == kmsg.IncrementalAlterConfigOpDelete {
		c[i] = ""
		return c, true
	}
	if i != cleanupPolicy {
		n, err := strconv.ParseInt(value, 10, 64)
		c[i] = value
		return c, change.Op == kmsg.IncrementalAlterConfigOpSet && err == nil && (n >= 0 || n == -1 && i == retentionMs)
	}
	words := strings.Split(value, ",")
	switch change.Op {
	case kmsg.IncrementalAlterConfigOpAppend:
		words = union(c.policy(), words)
	case kmsg.IncrementalAlterConfigOpSubtract:
		words = slices.DeleteFunc(c.policy(), func(word string) bool { return slices.Contains(words, word) })
	}
	c[i] = strings.Join(words, ",")
	return c, !slices.ContainsFunc(words, func(word string) bool { return word != "compact" && word != "delete" })
}

func (c configs) applyAll(changes []configChange) (configs, bool) {
	valid := true
	for _, change := range changes {
		var ok bool
		c, ok = c.apply(change)
		valid = valid && ok
	}
	return c, valid
}

func configsOf(t kmsg.CreateTopicsRequestTopic) (configs, bool) {
	var changes []configChange
	for _, c := range t.Configs {
		changes = append(changes, configChange{Name: c.Name, Value: c.Value})
	}
	return configs{}.applyAll(changes)
}

type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (it *item) alters(r resource, changes []configChange, replace, validateOnly bool) {
	if r.kind != kmsg.ConfigResourceTypeTopic {
		it.need(onCluster(opAlterConfigs))
		it.may(kerr.InvalidRequest)
		return
	}
	it.need(onTopic(opAlterConfigs, r.name))
	it.refuseIf(it.repeated, "the request names it twice", kerr.InvalidRequest)
	it.refuseIf(!legalName(r.name), "its name is illegal", kerr.InvalidTopicException)
	named := map[string]bool{}
	for _, c := range changes {
		it.refuseIf(named[c.Name], "a config comes twice", kerr.InvalidRequest)
		named[c.Name] = true
		it.refuseIf(c.Value == nil && c.Op != kmsg.IncrementalAlterConfigOpDelete, "a value is null", kerr.InvalidRequest)
	}
	_, valid := configs{}.applyAll(changes)
	it.refuseIf(!valid, "a config is invalid", kerr.InvalidConfig)
	it.changeTopic(r.name, validateOnly, func(t topic) []topic {
		if replace {
			t.configs = configs{}
		}
		t.configs, _ = t.configs.applyAll(changes)
		return only(it.could(nil), t)
	})
}

func alterConfigs(x *exchange, request *kmsg.AlterConfigsRequest, response *kmsg.AlterConfigsResponse) {
	type asked = kmsg.AlterConfigsRequestResource
	type answer = kmsg.AlterConfigsResponseResource
	pair(x, request.Resources, response.Resources,
		func(q asked) resource { return resource{q.ResourceType, q.ResourceName} },
		func(a answer) resource { return resource{a.ResourceType, a.ResourceName} },
		func(q asked, a answer, repeated bool) {
			var changes []configChange
			for _, c := range q.Configs {
				changes = append(changes, configChange{Name: c.Name, Value: c.Value})
			}
			it := x.item(q.ResourceName, a.ErrorCode)
			it.repeated = repeated
			it.alters(resource{q.ResourceType, q.ResourceName}, changes, true, request.ValidateOnly)
		})
}

func incrementalAlterConfigs(
	x *exchange, request *kmsg.IncrementalAlterConfigsRequest, response *kmsg.IncrementalAlterConfigsResponse,
) {
	type asked = kmsg.IncrementalAlterConfigsRequestResource
	type answer = kmsg.IncrementalAlterConfigsResponseResource
	pair(x, request.Resources, response.Resources,
		func(q asked) resource { return resource{q.ResourceType, q.ResourceName} },
		func(a answer) resource { return resource{a.ResourceType, a.ResourceName} },
		func(q asked, a answer, repeated bool) {
			it := x.item(q.ResourceName, a.ErrorCode)
			it.repeated = repeated
			it.alters(resource{q.ResourceType, q.ResourceName}, q.Configs, false, request.ValidateOnly)
		})
}

func describeConfigs(x *exchange, request *kmsg.DescribeConfigsRequest, response *kmsg.DescribeConfigsResponse) {
	type asked = kmsg.DescribeConfigsRequestResource
	type answer = kmsg.DescribeConfigsResponseResource
	pair(x, request.Resources, response.Resources,
		func(q asked) resource { return resource{q.ResourceType, q.ResourceName} },
		func(a answer) resource { return resource{a.ResourceType, a.ResourceName} },
		func(q asked, a answer, repeated bool) {
			it := x.item(q.ResourceName, a.ErrorCode)
			wanted := func(name string) bool { return len(q.ConfigNames) == 0 || slices.Contains(q.ConfigNames, name) }
			for _, c := range only(!repeated, a.Configs...) {
				x.require(wanted(c.Name), "nobody asked for %s", c.Name)
				x.require(request.IncludeSynonyms || len(c.ConfigSynonyms) == 0, "nobody asked for synonyms")
				x.require(request.IncludeDocumentation || c.Documentation == nil, "nobody asked for documentation")
			}
			if q.ResourceType != kmsg.ConfigResourceTypeTopic {
				it.need(onCluster(opDescribeConfigs))
				it.may(kerr.InvalidRequest)
				return
			}
			it.need(onTopic(opDescribeConfigs, q.ResourceName))
			it.findsPartition(place{topic: q.ResourceName}, topicID{})
			if it.ok() && !repeated && !internal(q.ResourceName) {
				x.topics.observe(q.ResourceName, it, func(t topic) bool {
					return t.partitions > 0 && t.configs.describedBy(a.Configs, wanted)
				})
			}
		})
}

func (c configs) describedBy(described []kmsg.DescribeConfigsResponseResourceConfig, wanted func(string) bool) bool {
	for i, name := range configNames {
		at := slices.IndexFunc(described, func(d kmsg.DescribeConfigsResponseResourceConfig) bool { return d.Name == name })
		if at < 0 {
			if wanted(name) {
				return false
			}
			continue
		}
		set := described[at].Source == kmsg.ConfigSourceDynamicTopicConfig
		if set != (c[i] != "") || set && text(described[at].Value) != c[i] {
			return false
		}
	}
	return true
}
