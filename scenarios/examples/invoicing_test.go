//go:build synctests

package examples_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/oncesim/oncesim/scenarios/apptest"
	"github.com/oncesim/oncesim/scenarios/examples/internal/invoicing"
)

func invoicingApp(mistake invoicing.Mistake, seeds string) apptest.App {
	validate := func(in apptest.Record) []apptest.Record {
		in.Topic = map[bool]string{true: "valid-orders", false: "dead-letters"}[json.Valid(in.Value)]
		return []apptest.Record{in}
	}
	invoice := func(in apptest.Record) []apptest.Record {
		var order invoicing.Order
		_ = json.Unmarshal(in.Value, &order)
		value := fmt.Appendf(nil, `{"order": %d, "due": %d}`, order.Number, order.Cents*6/5)
		return []apptest.Record{{Key: in.Key, Value: value, Headers: in.Headers}}
	}
	app := apptest.App{
		Main: func(ctx context.Context, in *apptest.Instance) error {
			return invoicing.Service{ID: in.Name, Kafka: kafka(in), Mistake: mistake}.Run(ctx)
		},
		Stages: []apptest.Stage{
			{Group: "validate", Inputs: []string{"orders"}, Outputs: []string{"valid-orders", "dead-letters"}, Expect: validate},
			{Group: "invoice", Inputs: []string{"valid-orders"}, Outputs: []string{"invoices"}, Expect: invoice},
		},
		Rules:   map[string]apptest.Rule{"dead-letters": apptest.AtLeastOnce},
		Compare: apptest.JSONWithout("id", "issued"), Seeds: seeds,
	}
	for i := range 60 {
		value := fmt.Appendf(nil, `{"number": %d, "cents": %d}`, i, 100*i)
		if i%4 == 3 {
			value = value[1:]
		}
		key, trace := fmt.Append(nil, i%7), []apptest.Header{{Key: "trace-id", Value: fmt.Append(nil, i)}}
		app.Input = append(app.Input, apptest.Record{Topic: "orders", Key: key, Value: value, Headers: trace})
	}
	return app
}

func TestInvoicing(t *testing.T) { apptest.Run(t, invoicingApp(invoicing.NoMistake, fewSeeds)) }

func TestDeadLettersAfterTheCommit(t *testing.T) {
	catch(t, invoicingApp(invoicing.LettersLast, ""), "lost", "reordered")
}

func TestAGoroutineForEachRecord(t *testing.T) {
	catch(t, invoicingApp(invoicing.GoroutineEach, ""), "reordered")
}
