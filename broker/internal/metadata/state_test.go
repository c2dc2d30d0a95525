package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/broker/internal/acl"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

var voters = []uint64{1, 2, 3}

func id(n byte) [16]byte { return [16]byte{n} }

func create(name string, n byte, partitions int32) CreateTopic {
	return CreateTopic{Name: name, ID: id(n), Partitions: partitions, Voters: voters}
}

func change(n byte, op kmsg.IncrementalAlterConfigOp, name, value string) AlterConfigs {
	return AlterConfigs{ID: id(n), Changes: []ConfigChange{{op, name, value}}}
}

func grant(name string) acl.Binding {
	return acl.Binding{
		Kind: kmsg.ACLResourceTypeTopic, Name: name, Pattern: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
	}
}

func named(name *string) acl.Filter {
	return acl.Filter{
		Kind: kmsg.ACLResourceTypeAny, Name: name, Pattern: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
	}
}

func accept(t *testing.T, s *State, commands ...Command) (last Result) {
	t.Helper()
	for _, c := range commands {
		var err error
		if last, err = s.Apply(c.Encode()); err != nil || last.Err != nil {
			t.Fatalf("%+v: %v %s", c, err, last.Message)
		}
	}
	return last
}

// sample has the topic a.b (id 1, two partitions) and an internal one (id 2).
func sample(t *testing.T) *State {
	s := New()
	internal := create(OffsetsTopic, 2, 1)
	internal.Internal, internal.Configs = true, map[string]string{cleanupPolicy: "compact"}
	accept(t, s, create("a.b", 1, 2), internal, CreateACLs{[]acl.Binding{grant("a.b")}})
	return s
}

func TestRefusalsChangeNothing(t *testing.T) {
	const set, add = kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpAppend
	for _, tc := range []struct {
		name    string
		command Command
		want    *kerr.Error
	}{
		{"a taken name", create("a.b", 9, 1), kerr.TopicAlreadyExists},
		{"a colliding name", create("a_b", 9, 1), kerr.InvalidTopicException},
		{"an empty name", create("", 9, 1), kerr.InvalidTopicException},
		{"two dots", create("..", 9, 1), kerr.InvalidTopicException},
		{"a slash", create("a/b", 9, 1), kerr.InvalidTopicException},
		{"a long name", create(strings.Repeat("x", 250), 9, 1), kerr.InvalidTopicException},
		{"an internal name", create(TransactionsTopic, 9, 1), kerr.InvalidRequest},
		{"a name that would block an internal one", create("..transaction.state", 9, 1), kerr.InvalidRequest},
		{"a taken id", create("c", 1, 1), kerr.InvalidRequest},
		{"a zero id", create("c", 0, 1), kerr.InvalidRequest},
		{"no partitions", create("c", 9, 0), kerr.InvalidPartitions},
		{"too many partitions", create("c", 9, math.MaxInt32), kerr.InvalidPartitions},
		{"no voters", CreateTopic{Name: "c", ID: id(9), Partitions: 1}, kerr.InvalidReplicationFactor},
		{"a bad config", CreateTopic{Name: "c", ID: id(9), Partitions: 1, Configs: map[string]string{"x": "1"}}, kerr.InvalidConfig},
		{"deleting nothing", DeleteTopic{id(9)}, kerr.UnknownTopicID},
		{"deleting an internal topic", DeleteTopic{id(2)}, kerr.InvalidRequest},
		{"growing by nothing", GrowTopic{id(1), 2, voters}, kerr.InvalidPartitions},
		{"growing too far", GrowTopic{id(1), MaxPartitionsPerTopic + 1, voters}, kerr.InvalidPartitions},
		{"growing an internal topic", GrowTopic{id(2), 5, voters}, kerr.InvalidRequest},
		{"altering nothing", change(9, set, retentionMs, "1"), kerr.UnknownTopicID},
		{"a bad value", change(1, set, retentionMs, "soon"), kerr.InvalidConfig},
		{"appending to a number", change(1, add, retentionMs, "1"), kerr.InvalidConfig},
		{"an unknown operation", change(1, 7, retentionMs, "1"), kerr.InvalidConfig},
		{"a config twice", AlterConfigs{ID: id(1), Changes: []ConfigChange{{set, segmentMs, "1"}, {set, segmentMs, "2"}}}, kerr.InvalidRequest},
		{"retention on an internal topic", change(2, add, cleanupPolicy, "delete"), kerr.InvalidConfig},
		{"clearing an internal topic's configs", AlterConfigs{ID: id(2), Replace: true}, kerr.InvalidConfig},
		{"one bad ACL of two", CreateACLs{[]acl.Binding{grant("c"), grant("")}}, kerr.InvalidRequest},
		{"one bad filter of two", DeleteACLs{[]acl.Filter{named(nil), {}}}, kerr.InvalidRequest},
		{"no producer ids", ReserveProducerIDs{0}, kerr.InvalidRequest},
		{"all producer ids", ReserveProducerIDs{math.MaxInt64}, kerr.InvalidRequest},
	} {
		s := sample(t)
		before := s.Image().State
		res, err := s.Apply(tc.command.Encode())
		if err != nil || !errors.Is(res.Err, tc.want) || res.Message == "" {
			t.Errorf("%s: got %v, %v, want %v", tc.name, res, err, tc.want)
		}
		if !bytes.Equal(s.Image().State, before) {
			t.Errorf("%s: the state changed", tc.name)
		}
	}
}

