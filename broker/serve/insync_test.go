package serve

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTwoNodesDoNotAcknowledgeWhatNeedsThree(t *testing.T) {
	t.Parallel()
	o, _ := testOptions(t, 3)
	o.Broker.TopicDefaults = map[string]string{"min.insync.replicas": "3"}
	runNode(t, o, 1)
	runNode(t, o, 2)
	o.Node = 3
	stop := start(t, o)
	write := func(options ...kgo.Opt) error {
		ctx, client := newClient(t, o, append(options, kgo.DisableIdempotentWrite())...)
		defer client.Close()
		return client.ProduceSync(ctx, kgo.StringRecord("v")).FirstErr()
	}
	wantError(t, "with three nodes", write(), "")
	stop()
	eventually(t, "a write is refused", func() bool {
		err := write(kgo.RecordRetries(1))
		if err == nil {
			t.Fatal("two nodes acknowledged it")
		}
		return errors.Is(err, kerr.NotEnoughReplicas)
	})
	start(t, o)
	wantError(t, "with three again", write(), "")
}
