package answers

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/faults"
)

// fill gives each list in a request one element.
func fill(part reflect.Value) {
	for _, field := range part.Fields() {
		if field.Kind() != reflect.Slice || !field.CanSet() {
			continue
		}
		field.Set(reflect.MakeSlice(field.Type(), 1, 1))
		if first := field.Index(0); first.Kind() == reflect.Struct {
			fill(first)
		}
	}
}

func canFail(key int16) bool {
	for _, err := range []*kerr.Error{kerr.CoordinatorNotAvailable, kerr.NotLeaderForPartition, kerr.NotController} {
		f := faults.Fault{Trigger: faults.Trigger{Kind: faults.OnRequest, Name: kmsg.NameForKey(key)}, Error: err.Message}
		if f.KafkaError() != nil {
			return true
		}
	}
	return false
}

func TestEveryVersionOfARefusalShowsItsError(t *testing.T) {
	tried := 0
	for key := range int16(kmsg.MaxKey + 1) {
		if !canFail(key) {
			continue
		}
		request := kmsg.RequestForKey(key)
		fill(reflect.ValueOf(request).Elem())
		for version := range request.MaxVersion() + 1 {
			request.SetVersion(version)
			if key == kmsg.AddPartitionsToTxn.Int16() && !suits(kerr.NotCoordinator, request) {
				continue
			}
			tried++
			read := request.ResponseKind()
			err := read.ReadFrom(refusal(request, kerr.NotCoordinator).AppendTo(nil))
			if err != nil || succeeded(read) {
				t.Errorf("%s v%d: got %+v, %v", kmsg.NameForKey(key), version, read, err)
			}
		}
	}
	if tried < 100 {
		t.Errorf("only %d versions were tried", tried)
	}
}
