package builtin

import (
	"bytes"
	"fmt"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func planPipeline(b *workload.Builder) { addOrders(b, crew{}, "orders", "shipments") }

func planRebalance(b *workload.Builder) { addOrders(b, crew{inGroup: true}, "orders", "shipments") }

func planFencing(b *workload.Builder) { addOrders(b, crew{replaces: true}, "payments", "receipts") }

// addOrders plans a stateless stage that drops test orders and confirms the rest.
func addOrders(b *workload.Builder, workers crew, input, output string) {
	const prefix, skip = "OK ", "test"
	input, output = b.AddTopic(model.Topic{Name: input}), b.AddTopic(model.Topic{Name: output})
	addSource(b, func(in *burst) {
		for i := range in.size {
			kind := "order"
			if in.IntN(12) == 0 {
				kind = skip
			}
			in.add(input, fmt.Appendf(nil, "c%d", in.IntN(20)), fmt.Appendf(nil, "%s-%d.%d", kind, in.number, i))
		}
	})
	addWorkers(b, workers, &stage{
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
	b.AddReaders(output)
}
