package conformance

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func protocolPage(t *testing.T) string {
	page, err := os.ReadFile("../../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestDocumentedVersionsAreTheAdvertisedOnes(t *testing.T) {
	var documented, advertised []string
	table := regexp.MustCompile(`(?m)^\| area .*\n(\|.*\n)+`).FindString(protocolPage(t))
	for _, row := range regexp.MustCompile(`(\w+) (\d+(?:–\d+)?)`).FindAllStringSubmatch(table, -1) {
		documented = append(documented, strings.ToLower(row[1])+" "+row[2])
	}
	simulatedCluster(t, baseConfig()).one(t, func(c *client) {
		c.awaitCluster()
		for _, api := range c.apiVersions().ApiKeys {
			row := fmt.Sprint(strings.ToLower(kmsg.NameForKey(api.ApiKey)), " ", api.MinVersion)
			if api.MaxVersion > api.MinVersion {
				row += fmt.Sprint("–", api.MaxVersion)
			}
			advertised = append(advertised, row)
		}
	})
	for _, row := range slices.Concat(documented, advertised) {
		if inPage, served := slices.Contains(documented, row), slices.Contains(advertised, row); inPage != served {
			t.Errorf("%s: in docs/protocol.md %v, in ApiVersions %v", row, inPage, served)
		}
	}
}

func TestExcusedDifferencesAreDocumented(t *testing.T) {
	page := protocolPage(t)
	for _, d := range differences {
		if !strings.Contains(page, "\n| "+d.name+" |") {
			t.Errorf("docs/protocol.md has no row for %q", d.name)
		}
	}
}
