package metadata

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxConfigValueBytes bounds the value of a topic config.
const MaxConfigValueBytes = 4096

// Settings are the topic configs that the broker acts on. A retention of -1
// means no limit. Durations may be as large as math.MaxInt64, so compare them
// with an age and never add them to a time.
type Settings struct {
	Compact, Delete, LogAppendTime bool

	SegmentBytes, SegmentMs                int64
	RetentionMs, RetentionBytes            int64
	DeleteRetentionMs                      int64
	MinCompactionLagMs, MaxCompactionLagMs int64
	TimestampBeforeMs, TimestampAfterMs    int64
	MinDirtyRatio                          float64
	MaxMessageBytes                        int
	MinInSync                              int
}

// Resolve takes each setting from a topic's configs, or else from the broker's
// defaults, or else from the catalog. Both maps have passed ValidateConfigs.
func Resolve(defaults, configs map[string]string) Settings {
	text := func(name string) string {
		value, _ := findConfig(name).Lookup(defaults, configs)
		return strings.TrimSpace(value)
	}
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(text(name), 10, 64)
		return n
	}
	policies := splitList(text(cleanupPolicy))
	dirtyRatio, _ := strconv.ParseFloat(text(minDirtyRatio), 64)
	segment := segmentBytes
	if _, source := findConfig(internalSegment).Lookup(defaults, configs); source != kmsg.ConfigSourceDefaultConfig {
		segment = internalSegment
	}
	return Settings{
		Compact:            slices.Contains(policies, "compact"),
		Delete:             slices.Contains(policies, "delete"),
		LogAppendTime:      text(messageTimestamp) == "LogAppendTime",
		SegmentBytes:       number(segment),
		SegmentMs:          number(segmentMs),
		RetentionMs:        number(retentionMs),
		RetentionBytes:     max(-1, number(retentionBytes)),
		DeleteRetentionMs:  number(deleteRetentionMs),
		MinCompactionLagMs: number(minCompactionLagMs),
		MaxCompactionLagMs: number(maxCompactionLagMs),
		TimestampBeforeMs:  number(timestampBeforeMs),
		TimestampAfterMs:   number(timestampAfterMs),
		MinDirtyRatio:      dirtyRatio,
		MaxMessageBytes:    int(number(maxMessageBytes)),
		MinInSync:          int(number(minInSyncReplicas)),
	}
}

// ValidateConfigs names the first config that is unknown or has a bad value.
func ValidateConfigs(configs map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		def := findConfig(name)
		if def == nil {
			return fmt.Errorf("unknown topic config name %.80q", name)
		}
		if err := def.validate(configs[name]); err != nil {
			return err
		}
	}
	if s := Resolve(nil, configs); s.MinCompactionLagMs > s.MaxCompactionLagMs {
		return fmt.Errorf("%s (%d) is above %s (%d)", minCompactionLagMs, s.MinCompactionLagMs, maxCompactionLagMs, s.MaxCompactionLagMs)
	}
	return nil
}

// Lookup returns the config's value for a topic, and where it comes from.
func (d *ConfigDef) Lookup(defaults, configs map[string]string) (string, kmsg.ConfigSource) {
	if value, ok := configs[d.Name]; ok {
		return value, kmsg.ConfigSourceDynamicTopicConfig
	}
	if value, ok := defaults[d.Name]; ok {
		return value, kmsg.ConfigSourceStaticBrokerConfig
	}
	return d.Default, kmsg.ConfigSourceDefaultConfig
}

func (d *ConfigDef) validate(value string) error {
	if len(value) > MaxConfigValueBytes {
		return fmt.Errorf("the value of %s has %d bytes, and the limit is %d", d.Name, len(value), MaxConfigValueBytes)
	}
	if expected := d.expected(strings.TrimSpace(value)); expected != "" {
		return fmt.Errorf("invalid value %.80q for %s: expected %s", value, d.Name, expected)
	}
	return nil
}

// expected describes the legal values, or is empty if value is one of them.
func (d *ConfigDef) expected(value string) string {
	items := []string{value}
	switch d.Type {
	case kmsg.ConfigTypeBoolean:
		if !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false") {
			return "true or false"
		}
	case kmsg.ConfigTypeInt, kmsg.ConfigTypeLong:
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < d.min || n > d.max {
			return fmt.Sprintf("a whole number from %d to %d", d.min, d.max)
		}
	case kmsg.ConfigTypeDouble:
		if x, err := strconv.ParseFloat(value, 64); err == nil && x >= 0 && x <= 1 {
			return ""
		}
		return "a number from 0 to 1"
	case kmsg.ConfigTypeList:
		items = splitList(value)
	default:
	}
	for _, item := range items {
		if d.choices != nil && !slices.Contains(d.choices, item) {
			return strings.Join(d.choices, " or ")
		}
	}
	return ""
}

var catalogByName = indexCatalog()

func indexCatalog() map[string]*ConfigDef {
	index := make(map[string]*ConfigDef, len(catalog))
	for i := range catalog {
		index[catalog[i].Name] = &catalog[i]
	}
	return index
}

func findConfig(name string) *ConfigDef { return catalogByName[name] }

func splitList(value string) []string {
	if strings.TrimSpace(value) == "" {
		return nil
	}
	items := strings.Split(value, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}
