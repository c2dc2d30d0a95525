package examples_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheBankTutorialQuotesTheExample(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	var source strings.Builder
	files, _ := filepath.Glob("bank/*.go")
	for _, file := range files {
		source.WriteString(read(file))
	}
	blocks := regexp.MustCompile("(?ms)^```go\n(.*?)^```$").FindAllStringSubmatch(read("../../docs/extending.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("the page quotes no code")
	}
	for _, block := range blocks {
		if !strings.Contains(source.String(), block[1]) {
			t.Errorf("the example does not have:\n%s", block[1])
		}
	}
}
