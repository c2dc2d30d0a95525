package scenarios

import (
	"fmt"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/oncesim/oncesim/scenarios/internal/program"
)

const modulePath = "github.com/oncesim/oncesim"

// Build names this program exactly, as VERSION/HASH. The version of oncesim is
// "devel" where the Go toolchain stamps none, as under go run and go test. The
// hash is that of the program's file, and is left out if that cannot be read.
func Build() string { return build() }

var build = sync.OnceValue(func() string {
	hash, err := program.Hash()
	if err != nil {
		return version()
	}
	return fmt.Sprintf("%s/%016x", version(), hash)
})

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "devel"
	}
	for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if module.Path == modulePath && module.Replace == nil && strings.HasPrefix(module.Version, "v") {
			return module.Version
		}
	}
	return "devel"
}
