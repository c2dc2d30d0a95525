package acl

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// rule reads "allow User:a * write topic orders"; a name that ends in "..." is a prefix.
func rule(text string) Binding {
	f := strings.Fields(text)
	b := Binding{
		Permission: must(kmsg.ParseACLPermissionType(f[0])), Principal: f[1], Host: f[2],
		Operation: must(kmsg.ParseACLOperation(f[3])), Kind: must(kmsg.ParseACLResourceType(f[4])),
		Name: f[5], Pattern: kmsg.ACLResourcePatternTypeLiteral,
	}
	if prefix, ok := strings.CutSuffix(b.Name, "..."); ok {
		b.Name, b.Pattern = prefix, kmsg.ACLResourcePatternTypePrefixed
	}
	return b
}

func setOf(rules string) *Set {
	s := &Set{}
	for text := range strings.SplitSeq(rules, ";") {
		if text != "" {
			s.Add(rule(text))
		}
	}
	return s
}

func TestAllows(t *testing.T) {
	for _, tc := range []struct {
		name, rules, request string
		want                 bool
	}{
		{"no rule denies", "", "read topic t", false},
		{"literal", "allow User:a * read topic t", "read topic t", true},
		{"a literal is no prefix", "allow User:a * read topic t", "read topic t2", false},
		{"prefix", "allow User:a * read topic app-...", "read topic app-1", true},
		{"a name shorter than the prefix", "allow User:a * read topic app-...", "read topic app", false},
		{"wildcard", "allow User:a * read topic *", "read topic t", true},
		{"a prefix * is no wildcard", "allow User:a * read topic *...", "read topic t", false},
		{"asking for * is no wildcard", "allow User:a * read topic t", "read topic *", false},
		{"another kind", "allow User:a * read group t", "read topic t", false},
		{"another user", "allow User:b * read topic t", "read topic t", false},
		{"every user", "allow User:* * read topic t", "read topic t", true},
		{"this host", "allow User:a 127.0.0.1 read topic t", "read topic t", true},
		{"another host", "allow User:a 127.0.0.2 read topic t", "read topic t", false},
		{"all", "allow User:a * all topic t", "delete topic t", true},
		{"read implies describe", "allow User:a * read topic t", "describe topic t", true},
		{"write implies describe", "allow User:a * write topic t", "describe topic t", true},
		{"delete implies describe", "allow User:a * delete topic t", "describe topic t", true},
		{"alter implies describe", "allow User:a * alter topic t", "describe topic t", true},
		{"create does not", "allow User:a * create topic t", "describe topic t", false},
		{"altering configs implies describing them", "allow User:a * alterconfigs topic t", "describeconfigs topic t", true},
		{"write on a group does not grant read", "allow User:a * write group g", "read group g", false},
		{"nor does write on a topic", "allow User:a * write topic t", "read topic t", false},
		{"a broad deny beats an exact allow", "allow User:a * read topic t;deny User:* * all topic *", "read topic t", false},
		{"a deny beats an implied allow", "allow User:a * read topic t;deny User:a * describe topic t",
			"describe topic t", false},
		{"a deny implies nothing", "allow User:a * all topic t;deny User:a * read topic t", "describe topic t", true},
	} {
		r := rule("allow User:a 127.0.0.1 " + tc.request)
		client := Client{Principal: r.Principal, Host: r.Host}
		if got := setOf(tc.rules).Allows(client, r.Operation, r.Kind, r.Name); got != tc.want {
			t.Errorf("%s: %q under %q is %v, want %v", tc.name, tc.request, tc.rules, got, tc.want)
		}
	}
}

func TestWriteOnAGroupMayGrantRead(t *testing.T) {
	client := Client{Principal: "User:a", GroupWriteGrantsRead: true}
	for rules, want := range map[string]bool{
		"allow User:a * write group g":                            true,
		"allow User:a * write topic g":                            false,
		"allow User:a * write group g;deny User:a * read group g": false,
		"allow User:a * read group g;deny User:a * write group g": true,
	} {
		set := setOf(rules)
		if got := set.Allows(client, kmsg.ACLOperationRead, set.All()[0].Kind, "g"); got != want {
			t.Errorf("read under %q is %v, want %v", rules, got, want)
		}
	}
}

