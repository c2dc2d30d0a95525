package faults

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a script, past which it is refused.
const (
	maxScriptBytes = 1 << 20
	maxFaults      = 10_000
	maxSettings    = 1_000
)

// optionalMark ends the line of a fault that may never fire.
const optionalMark = "(optional)"

// DefaultScenario is the scenario of a script that names none.
const DefaultScenario = "pipeline"

var (
	lineEnds      = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	aroundComma   = regexp.MustCompile(`\s*,\s*`)
	digestPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

// ParseFile reads the script in a file, in the built-in language.
func ParseFile(path string) (*Script, error) { return Builtin().ParseFile(path) }

// Parse reads a script in the built-in language. See [Language.Parse].
func Parse(name string, r io.Reader) (*Script, error) { return Builtin().Parse(name, r) }

// ParseFile reads the script in a file.
func (l *Language) ParseFile(path string) (*Script, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return l.Parse(path, file)
}

// Parse reads a script. The name stands for it in error messages. Parse checks
// the grammar; whether a scenario, setting or probe exists is the runner's to say.
func (l *Language) Parse(name string, r io.Reader) (*Script, error) {
	decoded := transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, maxScriptBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(text) > maxScriptBytes {
		return nil, fmt.Errorf("%s: a script may have at most %d bytes", name, maxScriptBytes)
	}
	p := parser{language: l, script: &Script{file: name, Scenario: DefaultScenario, Seed: 1}, seen: map[string]int{}}
	for line := range strings.SplitSeq(lineEnds.Replace(string(text)), "\n") {
		p.line++
		if err := p.parseLine(line); err != nil {
			return nil, p.script.Errorf(p.line, "%w", err)
		}
	}
	if len(p.seen) == 0 {
		return nil, p.script.Errorf(1, `the script is empty; expected "version %d"`, Version)
	}
	return p.script, nil
}

type parser struct {
	language *Language
	script   *Script
	line     int
	// seen holds the line of each statement that may appear only once.
	seen map[string]int
}

func (p *parser) parseLine(line string) error {
	code, comment, commented := strings.Cut(line, "#")
	w := splitWords(code)
	if w.done() {
		if commented && len(p.seen) == 0 {
			p.script.Comment = append(p.script.Comment, strings.TrimSpace(comment))
		}
		return nil
	}
	if len(p.seen) == 0 && w.peek() != "version" {
		return w.expected(fmt.Sprintf(`"version %d" before anything else`, Version))
	}
	switch keyword := w.peek(); keyword {
	case "at", "on", "then":
		p.parseFault(w)
	case "set":
		return p.parseSetting(code)
	case "version", "scenario", "seed", "pinned", "expect", "recorded":
		w.fail(p.once(keyword))
		p.parseHeader(w)
	default:
		return w.expected("version, scenario, seed, set, pinned, expect, recorded, " +
			"or a fault that starts with at, on or then")
	}
	return w.end()
}

func (p *parser) once(statement string) error {
	if first, ok := p.seen[statement]; ok {
		return fmt.Errorf("%q is already on line %d; expected it once", statement, first)
	}
	p.seen[statement] = p.line
	return nil
}

func (p *parser) parseHeader(w *words) {
	s := p.script
	switch w.keyword("a statement") {
	case "version":
		if version := w.number("the format's version", 0, math.MaxUint64); version != Version {
			w.fail(fmt.Errorf("the script has version %d; expected %d, the only one this build reads", version, Version))
		}
	case "scenario":
		s.Scenario, s.ScenarioLine = w.keyword("a scenario's name"), p.line
	case "seed":
		s.Seed = w.number("a seed", 0, math.MaxUint64)
	case "pinned":
		s.Pinned, s.PinnedLine = int(w.number("a revision of the settings", 1, math.MaxInt32)), p.line
	case "expect":
		s.Expect.Verdict, s.ExpectLine = w.oneOf("ok", "violation", "undecided"), p.line
		for s.Expect.Verdict == "violation" && !w.done() {
			s.Expect.Kinds = append(s.Expect.Kinds, w.keyword("a kind of violation"))
		}
	case "recorded":
		w.oneOf("build")
		s.Recorded.Build = w.word("a build")
		w.oneOf("digest")
		if !digestPattern.MatchString(w.peek()) {
			w.fail(w.expected("a digest of 16 hexadecimal digits"))
		}
		s.Recorded.Digest = w.keyword("a digest")
	}
}

// parseSetting takes "set name value", and "set name=value" as --set has it.
func (p *parser) parseSetting(code string) error {
	w := splitWords(aroundComma.ReplaceAllString(strings.Replace(code, "=", " ", 1), ","))
	w.oneOf("set")
	setting := Setting{Name: w.keyword("a setting's name"), Line: p.line}
	setting.Value = w.keyword("a value for " + quote(setting.Name))
	w.fail(p.once("set " + setting.Name))
	if len(p.script.Settings) == maxSettings {
		w.fail(fmt.Errorf("a script may have at most %d settings", maxSettings))
	}
	p.script.Settings = append(p.script.Settings, setting)
	return w.end()
}

func (p *parser) parseFault(w *words) {
	if len(p.script.Faults) == maxFaults {
		w.fail(fmt.Errorf("a script may have at most %d faults", maxFaults))
	}
	f := Fault{Optional: w.acceptLast(optionalMark), Line: p.line}
	f.Trigger = parseTrigger(w)
	w.oneOf(":")
	spec, ok := p.language.spec(Kind(w.peek()))
	if !ok {
		w.fail(w.expected("a fault (" + names(p.language.Kinds()) + ")"))
	}
	if w.err != nil {
		return
	}
	f.Kind = Kind(w.keyword("a fault"))
	parseClauses(w, spec, &f)
	if err := w.end(); err != nil {
		w.err = fmt.Errorf("%w; the form is %q", err, spec.usage())
	}
	w.fail(p.language.Validate(f))
	p.script.Faults = append(p.script.Faults, f)
}

func parseTrigger(w *words) Trigger {
	then := w.accept("then")
	if !then && w.accept("at") {
		if w.accept("event") {
			return Trigger{Kind: AtEvent, Count: w.number("an event number", 1, math.MaxInt64)}
		}
		return Trigger{Kind: AtTime, Time: w.duration()}
	}
	w.oneOf("on")
	t := Trigger{Kind: OnProbe, Count: 1, Then: then}
	switch {
	case w.accept("request"):
		t.Kind, t.Name = OnRequest, parseAPI(w)
	case w.accept("reply"):
		t.Kind, t.Name = OnReply, parseAPI(w)
	case w.accept("call"):
		t.Kind, t.Name = OnCall, w.keyword("a service's name")
	case w.accept("return"):
		t.Kind, t.Name = OnReturn, w.keyword("a service's name")
	case w.accept("raft"):
		t.Kind = OnRaft
		t.Name, t.Group = parseRaft(w)
	default:
		t.Name = w.keyword(`a probe, "call", "return", "raft", "request" or "reply"`)
	}
	if next := w.peek(); next != ":" && next != "after" {
		t.Count = w.number(`":" or a count`, 1, math.MaxInt64)
	}
	if w.accept("after") {
		t.Time = w.duration()
	}
	return t
}

func parseAPI(w *words) string {
	_, name, ok := findAPI(w.peek())
	if !ok {
		w.fail(w.expected("a Kafka API such as Produce or EndTxn, or " + PeerAPI))
	}
	w.word("an API")
	return name
}

func parseClauses(w *words, spec Spec, f *Fault) {
	if spec.has(hasSeed) {
		f.Seed = w.number("a seed", 0, math.MaxUint64)
	}
	if spec.has(hasError) && !w.done() && w.peek() != "for" {
		f.Error = strings.ToUpper(w.word("an error"))
	}
	if spec.has(HasTarget) {
		f.Target = parseTarget(w)
	}
	if spec.has(hasTo) {
		w.oneOf("to")
		f.To = parseTarget(w)
	}
	if spec.has(HasBy) {
		w.oneOf("by")
		f.By = w.duration()
	}
	if spec.has(HasPercent) {
		w.oneOf("by")
		f.Percent = w.percent()
	}
	if spec.has(HasNumber) {
		w.oneOf("by")
		f.Number = int(w.number("an amount", 1, math.MaxInt32))
	}
	if spec.has(HasEvery) {
		w.oneOf("every")
		f.Every = w.duration()
	}
	if spec.has(HasFor) || spec.has(MayLast) && !w.done() {
		w.oneOf("for")
		f.For = w.duration()
		if f.For == 0 {
			w.fail(errors.New(`expected a time above zero after "for"`))
		}
	}
}

func parseTarget(w *words) Target {
	t := Target{Role: Role(w.peek())}
	if !t.Role.known() {
		w.fail(w.expected("a target (" + names(Roles()) + ")"))
	}
	w.word("a target")
	switch {
	case t.Role == Node:
		t.Index = int(w.number("a node's id", 1, math.MaxInt32))
	case t.Role == Leader && strings.Contains(w.peek(), "/"):
		topic, index, _ := strings.Cut(w.word("a partition"), "/")
		number := splitWords(index)
		t.Name, t.Index = topic, int(number.number("a partition's number", 0, math.MaxInt32))
		w.fail(number.err)
		if topic == "" {
			w.fail(errors.New(`expected a topic before "/"`))
		}
	case t.Role == Client && !w.done() && !isClauseWord(w.peek()):
		t.Name = w.keyword("a client's name")
	}
	return t
}

func isClauseWord(word string) bool {
	return word == "for" || word == "to" || word == "by" || word == "every"
}

func names(infos []Info) string {
	list := make([]string, len(infos))
	for i, info := range infos {
		list[i] = info.Name
	}
	return strings.Join(list, ", ")
}
