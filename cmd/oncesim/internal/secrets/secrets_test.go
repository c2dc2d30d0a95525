package secrets

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUsersAsPeopleSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users")
	want := map[string]string{"alice": "p=ss #1", "zoë": "x"}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("alice=p=ss #1\r\nzoë=x\r\n")
	for _, text := range []string{"alice=p=ss #1\nzoë=x", "\ufeff# staff\r\n\r\n alice = p=ss #1 \r\n\tzoë=x\r\n", "alice=p=ss #1\rzoë=x\r", utf16} {
		if got, err := LoadUsers(writeFile(t, path, text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"":                           "no users",
		"# nobody":                   "no users",
		"a=1\nhunter2":               "line 2: expected NAME=PASSWORD",
		"a=":                         "line 1: expected NAME=PASSWORD",
		"a=1\n\na=hunter2":           `line 3: the user "a" is listed twice`,
		`a = "hunter2"`:              "line 1: the quotes",
		"a=1\n'b' = hunter2":         "line 2: the quotes",
		"a=“hunter2”;":               "line 1: the quotes",
		"a=1\nb = hunter2 # billing": "line 2: what looks like a comment",
		"a=hunter2 #billing":         "line 1: what looks like a comment",
		"a=hunter2 ; billing":        "line 1: what looks like a comment",
		"a = # not yet":              "line 1: what looks like a comment",
		"*=hunter2":                  "every user",
		"a=hunter2\xe9":              "UTF-8",
		strings.Repeat("\n", 2e6):    "larger than",
	} {
		_, err := LoadUsers(writeFile(t, path, text))
		if wantError(t, fmt.Sprintf("%.20q", text), err, want); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("an error quotes a password: %v", err)
		}
	}
}

func TestPunctuationMayBePartOfAPassword(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users")
	for _, password := range []string{`"x`, `it's`, `say "x"`, "#x", "x#y", "x;y", "https://x"} {
		if got, err := LoadUsers(writeFile(t, path, "a="+password)); err != nil || got["a"] != password {
			t.Errorf("%s: got %v, %v", password, got, err)
		}
	}
}

func TestSecretsFromTheEnvironment(t *testing.T) {
	t.Setenv(SecretVariable, "from the environment\n")
	path := writeFile(t, filepath.Join(t.TempDir(), "secret"), "\ufefffrom a file\r\n")
	for path, want := range map[string]string{"": "from the environment", path: "from a file"} {
		if got, err := LoadSecret(path, SecretVariable); got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
	_, err := LoadSecret(writeFile(t, path, "two\nlines"), SecretVariable)
	wantError(t, "two lines", err, "one line")

	// An unset shell variable must not leave a cluster open.
	t.Setenv(UsersVariable, "")
	_, err = LoadUsers("")
	wantError(t, "an empty variable", err, "no users")
}
