package serve

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

// Options.configs binds, dials and resolves nothing, so these addresses are only text.
func TestOptionsAreChecked(t *testing.T) {
	users := map[string]string{"a": "b"}
	names := []string{"a.invalid:1", "b.invalid:1", "c.invalid:1"}
	for _, tc := range []struct {
		name   string
		change func(*Options)
		want   string
	}{
		{"loopback", func(*Options) {}, ""},
		{"IPv6 loopback", func(o *Options) { o.Listen = "[::1]:9092" }, ""},
		{"localhost", func(o *Options) { o.Listen = "LocalHost:9092" }, ""},
		{"one node on loopback", func(o *Options) { o.Node = 2 }, ""},
		{"another address", func(o *Options) { o.Listen = "192.0.2.1:9092" }, "refusing to listen on 192.0.2.1:9092"},
		{"another name", func(o *Options) { o.Listen = "localhost.invalid:9092" }, "refusing to listen"},
		{"every address", func(o *Options) { o.Listen, o.Advertise = ":9092", names }, "refusing to listen"},
		{"advertised addresses", func(o *Options) { o.Listen, o.Advertise = "", names }, "refusing to listen"},
		{"beyond loopback with users", func(o *Options) { o.Listen, o.Broker.Users = "192.0.2.1:9092", users }, ""},
		{"beyond loopback when told to", func(o *Options) { o.Listen, o.AllowUnauthenticated = "192.0.2.1:9092", true }, ""},
		{"a lone node beyond loopback", func(o *Options) { o.Listen, o.AllowUnauthenticated, o.Node = "192.0.2.1:9092", true, 1 }, "cluster secret"},
		{"a lone node with users", func(o *Options) { o.Node, o.Broker.Users = 1, users }, "cluster secret"},
		{"a short secret", func(o *Options) { o.Broker.ClusterSecret = "short" }, "too short"},
		{"a wildcard alone", func(o *Options) { o.Listen = "0.0.0.0:9092" }, "add --advertise"},
		{"no port", func(o *Options) { o.Listen = "127.0.0.1" }, "expected HOST:PORT"},
		{"port 0", func(o *Options) { o.Listen = "127.0.0.1:0" }, "expected HOST:PORT"},
		{"the last port", func(o *Options) { o.Listen = "127.0.0.1:65534" }, "leaves no ports"},
		{"too few addresses", func(o *Options) { o.Advertise = names[:2] }, "each of the 3 nodes"},
		{"an address twice", func(o *Options) { o.Advertise = []string{names[0], names[1], names[0]} }, "twice"},
		{"no nodes", func(o *Options) { o.Nodes = 0 }, "--nodes is 0"},
		{"a node too high", func(o *Options) { o.Node = 4 }, "--node is 4"},
		{"ACLs without a super user", func(o *Options) { o.Broker.EnforceACLs = true }, "needs a --super-user"},
		{"a super user without ACLs", func(o *Options) { o.Broker.Users, o.Broker.SuperUsers = users, []string{"a"} }, "needs --acls"},
		{"an unknown super user", func(o *Options) { o.Broker.EnforceACLs, o.Broker.SuperUsers = true, []string{"x"} }, "not among"},
	} {
		o := Options{Dir: "unused", Nodes: 3, Listen: "127.0.0.1:9092"}
		tc.change(&o)
		_, err := o.configs()
		wantError(t, tc.name, err, tc.want)
	}
}

func TestWhereNodesListen(t *testing.T) {
	advertised := []string{"localhost:1", "localhost:3"}
	for want, o := range map[string]Options{
		"1 127.0.0.1:7 [127.0.0.1:7 127.0.0.1:8];2 127.0.0.1:8 [127.0.0.1:7 127.0.0.1:8];": {Listen: "127.0.0.1:7"},
		"1 127.0.0.1:7 [localhost:1 localhost:3];2 127.0.0.1:8 [localhost:1 localhost:3];": {Listen: "127.0.0.1:7", Advertise: advertised},

		"2 127.0.0.1:8 [127.0.0.1:7 127.0.0.1:8];": {Listen: "127.0.0.1:7", Node: 2},
		"2 127.0.0.1:7 [localhost:1 localhost:3];": {Listen: "127.0.0.1:7", Node: 2, Advertise: advertised},
		"2 localhost:3 [localhost:1 localhost:3];": {Node: 2, Advertise: advertised},
	} {
		o.Dir, o.Nodes = "unused", 2
		configs, err := o.configs()
		got := ""
		for _, c := range configs {
			got += fmt.Sprintf("%d %s %v;", c.NodeID, c.Listen, c.Nodes)
			if o.Node == 0 && (len(c.ClusterSecret) < minSecretBytes || c.ClusterSecret != configs[0].ClusterSecret) {
				t.Errorf("the nodes of one process must share a secret of their own, not %q", c.ClusterSecret)
			}
		}
		if got != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
