package mutate

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// Variable names the environment variable that holds the ID of the mutant in force.
const Variable = "ONCESIM_MUTANT"

const switchSource = `package %s

import (
	"os"
	"strconv"
)

var mutantInForce = func() uint64 {
	id, err := strconv.ParseUint(os.Getenv(%q), 16, 32)
	if err != nil {
		return 1 << 32
	}
	return id
}()
`

// Weave returns the files of a build that holds all the mutants of a [Sample].
// Each package must be named after its folder.
func Weave(tree fs.FS, sample []Site) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, s := range slices.Backward(sample) {
		source, ok := files[s.File]
		if !ok {
			var err error
			if source, err = fs.ReadFile(tree, s.File); err != nil {
				return nil, err
			}
			dir := path.Dir(s.File)
			files[path.Join(dir, "mutant_switch.go")] = fmt.Appendf(nil, switchSource, path.Base(dir), Variable)
		}
		files[s.File] = slices.Concat(source[:s.start], []byte(s.switched(string(source[s.start:s.end]))), source[s.end:])
	}
	return files, nil
}

// switched is code that acts as the mutant if that is in force, and otherwise as it did.
func (s Site) switched(code string) string {
	on := "(mutantInForce == 0x" + s.ID + ")"
	switch s.Operator {
	case Negate:
		return fmt.Sprintf("(bool(%s) != %s)", code, on)
	case Drop:
		return fmt.Sprintf("if !%s { %s }", on, code)
	default:
		return fmt.Sprintf("(%[1]s && %[2]s %[3]s %[4]s || !%[1]s && %[5]s)", on, s.left, shifted(s.op), s.right, code)
	}
}
