package builtin

import (
	"bytes"
	"fmt"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func planJoin(b *workload.Builder) {
	table := func(name string) model.Topic {
		return model.Topic{Name: name, Compact: true, DeleteRetentionMs: workload.Day.Milliseconds()}
	}
	orders, customers := b.AddTopic(model.Topic{Name: "orders"}), b.AddTopic(table("customers"))
	products, invoices := b.AddTopicOf(1, table("products")), b.AddTopic(model.Topic{Name: "invoices"})
	addSource(b, func(in *burst) {
		// A customer belongs to one partition, in both topics.
		customer := func() []byte { return fmt.Appendf(nil, "c%d.%d", in.partition, in.IntN(3)) }
		product := func() []byte { return fmt.Appendf(nil, "p%d", in.IntN(3)) }
		row := func(kind string) []byte {
			if in.IntN(6) == 0 {
				return nil
			}
			return fmt.Appendf(nil, "%s-%d", kind, in.number)
		}
		if in.IntN(2) == 0 {
			in.add(customers, customer(), row("address"))
		}
		if in.IntN(4) == 0 {
			in.addTo(products, 0, product(), row("price"))
		}
		for i := range in.size {
			in.add(orders, customer(), fmt.Appendf(nil, "order-%d.%d,%s", in.number, i, product()))
		}
	})
	addWorkers(b, crew{inGroup: true}, &stage{
		Application: model.Application{
			Name: "invoice", Inputs: []string{orders, customers}, Outputs: []string{invoices},
			Reference: "join", Params: map[string]string{"table": customers, "global": products},
		},
		logic: join,
	})
	b.AddReaders(invoices)
}

func join(st state, in model.Record) []model.Record {
	product := in.Value[bytes.LastIndexByte(in.Value, ',')+1:]
	return []model.Record{{Key: in.Key, Value: fmt.Appendf(nil, "%s|%s|%s", in.Value, st.rows[string(in.Key)], st.global[string(product)])}}
}
