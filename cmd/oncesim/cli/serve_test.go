package cli

import (
	"bufio"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
)

// TestMain lets the test binary stand in for oncesim, which is how verify starts its nodes.
func TestMain(m *testing.M) {
	campaign.ServeIfWorker()
	if len(os.Args) > 1 && slices.Contains([]string{"serve", "run", "verify", "campaign", "merge"}, os.Args[1]) {
		Main(scenarios.Suite{})
	}
	os.Exit(m.Run())
}

func TestServeIsReadyAndStopsOnSIGTERM(t *testing.T) {
	dir, address := t.TempDir(), unusedAddress(t)
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], "serve", "--nodes", "1", "--dir", dir, "--listen", address, "--log-format", "json")
	cmd.Stderr = &log
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready "+address+"\n" {
		t.Fatalf("the first line is %q", line)
	}
	_, stderr := oncesim(t, 2, "serve --nodes 1 --listen "+address+" --dir "+dir)
	mentions(t, stderr, "in use by another oncesim serve")

	if err = cmd.Process.Signal(syscall.SIGTERM); err == nil {
		err = cmd.Wait()
	}
	if events := jsonLines(t, log.String()); err != nil || events[len(events)-1]["msg"] != "stopped" {
		t.Errorf("ended with %v:\n%s", err, &log)
	}
}

func TestServeRefusesBadFlags(t *testing.T) {
	// A folder that serve must refuse, so that no case can get as far as listening.
	t.Chdir(t.TempDir())
	write(t, "notes.txt", "")
	for flags, want := range map[string]string{
		"":                          "not an oncesim data folder",
		"--max-connections 0":       "--max-connections is 0",
		"--tick -1s":                "--tick is -1s",
		"--transaction-version 3":   "from 1 to 2",
		"--topic-default retention": "expected NAME=VALUE",
		"--log-level loud":          "expected debug",
		"--users notes.txt":         "no users",
		"--tls-cert notes.txt":      "both --tls-cert and --tls-key",
		"--listen 192.0.2.1:9092":   "beyond loopback",
	} {
		_, stderr := oncesim(t, 2, "serve --dir . "+flags)
		mentions(t, stderr, want)
	}
}
