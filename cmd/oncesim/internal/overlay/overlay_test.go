package overlay

import (
	"encoding/json"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// copyOfToolchain holds the files of the installed toolchain that the overlay reads.
func copyOfToolchain(t *testing.T) toolchain {
	tc, err := findToolchain(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(knownReleases, tc.release()) {
		t.Skipf("the overlay does not know %s", tc.GOVERSION)
	}
	root := filepath.Join(t.TempDir(), "go")
	for _, e := range edits(tc.release()) {
		write(t, filepath.Join(root, "src", e.file), read(t, filepath.Join(tc.GOROOT, "src", e.file)))
	}
	tc.GOROOT = root
	return tc
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
}

func install(t *testing.T, tc toolchain, cache string) (replaced map[string]string, goroot string) {
	t.Helper()
	path, goroot, err := tc.install(cache)
	if err != nil {
		t.Fatal(err)
	}
	var index struct{ Replace map[string]string }
	if err := json.Unmarshal([]byte(read(t, path)), &index); err != nil {
		t.Fatal(err)
	}
	return index.Replace, goroot
}

func TestEditsGoToTheCacheAlone(t *testing.T) {
	tc, cache := copyOfToolchain(t), t.TempDir()
	proc := filepath.Join(tc.GOROOT, "src", "runtime", "proc.go")
	original := read(t, proc)
	replaced, _ := install(t, tc, cache)
	for _, edited := range replaced {
		if _, err := parser.ParseFile(token.NewFileSet(), edited, nil, parser.SkipObjectResolution); err != nil || !strings.HasPrefix(edited, cache) {
			t.Errorf("%s: %v", edited, err)
		}
	}
	edited := read(t, replaced[proc])
	if read(t, proc) != original || edited == original {
		t.Error("expected the copy to change, and not the toolchain")
	}

	write(t, replaced[proc], "cut short")
	if again, _ := install(t, tc, cache); again[proc] != replaced[proc] || read(t, again[proc]) != edited {
		t.Error("a damaged cache was not repaired in place")
	}
}

func TestADownloadedToolchainIsReachedThroughALink(t *testing.T) {
	tc := copyOfToolchain(t)
	tc.GOMODCACHE = filepath.Dir(tc.GOROOT)
	replaced, goroot := install(t, tc, t.TempDir())
	if target, err := os.Readlink(goroot); err != nil || target != tc.GOROOT {
		t.Errorf("GOROOT leads to %q: %v", target, err)
	}
	for path := range replaced {
		if !strings.HasPrefix(path, goroot) {
			t.Errorf("%s is not under the link", path)
		}
	}
}

func TestAnUnknownRuntimeIsRefused(t *testing.T) {
	tc := copyOfToolchain(t)
	future := tc
	future.GOVERSION = "go1.99.0"
	const advice = "knows only go1.26 and go1.27. Have Go fetch one with GOTOOLCHAIN=go1.27."
	if _, _, err := future.install(t.TempDir()); err == nil || !strings.Contains(err.Error(), advice) {
		t.Errorf("a later release: %v", err)
	}
	write(t, filepath.Join(tc.GOROOT, "src", "runtime", "select.go"), "package runtime\n")
	if _, _, err := tc.install(t.TempDir()); err == nil || !strings.Contains(err.Error(), "select.go has 0 of") {
		t.Errorf("a changed file: %v", err)
	}
}

func TestTheUsersTagsAreKept(t *testing.T) {
	for _, c := range []struct{ goflags, args, want string }{
		{"", "-v ./...", "synctests,oncesim_seeded -v ./..."},
		{"-mod=mod -tags=a", ".", "a,synctests,oncesim_seeded ."},
		{"-tags=a", "-tags b,c . -args -tags=d", "b,c,synctests,oncesim_seeded . -args -tags=d"},
		{"", ". -tags", "-tags needs a list of tags"},
		{"-overlay=x", ".", "-overlay cannot be given"},
	} {
		tags, rest, err := takeTags(strings.Fields(c.goflags), strings.Fields(c.args))
		got := strings.Join(tags, ",") + " " + strings.Join(rest, " ")
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ",")
		}
		if got != c.want {
			t.Errorf("%q and %q gave %q, want %q", c.goflags, c.args, got, c.want)
		}
	}
}
