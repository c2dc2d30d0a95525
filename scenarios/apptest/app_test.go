package apptest

import (
	"context"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
)

func validApp() App {
	return App{
		Main:  func(context.Context, *Instance) error { return nil },
		Group: "g", Input: []Record{{Topic: "in"}}, Outputs: []string{"out"},
		Expect: func(Record) []Record { return []Record{{Topic: "out"}} },
	}
}

func TestABadAppIsRefused(t *testing.T) {
	if _, err := validApp().application(); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*App){
		"needs Main, Group and Input":       func(a *App) { a.Input = nil },
		"either Expect or ExpectWithState":  func(a *App) { a.Expect = nil },
		"needs Outputs or Effects":          func(a *App) { a.Outputs = nil },
		"Input[1] has none":                 func(a *App) { a.Input = append(a.Input, Record{}) },
		`underscores, found "out "`:         func(a *App) { a.Outputs[0] = "out " },
		`name of its own, but found "in"`:   func(a *App) { a.Effects = []string{"in"} },
		`has Topic "out", which is in neit`: func(a *App) { a.Outputs[0] = "results" },
		"Input[0:1] needs 2000032":          func(a *App) { a.Input[0].Value = make([]byte, 2_000_000) },
	} {
		app := validApp()
		spoil(&app)
		if _, err := app.application(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestATestsNameStaysText(t *testing.T) {
	const name = "TestX/it's_$(a.b)"
	pattern := gotest.RunPattern(name)
	words, err := shell.Fields(scenarios.ShellWord(pattern), nil)
	if err != nil || !slices.Equal(words, []string{`^TestX$/^it's_\$\(a\.b\)$`}) {
		t.Errorf("a shell reads %q as %q: %v", pattern, words, err)
	}
	if got, want := folderName("TestX/../y"), "TestX____y"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
