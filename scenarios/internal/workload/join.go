package workload

import (
	"bytes"
	"fmt"

	"github.com/oncesim/oncesim/model"
)

func planJoin(r *Run) {
	r.hasGroup = true
	table := func(name string) model.Topic {
		return model.Topic{Name: name, Compact: true, DeleteRetentionMs: day.Milliseconds()}
	}
	orders, customers := r.addTopic(model.Topic{Name: "orders"}), r.addTopic(table("customers"))
	products, invoices := r.addTopicOf(1, table("products")), r.addTopic(model.Topic{Name: "invoices"})
	r.addSource(func(b *burst) {
		// A customer belongs to one partition, in both topics.
		customer := func() []byte { return fmt.Appendf(nil, "c%d.%d", b.partition, b.IntN(3)) }
		product := func() []byte { return fmt.Appendf(nil, "p%d", b.IntN(3)) }
		row := func(kind string) []byte {
			if b.IntN(6) == 0 {
				return nil
			}
			return fmt.Appendf(nil, "%s-%d", kind, b.number)
		}
		if b.IntN(2) == 0 {
			b.add(customers, customer(), row("address"))
		}
		if b.IntN(4) == 0 {
			b.addTo(products, 0, product(), row("price"))
		}
		for i := range b.size {
			b.add(orders, customer(), fmt.Appendf(nil, "order-%d.%d,%s", b.number, i, product()))
		}
	})
	r.addWorkers(&stage{
		Application: model.Application{
			Name: "invoice", Inputs: []string{orders, customers}, Outputs: []string{invoices},
			Reference: "join", Params: map[string]string{"table": customers, "global": products},
		},
		logic: join,
	})
	r.addReaders(invoices)
}

func join(st state, in model.Record) []model.Record {
	product := in.Value[bytes.LastIndexByte(in.Value, ',')+1:]
	return []model.Record{{Key: in.Key, Value: fmt.Appendf(nil, "%s|%s|%s", in.Value, st.rows[string(in.Key)], st.global[string(product)])}}
}
