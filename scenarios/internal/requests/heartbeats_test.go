package requests

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

// A list that is left out means "unchanged", and an empty one "nothing".
func TestHeartbeatsKeepAbsentListsApartFromEmptyOnes(t *testing.T) {
	recorder := model.NewRecorder(model.Header{}, func() time.Duration { return time.Second })
	route := Route{Recorder: recorder, Client: "a"}
	route.Call(&kmsg.ConsumerGroupHeartbeatRequest{Group: "g", Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{}}).
		Answer(&kmsg.ConsumerGroupHeartbeatResponse{})
	route.Call(&kmsg.ConsumerGroupHeartbeatRequest{Group: "g"}).
		Answer(&kmsg.ConsumerGroupHeartbeatResponse{Assignment: &kmsg.ConsumerGroupHeartbeatResponseAssignment{}})
	route.Call(&kmsg.StreamsGroupHeartbeatRequest{Group: "s"}).Answer(&kmsg.StreamsGroupHeartbeatResponse{
		ActiveTasks:  []kmsg.TaskIDs{{SubtopologyID: "0", Partitions: []int32{1}}},
		StandbyTasks: []kmsg.TaskIDs{{SubtopologyID: "0", Partitions: []int32{2}}},
	})
	var file bytes.Buffer
	if err := recorder.History().Encode(&file); err != nil {
		t.Fatal(err)
	}
	history, err := model.Decode(&file)
	if err != nil {
		t.Fatal(err)
	}
	var got [][]model.Share
	for _, op := range history.Ops {
		got = append(got, op.Asked.Owned, op.Answer.Assigned)
	}
	if want := [][]model.Share{{}, nil, nil, {}, nil, {{Subtopology: "0", Partition: 1}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
