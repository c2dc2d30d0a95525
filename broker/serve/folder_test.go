package serve

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFolderHasOneOwner(t *testing.T) {
	dir, ours := filepath.Join(t.TempDir(), "new", "data"), label{Format: folderFormat, Nodes: 3, Node: 2}
	claim := func(l label) error {
		lock, err := claimFolder(dir, l)
		if err == nil {
			err = lock.Close()
		}
		return err
	}
	lock, err := claimFolder(dir, ours)
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, "while it is locked", claim(ours), "in use")
	wantError(t, "unlocking", lock.Close(), "")
	wantError(t, "afterwards", claim(ours), "")
	wantError(t, "another id", claim(label{folderFormat, 3, 1}), "made for --node 2, not --node 1")
	wantError(t, "another size", claim(label{folderFormat, 5, 2}), "not --nodes 5")
	wantError(t, "every node", claim(label{folderFormat, 3, 0}), "not every node")

	writeFile(t, filepath.Join(dir, labelName), `{"format":2,"nodes":"of a kind to come"}`)
	wantError(t, "a newer format", claim(ours), "format version 2")
	writeFile(t, filepath.Join(dir, labelName), "")
	wantError(t, "an empty label", claim(ours), "damaged")
}

func TestForeignFolderIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	thesis := writeFile(t, filepath.Join(dir, "thesis.txt"), "years of work")
	_, err := claimFolder(dir, label{Format: folderFormat, Nodes: 1})
	wantError(t, "a foreign folder", err, `it holds "thesis.txt"`)
	_, err = claimFolder(thesis, label{Format: folderFormat, Nodes: 1})
	wantError(t, "a file", err, "reading the data folder")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder now holds %v", entries)
	}
}
