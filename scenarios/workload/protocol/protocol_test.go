package protocol_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// longRuns has a run for each of a few seeds, made when it is first asked for.
var longRuns = func() (runs []func() (*scenarios.Result, error)) {
	for seed := uint64(3); seed <= 8; seed++ {
		runs = append(runs, sync.OnceValues(func() (*scenarios.Result, error) { return longRun(seed) }))
	}
	return runs
}()

// longRun has no faults, so that every answer is final.
func longRun(seed uint64) (*scenarios.Result, error) {
	script, err := scenarios.Generate("protocol", seed,
		faults.Setting{Name: "fault-kinds", Value: "none"}, faults.Setting{Name: "secured", Value: "on"},
		faults.Setting{Name: "transactions", Value: "500"}, faults.Setting{Name: "work-seconds", Value: "90"},
		faults.Setting{Name: "callers", Value: "4"}, faults.Setting{Name: "odd-percent", Value: "5"},
		faults.Setting{Name: "nodes", Value: "1"}, faults.Setting{Name: "exam", Value: "off"})
	if err != nil {
		return nil, err
	}
	return scenarios.Run(script, scenarios.Options{})
}

// soundRun is one of longRuns. Any run may lack a rare request or answer, so a test that needs one goes on to the next.
func soundRun(t *testing.T, i int) *scenarios.Result {
	t.Helper()
	result, err := longRuns[i]()
	if err != nil {
		t.Fatal(err)
	}
	if result.Verdict != checker.OK {
		t.Fatal(result.Verdict, result.Violations, result.Checks)
	}
	return result
}

func TestEveryServedVersionIsGenerated(t *testing.T) {
	var ops []*model.Op
	var unsent []string
	for i := range longRuns {
		ops = append(ops, soundRun(t, i).History.Ops...)
		unsent = unsentVersions(t, ops)
		if len(unsent) == 0 {
			return
		}
	}
	t.Errorf("%q are served and never sent: add each to newest, to a move and to the checker's model", unsent)
}

func unsentVersions(t *testing.T, ops []*model.Op) (unsent []string) {
	var served []kmsg.ApiVersionsResponseApiKey
	answered := map[[2]int16]bool{}
	for _, op := range ops {
		if op.Response == nil {
			continue
		}
		answered[[2]int16{op.Wire.Key, op.Wire.Version}] = true
		_, response, _ := op.Messages()
		if versions, ok := response.(*kmsg.ApiVersionsResponse); ok && versions.ErrorCode == 0 {
			served = versions.ApiKeys
		}
	}
	if served == nil {
		t.Fatal("nobody asked what is served")
	}
	for _, api := range served {
		if api.ApiKey == kmsg.Produce.Int16() {
			api.MinVersion = 3 // the older ones are only listed
		}
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			if !answered[[2]int16{api.ApiKey, version}] {
				unsent = append(unsent, fmt.Sprintf("%s version %d", kmsg.NameForKey(api.ApiKey), version))
			}
		}
	}
	return unsent
}

func TestSavedHistoryIsJudgedAlike(t *testing.T) {
	run := soundRun(t, 0)
	var file bytes.Buffer
	if err := run.History.Encode(&file); err != nil {
		t.Fatal(err)
	}
	saved, err := model.Decode(&file)
	if err != nil {
		t.Fatal(err)
	}
	result, err := checker.Check(saved, checker.Options{})
	isProtocol := func(c checker.CheckResult) bool { return c.Name == "protocol" }
	if err != nil || result.Verdict != checker.OK ||
		result.Checks[slices.IndexFunc(result.Checks, isProtocol)] != run.Checks[slices.IndexFunc(run.Checks, isProtocol)] {
		t.Fatal(result, err)
	}
}

// spoils changes every response of one kind.
func spoils[R kmsg.Response](change func(R)) func(kmsg.Response) {
	return func(response kmsg.Response) {
		if typed, ok := response.(R); ok {
			change(typed)
		}
	}
}

func swap(code *int16, from, to *kerr.Error) {
	if kerr.TypedErrorForCode(*code) == from { //nolint:errorlint // neither is wrapped
		*code = 0
		if to != nil {
			*code = to.Code
		}
	}
}

func spoilt(sound *model.History, spoil func(kmsg.Response)) *model.History {
	history := &model.History{Header: sound.Header}
	for _, op := range sound.Ops {
		changed := *op
		if op.Response != nil {
			_, response, _ := op.Messages()
			spoil(response)
			changed.Response = response.AppendTo(nil)
		}
		history.Ops = append(history.Ops, &changed)
	}
	return history
}

