package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/oncesim/oncesim/broker/serve/textfile"
	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

const (
	folderFormat = 1
	labelName    = "oncesim.json"
	draftName    = labelName + ".next"
	lockName     = "oncesim.lock"
)

// label says what a data folder is for.
type label struct {
	Format int `json:"format"`
	Nodes  int `json:"nodes"`
	// Node is 0 if the folder holds every node.
	Node int `json:"node"`
}

func (l label) holds() string {
	if l.Node == 0 {
		return "every node (no --node)"
	}
	return fmt.Sprint("--node ", l.Node)
}

func nodeFolder(dir string, node int32) string {
	return filepath.Join(dir, "node-"+strconv.Itoa(int(node)))
}

// claimFolder locks the data folder, and labels it if it is new. A folder that
// is someone else's is left exactly as it was.
func claimFolder(dir string, want label) (*flock.Flock, error) {
	if _, err := checkFolder(dir, want); err != nil {
		return nil, err
	}
	h, err := oshost.New(oshost.Options{Dir: dir})
	if err != nil {
		return nil, err
	}
	defer h.Stop()
	lock := flock.New(filepath.Join(dir, lockName))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking the data folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another oncesim serve", dir)
	}
	// Another process may have labelled it before this one held the lock.
	labelled, err := checkFolder(dir, want)
	if err == nil && !labelled {
		if ended := h.Do(func() { err = writeLabel(h.Disk(), want) }); ended != nil {
			err = ended
		}
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func checkFolder(dir string, want label) (labelled bool, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("reading the data folder: %w", err)
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == labelName }) {
		return true, checkLabel(dir, want)
	}
	for _, e := range entries {
		if !slices.Contains([]string{lockName, draftName, "lost+found", ".DS_Store"}, e.Name()) {
			return false, fmt.Errorf("%s is not an oncesim data folder: it holds %q and no %s; choose a new or empty one", dir, e.Name(), labelName)
		}
	}
	return false, nil
}

func checkLabel(dir string, want label) error {
	path := filepath.Join(dir, labelName)
	content, err := textfile.Read(path)
	if err != nil {
		return err
	}
	var got label
	err = json.Unmarshal(content, &got)
	switch {
	case got.Format > folderFormat:
		return fmt.Errorf("the data folder %s has format version %d, and this build reads %d: use a newer oncesim", dir, got.Format, folderFormat)
	case err != nil || got.Format < 1:
		expected, _ := json.Marshal(want)
		return fmt.Errorf("%s is damaged, expected a line such as %s", path, expected)
	case got.Nodes != want.Nodes:
		return fmt.Errorf("the data folder %s was made for --nodes %d, not --nodes %d", dir, got.Nodes, want.Nodes)
	case got != want:
		return fmt.Errorf("the data folder %s was made for %s, not %s", dir, got.holds(), want.holds())
	}
	return nil
}

func writeLabel(disk host.Disk, l label) error {
	content, _ := json.Marshal(l)
	f, err := disk.Create(draftName)
	if err == nil {
		_, err = f.WriteAt(append(content, '\n'), 0)
		err = errors.Join(err, f.Sync())
		f.Close()
	}
	if err == nil {
		err = errors.Join(disk.Rename(draftName, labelName), disk.SyncDir())
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", labelName, err)
	}
	return nil
}
