package workload

import (
	"bytes"
	"fmt"

	"github.com/oncesim/oncesim/model"
)

func planPipeline(r *Run) { r.addOrders("orders", "shipments") }

func planRebalance(r *Run) {
	r.hasGroup = true
	r.addOrders("orders", "shipments")
}

func planFencing(r *Run) {
	r.replaces = true
	r.addOrders("payments", "receipts")
}

// addOrders plans a stateless stage that drops test orders and confirms the rest.
func (r *Run) addOrders(input, output string) {
	const prefix, skip = "OK ", "test"
	input, output = r.addTopic(model.Topic{Name: input}), r.addTopic(model.Topic{Name: output})
	r.addSource(func(b *burst) {
		for i := range b.size {
			kind := "order"
			if b.IntN(12) == 0 {
				kind = skip
			}
			b.add(input, fmt.Appendf(nil, "c%d", b.IntN(20)), fmt.Appendf(nil, "%s-%d.%d", kind, b.number, i))
		}
	})
	r.addWorkers(&stage{
		Application: model.Application{
			Name: "confirm", Inputs: []string{input}, Outputs: []string{output},
			Reference: "upper", Params: map[string]string{"prefix": prefix, "skip": skip},
		},
		logic: func(_ state, in model.Record) []model.Record {
			if bytes.HasPrefix(in.Value, []byte(skip)) {
				return nil
			}
			return []model.Record{{Key: in.Key, Value: append([]byte(prefix), bytes.ToUpper(in.Value)...)}}
		},
	})
	r.addReaders(output)
}