func TestWrongAnswersAreCaught(t *testing.T) {
	for name, spoil := range map[string]func(kmsg.Response){
		"a missing entry": spoils(func(r *kmsg.ListOffsetsResponse) { r.Topics = nil }),
		"another fetch session": spoils(func(r *kmsg.FetchResponse) {
			if r.SessionID != 0 && len(r.Topics) == 0 {
				r.SessionID++
			}
		}),
		"a gap in a sequence": spoils(func(r *kmsg.ProduceResponse) {
			swap(&r.Topics[0].Partitions[0].ErrorCode, kerr.OutOfOrderSequenceNumber, kerr.InvalidProducerEpoch)
		}),
		"a log that is too short": spoils(func(r *kmsg.ListOffsetsResponse) { r.Topics[0].Partitions[0].Offset /= 2 }),
		"a topic created twice": spoils(func(r *kmsg.CreateTopicsResponse) {
			swap(&r.Topics[0].ErrorCode, kerr.TopicAlreadyExists, nil)
		}),
		"a commit of nothing": spoils(func(r *kmsg.EndTxnResponse) { swap(&r.ErrorCode, kerr.InvalidTxnState, nil) }),
		"lost offsets":        spoils(func(r *kmsg.OffsetFetchResponse) { r.Topics = r.Topics[:len(r.Topics)/2] }),
		"an evicted member": spoils(func(r *kmsg.ConsumerGroupHeartbeatResponse) {
			swap(&r.ErrorCode, kerr.FencedMemberEpoch, kerr.UnknownMemberID)
		}),
		"a protocol that nobody offered": spoils(func(r *kmsg.JoinGroupResponse) {
			r.Protocol, r.ProtocolType = new("other"), new("other")
		}),
		"a denial that is not enforced": spoils(func(r *kmsg.ListPartitionReassignmentsResponse) { r.ErrorCode = 0 }),
	} {
		t.Run(name, func(t *testing.T) {
			for i := range longRuns {
				result, err := checker.Check(spoilt(soundRun(t, i).History, spoil), checker.Options{})
				if err == nil && result.Verdict == checker.OK {
					continue // this run has no answer that the change makes illegal
				}
				if err != nil || result.Verdict != checker.Violated || result.Violations[0].Check != "protocol" {
					t.Fatal(result, err)
				}
				return
			}
			t.Fatalf("it passes in each of %d runs", len(longRuns))
		})
	}
}

// The scenario found a broker that also wanted Write on the transactional id.
func TestClusterActionIsEnoughToAddPartitions(t *testing.T) {
	var code int16
	scenario := workload.Build(workload.Scenario{Name: "adder"}, func(b *workload.Builder) {
		needs := &b.Plan.Needs
		needs.EnforceACLs, needs.SuperUsers = true, []string{"admin"}
		needs.Users = map[string]string{"admin": "a", "node": "n"}
		b.Plan.Login = client.Login{Mechanism: "PLAIN", User: "admin", Password: "a"}
		b.Plan.Grants = []model.ACL{
			{Principal: "User:node", Resource: "cluster", Name: "kafka-cluster", Operation: "cluster-action"},
		}
		added := []kmsg.AddPartitionsToTxnRequestTransactionTopic{
			{Topic: b.AddTopicOf(1, model.Topic{Name: "t"}), Partitions: []int32{0}},
		}
		b.Add(&workload.Process{Name: "adder", Main: func(s *workload.Session) {
			s.LogIn(client.Login{Mechanism: "PLAIN", User: "node", Password: "n"})
			response, err := client.TryAny[*kmsg.AddPartitionsToTxnResponse](s.Client, &kmsg.AddPartitionsToTxnRequest{
				Version: 4, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{TransactionalID: "id", Topics: added}},
			})
			if err == nil && response.ErrorCode == 0 {
				code = response.Transactions[0].Topics[0].Partitions[0].ErrorCode
			}
		}})
	})
	suite := scenarios.Suite{Scenarios: []workload.Scenario{scenario}}
	script, err := suite.Generate("adder", 1,
		faults.Setting{Name: "fault-kinds", Value: "none"}, faults.Setting{Name: "nodes", Value: "1"})
	if err == nil {
		_, err = suite.Run(script, scenarios.Options{})
	}
	if err != nil || code != kerr.InvalidProducerIDMapping.Code {
		t.Fatalf("got code %d and %v, want the coordinator's own refusal", code, err)
	}
}
