package campaign

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gofrs/flock"
)

// What a campaign's folder holds.
const (
	stateFile    = "state.json"
	jsonFile     = "summary.json"
	markdownFile = "summary.md"
	junitFile    = "junit.xml"
	indexFile    = "index.html"
	findingsDir  = "findings"
	earlierDir   = "earlier"
	lockFile     = ".lock"

	originalFile = "original.sim"
)

// results are set aside when another campaign takes the folder, the state last.
var results = []string{findingsDir, jsonFile, markdownFile, junitFile, indexFile, stateFile}

// folder is a campaign's folder, which this process has locked.
type folder struct {
	dir  string
	lock *flock.Flock
}

// openFolder returns the state that the folder holds, or nil if it has none.
func openFolder(dir string) (*folder, *state, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, nil, err
	}
	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile))}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, nil, fmt.Errorf("locking %s: %w", dir, err)
	} else if !locked {
		return nil, nil, fmt.Errorf("another campaign is using %s; expected a folder for each", dir)
	}
	s, err := readState(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
		for _, name := range results {
			if _, missing := os.Lstat(f.path(name)); missing == nil {
				err = fmt.Errorf("%s belongs to no campaign, and would be overwritten; expected another folder", f.path(name))
			}
		}
	}
	if err != nil {
		f.close()
		return nil, nil, err
	}
	return f, s, nil
}

func (f *folder) close() { f.lock.Close() }

func (f *folder) path(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }

// setAside moves the results into a new folder under earlier/, and returns it.
func (f *folder) setAside() (string, error) {
	for n := 1; ; n++ {
		dir := filepath.Join(f.dir, earlierDir, strconv.Itoa(n))
		// One without a state is a move that a crash cut short.
		if _, err := os.Lstat(filepath.Join(dir, stateFile)); err == nil {
			continue
		}
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return "", err
		}
		for _, name := range results {
			if err := os.Rename(f.path(name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
		}
		return dir, nil
	}
}

func (f *folder) save(s *state) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return replaceFile(f.path(stateFile), append(data, '\n'))
}

// replaceFile leaves the old contents or the new, whenever the process dies.
func replaceFile(path string, data []byte) error {
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		os.Remove(file.Name())
		return err
	}
	return os.Rename(file.Name(), path)
}

// readJSON reads a file that has a version into value.
func readJSON(path string, value any) error {
	const largest = 64 << 20
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > largest) {
		return fmt.Errorf("%s: expected a file of at most %d MiB", path, largest>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct{ Version int }
	if err = json.Unmarshal(data, &header); err == nil && header.Version != formatVersion {
		return fmt.Errorf("%s: expected version %d of the format, found %d", path, formatVersion, header.Version)
	}
	if err = json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

func readState(dir string) (*state, error) {
	path, s := filepath.Join(dir, stateFile), &state{}
	if err := readJSON(path, s); err != nil {
		return nil, err
	}
	if part := s.damagedPart(); part != "" {
		return nil, fmt.Errorf("%s is damaged: its %s are not as a campaign writes them", path, part)
	}
	return s, nil
}

func (s *state) damagedPart() string {
	for _, t := range s.Totals {
		if t == nil || t.Verdicts == nil || t.Commits == nil {
			return "totals"
		}
	}
	switch {
	case s.Totals == nil || s.Probes == nil || s.Faults == nil:
		return "totals"
	case s.Stint.Wall < 0 || s.Stint.Memory.StepSeconds > math.MaxInt32:
		return "times"
	case len(s.Plan.Scenarios) == 0:
		return "scenarios"
	case s.Plan.Shards > maxShards || len(s.Covered) == 0 || slices.Min(s.Covered) < 0 || slices.Max(s.Covered) >= s.Plan.Shards:
		return "shards"
	case slices.ContainsFunc(s.Findings, func(f *finding) bool { return f == nil || f.Dir != findingDir(f.Signature) }):
		return "findings"
	}
	return ""
}
