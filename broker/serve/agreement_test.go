package serve

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/broker"
)

// runNode runs one node of a cluster, without waiting for it to be ready.
func runNode(t *testing.T, o Options, node int) {
	o.Node, o.Dir = node, t.TempDir()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, o, func([]string) {}) }()
	t.Cleanup(func() {
		cancel()
		wantError(t, "serving", <-ended, "")
	})
}

func TestNodesThatDisagreeRefuseEachOther(t *testing.T) {
	t.Parallel()
	otherUsers, otherDefaults := map[string]string{"a": "hunter2", "b": "x"}, map[string]string{"retention.ms": "1"}
	for subject, change := range map[string]func(*broker.Config){
		"users or their passwords":             func(c *broker.Config) { c.Users = otherUsers },
		"whether ACLs are enforced":            func(c *broker.Config) { c.EnforceACLs, c.SuperUsers = false, nil },
		"super users":                          func(c *broker.Config) { c.SuperUsers = []string{"a", "b"} },
		"whether Write on a group grants Read": func(c *broker.Config) { c.GroupWriteGrantsRead = true },
		"topic defaults":                       func(c *broker.Config) { c.TopicDefaults = otherDefaults },
	} {
		t.Run(subject, func(t *testing.T) {
			o, log := testOptions(t, 3)
			o.Broker.Users, o.Broker.SCRAMIterations = map[string]string{"a": "hunter2", "b": "hunter3"}, 1
			o.Broker.EnforceACLs, o.Broker.SuperUsers = true, []string{"a"}
			o.Broker.ClusterSecret = strings.Repeat("s", minSecretBytes)
			runNode(t, o, 1)
			change(&o.Broker)
			runNode(t, o, 2)
			for _, line := range []string{`node=1 error="node 2`, `node=2 error="node 1`} {
				want := "level=WARN msg=peer-refused " + line + " disagrees about " + subject
				eventually(t, want, func() bool { return strings.Contains(log.String(), want) })
			}
			if strings.Contains(log.String(), "hunter") {
				t.Errorf("the log has a password:\n%s", log)
			}
		})
	}
}

func TestTwoNodesAreServedOnlyFromAnOldFolder(t *testing.T) {
	t.Parallel()
	o, log := testOptions(t, 2)
	wantError(t, "a new folder", Run(t.Context(), o, nil), "--nodes is 2, expected 1, or 3 or more")
	if entries, _ := os.ReadDir(o.Dir); len(entries) > 0 {
		t.Errorf("the refusal left %v behind", entries)
	}
	lock, err := claimFolder(o.Dir, label{Format: folderFormat, Nodes: 2})
	if err != nil || lock.Close() != nil {
		t.Fatal(err)
	}
	start(t, o)
	if !strings.Contains(log.String(), "cannot rebuild") {
		t.Errorf("the log has no warning:\n%s", log)
	}
}

func TestNoLogLineHasAKeyTwice(t *testing.T) {
	t.Parallel()
	o, log := testOptions(t, 3)
	runNode(t, o, 1)
	runNode(t, o, 2)
	// The third node is lost, and then rebuilt.
	for _, event := range []string{"peer-silent", "members"} {
		o.Node, o.Dir = 3, t.TempDir()
		stop := start(t, o)
		if event == "peer-silent" {
			stop()
		}
		eventually(t, event, func() bool { return strings.Contains(log.String(), "msg="+event) })
	}
	for line := range strings.Lines(log.String()) {
		keys := regexp.MustCompile(`\w+=`).FindAllString(line, -1)
		slices.Sort(keys)
		if len(slices.Compact(slices.Clone(keys))) != len(keys) {
			t.Errorf("a key is repeated: %s", line)
		}
	}
}
