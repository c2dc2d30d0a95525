package model_test

import (
	"log"
	"os"
	"time"

	"github.com/oncesim/oncesim/model"
)

func ExampleRecorder() {
	var now time.Duration
	rec := model.NewRecorder(model.Header{}, func() time.Duration { now += 10; return now })

	send := rec.Call(model.Op{Kind: model.Send, Client: "producer", Topic: "orders", Records: []model.Record{{Value: []byte("tea")}}})
	send.Offset = 7 // what the broker answered
	rec.Return(send, model.OK, nil)

	if err := rec.History().Encode(os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {"oncesim_history":2}
	// {"op":"send","client":"producer","id":1,"outcome":"ok","topic":"orders","records":[{"value":"tea"}],"call":10,"return":20,"offset":7}
	// {"op":"end","count":1}
}
