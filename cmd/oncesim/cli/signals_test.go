//go:build unix

package cli

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

// start runs a command line in a process of its own, and returns all that it prints.
func start(t *testing.T, args ...string) (*exec.Cmd, io.Closer, *bufio.Reader) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	output, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd, output, bufio.NewReader(output)
}

func await(t *testing.T, output *bufio.Reader, text string) {
	t.Helper()
	for line, all := "", ""; !strings.Contains(line, text); all += line {
		var err error
		if line, err = output.ReadString('\n'); err != nil {
			t.Fatalf("no %q in:\n%s%s", text, all, line)
		}
	}
}

func TestAnInterruptedSweepIsSummedUp(t *testing.T) {
	t.Chdir(t.TempDir())
	cmd, _, output := start(t, strings.Fields("run --jobs 1 --seeds 1..100000"+quick)...)
	await(t, output, "seed 1:")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	rest, _ := io.ReadAll(output)
	mentions(t, string(rest), "..100000 goes on", "median run")
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != int(exitUndecided) {
		t.Errorf("it ended with %v", cmd.ProcessState)
	}
}

func TestAnAbandonedVerifyUndoesItsFaults(t *testing.T) {
	t.Chdir(t.TempDir())
	// The child would inherit a hangup that nohup had turned off.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	address := unusedAddress(t)
	_, _, node := start(t, "serve", "--nodes", "1", "--listen", address, "--log-level", "error")
	await(t, node, "ready")
	t.Setenv(passwordVariable, "unasked")
	_, stderr := oncesim(t, 2, "verify --user a --bootstrap "+address)
	mentions(t, stderr, "expected no --user")

	write(t, "pause.sim", "version 1\nat 0s: pause node 1\nat 500ms: kill client\n")
	cmd, pipe, output := start(t, "verify", "pause.sim", "--for", "10m", "--bootstrap", address, "--fault-command", "echo $ONCESIM_ACTION >> actions")
	await(t, output, "pause")
	pipe.Close()
	time.Sleep(time.Second) // for the next line of progress to meet the closed pipe
	_ = cmd.Process.Signal(syscall.SIGHUP)
	_ = cmd.Wait()
	if actions := read(t, "actions"); actions != "pause\nresume\n" {
		t.Errorf("it ended with %v after %q", cmd.ProcessState, actions)
	}
}

// The fault command here signals as timeout(1) does: first the process, and then its whole group.
func TestAVerifyThatTimesOutUndoesItsFaults(t *testing.T) {
	t.Chdir(t.TempDir())
	address := unusedAddress(t)
	_, _, node := start(t, "serve", "--nodes", "1", "--listen", address, "--log-level", "error")
	await(t, node, "ready")
	write(t, "pause.sim", "version 1\nat 0s: pause node 1\n")
	const command = `if [ $ONCESIM_ACTION = pause ]; then kill $PPID; sleep 0.02; kill -s TERM -- -$PPID; fi
		echo $ONCESIM_ACTION >> actions`
	cmd := exec.CommandContext(t.Context(), os.Args[0],
		"verify", "pause.sim", "--for", "10m", "--bootstrap", address, "--fault-command", command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, _ := cmd.CombinedOutput()
	if actions := read(t, "actions"); actions != "pause\nresume\n" || cmd.ProcessState.ExitCode() != 2 {
		t.Errorf("it ended with %v after %q:\n%s", cmd.ProcessState, actions, output)
	}
}