func TestLifeOfATopic(t *testing.T) {
	s := sample(t)
	held := s.Topic("a.b")
	accept(t, s, create("a.b", 1, 2), GrowTopic{id(1), 3, []uint64{4}}, change(1, kmsg.IncrementalAlterConfigOpAppend, cleanupPolicy, "compact"))
	want := &Topic{
		Name: "a.b", ID: id(1), Configs: map[string]string{cleanupPolicy: "delete,compact"},
		Partitions: []Partition{{1, voters}, {2, voters}, {4, []uint64{4}}},
	}
	if got := s.Topics()[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if len(held.Partitions) != 2 || len(held.Configs) != 0 {
		t.Errorf("a topic that a task held has changed: %+v", held)
	}
	accept(t, s, change(1, kmsg.IncrementalAlterConfigOpSubtract, cleanupPolicy, "delete"))
	if got := s.Topic("a.b").Configs[cleanupPolicy]; got != "compact" {
		t.Errorf("the policy is %q after subtracting delete", got)
	}
	accept(t, s, DeleteTopic{id(1)}, create("a_b", 3, 1))
	if s.TopicByID(id(1)) != nil || s.Topics()[1].Partitions[0].Group != 5 {
		t.Errorf("after deleting and creating: %+v", s.Topics()[1])
	}
}

func TestClusterLimits(t *testing.T) {
	s := New()
	for n := range byte(5) {
		accept(t, s, create(fmt.Sprint("t", n), n+1, MaxPartitions/5))
	}
	if res := s.Check(create("more", 9, 1)); !errors.Is(res.Err, kerr.PolicyViolation) {
		t.Errorf("one partition too many: %v", res)
	}
	accept(t, s, DeleteTopic{id(1)}, create("more", 9, 1))

	var many CreateACLs
	for n := range MaxACLs + 1 {
		many.Bindings = append(many.Bindings, grant(fmt.Sprint(n)))
	}
	if res := s.Check(many); !errors.Is(res.Err, kerr.PolicyViolation) {
		t.Errorf("one ACL too many: %v", res)
	}
}

var anyCommand = rapid.Custom(func(t *rapid.T) Command {
	n := rapid.ByteRange(1, 4).Draw(t, "id")
	name := rapid.SampledFrom([]string{"a", "b.c", "b_c", "d"}).Draw(t, "name")
	count := rapid.Int32Range(0, 5).Draw(t, "count")
	op := kmsg.IncrementalAlterConfigOp(count % 4)
	return rapid.SampledFrom([]Command{
		create(name, n, count), DeleteTopic{id(n)}, GrowTopic{id(n), count, voters},
		change(n, op, cleanupPolicy, "compact"), change(n, op, segmentMs, "5"), AlterConfigs{ID: id(n), Replace: true},
		CreateACLs{[]acl.Binding{grant(name)}}, DeleteACLs{[]acl.Filter{named(&name), named(new("d"))}},
		ReserveProducerIDs{int64(count)},
	}).Draw(t, "command")
})

// A replica that is restored from its image before every command must agree
// with one that never is, and neither may hand out an id twice.
func TestReplicasAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steady, restored := New(), New()
		owners := map[uint64]string{}
		var nextProducerID int64
		for _, c := range rapid.SliceOfN(anyCommand, 10, 80).Draw(t, "commands") {
			if err := restored.Restore(restored.Image()); err != nil {
				t.Fatal(err)
			}
			topics, version, predicted := steady.Topics(), steady.TopicsVersion(), steady.Check(c)
			want, err := steady.Apply(c.Encode())
			if err != nil || want.Message != predicted.Message {
				t.Fatalf("Apply gave %v, %v, and Check %v", want, err, predicted)
			}
			got, _ := restored.Apply(c.Encode())
			if got, err = DecodeResult(got.Encode()); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("results differ: %v and %v (%v)", got, want, err)
			}
			if !bytes.Equal(steady.Image().State, restored.Image().State) {
				t.Fatal("images differ")
			}
			if !reflect.DeepEqual(topics, steady.Topics()) && version == steady.TopicsVersion() {
				t.Fatal("topics changed and their version did not")
			}
			if reserve, ok := c.(ReserveProducerIDs); ok && want.Err == nil {
				if want.FirstProducerID < nextProducerID {
					t.Fatalf("producer id %d was handed out before", want.FirstProducerID)
				}
				nextProducerID = want.FirstProducerID + reserve.Count
			}
			owners = checkGroups(t, steady, owners)
		}
	})
}

