package zoo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/broker/serve/textfile"
)

var (
	// lineEnd takes in the spaces that editors and mail leave, which git would read as part of a file's name.
	lineEnd   = regexp.MustCompile(`[ \t]*(\r*\n|\r)`)
	firstFile = regexp.MustCompile(`(?m)^(diff --git |--- .*\n\+\+\+ )`)
)

// patch is a unified diff, which git applies.
type patch struct {
	name, text string
	// header is the text before the first file.
	header string
}

// readPatch reads a diff as git or diff -u writes it. The name stands for it in errors.
func readPatch(name string, r io.Reader) (patch, error) {
	raw, err := textfile.Decode(name, r)
	if err != nil {
		return patch{}, err
	}
	text := lineEnd.ReplaceAllString(strings.TrimSuffix(string(raw), "\n")+"\n", "\n")
	start := firstFile.FindStringIndex(text)
	if start == nil {
		return patch{}, fmt.Errorf(
			`%s: expected a unified diff, as "git diff" writes it, with lines that start with ---, +++ and @@`, name)
	}
	return patch{name: name, text: text, header: text[:start[0]]}, nil
}

// apply returns the new contents of each file that the patch changes, by its path
// in the tree. A deleted file has nil. Git works on a copy of those files.
func (p patch) apply(tree fs.FS) (map[string][]byte, error) {
	dir, err := os.MkdirTemp("", "oncesim-patch-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	strip := p.stripFlag(dir, tree)
	paths, err := p.paths(dir, strip)
	if err != nil {
		return nil, err
	}
	if err := copyFiles(dir, tree, paths); err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	// One line of context each side lets a patch outlive edits nearby.
	if _, err := p.git(dir, strip, "--ignore-whitespace", "-C1", "--verbose"); err != nil {
		return nil, err
	}
	changed := map[string][]byte{}
	for _, path := range paths {
		changed[path], err = fs.ReadFile(os.DirFS(dir), path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return changed, nil
}

// stripFlag tells git how many folders stand before the checkout's own in the
// patch's paths: a/ and b/, none, or those that were compared.
func (p patch) stripFlag(dir string, tree fs.FS) string {
	const deepest = 10
	for folders := range deepest {
		flag := "-p" + strconv.Itoa(folders)
		if paths, _ := p.paths(dir, flag); len(paths) > 0 {
			top, _, _ := strings.Cut(paths[0], "/")
			if _, err := fs.Stat(tree, top); err == nil {
				return flag
			}
		}
	}
	return "-p1"
}

// paths lists the files as they are named after the patch, and then as before it.
func (p patch) paths(dir, strip string) (paths []string, _ error) {
	for _, direction := range []string{"--no-reverse", "--reverse"} {
		table, err := p.git(dir, strip, direction, "--numstat", "-z")
		if err != nil {
			return nil, err
		}
		for row := range strings.SplitSeq(table, "\x00") {
			if columns := strings.SplitN(row, "\t", 3); len(columns) == 3 {
				paths = append(paths, columns[2])
			}
		}
	}
	return paths, nil
}

// copyFiles skips those that the tree lacks, which the patch may be about to create.
func copyFiles(dir string, tree fs.FS, paths []string) error {
	for _, path := range paths {
		if !fs.ValidPath(path) {
			return fmt.Errorf("it changes %q; expected a path inside the checkout", path)
		}
		content, err := fs.ReadFile(tree, path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = writeFile(filepath.Join(dir, filepath.FromSlash(path)), content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o666)
}

// git runs git apply in dir, apart from any repository and from the user's settings.
func (p patch) git(dir string, flags ...string) (string, error) {
	cmd := exec.Command("git", append([]string{"apply", "--whitespace=nowarn"}, flags...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(),
		"GIT_DIR="+os.DevNull, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "LC_ALL=C")
	cmd.Stdin = strings.NewReader(p.text)
	output, err := cmd.Output()
	if refusal, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%s does not apply:\n%s", p.name, bytes.TrimSpace(refusal.Stderr))
	}
	if err != nil {
		return "", fmt.Errorf("applying %s needs git: %w", p.name, err)
	}
	return string(output), nil
}
