//go:build unix

package cli

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestServeHoldsMorePartitionsThanItMayOpenFiles(t *testing.T) {
	const partitions = 300
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	address := unusedAddress(t)
	cmd := exec.CommandContext(ctx, "sh", "-c", `ulimit -n 100 && exec "$@"`, "sh",
		os.Args[0], "serve", "--nodes", "1", "--dir", t.TempDir(), "--listen", address)
	var log strings.Builder
	cmd.Stderr = &log
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		cancel()
		_ = cmd.Wait() // it was killed
		if strings.Contains(log.String(), "too many open files") {
			t.Error("the node ran out of descriptors")
		}
	}()
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready "+address+"\n" {
		t.Fatalf("the first line is %q", line)
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, partitions, -1, nil, "wide"); err != nil {
		t.Fatal(err)
	}
	var records []*kgo.Record
	for i := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: "wide", Partition: i, Value: []byte{1}})
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		t.Error(err)
	}
}
