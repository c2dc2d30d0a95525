package verify_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/verify"
)

// alteringProxy alters the responses of one API, which the client asks for in that flexible version.
func alteringProxy[R kmsg.Response](t *testing.T, api kmsg.Key, version int16, alter func(R)) *proxy {
	return newProxy(t, func(key kmsg.Key, reply []byte) []byte {
		if key != api {
			return reply
		}
		header := 5 // the correlation id, and no tags
		if api == kmsg.ApiVersions {
			header = 4
		}
		response := api.Response()
		response.SetVersion(version)
		if err := response.ReadFrom(reply[header:]); err != nil {
			t.Error(err)
		}
		alter(response.(R))
		return response.AppendTo(slices.Clone(reply[:header]))
	})
}

// foreignNode is our node behind an [alteringProxy], whose address it returns.
func foreignNode[R kmsg.Response](t *testing.T, api kmsg.Key, version int16, alter func(R)) []string {
	p := alteringProxy(t, api, version, alter)
	p.startNode(t)
	return []string{p.Addr().String()}
}

func TestTopicsAreCreatedAtTheController(t *testing.T) {
	t.Parallel()
	other := alteringProxy(t, kmsg.CreateTopics, 7, func(r *kmsg.CreateTopicsResponse) {
		r.Topics[0].ErrorCode = kerr.NotController.Code
	})
	controller, _ := startNode(t, prompt)
	other.node.Store(controller[0])
	result, err := verify.Run(t.Context(), quick(t), verify.Options{Bootstrap: []string{other.Addr().String()}})
	if err != nil || result.Verdict != checker.OK {
		t.Fatalf("got %v, %v", result, err)
	}
}

func TestOldBrokerIsRefusedBeforeTheRun(t *testing.T) {
	t.Parallel()
	var newest atomic.Pointer[map[kmsg.Key]int16]
	bootstrap := foreignNode(t, kmsg.ApiVersions, 3, func(r *kmsg.ApiVersionsResponse) {
		r.FinalizedFeatures = nil
		for i, api := range r.ApiKeys {
			if version, capped := (*newest.Load())[kmsg.Key(api.ApiKey)]; capped {
				r.ApiKeys[i].MaxVersion = version
			}
		}
		r.ApiKeys = slices.DeleteFunc(r.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
			return api.MaxVersion < 0
		})
	})
	options := verify.Options{Bootstrap: bootstrap, Progress: func(line string) { t.Errorf("the run began: %s", line) }}
	newest.Store(&map[kmsg.Key]int16{kmsg.Metadata: 3, kmsg.OffsetFetch: 5, kmsg.EndTxn: -1})
	result, err := verify.Run(t.Context(), quick(t), options)
	wantError(t, err, bootstrap[0]+" is too old")
	wantError(t, err, "needed: EndTxn; offered: none")
	wantError(t, err, "needed: Metadata version 4 or later")
	wantError(t, err, "needed: OffsetFetch version 7 or later, for a stable offset fetch; offered: 1 to 5")
	if result != nil {
		t.Errorf("it got the verdict %v", result)
	}

	// What is listed is enough: a broker that offers no more than that passes.
	options.Progress = nil
	for _, scenario := range []string{"append", "wordcount"} {
		script := quick(t)
		script.Scenario, script.Settings = scenario, script.Settings[:1]
		script.Set("crash-percent", "0")
		if scenario == "wordcount" {
			script.Set("stall-percent", "0")
			script.Set("leave-percent", "0")
			script.Set("workers", "1")
		}
		usage, err := verify.Runner{}.Usage(script, options)
		if err != nil {
			t.Fatal(err)
		}
		only := map[kmsg.Key]int16{}
		for key := range kmsg.Key(kmsg.MaxKey + 1) {
			only[key] = -1
		}
		for _, need := range usage.Needs(1) {
			only[need.API] = max(need.Least, 1) // our node has dropped some versions 0
		}
		newest.Store(&only)
		options.KeepTopics = true
		result, err := verify.Run(t.Context(), script, options)
		if err != nil {
			t.Fatal(err)
		}
		if result.Verdict != checker.OK {
			t.Errorf("%v\n%s", result, result.Explain())
		}
	}
}

func TestUnknownGroupMeansNoOffsets(t *testing.T) {
	t.Parallel()
	var forgets atomic.Bool
	bootstrap := foreignNode(t, kmsg.OffsetFetch, 7, func(r *kmsg.OffsetFetchResponse) {
		isNew := r.ErrorCode == 0
		for _, topic := range r.Topics {
			for _, p := range topic.Partitions {
				isNew = isNew && p.Offset < 0 && p.ErrorCode == 0
			}
		}
		if isNew || forgets.CompareAndSwap(true, false) {
			r.ErrorCode, r.Topics = kerr.GroupIDNotFound.Code, nil
		}
	})
	var told strings.Builder
	options := verify.Options{Bootstrap: bootstrap, Progress: func(line string) { told.WriteString(line) }}
	result, err := verify.Run(t.Context(), quick(t), options)
	if err != nil || result.Verdict != checker.OK || !strings.Contains(told.String(), "GROUP_ID_NOT_FOUND") {
		t.Fatalf("for a new group: %v, %v, after %q", result, err, &told)
	}

	options.Progress = func(line string) {
		if strings.Contains(line, "kill client") {
			forgets.Store(true)
		}
	}
	script := unhurried(t, "set workers 1", "set abort-percent 0", "on worker.committed 2: kill client for 10ms")
	result, err = verify.Run(t.Context(), script, options)
	if err != nil || result.Verdict != checker.Violated {
		t.Fatalf("for a group that had offsets: %v, %v", result, err)
	}
}

func TestClusterMustBeWholeAgain(t *testing.T) {
	t.Parallel()
	var struck atomic.Bool
	bootstrap := foreignNode(t, kmsg.Metadata, 12, func(r *kmsg.MetadataResponse) {
		if struck.Load() && len(r.Topics) > 0 && len(r.Topics[0].Partitions) > 0 {
			r.Topics[0].Partitions[0].ISR = nil
		}
	})
	options := verify.Options{Bootstrap: bootstrap, FaultCommand: "true", Settle: 3 * time.Second}
	options.Progress = func(string) { struck.Store(true) }
	_, err := verify.Run(t.Context(), quick(t, "at 0s: pause node 1 for 10ms"), options)
	wantError(t, err, "not whole again 3s after its faults: 1 partitions")
}
