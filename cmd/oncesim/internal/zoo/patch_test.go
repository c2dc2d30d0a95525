package zoo

import (
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/oncesim/oncesim/broker/serve/textfile"
)

const (
	original = "one\ntwo\n\nthree\n\tfour\nfive\n"
	diff     = "Why: a test\n\n--- a/dir/f.go\n+++ b/dir/f.go\n@@ -1,6 +1,6 @@\n one\n two\n \n-three\n+drei é\n \tfour\n five\n"
	patched  = "one\ntwo\n\ndrei é\n\tfour\nfive\n"
)

func apply(diff, file string) (map[string][]byte, error) {
	p, err := readPatch("x.patch", strings.NewReader(diff))
	if err != nil {
		return nil, err
	}
	return p.apply(fstest.MapFS{"dir/f.go": {Data: []byte(file)}})
}

func TestADiffReadsTheSameHoweverItWasSaved(t *testing.T) {
	crlf := strings.ReplaceAll(diff, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	bare := diff[strings.Index(diff, "---"):]
	for name, saved := range map[string]string{
		"plain": diff, "CRLF": crlf, "BOM": "\ufeff" + bare, "UTF-16LE": utf16(unicode.LittleEndian), "UTF-16BE": utf16(unicode.BigEndian),
		"no last newline": strings.TrimSuffix(diff, "\n"),
		"blank lines":     "\n\n" + diff + "\n\n",
		"trimmed":         strings.ReplaceAll(diff, "\n \n", "\n\n"),
		"trailing spaces": strings.ReplaceAll(diff, "\n", " \n"),
		"no prefix":       strings.NewReplacer("a/", "", "b/", "").Replace(bare),
		"tabs expanded":   strings.ReplaceAll(diff, "\t", "    "),
		"git":             "diff --git a/dir/f.go b/dir/f.go\nindex 1111111..2222222 100644\n" + bare,
		"two folders":     strings.NewReplacer("a/", "/old/copy/", "b/", "/new/copy/").Replace(bare),
	} {
		if got, err := apply(saved, original); err != nil || string(got["dir/f.go"]) != patched || len(got) != 1 {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAHunkOutlivesEditsNearby(t *testing.T) {
	for name, edit := range map[string]func(string) string{
		"lines above":     func(s string) string { return strings.Repeat("new\n", 50) + s },
		"context changed": strings.NewReplacer("two", "zwei", "five", "fünf").Replace,
	} {
		if got, err := apply(diff, edit(original)); err != nil || string(got["dir/f.go"]) != edit(patched) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestOfTwoWholeMatchesTheNearerIsTaken(t *testing.T) {
	got, err := apply(strings.Replace(diff, "-1,6 +1,6", "-8,6 +8,6", 1), original+original)
	if err != nil || string(got["dir/f.go"]) != original+patched {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFilesAreCreatedAndDeleted(t *testing.T) {
	got, err := apply("--- /dev/null\n+++ b/dir/sub/g.go\n@@ -0,0 +1 @@\n+new\n--- a/dir/f.go\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n", "old\n")
	if deleted, listed := got["dir/f.go"]; err != nil || !listed || deleted != nil || string(got["dir/sub/g.go"]) != "new\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFileIsRenamed(t *testing.T) {
	got, err := apply("diff --git a/dir/f.go b/dir/g.go\nrename from dir/f.go\nrename to dir/g.go\n", original)
	if err != nil || len(got) != 2 || got["dir/f.go"] != nil || string(got["dir/g.go"]) != original {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABadPatchSaysWhy(t *testing.T) {
	for _, test := range []struct{ diff, file, want string }{
		{"", original, "x.patch: expected a unified diff"},
		{strings.Repeat("x", textfile.MaxBytes+1), original, "larger than 1048576 bytes"},
		{strings.Replace(diff, " five\n", "", 1), original, "corrupt patch at line 12"},
		{strings.ReplaceAll(diff, "f.go", "g.go"), original, "dir/g.go: No such file"},
		{diff, patched, "patch failed: dir/f.go:1"},
		{"--- /dev/null\n+++ b/../g.go\n@@ -0,0 +1 @@\n+new\n", original, "inside the checkout"},
		{"--- /dev/null\n+++ b/dir/f.go\n@@ -0,0 +1 @@\n+new\n", original, "already exists"},
	} {
		if _, err := apply(test.diff, test.file); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}
