package overlay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// GoTest prepares "go test" with these arguments and the seeded runtime, which
// it caches under ONCESIM_CACHE, or else in the user's cache folder.
func GoTest(ctx context.Context, args []string) (*exec.Cmd, error) {
	tc, err := findToolchain(ctx)
	if err != nil {
		return nil, err
	}
	if tc.GOMOD == os.DevNull && (tc.GOWORK == "" || tc.GOWORK == "off") {
		return nil, errors.New("this folder is in no Go module; expected one whose go.mod requires oncesim's source, as docs/applications.md shows")
	}
	tags, args, err := takeTags(strings.Fields(tc.GOFLAGS), args)
	if err != nil {
		return nil, err
	}
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	index, goroot, err := tc.install(cache)
	if err != nil {
		return nil, err
	}
	own := []string{"test"}
	if len(args) > 0 && (args[0] == "-C" || strings.HasPrefix(args[0], "-C=")) {
		return nil, errors.New("-C is not supported, because the folder decides the toolchain: change to that folder first")
	}
	// Vet would analyse the whole edited standard library again.
	own = append(own, "-overlay="+index, "-tags="+strings.Join(tags, ","), "-vet=off")
	cmd := exec.CommandContext(ctx, "go", append(own, args...)...)
	if goroot != tc.GOROOT {
		cmd = exec.CommandContext(ctx, filepath.Join(goroot, "bin", "go"), cmd.Args[1:]...)
		cmd.Env = append(os.Environ(), "GOROOT="+goroot, "GOTOOLCHAIN=local")
	}
	return cmd, nil
}

func findToolchain(ctx context.Context) (tc toolchain, err error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", "env", "-json", "GOROOT", "GOVERSION", "GOMODCACHE", "GOFLAGS", "GOMOD", "GOWORK")
	cmd.Stderr = &complaint
	answer, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(answer, &tc)
	}
	if err != nil {
		return tc, fmt.Errorf("looking for the Go toolchain: go env: %s", strings.TrimSpace(err.Error()+"\n"+complaint.String()))
	}
	return tc, nil
}

func cacheDir() (string, error) {
	if dir := os.Getenv("ONCESIM_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder to cache the seeded runtime in; set ONCESIM_CACHE: %w", err)
	}
	return filepath.Join(dir, "oncesim"), nil
}

// takeTags joins the user's build tags with ours, because go keeps only the
// last -tags. It returns the other arguments.
func takeTags(goflags, args []string) (tags, rest []string, err error) {
	var given string
	all := slices.Concat(goflags, args)
	for i := 0; i < len(all); i++ {
		name, value, hasValue := strings.Cut(all[i], "=")
		switch name {
		case "-args", "--args", "--":
			rest, i = append(rest, all[i:]...), len(all)
		case "-overlay", "--overlay":
			return nil, nil, errors.New("-overlay cannot be given, here or in GOFLAGS: the seeded runtime needs it")
		case "-tags", "--tags":
			if !hasValue {
				if i++; i == len(all) {
					return nil, nil, errors.New("-tags needs a list of tags")
				}
				value = all[i]
			}
			given = value
		default:
			if i >= len(goflags) {
				rest = append(rest, all[i])
			}
		}
	}
	tags = strings.FieldsFunc(given, func(r rune) bool { return r == ',' || r == ' ' })
	// The second tag links against the overlay, so one that go ignored cannot pass unseen.
	return append(tags, "synctests", "oncesim_seeded"), rest, nil
}
