package remote

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// action is something done to a node. The values are what a fault command sees.
type action string

const (
	kill    action = "kill"
	stop    action = "stop"
	restart action = "restart"
	pause   action = "pause"
	resume  action = "resume"
)

// actionTimeout is generous, because a command may wait for a node to serve.
const actionTimeout = 3 * time.Minute

// operator does things to the nodes of a cluster.
type operator interface {
	do(a action, node int32, address string) error
}

// faultCommand is a user's shell command. What the cluster says of its nodes
// reaches it through the environment, never through the command's text.
type faultCommand struct {
	text    string
	scratch string
}

func (c faultCommand) do(a action, node int32, address string) error {
	ctx, cancel := context.WithTimeout(context.Background(), actionTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", c.text)
	if runtime.GOOS == "windows" {
		cmd = exec.CommandContext(ctx, "cmd", "/C", c.text)
	}
	cmd.SysProcAttr = ownGroup()
	cmd.Env = append(os.Environ(),
		"ONCESIM_ACTION="+string(a), "ONCESIM_NODE="+strconv.Itoa(int(node)), "ONCESIM_ADDRESS="+address)
	// A file, because a broker that the command starts would hold a pipe open.
	output, err := os.CreateTemp(c.scratch, "command-")
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the fault command failed to %s node %d: %w\n%s", a, node, err, tail(output.Name()))
	}
	return nil
}

// tail returns the end of a log, or nothing if it cannot be read.
func tail(path string) string {
	const size = 2000
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	// On a shorter file this fails, and leaves the position at the start.
	_, _ = f.Seek(-size, io.SeekEnd)
	text, _ := io.ReadAll(io.LimitReader(f, size))
	return strings.TrimSpace(string(text))
}
