// Package zoo measures how well the simulator finds bugs. It builds a known bug,
// a user's diff or a mechanical mutant into oncesim with go build -overlay, and
// runs that build's ordinary campaign until the first finding. The sources on
// disk are never changed. The known bugs are in faults/zoo. A build with Go's
// coverage shows what the campaign never runs.
package zoo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

const (
	modulePath  = "github.com/oncesim/oncesim"
	overlayFile = "overlay.json"
	// The underscore hides the folder from go build ./...
	patchedDir = "_patched"
)

// Checkout is a copy of oncesim's sources.
type Checkout struct {
	root string
	tree fs.FS
}

// FindCheckout returns the checkout that holds a folder.
func FindCheckout(dir string) (*Checkout, error) {
	start, err := filepath.Abs(dir)
	if err == nil {
		// Go silently ignores an overlay that names a file by another path.
		start, err = filepath.EvalSymlinks(start)
	}
	if err != nil {
		return nil, err
	}
	for root := start; ; root = filepath.Dir(root) {
		text, _ := os.ReadFile(filepath.Join(root, "go.mod"))
		words := strings.Fields(string(text))
		if i := slices.Index(words, modulePath); i > 0 && words[i-1] == "module" {
			return &Checkout{root: root, tree: os.DirFS(root)}, nil
		}
		if root == filepath.Dir(root) {
			return nil, fmt.Errorf("this command rebuilds oncesim from its sources, and %s is not in a checkout of them; run it inside the clone or unpacked archive that it was built from", start)
		}
	}
}

// FindGo returns the path of the go command.
func FindGo() (string, error) {
	path, err := exec.LookPath("go")
	if err != nil {
		return "", errors.New("this command rebuilds oncesim, and needs Go: there is no go command on the PATH")
	}
	return path, nil
}

// build is a changed oncesim. Its folder keeps the sources, and the program until close.
type build struct{ dir, program string }

func (c *Checkout) build(
	ctx context.Context, files map[string][]byte, out, name string, flags ...string,
) (*build, error) {
	goTool, err := FindGo()
	if err != nil {
		return nil, err
	}
	dir, err := newFolder(out, name)
	if err != nil {
		return nil, err
	}
	b := &build{dir: dir, program: filepath.Join(dir, "oncesim")}
	if runtime.GOOS == "windows" {
		b.program += ".exe"
	}
	if err := c.writeOverlay(dir, files); err != nil {
		return nil, err
	}
	args := []string{"build", "-overlay", filepath.Join(dir, overlayFile), "-buildvcs=false", "-ldflags=-s -w"}
	cmd := exec.CommandContext(ctx, goTool, slices.Concat(args, flags, []string{"-o", b.program, "./cmd/oncesim"})...)
	cmd.Dir = c.root
	if output, err := cmd.CombinedOutput(); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, fmt.Errorf("%s does not build: %w\n%s", name, err, strings.TrimSpace(string(output)))
	}
	return b, nil
}

// close frees the program's megabytes. Go's cache makes it quick to build again.
func (b *build) close() { _ = os.Remove(b.program) }

func (c *Checkout) writeOverlay(dir string, files map[string][]byte) error {
	replace := map[string]string{}
	for name, source := range files {
		original, patched := filepath.Join(c.root, filepath.FromSlash(name)), filepath.Join(dir, patchedDir, filepath.FromSlash(name))
		if source == nil {
			replace[original] = ""
			continue
		}
		replace[original] = patched
		if err := writeFile(patched, source); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(map[string]any{"Replace": replace}, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, overlayFile), text, 0o666)
}

// newFolder never reuses one: a campaign would resume there, with its corpus.
func newFolder(parent, name string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err == nil {
		err = os.MkdirAll(parent, 0o777)
	}
	if err != nil {
		return "", err
	}
	for n, dir := 2, filepath.Join(parent, name); ; n, dir = n+1, filepath.Join(parent, name+"."+strconv.Itoa(n)) {
		if err := os.Mkdir(dir, 0o777); !errors.Is(err, fs.ErrExist) {
			return dir, err
		}
	}
}
