package zoo

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const bugsDir = "faults/zoo/bugs"

// Bug is a patch, and what its header says of it.
type Bug struct {
	Name string `json:"name"`
	Area string `json:"area"`
	// Synthetic is true of a bug that was made up. Any other has a public Reference.
	Synthetic bool   `json:"synthetic"`
	Reference string `json:"reference,omitempty"`
	Mechanism string `json:"mechanism"`

	patch patch
}

// Bugs lists the known bugs by name.
func (c *Checkout) Bugs() ([]Bug, error) {
	names, err := fs.Glob(c.tree, bugsDir+"/*.patch")
	if err != nil || len(names) == 0 {
		return nil, fmt.Errorf("expected patches in %s", filepath.Join(c.root, bugsDir))
	}
	bugs := make([]Bug, len(names))
	for i, name := range names {
		text, err := fs.ReadFile(c.tree, name)
		if err == nil {
			bugs[i], err = ReadBug(name, bytes.NewReader(text))
		}
		if err != nil {
			return nil, err
		}
	}
	return bugs, nil
}

// ReadBug reads a unified diff, which needs no header. It is named after its file.
func ReadBug(file string, r io.Reader) (Bug, error) {
	p, err := readPatch(file, r)
	if err != nil {
		return Bug{}, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(strings.ReplaceAll(p.header, "\n  ", " ")) {
		key, value, _ := strings.Cut(line, ":")
		fields[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
	}
	name := filepath.Base(file)
	if stem := strings.TrimSuffix(name, path.Ext(name)); strings.Trim(stem, ".") != "" {
		name = stem
	}
	return Bug{
		Name: name, Area: fields["area"], Synthetic: strings.EqualFold(fields["synthetic"], "yes"),
		Reference: fields["reference"], Mechanism: fields["mechanism"], patch: p,
	}, nil
}

// Hunt builds a bug in, and searches for it from each starting seed.
func (c *Checkout) Hunt(ctx context.Context, bug Bug, options Options) (Result, error) {
	files, err := bug.patch.apply(c.tree)
	if err != nil {
		return Result{}, err
	}
	compiled := func(name string) bool {
		return strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") || name == "go.mod"
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(files)), compiled) {
		return Result{}, fmt.Errorf("%s changes nothing that is compiled; expected a change to a Go file other than a test", bug.Name)
	}
	b, err := c.build(ctx, files, options.Dir, bug.Name)
	if err != nil {
		return Result{}, err
	}
	defer b.close()
	return b.hunt(ctx, target{name: bug.Name, dir: b.dir}, options)
}

// Replay builds a bug in, under dir, and runs a script there. The error of a run
// that is not ok is an [exec.ExitError].
func (c *Checkout) Replay(ctx context.Context, bug Bug, script, dir string) (output []byte, err error) {
	files, err := bug.patch.apply(c.tree)
	if err != nil {
		return nil, err
	}
	b, err := c.build(ctx, files, dir, bug.Name)
	if err != nil {
		return nil, err
	}
	defer b.close()
	return exec.CommandContext(ctx, b.program, "run", "--out", b.dir, script).CombinedOutput()
}

// Rotate picks count of the bugs for a turn, so that successive turns cover all.
func Rotate(bugs []Bug, count int, turn uint64) []Bug {
	if count >= len(bugs) {
		return bugs
	}
	first := int(turn%uint64(len(bugs))) * count % len(bugs)
	return slices.Concat(bugs, bugs)[first : first+count]
}
