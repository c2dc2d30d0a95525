package metadata

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// LeastSegmentBytes is the smallest segment.bytes that Kafka takes.
const LeastSegmentBytes = 1 << 20

var throttledReplicas = regexp.MustCompile(`^(\*|(\d+:\d+)?(\s*,\s*(\d+:\d+)?)*)$`)

// AdmitConfigs names the first config that Kafka 4 would not let a client set.
// ValidateConfigs allows these, since stored commands and topics hold them.
func AdmitConfigs(configs map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		if def := findConfig(name); def != nil && def.retired {
			return fmt.Errorf("unknown topic config name %q: Kafka 4 removed it", name)
		}
		if expected := expectedOfClients(name, strings.TrimSpace(configs[name])); expected != "" {
			return fmt.Errorf("invalid value %.80q for %s: expected %s", configs[name], name, expected)
		}
	}
	return nil
}

func expectedOfClients(name, value string) string {
	number, err := strconv.ParseInt(value, 10, 64)
	switch {
	case name == segmentBytes && err == nil && number < LeastSegmentBytes:
		return fmt.Sprintf("at least %d; %s may be smaller", LeastSegmentBytes, internalSegment)
	case name == gzipLevel && err == nil && number == 0:
		return "-1, or 1 to 9"
	case name == remoteStorage && strings.EqualFold(value, "true"):
		return "false, since there is no tiered storage"
	case strings.HasSuffix(name, ".throttled.replicas") && !throttledReplicas.MatchString(value):
		return "* or a list of PARTITION:BROKER"
	}
	return ""
}
