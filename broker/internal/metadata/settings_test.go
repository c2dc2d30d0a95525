package metadata

import (
	"math"
	"strings"
	"testing"
)

func TestCatalogFindsAndAcceptsItsOwnDefaults(t *testing.T) {
	for _, def := range catalog {
		if err := ValidateConfigs(map[string]string{def.Name: def.Default}); err != nil {
			t.Error(err)
		}
	}
}

func TestValidateConfigs(t *testing.T) {
	for text, want := range map[string]string{
		"cleanup.policy=compact, delete;retention.ms=172800000;message.timestamp.type=CreateTime": "",
		"cleanup.policy=delete;retention.ms=-1;segment.bytes=52428800":                            "",
		"min.insync.replicas=2;unclean.leader.election.enable=FALSE":                              "",
		"segment.bytes= 100 ;min.cleanable.dirty.ratio=0.01":                                      "",

		"segment.bytes=99":              "from 100 to",
		"segment.bytes=2147483648":      "from 100 to",
		"retention.ms=-2":               "from -1 to",
		"retention.ms=":                 "whole number",
		"cleanup.policy=compact,shred":  "compact or delete",
		"message.timestamp.type=now":    "CreateTime or LogAppendTime",
		"preallocate=yes":               "true or false",
		"min.cleanable.dirty.ratio=NaN": "from 0 to 1",
		"retention.days=1":              `unknown topic config name "retention.days"`,

		"min.compaction.lag.ms=2;max.compaction.lag.ms=1":    "is above",
		"message.format.version=" + strings.Repeat("x", 5e3): "the limit is 4096",
	} {
		configs := map[string]string{}
		for pair := range strings.SplitSeq(text, ";") {
			name, value, _ := strings.Cut(pair, "=")
			configs[name] = value
		}
		err := ValidateConfigs(configs)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
}

func TestResolve(t *testing.T) {
	const day = 24 * 60 * 60 * 1000
	got := Resolve(
		map[string]string{segmentBytes: "500", retentionMs: "7"},
		map[string]string{retentionMs: " 9", cleanupPolicy: "delete, compact", messageTimestamp: "LogAppendTime", retentionBytes: "-5"},
	)
	want := Settings{
		Compact: true, Delete: true, LogAppendTime: true, SegmentBytes: 500, SegmentMs: 7 * day, RetentionMs: 9,
		RetentionBytes: -1, DeleteRetentionMs: day, MaxCompactionLagMs: math.MaxInt64, MinDirtyRatio: 0.5, MaxMessageBytes: 1048588, MinInSync: 1,
		TimestampBeforeMs: math.MaxInt64, TimestampAfterMs: 3_600_000,
	}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAStoredTopicKeepsConfigsThatClientsMayNoLongerSet(t *testing.T) {
	s, id := New(), [16]byte{1}
	old := map[string]string{segmentBytes: "100", "message.format.version": "2.8"}
	for _, c := range []Command{
		CreateTopic{Name: "t", ID: id, Partitions: 1, Voters: []uint64{1}, Configs: old},
		AlterConfigs{ID: id, Changes: []ConfigChange{{Name: retentionMs, Value: "5"}}},
	} {
		if result, err := s.Apply(c.Encode()); err != nil || result.Err != nil {
			t.Fatal(result, err)
		}
	}
	configs := s.Topic("t").Configs
	if Resolve(nil, configs).SegmentBytes != 100 || len(Catalog(configs)) != len(Catalog(nil))+1 {
		t.Errorf("the topic lost some of %v", old)
	}
	if AdmitConfigs(old) == nil {
		t.Errorf("a client may set %v", old)
	}
}