// checkGroups keeps "" as the owner of a group whose partition is gone.
func checkGroups(t *rapid.T, s *State, before map[uint64]string) map[uint64]string {
	now := map[uint64]string{}
	for group := range before {
		now[group] = ""
	}
	for _, topic := range s.Topics() {
		for i, p := range topic.Partitions {
			owner := fmt.Sprint(topic.ID, i)
			if old, used := before[p.Group]; now[p.Group] != "" || used && old != owner {
				t.Fatalf("group %d is used again", p.Group)
			}
			now[p.Group] = owner
		}
	}
	return now
}

func TestMalformedInput(t *testing.T) {
	s := sample(t)
	image := s.Image().State
	for n := range len(image) {
		if err := s.Restore(datadir.Image{State: image[:n]}); !errors.Is(err, datadir.ErrDamaged) {
			t.Fatalf("an image cut to %d bytes: %v", n, err)
		}
	}
	newer := append([]byte{imageVersion + 1}, image[1:]...)
	if err := s.Restore(datadir.Image{State: newer}); err == nil || errors.Is(err, datadir.ErrDamaged) {
		t.Fatalf("a newer image must be refused and not taken for damage: %v", err)
	}
	rapid.Check(t, func(t *rapid.T) {
		command := anyCommand.Draw(t, "command").Encode()
		for _, bad := range [][]byte{command[:rapid.IntRange(0, len(command)-1).Draw(t, "cut")], append(command, 0)} {
			if _, err := s.Apply(bad); err == nil {
				t.Fatalf("%x was applied", bad)
			}
		}
	})
	if !bytes.Equal(s.Image().State, image) {
		t.Error("malformed input changed the state")
	}
}
