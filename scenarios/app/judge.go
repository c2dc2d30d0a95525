package app

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/child"
)

// askJudge has the user's command judge a run's output. Its exit code 1 is a violation.
func (r *run) askJudge(ctx context.Context, result *Result) error {
	const check = "judge"
	dir, err := os.MkdirTemp("", "oncesim-judge-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	got, expected := filepath.Join(dir, "output"), filepath.Join(dir, "expected")
	faultFree := result.History
	if r.reference != nil {
		faultFree = r.reference.history
	}
	if err := errors.Join(r.writeOutputs(got, result.History), r.writeOutputs(expected, faultFree)); err != nil {
		return err
	}
	cmd := exec.Command("/bin/sh", "-c", r.Judge)
	cmd.Env = append(os.Environ(), "ONCESIM_OUTPUT="+got, "ONCESIM_EXPECTED="+expected)
	limited, cancel := context.WithTimeout(ctx, r.seconds("patience-seconds"))
	defer cancel()
	printed, err := runToEnd(limited, cmd, filepath.Join(dir, "log"))
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		result.Checks = append(result.Checks, checker.CheckResult{Name: check, Verdict: checker.OK, Ops: 1})
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case limited.Err() != nil:
		return fmt.Errorf("--judge did not end within %v", r.seconds("patience-seconds"))
	case exited && exit.ExitCode() == 1:
		result.Add(checker.Violation{
			Check: check, Kind: checker.WrongOutput, Summary: "The command of --judge refused the output.",
			Promise: "The committed output passes the command of --judge.",
		})
		result.Judged, result.Signature = lastLines(printed), check+"/"+string(checker.WrongOutput)
		result.Log = "===== the judge =====\n" + printed + "\n" + result.Log
	default:
		return fmt.Errorf("--judge: %w; expected exit status 0 to pass or 1 to refuse\n%s", err, lastLines(printed))
	}
	return nil
}

func runToEnd(ctx context.Context, cmd *exec.Cmd, logPath string) (printed string, err error) {
	log, err := os.Create(logPath)
	if err != nil {
		return "", err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	process, err := child.Start(cmd)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, process.Kill)()
	err = process.Wait()
	return readLog(logPath), err
}

// writeOutputs writes TOPIC.jsonl for each output, by partition and offset.
func (p *program) writeOutputs(dir string, h *model.History) error {
	type line struct {
		Partition int32                `json:"partition"`
		Offset    int64                `json:"offset"`
		Key       model.Bytes          `json:"key"`
		Value     model.Bytes          `json:"value"`
		Headers   []model.RecordHeader `json:"headers,omitzero"`
		Timestamp int64                `json:"timestamp"`
	}
	err := os.MkdirAll(dir, 0o777)
	for _, o := range p.outputs {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		for _, read := range finalReads(h.Ops, o.topic) {
			for _, r := range read.Records {
				next := line{read.Partition, r.Offset, r.Key, r.Value, r.Headers, r.Timestamp}
				err = errors.Join(err, encoder.Encode(next))
			}
		}
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, o.topic+".jsonl"), text.Bytes(), 0o666))
	}
	return err
}
