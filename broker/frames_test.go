package broker

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

// FuzzFrames sends a node one frame of any contents. It may answer or hang up,
// but must go on serving.
func FuzzFrames(f *testing.F) {
	var formatter kmsg.RequestFormatter
	for key := range int16(70) {
		if request := kmsg.RequestForKey(key); request != nil {
			for _, version := range []int16{1, max(0, request.MaxVersion()-1)} {
				request.SetVersion(version)
				f.Add(formatter.AppendRequest(nil, request, 1)[4:])
			}
		}
	}
	f.Add([]byte{0xff, 0xff, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0})
	f.Fuzz(func(t *testing.T, frame []byte) {
		c := startTestCluster(t, 1)
		c.world.Machine("client").Run(func(h host.Host) {
			conn, err := h.Dial(c.config.Nodes[0], time.Second)
			if err == nil {
				err = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
			}
			if err != nil {
				t.Error(err)
			}
		})
		c.run(time.Second)
		if len(c.exits) > 0 || !c.nodes[0].Status().Serving {
			t.Errorf("the node stopped: %v", c.exits)
		}
	})
}
