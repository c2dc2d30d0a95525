package managed

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestARegularExpressionIsMeasuredWithItsRepeats(t *testing.T) {
	for regex, legal := range map[string]bool{
		`orders-.*|[a-z0-9._-]{1,249}`:    true,
		strings.Repeat("x", maxRegexSize): true,
		`(a*b*c*){1000}`:                  false,
		strings.Repeat(`.{0,1000}`, 3000): false,
		`(`:                               false,
	} {
		req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		req.Group, req.MemberID, req.MemberEpoch, req.SubscribedTopicRegex = "g", "a", 1, &regex
		if refusal := CheckConsumerHeartbeat(req); legal != (refusal == nil) {
			t.Errorf("%.40s: got %v", regex, refusal)
		}
	}
}