func TestFilter(t *testing.T) {
	set := setOf("allow User:a * read topic app-1;allow User:b * write topic app-...;deny User:a * read topic *;allow User:a * read group app-1")
	for _, tc := range []struct {
		name   string
		narrow func(*Filter)
		want   []int
	}{
		{"everything", func(*Filter) {}, []int{0, 1, 2, 3}},
		{"an exact name", func(f *Filter) { f.Name = new("app-1") }, []int{0, 3}},
		{"what applies to a topic", func(f *Filter) {
			f.Kind, f.Name, f.Pattern = kmsg.ACLResourceTypeTopic, new("app-1"), kmsg.ACLResourcePatternTypeMatch
		}, []int{0, 1, 2}},
		{"prefixes", func(f *Filter) { f.Pattern = kmsg.ACLResourcePatternTypePrefixed }, []int{1}},
		{"a principal", func(f *Filter) { f.Principal = new("User:b") }, []int{1}},
		{"User:* is only itself", func(f *Filter) { f.Principal = new("User:*") }, nil},
		{"a host", func(f *Filter) { f.Host = new("127.0.0.1") }, nil},
		{"denies", func(f *Filter) { f.Permission = kmsg.ACLPermissionTypeDeny }, []int{2}},
		{"All is only itself", func(f *Filter) { f.Operation = kmsg.ACLOperationAll }, nil},
	} {
		f := Filter{
			Kind: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny,
			Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
		}
		tc.narrow(&f)
		var w codec.Writer
		f.Write(&w)
		f = ReadFilter(&codec.Reader{Buf: w.Buf})
		var got []int
		for _, b := range set.Find(f) {
			got = append(got, slices.Index(set.All(), b))
		}
		if !slices.Equal(got, tc.want) || f.Validate() != nil {
			t.Errorf("%s: selected %v (%v), want %v", tc.name, got, f.Validate(), tc.want)
		}
	}
	if (Filter{}).Validate() == nil {
		t.Error("a filter of unknown values was accepted")
	}
}

func TestValidate(t *testing.T) {
	good := rule("allow User:a * read topic t")
	if err := good.Validate(); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*Binding){
		"type of a resource": func(b *Binding) { b.Kind = kmsg.ACLResourceTypeAny },
		"pattern type":       func(b *Binding) { b.Pattern = kmsg.ACLResourcePatternTypeMatch },
		"not an operation":   func(b *Binding) { b.Operation = kmsg.ACLOperationAny },
		"permission":         func(b *Binding) { b.Permission = kmsg.ACLPermissionTypeAny },
		"name is empty":      func(b *Binding) { b.Name = "" },
		"kafka-cluster":      func(b *Binding) { b.Kind = kmsg.ACLResourceTypeCluster },
		"User:name":          func(b *Binding) { b.Principal = "alice" },
		"host is empty":      func(b *Binding) { b.Host = "" },
		"longer than":        func(b *Binding) { b.Name = strings.Repeat("x", MaxFieldBytes+1) },
	} {
		b := good
		spoil(&b)
		if err := b.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

var anyRule = rapid.Custom(func(t *rapid.T) Binding {
	var words []string
	for _, choices := range [][]string{
		{"allow", "deny"}, {"User:a", "User:b", "User:*"}, {"*", "h", "other"}, {"write", "all", "read"},
		{"topic", "group"}, {"*", "a", "ab", "b", "a...", "ab...", "*..."},
	} {
		words = append(words, rapid.SampledFrom(choices).Draw(t, "word"))
	}
	return rule(strings.Join(words, " "))
})

var asker = Client{Principal: "User:a", Host: "h"}

// The names hold a witness for each pattern that anyRule draws.
var names = []string{"a", "ab", "b", "az", "abz", "*z", "z"}

func TestAllowsAnyMeansSomeNameIsAllowed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Set
		for _, b := range rapid.SliceOfN(anyRule, 0, 30).Draw(t, "rules") {
			s.Add(b)
		}
		want := slices.ContainsFunc(names, func(name string) bool {
			return s.Allows(asker, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, name)
		})
		if got := s.AllowsAny(asker, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic); got != want {
			t.Fatalf("AllowsAny is %v, want %v", got, want)
		}
	})
}

func TestRemovingARuleIsLikeNeverAddingIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules := rapid.SliceOfN(anyRule, 1, 30).Draw(t, "rules")
		gone := rapid.SampledFrom(rules).Draw(t, "gone")
		var with, without Set
		for i, b := range rules {
			with.Add(b)
			if reversed := rules[len(rules)-1-i]; reversed != gone {
				without.Add(reversed)
			}
		}
		with.Remove(Filter{gone.Kind, &gone.Name, gone.Pattern, &gone.Principal, &gone.Host, gone.Operation, gone.Permission})
		if with.Len() != without.Len() {
			t.Fatalf("%d rules are left, want %d", with.Len(), without.Len())
		}
		for _, name := range names {
			got := with.Allows(asker, kmsg.ACLOperationRead, gone.Kind, name)
			if want := without.Allows(asker, kmsg.ACLOperationRead, gone.Kind, name); got != want {
				t.Fatalf("read of %s is %v, want %v", name, got, want)
			}
		}
	})
}
