package partition

import (
	"flag"
	"testing"
)

// TestMain makes the property tests repeat, unless -rapid.seed says otherwise.
func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1"))
	check(flag.Set("rapid.nofailfile", "true"))
	check(flag.Set("rapid.checks", "300"))
	m.Run()
}
