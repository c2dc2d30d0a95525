package apptest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/bubbled"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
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
		"needs Main":                          func(a *App) { a.Main = nil },
		"needs input for its Group or Expect": func(a *App) { a.Input = nil },
		"needs Done": func(a *App) {
			a.Group, a.Expect, a.Invariant = "", nil, func(Topics) error { return nil }
		},
		"and not beside them":              func(a *App) { a.Stages = []Stage{{}} },
		`a rule for "uot"`:                 func(a *App) { a.Rules = map[string]Rule{"uot": AnyOrder} },
		"all Unchecked needs an Invariant": func(a *App) { a.Rules = map[string]Rule{"out": Unchecked} },
		`a letter, found "my db"`:          func(a *App) { a.Calls = []string{"my db"} },
		`Stages[0] reads "ni"`: func(a *App) {
			a.Stages = []Stage{{Inputs: []string{"ni"}, Outputs: a.Outputs, Expect: a.Expect}}
			a.Group, a.Outputs, a.Expect = "", nil, nil
		},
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
	if got, want := bubbled.FolderName("TestX/../y"), "TestX____y"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestJSONWithoutIgnoresOnlyWhatItIsTold(t *testing.T) {
	for value, want := range map[string]string{
		`{"id": 1, "lines": [{"id": 2, "b": 1, "a": 2}]}`: `{"lines":[{"a":2,"b":1}]}`,
		`[9007199254740993 ]`:                             `[9007199254740993]`,
		`{"id": 1} and more`:                              `{"id": 1} and more`,
	} {
		if got := JSONWithout("id")(Record{Value: []byte(value)}).Value; string(got) != want {
			t.Errorf("%s gives %s, want %s", value, got, want)
		}
	}
}

func TestHoldsAppliesTheRules(t *testing.T) {
	records := func(values string) (list []Record) {
		for _, value := range []byte(values) {
			list = append(list, Record{Topic: "out", Key: []byte("k"), Value: []byte{value}})
		}
		return list
	}
	for _, c := range []struct {
		rule        Rule
		found, want string
	}{
		{0, "abc", "<nil>"}, {0, "ab", `lacks "k"="c"`}, {0, "abbc", "once too often"}, {0, "abcd", "not expected"},
		{0, "acb", "ahead of"}, {AnyOrder, "acb", "<nil>"}, {AtLeastOnce, "abcb", "<nil>"}, {AtLeastOnce, "bbac", "ahead of"},
	} {
		app := validApp()
		app.Rules = map[string]Rule{"out": c.rule}
		a, _ := app.application()
		err := Topics{a, guest.Contents{"out": messages(records(c.found))}}.Holds("out", records("abc"))
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s under rule %d: got %v, want %s", c.found, c.rule, err, c.want)
		}
	}
}
