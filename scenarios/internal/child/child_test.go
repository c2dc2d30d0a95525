//go:build unix

package child

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// TestMain lets the test binary be a parent that freezes its child, and waits to be killed.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "parent" {
		m.Run()
		return
	}
	cmd := exec.Command("sh", "-c", "sleep 600 & echo >&3; wait")
	started, report, _ := os.Pipe()
	cmd.Stdout, cmd.ExtraFiles = os.Stdout, []*os.File{report}
	p, err := Start(cmd)
	if err != nil {
		panic(err)
	}
	_, _ = started.Read(make([]byte, 1))
	p.Freeze()
	os.Stdout.WriteString("frozen\n")
	time.Sleep(10 * time.Minute)
}

// outlived waits for the end of a pipe, which comes once all who hold it are gone.
func outlived(t *testing.T, pipe *os.File) {
	t.Helper()
	_ = pipe.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(pipe); err != nil {
		t.Errorf("a process is left: %v", err)
	}
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	output, held, _ := os.Pipe()
	defer output.Close()
	parent := exec.Command(os.Args[0], "parent")
	parent.Stdout = held
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	held.Close()
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "frozen\n" {
		t.Errorf("the parent said %q", line)
	}
	_ = parent.Process.Kill()
	_ = parent.Wait()
	outlived(t, output)
}

func TestNothingOutlivesTheChild(t *testing.T) {
	output, held, _ := os.Pipe()
	defer output.Close()
	cmd := exec.Command("sh", "-c", "sleep 600 & exit 3")
	cmd.Stdout = held
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	held.Close()
	if err := p.Wait(); err == nil || err.Error() != "exit status 3" {
		t.Errorf("got %v", err)
	}
	outlived(t, output)
}
