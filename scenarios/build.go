package scenarios

import (
	"runtime/debug"
	"strings"
)

const modulePath = "github.com/oncesim/oncesim"

// Build names the version of oncesim that this program was built from. It is
// "devel" where the Go toolchain stamps none, as under go run and go test.
func Build() string {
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
