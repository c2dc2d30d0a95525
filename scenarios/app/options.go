package app

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/app/internal/compare"
	"github.com/oncesim/oncesim/scenarios/app/internal/input"
)

// Options say what to test. The lists of texts are spelt as the flags of "oncesim app" are.
type Options struct {
	// Command starts one instance. {bootstrap}, {dir} and {instance} in it are replaced.
	Command []string
	// Inputs are TOPIC=FILE, and Outputs TOPIC=RULE.
	Inputs, Outputs []string
	// Topics are created too, for a program that expects more than those.
	Topics []string
	// Ignored are fields of JSON values to leave out of comparisons, as FIELD or TOPIC=FIELD.
	Ignored []string
	// Judge is a shell command that judges the outputs whose rule is "judge".
	Judge string
	// Listen is the one address at which the program looks for a broker, if that is fixed.
	Listen string
	// Settings are fixed in every seed.
	Settings []faults.Setting
	// Speed is how many times as fast as the wall clock time passes. Zero means 1.
	Speed int
	// Jobs is how many runs go side by side. Zero means 1.
	Jobs int
	// Trace receives the events of the runs with faults.
	Trace io.Writer
	// Progress, if set, hears what a test turns to. Runs may call it in parallel.
	Progress func(line string)
}

// MaxSpeed bounds [Options.Speed].
const MaxSpeed = 20

// judged is the rule of an output that the user's command judges.
const judged compare.Rule = "judge"

// output is a topic that the program writes, and how it is compared.
type output struct {
	topic   string
	rule    compare.Rule
	ignored []string
}

// tally has the command's topics keep every record, which shows when they change.
func (o output) tally() *compare.Tally {
	if o.rule == judged {
		return compare.NewTally(compare.All, o.ignored)
	}
	return compare.NewTally(o.rule, o.ignored)
}

// program is the options, checked and read.
type program struct {
	Options
	inputs  []string
	records []input.Record
	outputs []output
	// topics are all that a run creates.
	topics []string
	// faketime is the path of that library, if time passes faster.
	faketime string
}

func newProgram(o Options) (p *program, err error) {
	p = &program{Options: o}
	p.Speed, p.Jobs = max(p.Speed, 1), max(p.Jobs, 1)
	for _, step := range []func() error{p.checkCommand, p.readOutputs, p.readIgnored, p.readInputs, p.checkListen} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for _, name := range p.Topics {
		if err := p.addTopic("--topic", name); err != nil {
			return nil, err
		}
	}
	if p.Speed > 1 {
		p.faketime, err = findFaketime()
	}
	return p, err
}

func (p *program) checkCommand() error {
	if len(p.Command) == 0 {
		return errors.New("expected the program after --, as in: -- java -jar app.jar {bootstrap}")
	}
	_, err := exec.LookPath(p.Command[0])
	switch {
	case err == nil:
		return nil
	case strings.Contains(p.Command[0], " "):
		return fmt.Errorf("the program cannot start: %w; it runs without a shell, so give each word by itself", err)
	}
	return fmt.Errorf("the program cannot start: %w", err)
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func (p *program) addTopic(flag, name string) error {
	if !topicName.MatchString(name) || strings.HasPrefix(name, "__") || name == "." || name == ".." {
		return fmt.Errorf("%s: expected a topic of letters, digits, dots, dashes and underscores, found %q", flag, name)
	}
	if !slices.Contains(p.topics, name) {
		p.topics = append(p.topics, name)
	}
	return nil
}

func (p *program) readOutputs() error {
	const rules = "all (the same records), last (the same last value for each key), " +
		"sum (the same total for each key) or judge (by the command of --judge)"
	if len(p.Outputs) == 0 {
		return errors.New("expected --output TOPIC=RULE, where RULE is " + rules)
	}
	for _, text := range p.Outputs {
		topic, word, hasRule := strings.Cut(text, "=")
		o := output{topic: strings.TrimSpace(topic), rule: compare.Rule(strings.ToLower(strings.TrimSpace(word)))}
		if !hasRule && p.Judge != "" {
			o.rule = judged
		}
		switch {
		case o.rule != judged && o.rule.Text() == "":
			return fmt.Errorf("--output: expected TOPIC=RULE, found %q; RULE is %s", text, rules)
		case o.rule == judged && p.Judge == "":
			return fmt.Errorf("--output %s: expected --judge COMMAND too", text)
		case p.isOutput(o.topic):
			return fmt.Errorf("--output: expected one rule for %s, found two", o.topic)
		}
		if err := p.addTopic("--output", o.topic); err != nil {
			return err
		}
		p.outputs = append(p.outputs, o)
	}
	if p.Judge != "" && !slices.ContainsFunc(p.outputs, func(o output) bool { return o.rule == judged }) {
		return errors.New("--judge: expected an --output TOPIC=judge for it to judge")
	}
	return nil
}

func (p *program) isOutput(topic string) bool {
	return slices.ContainsFunc(p.outputs, func(o output) bool { return o.topic == topic })
}

func (p *program) readIgnored() error {
	for _, text := range p.Ignored {
		topic, field, hasTopic := strings.Cut(text, "=")
		if !hasTopic {
			field = text
		}
		if field == "" || hasTopic && !p.isOutput(topic) {
			return fmt.Errorf("--ignore: expected FIELD, or TOPIC=FIELD with a topic of --output, found %q", text)
		}
		for i := range p.outputs {
			if o := &p.outputs[i]; !hasTopic || o.topic == topic {
				o.ignored = append(o.ignored, field)
			}
		}
	}
	return nil
}

func (p *program) readInputs() (err error) {
	if len(p.Inputs) == 0 {
		return errors.New("expected --input TOPIC=FILE")
	}
	var files []input.File
	for _, text := range p.Inputs {
		topic, path, _ := strings.Cut(text, "=")
		topic = strings.TrimSpace(topic)
		switch {
		case path == "":
			return fmt.Errorf("--input: expected TOPIC=FILE, found %q", text)
		case p.isOutput(topic):
			return fmt.Errorf("--input: %s is an output too; expected only the program to write there", topic)
		}
		if err := p.addTopic("--input", topic); err != nil {
			return err
		}
		if !slices.Contains(p.inputs, topic) {
			p.inputs = append(p.inputs, topic)
		}
		files = append(files, input.File{Topic: topic, Path: path})
	}
	p.records, err = input.Read(files)
	return err
}

func (p *program) checkListen() error {
	if p.Listen == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(p.Listen)
	if number, _ := strconv.Atoi(port); err != nil || host == "" || number < 1 {
		return fmt.Errorf("--listen: expected HOST:PORT, such as localhost:9092, found %q", p.Listen)
	}
	listener, err := net.Listen("tcp", p.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	p.Jobs = 1
	return listener.Close()
}
