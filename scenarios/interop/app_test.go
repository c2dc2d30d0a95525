//go:build interop

package interop

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// An appCase is one command line of oncesim app, and how it must end.
type appCase struct {
	name    string
	args    func(testing.TB) []string
	code    int
	printed string
}

func streamsApp(flags, release, class string, settings ...string) func(testing.TB) []string {
	return func(tb testing.TB) []string {
		dir := installed(tb, "apps"+release)
		path := dir + ":" + dir + "/lib/*"
		command := []string{"--", "java", "-Xmx256m", "-XX:+UseSerialGC", "-cp", path, class, "{bootstrap}"}
		return slices.Concat(strings.Fields(flags), command, settings)
	}
}

func pythonApp(flags string, args ...string) func(testing.TB) []string {
	return func(tb testing.TB) []string {
		command := []string{"--", installed(tb, "python") + "/bin/python", "python/shout.py"}
		return slices.Concat(strings.Fields(flags), command, args)
	}
}

const (
	countFlags = "--input text-input=apps/lines.txt --output word-counts-output=last"
	shoutFlags = "--input in=apps/lines.txt --output out=all"
	shopFlags  = "--input customers=apps/customers.jsonl --input orders=apps/orders.jsonl " +
		"--output enriched=last --ignore joined_at --output activity=last --output bills=sum"
)

// TestAppPasses has one seed of the word count, or with ONCESIM_APP_SEEDS=A..B those of every correct program.
func TestAppPasses(t *testing.T) {
	cases := []appCase{
		{name: "count-4.x", args: streamsApp(countFlags, "4", "WordCount")},
		{name: "count-3.7", args: streamsApp(countFlags, "3", "WordCount")},
		{name: "count-streams-protocol", args: streamsApp(countFlags, "4", "WordCount", "group.protocol=streams")},
		{name: "shop", args: streamsApp(shopFlags, "4", "Shop", "num.standby.replicas=1")},
		{name: "python", args: pythonApp(shoutFlags)},
	}
	seeds := os.Getenv("ONCESIM_APP_SEEDS")
	if seeds == "" {
		cases, seeds = cases[:1], "1"
	}
	runApps(t, cases, "--seeds", seeds)
}

// TestAppCatches runs the default seeds of each mistake.
func TestAppCatches(t *testing.T) {
	if os.Getenv("ONCESIM_APP_SEEDS") == "" {
		t.Skip("takes minutes; set ONCESIM_APP_SEEDS")
	}
	runApps(t, []appCase{
		{"at-least-once", streamsApp(countFlags, "4", "WordCount", "processing.guarantee=at_least_once"),
			1, "outside a transaction"},
		{"heap", streamsApp(countFlags, "4", "HeapCount"), 1, "where a fault-free run has the last value"},
		{"offsets-apart", pythonApp(shoutFlags, "--offsets-apart"), 1, "commits its offsets outside the transaction"},
		{"empty-output", pythonApp(shoutFlags + " --output other=all --set settle-seconds=1"),
			3, "nothing was committed to other"},
	})
}

func runApps(t *testing.T, cases []appCase, flags ...string) {
	t.Parallel()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			args := slices.Concat([]string{"app", "--shrink-for", "0", "--out", t.ArtifactDir()}, flags, c.args(t))
			cmd := exec.CommandContext(t.Context(), must(oncesimBinary())(t), args...)
			var stdout, stderr strings.Builder
			cmd.Stdout, cmd.Stderr = &stdout, &stderr
			if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
				check(t, err)
			}
			t.Log("\n" + stdout.String())
			if code := cmd.ProcessState.ExitCode(); code != c.code || !strings.Contains(stdout.String(), c.printed) {
				t.Errorf("expected exit code %d and %q, got %d\n%s", c.code, c.printed, code, &stderr)
			}
		})
	}
}
