// Package program finds and identifies the running program.
package program

import (
	"io"
	"os"
	"runtime"

	"github.com/cespare/xxhash/v2"
)

// Path is the file that holds this program. On Linux it stays the same
// program even if a new build takes its name.
func Path() (string, error) {
	const running = "/proc/self/exe"
	if _, err := os.Stat(running); err == nil && runtime.GOOS == "linux" {
		return running, nil
	}
	return os.Executable()
}

// Hash hashes the program's file.
func Hash() (uint64, error) {
	path, err := Path()
	if err != nil {
		return 0, err
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	hash := xxhash.New()
	_, err = io.Copy(hash, file)
	return hash.Sum64(), err
}
