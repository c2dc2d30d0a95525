//go:build linux

package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// nightlyPods runs what the pods of .kubernetes/nightly.yaml run, in two shards, on a folder for the volume.
type nightlyPods struct {
	t                *testing.T
	manifest, script string
}

func newNightlyPods(t *testing.T) nightlyPods {
	folder, err := filepath.Abs("../../../.kubernetes")
	if err != nil {
		t.Fatal(err)
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	bin := t.TempDir()
	if err := os.Symlink(program, filepath.Join(bin, "oncesim")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Chdir(t.TempDir())
	p := nightlyPods{t: t, manifest: read(t, filepath.Join(folder, "nightly.yaml"))}
	p.script = filepath.Join(folder, p.field(`command: \[(.*)\]`))
	return p
}

func (p nightlyPods) field(pattern string) string {
	p.t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(p.manifest)
	if found == nil {
		p.t.Fatalf("the manifest has nothing like %s", pattern)
	}
	return found[1]
}

// start runs a pod of the job whose UID begins with id. The flags override the manifest's.
func (p nightlyPods) start(id string, shard int, flags string) (*exec.Cmd, *bufio.Reader) {
	p.t.Helper()
	args := strings.Split(p.field(`args: \[(.*)\]`), ", ")
	args = append(args, strings.Fields("--jobs 1 --scenario pipeline --no-shrink --no-replay"+quick+" "+flags)...)
	cmd := exec.CommandContext(p.t.Context(), p.script, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = os.Environ()
	for name, value := range map[string]string{
		"JOB_NAME": "job", "JOB_UID": id + "-7d1c-4f0e-9a55-0c6b1f2e3d4a", "SHARD": fmt.Sprint(shard), "SHARDS": "2",
		"KEEP_DAYS": p.field(`KEEP_DAYS, value: "(\d+)"`),
	} {
		p.field(`name: (` + name + `)\b`)
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		p.t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	return cmd, bufio.NewReader(output)
}

// end waits for a pod, and demands what the job's failure policy makes of its exit code.
func (p nightlyPods) end(cmd *exec.Cmd, output io.Reader, want string) string {
	p.t.Helper()
	printed, _ := io.ReadAll(output)
	_ = cmd.Wait()
	code, got := cmd.ProcessState.ExitCode(), "Complete"
	if code != 0 {
		got = p.field(fmt.Sprintf(`action: (\w+)\n *onExitCodes: \{operator: In, values: \[.*\b%d\b`, code))
	}
	if got != want {
		p.t.Fatalf("exit code %d means %s, want %s:\n%s", code, got, want, printed)
	}
	return string(printed)
}

func (p nightlyPods) run(id string, shard int, flags, want string) string {
	p.t.Helper()
	cmd, output := p.start(id, shard, flags)
	return p.end(cmd, output, want)
}

type nightSummary struct {
	Finished bool
	Runs     int
	Findings []struct{ Seed string }
}

func (p nightlyPods) summary(folder string) (s nightSummary) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(read(p.t, folder+"/summary.json")), &s); err != nil {
		p.t.Fatal(err)
	}
	return s
}

func TestEachNightHasItsOwnSeedsAndResults(t *testing.T) {
	const brief = "--for 1ms"
	p := newNightlyPods(t)
	if shards, pods := p.field(`SHARDS, value: "(\d+)"`), p.field(`completions: (\d+)`); shards != pods {
		t.Errorf("%s shards have %s pods", shards, pods)
	}
	p.run("0000000a", 0, brief, "Complete")
	if p.summary("latest").Finished {
		t.Error("one shard of two passes for the whole night")
	}
	p.run("0000000a", 1, brief, "Complete")
	first := p.summary("latest")
	if !first.Finished || first.Runs == 0 {
		t.Fatalf("the first night: %+v", first)
	}
	// A pod that is lost after its search does not search again.
	p.run("0000000a", 1, "--for 1h", "Complete")

	longAgo := time.Now().AddDate(0, -2, 0)
	if err := os.Mkdir("nights/old", 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes("nights/old", longAgo, longAgo); err != nil {
		t.Fatal(err)
	}
	p.run("ffffffff", 0, unsafe+" --stop-at-first", "Complete")
	mentions(t, p.run("ffffffff", 1, unsafe+" --stop-at-first", "FailIndex"), "isolation")
	second := p.summary("latest")
	if !second.Finished || len(second.Findings) == 0 || !strings.HasPrefix(second.Findings[0].Seed, "4294967295000") {
		t.Errorf("the second night: %+v", second)
	}
	// A corpus is named after its settings, so the second can only be a copy of the first night's.
	if corpora, _ := filepath.Glob("nights/job-ffffffff/shard-1/corpus*.json"); len(corpora) != 2 {
		t.Errorf("the second night has the corpora %q", corpora)
	}
	if kept := p.summary("nights/job-0000000a/merged"); kept.Runs != first.Runs {
		t.Errorf("the first night had %d runs, and now has %d", first.Runs, kept.Runs)
	}
	if _, err := os.Stat("nights/old"); err == nil {
		t.Error("an old night was not pruned")
	}
}

func TestTheShardOfADeletedPodResumes(t *testing.T) {
	// With a finding, an interrupted campaign exits with 1 as a finished one does.
	p := newNightlyPods(t)
	cmd, output := p.start("0000000a", 0, unsafe)
	await(t, output, "isolation/")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	p.end(cmd, output, "Ignore")

	stopped := p.summary("nights/job-0000000a/shard-0")
	printed := p.run("0000000a", 0, unsafe+" --for 1ms", "Complete")
	mentions(t, printed, fmt.Sprintf("after %d runs", stopped.Runs))
	if merged := p.summary("latest"); len(merged.Findings) == 0 {
		t.Errorf("the finding was lost: %+v", merged)
	}
	p.run("0000000a", 1, "--set no-such-setting=1", "FailIndex")
}
