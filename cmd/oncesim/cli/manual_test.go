package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/oncesim/oncesim/scenarios"
)

// manual returns the repository's root, and the text of each page by its path from there.
func manual(t *testing.T) (root string, pages map[string]string) {
	root, err := filepath.Abs("../../..")
	names, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(names) == 0 {
		t.Fatal("no manual: ", err)
	}
	pages = map[string]string{"README.md": read(t, filepath.Join(root, "README.md"))}
	for _, name := range names {
		pages["docs/"+filepath.Base(name)] = read(t, name)
	}
	return root, pages
}

// TestManualCommands runs each page's shell blocks in order, in an empty folder.
// A line whose comment starts "# exits 1" must find a violation, and any other must not.
func TestManualCommands(t *testing.T) {
	root, pages := manual(t)
	blocks := regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	for name, text := range pages {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.CopyFS("scenarios/testdata", os.DirFS(filepath.Join(root, "scenarios/testdata"))); err != nil {
				t.Fatal(err)
			}
			reader := &manualReader{t: t, root: root}
			shell, err := interp.New(interp.OpenHandler(openInFolder), interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return reader.run }))
			if err != nil {
				t.Fatal(err)
			}
			for _, block := range blocks.FindAllStringSubmatch(text, -1) {
				file, err := syntax.NewParser().Parse(strings.NewReader(block[1]), name)
				if err != nil {
					t.Fatal(err)
				}
				lines := strings.Split(block[1], "\n")
				for _, statement := range file.Stmts {
					syntax.Walk(statement, inForeground)
					reader.findsViolation = strings.Contains(lines[statement.End().Line()-1], "# exits 1")
					_ = shell.Run(t.Context(), statement) // the reader judges each command
				}
			}
		})
	}
}

// openInFolder keeps a page's redirections inside the test's folder.
func openInFolder(_ context.Context, name string, flag int, mode os.FileMode) (io.ReadWriteCloser, error) {
	if !filepath.IsLocal(name) {
		name = os.DevNull
	}
	return os.OpenFile(name, flag, mode)
}

func inForeground(node syntax.Node) bool {
	if statement, ok := node.(*syntax.Stmt); ok {
		statement.Background = false
	}
	return true
}

// manualReader stands in for every program. It runs oncesim, checks what go test
// is asked for, and passes over the rest.
type manualReader struct {
	t              *testing.T
	root           string
	findsViolation bool
}

func (r *manualReader) run(ctx context.Context, args []string) error {
	line := strings.Join(args, " ")
	switch {
	case strings.HasPrefix(line, "go run ./cmd/oncesim "):
		r.oncesim(ctx, slices.Clone(args[3:]))
	case args[0] == "oncesim":
		r.oncesim(ctx, slices.Clone(args[1:]))
	case strings.HasPrefix(line, "go test "):
		r.goTest(args[2:])
	}
	return nil
}

func (r *manualReader) oncesim(ctx context.Context, args []string) {
	switch args[0] {
	case "test":
		r.goTest(args[1:])
		return
	case "serve", "verify", "zoo", "coverage", "app":
		// These need ports, other machines or minutes, and have tests of their own.
		command, flags, err := newRootCommand(scenarios.Suite{}).Find(args)
		if err == nil {
			err = command.ParseFlags(flags)
		}
		if err != nil {
			r.t.Errorf("oncesim %q: %v", args, err)
		}
		return
	}
	run := func(args ...string) (code int, stderr string) {
		var printed strings.Builder
		code = execute(scenarios.Suite{}, args, interp.HandlerCtx(ctx).Stdout, &printed)
		return code, printed.String()
	}
	want, code, stderr := 0, 0, ""
	if r.findsViolation {
		want = int(exitViolation)
		code, stderr = untilViolation(args, run)
	} else {
		code, stderr = run(shorten(args)...)
	}
	if code != want {
		r.t.Errorf("oncesim %q: exit code %d, want %d\n%s", args, code, want, stderr)
	}
}

// untilViolation gives a search all the seeds or time that the manual does, but
// ends it at its first violation.
func untilViolation(args []string, run func(...string) (int, string)) (code int, stderr string) {
	if args[0] == "campaign" {
		return run(append(args, "--stop-at-first", "--no-shrink", "--jobs", "1")...)
	}
	at := slices.Index(args, "--seeds")
	if at < 0 {
		return run(args...)
	}
	seeds, err := scenarios.ParseSeeds(args[at+1])
	if err != nil {
		return int(exitBadInput), err.Error()
	}
	for seed := range seeds.All() {
		args[at+1] = fmt.Sprintf("%d..%d", seed, seed)
		code, stderr = run(args...)
		if code != 0 {
			break
		}
	}
	return code, stderr
}

// shorten makes quick a command that is to find nothing.
func shorten(args []string) []string {
	switch args[0] {
	case "shrink":
		return append(args, "--budget", "50000")
	case "campaign":
		args = append(args, "--no-shrink", "--jobs", "1", "--scenario", "pipeline", "--set", "transactions=10")
	case "run":
		if len(args) == 1 {
			args = append(args, "--seeds", "1..50")
		}
	}
	for i := 1; i < len(args); i++ {
		switch args[i-1] {
		case "--seeds":
			args[i] = "1..3"
		case "--for", "--cpu":
			args[i] = "1s"
		}
	}
	return args
}

// goTest demands that the tests which a command picks from this repository exist.
func (r *manualReader) goTest(args []string) {
	var names []string
	for _, arg := range args {
		if dir, ok := strings.CutPrefix(arg, "./"); ok && !strings.HasSuffix(dir, "...") {
			files, _ := filepath.Glob(filepath.Join(r.root, dir, "*_test.go"))
			if len(files) == 0 {
				r.t.Errorf("go test %q: %s has no tests", args, dir)
			}
			for _, file := range files {
				names = append(names, regexp.MustCompile(`\b(Test|Benchmark|Fuzz)\w+`).FindAllString(read(r.t, file), -1)...)
			}
		}
	}
	for i := 1; i < len(args) && len(names) > 0; i++ {
		if slices.Contains([]string{"-run", "-bench", "-fuzz"}, args[i-1]) && args[i] != "^$" {
			pattern, _, _ := strings.Cut(args[i], "/")
			if !slices.ContainsFunc(names, regexp.MustCompile(pattern).MatchString) {
				r.t.Errorf("go test %q: nothing matches %s", args, pattern)
			}
		}
	}
}

func TestManualLinks(t *testing.T) {
	root, pages := manual(t)
	links, headings, notInAnchor := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for name, text := range pages {
		if name != "README.md" && !strings.Contains(pages["README.md"], "]("+name+")") {
			t.Errorf("the README does not link to %s", name)
		}
		for _, link := range links.FindAllStringSubmatch(text, -1) {
			target := name
			if link[1] != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(name), link[1]))
			}
			_, err := os.Stat(filepath.Join(root, target))
			hasAnchor := slices.ContainsFunc(headings.FindAllStringSubmatch(pages[target], -1), func(heading []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == link[2]
			})
			if err != nil || link[2] != "" && !hasAnchor {
				t.Errorf("%s has the broken link %s", name, link[0])
			}
		}
	}
}
