package codec

import (
	"errors"
	"flag"
	"testing"
)

// TestMain makes the property tests repeat, unless -rapid.seed says otherwise.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}
