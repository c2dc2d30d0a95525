package app

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
	"unicode"

	"github.com/oncesim/oncesim/scenarios/internal/child"
)

// launch is what one real process starts from.
type launch struct {
	*program
	name, bootstrap string
	// dir is the worker's, which wipe empties first.
	dir, logPath string
	wipe         bool
	// now is the date in the world.
	now time.Time
}

func (l launch) start() (*child.Process, error) {
	state, temporary := filepath.Join(l.dir, "state"), filepath.Join(l.dir, "tmp")
	if l.wipe {
		if err := os.RemoveAll(l.dir); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.MkdirAll(state, 0o700), os.MkdirAll(temporary, 0o700)); err != nil {
		return nil, err
	}
	log, err := os.Create(l.logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	placeholders := strings.NewReplacer("{bootstrap}", l.bootstrap, "{dir}", state, "{instance}", l.name)
	cmd := exec.Command(l.Command[0])
	for _, arg := range l.Command[1:] {
		cmd.Args = append(cmd.Args, placeholders.Replace(arg))
	}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(os.Environ(),
		"ONCESIM_BOOTSTRAP="+l.bootstrap, "ONCESIM_DIR="+state, "ONCESIM_INSTANCE="+l.name,
		// Kafka Streams keeps its state in the temporary folder unless it is told otherwise.
		"TMPDIR="+temporary, "JAVA_TOOL_OPTIONS="+javaOptions(temporary),
		// Otherwise a killed instance takes its last lines with it.
		"PYTHONUNBUFFERED=1")
	cmd.Env = append(cmd.Env, l.fasterClock()...)
	return child.Start(cmd)
}

// javaOptions suit a JVM that lives for seconds and is then killed. The user's own come last, and win.
func javaOptions(temporary string) string {
	ours := `-Djava.io.tmpdir="` + temporary + `" -XX:TieredStopAtLevel=1 -XX:-UsePerfData `
	return strings.TrimSpace(ours + os.Getenv("JAVA_TOOL_OPTIONS"))
}

// fasterClock has libfaketime start the program's clock at the world's, and run it as fast.
func (l launch) fasterClock() []string {
	if l.Speed == 1 {
		return nil
	}
	clock := fmt.Sprintf("FAKETIME=%+d x%d", time.Until(l.now).Round(time.Second)/time.Second, l.Speed)
	if runtime.GOOS == "darwin" {
		return []string{clock, "DYLD_INSERT_LIBRARIES=" + l.faketime, "DYLD_FORCE_FLAT_NAMESPACE=1"}
	}
	return []string{clock, "LD_PRELOAD=" + strings.TrimSpace(l.faketime+" "+os.Getenv("LD_PRELOAD"))}
}

func findFaketime() (string, error) {
	const variable = "ONCESIM_FAKETIME"
	if path := os.Getenv(variable); path != "" {
		if _, err := os.Stat(path); err != nil {
			return "", fmt.Errorf("%s: %w", variable, err)
		}
		return filepath.Abs(path)
	}
	for _, name := range []string{"libfaketimeMT.so.1", "libfaketime.1.dylib"} {
		for _, dir := range []string{"/usr/lib/*", "/usr/lib*", "/usr/local/lib", "/opt/homebrew/lib"} {
			if found, _ := filepath.Glob(filepath.Join(dir, "*faketime", name)); len(found) > 0 {
				return found[0], nil
			}
		}
	}
	return "", errors.New(`--speed needs libfaketime: install it with "apt-get install libfaketime", ` +
		`"dnf install libfaketime" or "brew install libfaketime", or set ` + variable + " to its libfaketimeMT.so.1")
}

// readLog returns the end of a file.
func readLog(path string) string {
	const most = 256 << 10
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	notice := ""
	if skipped, err := f.Seek(-most, io.SeekEnd); err == nil {
		notice = fmt.Sprintf("[the first %d bytes are left out]\n", skipped)
	}
	text, _ := io.ReadAll(io.LimitReader(f, most))
	return notice + strings.ToValidUTF8(string(text), "\ufffd")
}

// lastLines quotes the end of a log for a terminal. It leaves out all but the first
// frames of a Java stack, which would crowd out the message above them.
func lastLines(log string) string {
	const most, mostFrames, mostColumns = 20, 2, 400
	var lines []string
	frames := 0
	for line := range strings.Lines(log) {
		frames++
		if !strings.HasPrefix(line, "\tat ") {
			frames = 0
		}
		line = strings.Map(func(r rune) rune {
			if unicode.IsGraphic(r) || r == '\t' {
				return r
			}
			return -1
		}, line)
		if line != "" && frames <= mostFrames && !strings.HasPrefix(line, "Picked up JAVA_TOOL_OPTIONS") {
			lines = append(lines, fmt.Sprintf("  | %.*s", mostColumns, line))
		}
	}
	return strings.Join(lines[max(0, len(lines)-most):], "\n")
}
