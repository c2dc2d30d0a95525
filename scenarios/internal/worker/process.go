package worker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/program"
	"github.com/oncesim/oncesim/scenarios/internal/stacks"
)

// Worker runs one script at a time in a child, which it starts when there is none.
type Worker struct {
	Limits Limits
	// Prepare, if set, may change the command that starts a child.
	Prepare func(*exec.Cmd)
	child   *child
}

type child struct {
	cmd      *exec.Cmd
	stdin    io.Closer
	requests *json.Encoder
	outcomes *json.Decoder
	stderr   lastWords
	reported time.Duration
}

// RunFresh runs a script in a process of its own.
func (w *Worker) RunFresh(ctx context.Context, request Request) (*Outcome, error) {
	fresh := Worker{Limits: w.Limits, Prepare: w.Prepare}
	defer fresh.Close()
	return fresh.Run(ctx, request)
}

// Run returns an error only if ctx ends or the environment is broken. A script
// that is bad or that kills the child has an outcome.
func (w *Worker) Run(ctx context.Context, request Request) (*Outcome, error) {
	if w.child == nil && ctx.Err() == nil {
		var err error
		if w.child, err = w.start(); err != nil && ctx.Err() == nil {
			return nil, fmt.Errorf("starting a worker process: %w", err)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := w.child
	defer context.AfterFunc(ctx, func() { _ = c.cmd.Process.Kill() })()
	outcome, err := c.ask(request)
	const ordinaryBytes = 112 << 20
	// An application's runs leave goroutines behind, which must not count against a later run.
	if err != nil || outcome.Died || outcome.Memory > w.Limits.Memory/4+ordinaryBytes {
		w.Close()
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return c.explainCrash(), nil
	case outcome.Error != "":
		return nil, errors.New(outcome.Error)
	}
	c.reported += outcome.CPU
	return outcome, nil
}

// Close ends the child. The next run starts another.
func (w *Worker) Close() {
	if w.child != nil {
		w.child.end()
		w.child = nil
	}
}

func (w *Worker) start() (*child, error) {
	if os.Getenv(environmentKey) != "" {
		return nil, errors.New("this process was itself started as a worker; expected a call of campaign.ServeIfWorker at the start of main")
	}
	path, err := program.Path()
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(path)}
	c.cmd.Args = []string{os.Args[0], "worker"}
	c.cmd.Env = append(os.Environ(), environmentKey+"=1", "GOMAXPROCS=1")
	c.cmd.Stderr = &c.stderr
	if w.Prepare != nil {
		w.Prepare(c.cmd)
	}
	stdin, err := c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	answers := bufio.NewReader(stdout)
	c.stdin, c.requests, c.outcomes = stdin, json.NewEncoder(stdin), json.NewDecoder(answers)
	printed, err := awaitGreeting(answers)
	if err == nil {
		_, err = c.ask(w.Limits)
	}
	if err != nil {
		c.end()
		return nil, fmt.Errorf("%v: %s", c.cmd.ProcessState, bytes.TrimSpace(append(printed, c.stderr.text...)))
	}
	return c, nil
}

// awaitGreeting returns what the child printed before it began to serve, as a test may.
func awaitGreeting(stdout *bufio.Reader) (printed []byte, err error) {
	for {
		line, err := stdout.ReadBytes('\n')
		if bytes.HasSuffix(line, []byte(greeting)) {
			return printed, nil
		}
		printed = append(printed, line...)
		if err != nil {
			return printed, err
		}
	}
}

func (c *child) ask(request any) (*Outcome, error) {
	if err := c.requests.Encode(request); err != nil {
		return nil, err
	}
	var outcome Outcome
	return &outcome, c.outcomes.Decode(&outcome)
}

func (c *child) end() {
	c.stdin.Close()
	_ = c.cmd.Wait() // explainCrash reads the state
}

var crashLine = regexp.MustCompile(`(?m)^(?:fatal error|panic): .*`)

// explainCrash explains a child that ended without a word.
func (c *child) explainCrash() *Outcome {
	state, stderr := c.cmd.ProcessState, string(c.stderr.text)
	cause := state.String()
	if line := crashLine.FindString(stderr); line != "" {
		cause = line
	}
	outcome := death("crash", stacks.WithoutNumbers(cause), "the worker process ended: "+cause, stderr)
	outcome.CPU = max(state.UserTime()+state.SystemTime()-c.reported, 0)
	return outcome
}

// lastWords keeps the start of a crash's report, or else the latest output.
type lastWords struct {
	text    []byte
	crashed bool
}

func (w *lastWords) Write(p []byte) (int, error) {
	const most = 32 << 10
	if !w.crashed || len(w.text) < most {
		w.text = append(w.text, p...)
	}
	if w.crashed {
		return len(p), nil
	}
	if at := crashLine.FindIndex(w.text); at != nil {
		w.text, w.crashed = w.text[at[0]:], true
	} else {
		const kept = 1 << 10
		w.text = w.text[max(len(w.text)-kept, 0):]
	}
	return len(p), nil
}
