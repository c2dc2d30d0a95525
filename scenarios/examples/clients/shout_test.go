package clients

import (
	"bytes"
	"context"
	"fmt"

	"github.com/oncesim/oncesim/scenarios/apptest"
)

const group = "shout"

// shout describes an application that copies words to shouts, in upper case.
func shout(main func(context.Context, *apptest.Instance) error) apptest.App {
	app := apptest.App{
		Main: main, Group: group, Outputs: []string{"shouts"}, Seeds: "1..10",
		Expect: func(in apptest.Record) []apptest.Record {
			return []apptest.Record{{Key: in.Key, Value: bytes.ToUpper(in.Value)}}
		},
	}
	for i := range 40 {
		app.Input = append(app.Input, apptest.Record{Topic: "words", Key: fmt.Append(nil, i%7), Value: fmt.Append(nil, "word-", i)})
	}
	return app
}
