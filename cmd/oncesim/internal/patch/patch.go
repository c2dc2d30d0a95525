// Package patch reads unified diffs, and applies them to a tree in memory. It
// places a hunk by its lines and not by their numbers, so that a patch outlives
// edits nearby. It imports nothing of ours.
package patch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 20

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// Patch is a diff of some files.
type Patch struct {
	// Header is the text before the first file.
	Header string

	name  string
	files []*gitdiff.File
}

// Parse reads a diff as git or diff -u writes it. The name stands for it in errors.
func Parse(name string, r io.Reader) (*Patch, error) {
	raw, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(raw) > maxBytes {
		return nil, fmt.Errorf("%s: a patch may have at most %d bytes", name, maxBytes)
	}
	text := strings.TrimSuffix(lineEnds.Replace(string(raw)), "\n") + "\n"
	files, header, err := gitdiff.Parse(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %s", name, strings.TrimPrefix(err.Error(), "gitdiff: "))
	}
	if len(files) == 0 {
		return nil, fmt.Errorf(`%s: expected a unified diff, as "git diff" writes it, with lines that start with ---, +++ and @@`, name)
	}
	return &Patch{Header: header, name: name, files: files}, nil
}

// Apply returns the new contents of each file that the patch changes, by its
// path in the tree. A deleted file has nil.
func (p *Patch) Apply(tree fs.FS) (map[string][]byte, error) {
	d := draft{tree: tree, changed: map[string][]byte{}}
	for _, file := range p.files {
		if err := d.apply(file); err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return d.changed, nil
}

// draft is a tree with the changes so far.
type draft struct {
	tree    fs.FS
	changed map[string][]byte
}

func (d draft) apply(file *gitdiff.File) (err error) {
	var from, to string
	var text []byte
	if file.IsBinary {
		return errors.New("it changes a binary file; expected text")
	}
	if !file.IsNew {
		if from, text, err = d.find(file.OldName); err != nil {
			return err
		}
	}
	if file.IsDelete || file.IsRename {
		d.changed[from] = nil
	}
	switch to = from; {
	case file.IsDelete:
		return nil
	case file.IsNew, file.IsRename, file.IsCopy:
		if to, err = d.place(file.NewName); err != nil {
			return err
		}
	}
	lines := splitLines(lineEnds.Replace(string(text)))
	shift := 0
	for i, fragment := range file.TextFragments {
		h := hunk{fragment.Lines, int(fragment.OldPosition) - 1 + shift}
		if fragment.OldLines == 0 {
			h.expected++ // an empty range is named by the line before it
		}
		before := len(lines)
		if lines, err = h.applyTo(lines); err != nil {
			return fmt.Errorf("hunk %d of %s, made for line %d, does not apply: %w", i+1, to, fragment.OldPosition, err)
		}
		shift += len(lines) - before
	}
	d.changed[to] = append([]byte{}, strings.Join(lines, "")...)
	return nil
}

func splitLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, line)
	}
	return lines
}

// suffixes lists what a name may stand for, since a diff's names start with
// a/ and b/, or with the folders that were compared.
func suffixes(name string) (paths []string) {
	for path, more := strings.ReplaceAll(name, `\`, "/"), true; more; _, path, more = strings.Cut(path, "/") {
		if fs.ValidPath(path) && path != "." {
			paths = append(paths, path)
		}
	}
	return paths
}

func (d draft) find(name string) (path string, text []byte, err error) {
	for _, path := range suffixes(name) {
		if text := d.changed[path]; text != nil {
			return path, text, nil
		}
		if text, err := fs.ReadFile(d.tree, path); err == nil {
			return path, text, nil
		}
	}
	return "", nil, fmt.Errorf("it changes %s, and the checkout has no such file", name)
}

// place finds where a new file belongs: under the first of its folders that the tree has.
func (d draft) place(name string) (string, error) {
	paths := suffixes(name)
	for i, path := range paths {
		top, _, _ := strings.Cut(path, "/")
		if _, err := fs.Stat(d.tree, top); err != nil && i < len(paths)-1 {
			continue
		}
		if _, err := fs.Stat(d.tree, path); err == nil {
			return "", fmt.Errorf("it creates %s, which the checkout has already", path)
		}
		return path, nil
	}
	return "", fmt.Errorf("it creates %q; expected a path inside the checkout", name)
}
