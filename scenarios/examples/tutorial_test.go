package examples_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestTutorial follows the tutorial in docs/applications.md, in one shell. It saves
// each go block under the name on its first line, and runs each sh block. A text
// block lists lines that the commands before it print, with … for any text. Only
// commands that are shown to print FAIL may fail.
func TestTutorial(t *testing.T) {
	if os.Getenv("ONCESIM_TUTORIAL") == "" {
		t.Skip("set ONCESIM_TUTORIAL=1: it builds the seeded runtime, and may download modules")
	}
	const root, separator = "../..", "--- next block"
	page, err := os.ReadFile(filepath.Join(root, "docs", "applications.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, tutorial, _ := strings.Cut(string(page), "\n## Tutorial\n")
	tutorial, _, _ = strings.Cut(tutorial, "\n## ")
	blocks := regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$").FindAllStringSubmatch(tutorial, -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no tutorial")
	}

	script := "set -e\n"
	for i, block := range blocks {
		switch language, text := block[1], block[2]; {
		case language == "go":
			name, _, _ := strings.Cut(strings.TrimPrefix(text, "// "), "\n")
			script += fmt.Sprintf("cat > %s <<'END'\n%sEND\n", name, text)
		case language == "sh" && i+1 < len(blocks) && strings.Contains(blocks[i+1][2], "FAIL"):
			script += fmt.Sprintf("if %sthen echo 'expected a failure'; exit 1; fi\n", text)
		case language == "sh":
			script += text
		}
		script += fmt.Sprintf("echo '%s'\n", separator)
	}
	shell, bin := exec.CommandContext(t.Context(), "sh", "-c", script), t.TempDir()
	shell.Dir = root
	shell.Env = append(os.Environ(), "GOBIN="+bin, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "TMPDIR="+t.TempDir(),
		"ONCESIM_SEED=", "ONCESIM_SEEDS=", "ONCESIM_OUT=")
	output, err := shell.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}

	outputs := strings.Split(string(output), separator)
	for i, block := range blocks {
		if block[1] != "text" {
			continue
		}
		for line := range strings.Lines(block[2]) {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(squeeze(line)), "…", ".*")
			if !regexp.MustCompile(pattern).MatchString(squeeze(outputs[i-1])) {
				t.Errorf("%q did not print %q", blocks[i-1][2], line)
			}
		}
	}
}

func squeeze(text string) string {
	return regexp.MustCompile(`[ \t]+`).ReplaceAllString(strings.TrimSpace(text), " ")
}
