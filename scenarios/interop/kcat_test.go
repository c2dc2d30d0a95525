//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// kcatCommand signs in with PLAIN, because old builds of librdkafka get SCRAM wrong.
func (c *cluster) kcatCommand(arguments ...string) []string {
	return slices.Concat([]string{
		installed(c.tb, "kcat") + "/kcat", "-b", c.bootstrap(), "-m", "60",
		"-X", "security.protocol=SASL_PLAINTEXT", "-X", "sasl.mechanism=PLAIN",
		"-X", "sasl.username=admin", "-X", "sasl.password=" + passwords["admin"],
	}, arguments)
}

func (c *cluster) kcat(stdin, arguments string) (string, error) {
	argv := c.kcatCommand(strings.Fields(arguments)...)
	return output(stdin, argv[0], argv[1:]...)
}

func TestKcat(t *testing.T) {
	t.Parallel()
	c := startCluster(t, clusterOptions{secured: true})
	c.createTopics(1, "notes", "stream")
	c.await("kcat to list the cluster", func() error {
		return matches(c.kcat("", "-L -t notes"))(`3 brokers`, `topic "notes" with 1 partitions`, `partition 0, leader [123], replicas: \d,\d,\d`)
	})

	// The library sends a batch plain if compression would not shrink it.
	long := strings.Repeat("squeeze", 100)
	var want []string
	for offset, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		must(c.kcat(codec+":"+long+"\n", "-P -t notes -K: -H from=kcat -X enable.idempotence=true -X compression.codec="+codec))(t)
		want = append(want, fmt.Sprintf("%d,%s,from=kcat,%s", offset, codec, long))
	}
	must(c.kcat("last:committed\n", "-P -t notes -K: -X transactional.id=kcat"))(t)
	want = append(want, "5,last,,committed")
	c.await("kcat to read what it wrote", func() error {
		printed, _ := c.kcat("", `-C -t notes -e -f %o,%k,%h,%s\n`)
		return equal(printed, strings.Join(want, "\n"))
	})
	check(t, matches(c.kcat("", "-Q -t notes:0:1"))(`notes \[0\] offset 0$`))
	check(t, matches(c.kcat("", "-Q -t notes:0:-1"))(`notes \[0\] offset 7$`))

	t.Log("an idempotent producer and a member of a group live through kills")
	writer := c.start("writer", c.kcatCommand("-P", "-E", "-t", "stream", "-X", "enable.idempotence=true"))
	reader := c.start("reader", c.kcatCommand("-u", "-E", "-f", `read %o\n`, "-X", "auto.offset.reset=earliest", "-G", "readers", "stream"))
	want = nil
	stopWriting := c.every(eventInterval, func() {
		want = append(want, fmt.Sprint(len(want), long))
		_, _ = fmt.Fprintln(writer.stdin, want[len(want)-1])
	})
	hasRead := func(offset int64) {
		c.await("the reader", func() error { return atLeast(slices.Index(reader.seen("read"), fmt.Sprint(offset)), 0) })
	}
	progress := func() { hasRead(c.endOffsets("stream")["stream"][0].Offset + 25) }
	progress()
	c.crash(progress, leaderOf("stream", 0), groupCoordinator("readers"))
	stopWriting()
	writer.stop()
	hasRead(int64(len(want) - 1))
	c.awaitConsumed("readers", "stream")
	stored := c.follow(kgo.ReadCommitted(), "stream")
	stored.awaitEnd()
	if d := compare(stored.results("stream"), results{"": want}); d != (difference{}) {
		t.Errorf("the topic differs from what kcat was given: %v", d)
	}
}
