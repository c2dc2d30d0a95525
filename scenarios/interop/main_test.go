//go:build interop

package interop

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds each wait for a condition. Only a failure spends it.
const patience = 3 * time.Minute

// buildDir holds what the tests compile, once for all of them.
var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "oncesim-interop-build-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	defer func() { _ = os.RemoveAll(buildDir) }()
	m.Run()
}

var oncesimBinary = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(buildDir, "oncesim")
	_, err := output("", "go", "build", "-o", binary, "../../cmd/oncesim")
	return binary, err
})

// installed returns the folder of a part of ./install. Tests ask for it before
// they start any traffic, since the first to ask may wait for a download.
func installed(tb testing.TB, part string) string {
	tb.Helper()
	return must(output("", "./install", part))(tb)
}

// A javaClient is the class path of our programs with one release of Kafka's libraries.
type javaClient string

func kafka3(tb testing.TB) javaClient { return withPrograms(tb, "3") }
func kafka4(tb testing.TB) javaClient { return withPrograms(tb, "4") }

func withPrograms(tb testing.TB, release string) javaClient {
	return javaClient(installed(tb, "programs"+release) + ":" + installed(tb, "streams"+release) + "/*")
}

// java returns the command line of one of our Java programs, on a small JVM that starts quickly.
func (c *cluster) java(client javaClient, class string, args ...string) []string {
	return append([]string{
		"java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-Djava.io.tmpdir=" + c.dir, // RocksDB unpacks a library there, which a killed JVM leaves behind.
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-cp", string(client), class, "bootstrap.servers=" + c.bootstrap(),
	}, args...)
}

// output runs a command to its end and returns what it printed.
func output(stdin, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return strings.TrimSpace(stdout.String()), fmt.Errorf("%s %s: %w\n%s%s", name, strings.Join(args, " "), err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// must unwraps a result: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		check(tb, err)
		return value
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// countFromEnv reads a positive number from an environment variable.
func countFromEnv(tb testing.TB, name string, fallback int) int {
	tb.Helper()
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		tb.Fatalf("%s is %q, expected a positive number", name, text)
	}
	return n
}
