package serve

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestStopOnDamageFailsBeforeAnyRepair(t *testing.T) {
	t.Parallel()
	o, _ := testOptions(t, 3)
	o.StopOnDamage = true
	start(t, o)()
	identity := filepath.Join(nodeFolder(o.Dir, 2), "identity")
	if err := os.Truncate(identity, 1); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := Run(ctx, o, func([]string) { cancel() }); !errors.Is(err, errDamaged) {
		t.Errorf("serve ended with %v", err)
	}
	if content, err := os.ReadFile(identity); len(content) != 1 {
		t.Errorf("the damaged file now has %d bytes (%v)", len(content), err)
	}
}
