package mutate

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
)

const program = `package main

func main() {
	var err error
	sum := 0
	for i := 0; i < 3; i++ {
		sum += 10
	}
	if err != nil {
		return
	}
	if sum > 100 {
		panic("only an assertion")
	}
	switch {
	case sum == 30:
		println("thirty")
	default:
		print(sum, "\n")
	}
}
`

func sitesOf(t *testing.T, source string) (fstest.MapFS, []Site) {
	t.Helper()
	tree := fstest.MapFS{"main/main.go": {Data: []byte(source)}, "main/main_test.go": {Data: []byte("not Go")}}
	sites, err := Sites(tree, "main")
	if err != nil {
		t.Fatal(err)
	}
	return tree, sites
}

func TestEachMutantOfABuildActsAlone(t *testing.T) {
	tree, sites := sitesOf(t, program)
	files, err := Weave(tree, Sample(sites, 1, len(sites)))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	args := []string{"build", "-ldflags=-s -w", "-o", "program.exe"}
	for name, source := range files {
		args = append(args, filepath.Base(name))
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(name)), source, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	build := exec.Command("go", args...)
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	got := map[string]string{}
	for _, s := range append(sites, Site{Operator: "no", Code: "mutant"}) {
		run := exec.Command(filepath.Join(dir, "program.exe"))
		run.Env = append(os.Environ(), Variable+"="+s.ID)
		output, err := run.CombinedOutput()
		if err != nil {
			t.Fatal(err)
		}
		got[s.Operator+" "+s.Code] = string(output)
	}
	want := map[string]string{
		"no mutant": "thirty\n", "shift i < 3": "40\n", "drop sum += 10": "0\n", "negate sum == 30": "30\n",
		`drop println("thirty")`: "", `drop print(sum, "\n")`: "thirty\n",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASampleOutlivesEditsElsewhere(t *testing.T) {
	ids := func(source string, seed uint64) (ids []string) {
		_, sites := sitesOf(t, source)
		for _, s := range Sample(sites, seed, 2) {
			ids = append(ids, s.ID)
		}
		return ids
	}
	if before, after := ids(program, 1), ids("// A comment.\n\n"+program, 1); len(before) != 2 || !slices.Equal(before, after) {
		t.Errorf("the sample went from %v to %v", before, after)
	}
	if first := ids(program, 1); slices.Equal(first, ids(program, 2)) && slices.Equal(first, ids(program, 3)) {
		t.Errorf("three seeds all give %v", first)
	}
}
