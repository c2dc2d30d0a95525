// Package overlay makes the "go test -overlay" files that seed the Go runtime,
// so that goroutines in a simulation run in an order that replays. It edits
// copies of the installed toolchain's sources, and never the toolchain itself.
// It imports nothing of ours.
package overlay

import (
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"go/version"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const indexFile = "overlay.json"

//go:embed runtime/oncesim.go.txt
var addedToRuntime string

//go:embed runtime/context.go.txt
var addedToContext string

//go:embed runtime/maps.go.txt
var addedToMaps string

// toolchain is what "go env" says.
type toolchain struct {
	GOROOT, GOVERSION, GOMODCACHE, GOFLAGS, GOMOD, GOWORK string
}

// release is such as "go1.26".
func (tc toolchain) release() string {
	name, _, _ := strings.Cut(tc.GOVERSION, " ")
	return version.Lang(name)
}

// sources returns the edited files, by their path under GOROOT/src.
func (tc toolchain) sources() (map[string]string, error) {
	if !slices.Contains(knownReleases, tc.release()) {
		return nil, fmt.Errorf("cannot seed the runtime of %s: this oncesim knows only %s. "+
			"Have Go fetch one with GOTOOLCHAIN=%s, or run the tests without exact replay: go test -tags synctests",
			tc.GOVERSION, strings.Join(knownReleases, " and "), suggestedToolchain)
	}
	files := map[string]string{
		"runtime/oncesim.go": addedToRuntime, "context/oncesim.go": addedToContext,
		"internal/runtime/maps/oncesim.go": addedToMaps,
	}
	for _, e := range edits(tc.release()) {
		path := filepath.Join(tc.GOROOT, "src", e.file)
		if _, ok := files[e.file]; !ok {
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, fmt.Errorf("reading the runtime of %s: %w", tc.GOVERSION, err)
			}
			files[e.file] = strings.ReplaceAll(string(content), "\r\n", "\n")
		}
		if found := strings.Count(files[e.file], e.find); found != e.count {
			return nil, fmt.Errorf("cannot seed the runtime of %s, which is not as this oncesim knows it: "+
				"%s has %d of %q, expected %d. Try GOTOOLCHAIN=%s",
				tc.GOVERSION, path, found, e.find, e.count, suggestedToolchain)
		}
		files[e.file] = strings.ReplaceAll(files[e.file], e.find, e.with)
	}
	return files, nil
}

// install puts the overlay in a folder of cache that is named after its
// contents. It returns the overlay's index, and the GOROOT that it applies to.
func (tc toolchain) install(cache string) (index, goroot string, err error) {
	files, err := tc.sources()
	if err != nil {
		return "", "", err
	}
	hash := sha256.New()
	fmt.Fprintln(hash, tc.GOROOT, tc.downloaded())
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintln(hash, name, len(files[name]), files[name])
	}
	dir := filepath.Join(cache, fmt.Sprintf("runtime-%x", hash.Sum(nil)[:8]))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", "", err
	}
	if goroot = tc.GOROOT; tc.downloaded() {
		// Go refuses to overlay a file in the module cache, but not through a link.
		goroot = filepath.Join(dir, "goroot")
		if err := os.Symlink(tc.GOROOT, goroot); err != nil && !os.IsExist(err) {
			return "", "", err
		}
	}
	replacements := map[string]string{}
	for name, content := range files {
		edited := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		if err := ensure(edited, content); err != nil {
			return "", "", err
		}
		replacements[filepath.Join(goroot, "src", name)] = edited
	}
	content, err := json.Marshal(map[string]any{"Replace": replacements})
	if err != nil {
		return "", "", err
	}
	index = filepath.Join(dir, indexFile)
	return index, goroot, ensure(index, string(content))
}

func (tc toolchain) downloaded() bool {
	relative, err := filepath.Rel(tc.GOMODCACHE, tc.GOROOT)
	return tc.GOMODCACHE != "" && err == nil && filepath.IsLocal(relative)
}

// ensure leaves a file alone if it is right, and otherwise replaces it at one
// stroke, because another build may be reading it.
func ensure(path, content string) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == content {
		return nil
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "new-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if _, err := temp.WriteString(content); err != nil {
		temp.Close()
		return err
	}
	if err := temp.Close(); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
