// Package secrets reads passwords, keys and certificates, from files as people
// save them or from the environment.
package secrets

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/oncesim/oncesim/broker/serve/textfile"
)

// Secrets come from files or from these variables of the environment, never
// from flags, which any user of the machine can read.
const (
	UsersVariable  = "ONCESIM_USERS"
	SecretVariable = "ONCESIM_CLUSTER_SECRET"
)

const maxUserLineBytes = 1024

// Other formats would strip these. Guessing either way gives someone a password
// that they do not expect, so both are refused.
var (
	quoted = regexp.MustCompile("^[\"'`“‘„].*[\"'`”’“]")
	// "#1" reads as a number.
	commented = regexp.MustCompile(`\s#(\D|$)|(^|\s)(#|;|//)\s`)
)

// LoadSecret reads one line from a file, or from the variable if path is "".
// Spaces around it are dropped. With neither, the secret is "".
func LoadSecret(path, variable string) (string, error) {
	text, source, err := load(path, variable)
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(text)
	if source != "" && (secret == "" || !isPlainText(secret)) {
		return "", fmt.Errorf("%s: expected one line of text, in UTF-8 or UTF-16", source)
	}
	return secret, nil
}

// LoadUsers reads lines of NAME=PASSWORD from a file, or from [UsersVariable] if
// path is "". With neither, there are no users. No error quotes a password.
func LoadUsers(path string) (map[string]string, error) {
	text, source, err := load(path, UsersVariable)
	if err != nil || source == "" {
		return nil, err
	}
	users := map[string]string{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		name, password, _ := strings.Cut(line, "=")
		name, password = strings.TrimSpace(name), strings.TrimSpace(password)
		if problem := userProblem(users, name, password); problem != "" {
			return nil, fmt.Errorf("%s: line %d: %s", source, i+1, problem)
		}
		users[name] = password
	}
	// An empty list would silently turn authentication off.
	if len(users) == 0 {
		return nil, fmt.Errorf("%s: no users, expected lines of NAME=PASSWORD", source)
	}
	return users, nil
}

func userProblem(earlier map[string]string, name, password string) string {
	switch {
	case !isPlainText(name + password):
		return "expected text without control characters, in UTF-8 or UTF-16"
	case name == "" || password == "":
		return "expected NAME=PASSWORD"
	case quoted.MatchString(name) || quoted.MatchString(password):
		return "the quotes would be part of the name or password: remove them"
	case commented.MatchString(password):
		return "what looks like a comment would be part of the password: " +
			"move it to a line of its own, or choose another password"
	case len(name)+len(password) > maxUserLineBytes:
		return fmt.Sprintf("a name and its password may have %d bytes together", maxUserLineBytes)
	case name == "*":
		return "* stands for every user in an ACL, and cannot name one"
	case earlier[name] != "":
		return fmt.Sprintf("the user %q is listed twice", name)
	}
	return ""
}

func isPlainText(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) })
}

// load returns the text and the name of its source, which is "" if there is none.
func load(path, variable string) (text, source string, err error) {
	if path == "" {
		if text, set := os.LookupEnv(variable); set {
			return text, variable, nil
		}
		return "", "", nil
	}
	content, err := textfile.Read(path)
	if err != nil {
		return "", "", err
	}
	return string(content), path, nil
}
