package metadata

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrBeyondFrame marks a max.message.bytes that no request could reach.
var ErrBeyondFrame = errors.New("no request can carry a batch of that size")

// envelopeBytes is room in a Produce request for its header and its names.
const envelopeBytes = 512

// CheckFrameSize refuses configs that allow a batch too large for a frame. It is
// no part of applying a command: frames are a setting of the node, and what is
// stored must open whatever that is.
func CheckFrameSize(configs map[string]string, frameBytes int) error {
	// ValidateConfigs refuses what is not a number.
	size, _ := strconv.Atoi(strings.TrimSpace(configs[maxMessageBytes]))
	if most := frameBytes - envelopeBytes; size > most {
		return fmt.Errorf("%s is %d, and %w: expected at most %d, or a larger --max-frame-bytes",
			maxMessageBytes, size, ErrBeyondFrame, most)
	}
	return nil
}

// ConfigsSetBy returns the topic configs to which a command gives a value.
func ConfigsSetBy(command Command) map[string]string {
	switch c := command.(type) {
	case CreateTopic:
		return c.Configs
	case AlterConfigs:
		configs := map[string]string{}
		for _, change := range c.Changes {
			if change.Op == kmsg.IncrementalAlterConfigOpSet {
				configs[change.Name] = change.Value
			}
		}
		return configs
	}
	return nil
}
