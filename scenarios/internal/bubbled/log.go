package bubbled

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/debug"
	"time"

	"github.com/oncesim/oncesim/sim"
)

// mostLogBytes is how much of a log's end the report keeps.
const mostLogBytes = 1 << 20

// Lines writes to standard error, and marks each line with the run's time and with its own text.
type Lines string

func (source Lines) Write(p []byte) (int, error) {
	var marked []byte
	for line := range bytes.Lines(p) {
		marked = fmt.Appendf(marked, "%9.4fs %s: %s\n",
			time.Since(sim.DefaultEpoch()).Seconds(), string(source), bytes.TrimSuffix(line, []byte("\n")))
	}
	_, err := os.Stderr.Write(marked)
	return len(p), err
}

// standardLog is the output of package log, and so of slog's default logger.
type standardLog struct{ terminal *os.File }

func (s standardLog) Write(p []byte) (int, error) {
	// The process ends after log.Fatal, and must not do so without a word.
	if stack := debug.Stack(); bytes.Contains(stack, []byte("\nlog.Fatal")) {
		return s.terminal.Write(p)
	}
	return Lines("log").Write(p)
}

// showsLog is true when a person watches one run, or asks for the log.
func showsLog() bool {
	return os.Getenv("ONCESIM_LOG") != "" || os.Getenv("ONCESIM_TRACE") != "" || os.Getenv("ONCESIM_SCRIPT") != ""
}

// capture returns the end of what the process prints while run runs, none of which reaches the terminal.
func capture(run func()) (printed string, err error) {
	file, err := os.CreateTemp("", "oncesim-*.log")
	if err != nil {
		return "", fmt.Errorf("keeping the application's log: %w", err)
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()

	// The files themselves change, and not the variables, since a logger may have been given one long ago.
	stdout, stderr, logOutput := *os.Stdout, *os.Stderr, log.Writer()
	*os.Stdout, *os.Stderr = *file, *file
	log.SetOutput(standardLog{&stderr})
	defer func() {
		*os.Stdout, *os.Stderr = stdout, stderr
		log.SetOutput(logOutput)
	}()
	run()

	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return "", err
	}
	skipped := max(0, size-mostLogBytes)
	text, err := io.ReadAll(io.NewSectionReader(file, skipped, mostLogBytes))
	if skipped > 0 {
		return fmt.Sprintf("(the first %d bytes are left out)\n%s", skipped, text), err
	}
	return string(text), err
}
