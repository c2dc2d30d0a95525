// Package secrets reads passwords, keys and certificates, from files as people
// save them or from the environment.
package secrets

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Secrets come from files or from these variables of the environment, never
// from flags, which any user of the machine can read.
const (
	UsersVariable  = "ONCESIM_USERS"
	SecretVariable = "ONCESIM_CLUSTER_SECRET"
)

const (
	maxSecretFileBytes = 1 << 20
	maxUserLineBytes   = 1024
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
	content, err := readText(path)
	if err != nil {
		return "", "", err
	}
	return string(content), path, nil
}

// readText returns a text file of at most 1 MiB as UTF-8, without any byte order mark.
func readText(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	decoded := transform.NewReader(f, textunicode.BOMOverride(encoding.Nop.NewDecoder()))
	content, err := io.ReadAll(io.LimitReader(decoded, maxSecretFileBytes+1))
	if err == nil && len(content) > maxSecretFileBytes {
		err = fmt.Errorf("%s is larger than %d bytes", path, maxSecretFileBytes)
	}
	return content, err
}
