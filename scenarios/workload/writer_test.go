package workload_test

import (
	"testing"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/simtest"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func TestAPlainWriteIsNoPartOfItsSessionsTransaction(t *testing.T) {
	scenario := workload.Build(workload.Scenario{Name: "mixed"}, func(b *workload.Builder) {
		p := client.Partition{Topic: b.AddTopicOf(1, model.Topic{Name: "notes"})}
		b.Add(&workload.Process{Name: "worker", Main: func(s *workload.Session) {
			put := func(id string) *workload.Writer {
				w := s.NewWriter(b.Values.ProducerConfig(id))
				w.Ready()
				w.Put(p, nil, []byte("by "+id))
				s.Tolerate(w.Flush())
				return w
			}
			aborting := put("aborting")
			put("")
			aborting.Abort()
			aborting.Put(p, nil, []byte("committed"))
			s.Tolerate(aborting.Commit())
		}})
	})
	suite := simtest.Suite{Scenarios: []workload.Scenario{scenario}}
	r := suite.Script(t, "version 1\nset work-seconds 1\nset garble-percent 0\nset exam off\nset drill none")
	if r.Txns.Aborted != 1 {
		t.Errorf("expected one abort: %s", r)
	}
}
