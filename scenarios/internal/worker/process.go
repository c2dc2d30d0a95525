package worker

import (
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
	child  *child
}

type child struct {
	cmd      *exec.Cmd
	stdin    io.Closer
	requests *json.Encoder
	outcomes *json.Decoder
	stderr   lastWords
	reported time.Duration
}

// Once runs a script in a fresh process.
func Once(ctx context.Context, limits Limits, request Request) (*Outcome, error) {
	w := Worker{Limits: limits}
	defer w.Close()
	return w.Run(ctx, request)
}

// Run returns an error only if ctx ends or the environment is broken. A script
// that is bad or that kills the child has an outcome.
func (w *Worker) Run(ctx context.Context, request Request) (*Outcome, error) {
	if w.child == nil && ctx.Err() == nil {
		var err error
		if w.child, err = start(w.Limits); err != nil && ctx.Err() == nil {
			return nil, fmt.Errorf("starting a worker process: %w", err)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := w.child
	defer context.AfterFunc(ctx, func() { _ = c.cmd.Process.Kill() })()
	outcome, err := c.ask(request)
	if err != nil || outcome.Died {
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

func start(limits Limits) (*child, error) {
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
	c.stdin, c.requests, c.outcomes = stdin, json.NewEncoder(stdin), json.NewDecoder(stdout)
	if _, err := c.ask(limits); err != nil {
		c.end()
		return nil, fmt.Errorf("%v: %s", c.cmd.ProcessState, bytes.TrimSpace(c.stderr.text))
	}
	return c, nil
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
